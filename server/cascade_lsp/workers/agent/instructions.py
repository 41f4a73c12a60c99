"""The project's own instructions for a model: each folder's AGENTS.md, or else its CLAUDE.md."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from cascade_lsp.errors import Refused
from cascade_lsp.workers.agent import prompts
from cascade_lsp.workers.agent.reading import head_and_tail
from cascade_lsp.workers.agent.source import Source, shown
from cascade_lsp.workspace.scratch import Scratch

NAMES = ("AGENTS.md", "CLAUDE.md")


def file_in(folder: str, scratch: Scratch) -> str | None:
    paths = ((PurePosixPath(folder) / name).as_posix() for name in NAMES)
    return next((path for path in paths if path in scratch.files and not scratch.is_private(path)), None)


def at_top(scratch: Scratch, max_chars: int) -> str:
    path = file_in(".", scratch)
    return prompts.filled(prompts.CONVENTIONS, _text(path, scratch, max_chars), path) if path else ""


def nested(paths: Iterable[str], scratch: Scratch, max_chars: int) -> Iterator[str]:
    """Those of the folders that hold these paths, or that these paths are. The nearest comes last."""
    folders = (folder for path in map(PurePosixPath, paths) for folder in (*path.parents[::-1], path))
    for folder in dict.fromkeys(folder.as_posix() for folder in folders if folder.name):
        if (path := file_in(folder, scratch)) and (text := _text(path, scratch, max_chars)):
            yield prompts.NESTED_CONVENTIONS.format(text, path, folder)


def _text(path: str, scratch: Scratch, max_chars: int) -> str:
    """From the snapshot, so that a model cannot write its own instructions."""
    with suppress(Refused):
        return head_and_tail(shown(Source(path, scratch.original(path) or b"").text).strip(), max_chars)
    return ""
