"""Sets of paths, written as in .gitignore. Letter case never matters: on some disks it does not."""

from collections.abc import Iterable

from cascade_lsp.workspace.globs import LooseGlobs


class Patterns:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._globs = LooseGlobs(patterns)

    def match(self, path: str) -> bool:
        return self._globs.covers(path)
