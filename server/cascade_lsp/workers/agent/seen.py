"""Remembers which lines of each file the model has been shown, or has written itself."""

from collections.abc import Iterable, Iterator

from cascade_lsp.workspace.diff import kept


class SeenLines:
    def __init__(self) -> None:
        self._files: dict[str, tuple[list[str], set[int]]] = {}
        """For each path: its lines when they were last marked, and the indexes of those seen."""

    def of(self, path: str, text: str) -> set[int]:
        """The indexes of the seen lines in `text`, which may have been edited since they were seen."""
        lines, seen = self._files.get(path, ([], set()))
        return {now for was, now in kept(lines, text.split("\n")).items() if was in seen}

    def mark(self, path: str, text: str, indexes: Iterable[int]) -> None:
        self._files[path] = (text.split("\n"), self.of(path, text).union(indexes))

    def mark_excerpt(self, path: str, text: str, excerpt: str) -> None:
        self.mark(path, text, kept(text.split("\n"), excerpt.split("\n")))

    def mark_edit(self, path: str, before: str, after: str) -> None:
        lines = after.split("\n")
        self.mark(path, after, set(range(len(lines))).difference(kept(before.split("\n"), lines).values()))

    def texts(self) -> Iterator[str]:
        return ("\n".join(lines) for lines, _ in self._files.values())

    def copy(self, path: str, to: str) -> None:
        self._files[to] = self._files.get(path, ([], set()))

    def clear(self) -> None:
        self._files.clear()
