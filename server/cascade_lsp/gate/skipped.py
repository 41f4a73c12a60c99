"""Tests that run in the user's tree but are skipped in the copy, because it lacks an ignored file."""

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from cascade_lsp.gate import roles
from cascade_lsp.gate.comparison import Compared
from cascade_lsp.gate.scratch_runner import is_test
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.languages import is_code
from cascade_lsp.workspace.scratch import Scratch

MAX_FILES = 500
"""How many files are read to follow one test file's imports. Past that, it may import anything."""
_SOME_SKIPPED = re.compile(r"\bskip(ped)?[=: ]+[1-9]|\b[1-9]\d* (tests? )?(skipped|pending)|\bSKIP\b", re.I)
_SKIPS = re.compile(r"skip|\bassum", re.I)
_LOOKS_FOR_FILE = re.compile(
    r"exist|is_?(file|dir)|glob|listdir|iterdir|NotFound|(OS|IO)Error|\b(stat|access)", re.I
)
_PATH = re.compile(r"""(?:["'][\w./-]{1,200}["'](?:\s*[/,]\s*)?)+""")
_IMPORT = re.compile(
    r"^[ \t]*(?:import|from|use|mod)\b[^\n(]*(?:\([^)]*\))?|\b(?:require|from)\W+[\w./@-]+", re.M
)
_NOT_DATA = {"__pycache__", "node_modules", ".venv", "venv", ".git"}


async def for_missing_data(scratch: Scratch, changes: ChangeSet, found: Compared) -> tuple[str, str] | None:
    """A file of such tests that may run the changed code, and the path that it needs."""
    if not is_test(found.check):
        return None
    for test in _files_with_skips(scratch, found):
        folders = [found.check.cwd, *map(str, PurePosixPath(test).parents)]
        shared = [posixpath.normpath(f"{folder}/conftest.py") for folder in folders]
        text = "\n".join(roles.text(scratch.original(path)) for path in dict.fromkeys([test, *shared]))
        paths = (
            list(dict.fromkeys(_ignored_paths(scratch, text, folders))) if _may_skip_for_a_file(text) else []
        )
        for path in paths if paths and _may_run(scratch, text, test, changes) else ():
            # Some kinds of confinement show ignored data to the checks, so ask from inside.
            async with scratch.holding(changes) as site:
                if (await site.run(["test", "-e", path], timeout=found.check.timeout)).status != 0:
                    return test, path
    return None


def _may_skip_for_a_file(text: str) -> bool:
    return bool(_SKIPS.search(text) and _LOOKS_FOR_FILE.search(text))


def _files_with_skips(scratch: Scratch, found: Compared) -> list[str]:
    result = found.result
    paths = {test.partition("::")[0] for test, outcome in result.tests.items() if outcome == "skipped"}
    if all(path in scratch.files for path in paths) and (
        result.tests or not _SOME_SKIPPED.search(result.output)
    ):
        return sorted(paths)
    return sorted(path for path in scratch.files if roles.is_test(path) and is_code(path))


def _ignored_paths(scratch: Scratch, text: str, folders: list[str]) -> Iterator[str]:
    """Quoted paths, also in parts as in `ROOT / "data" / "rates.csv"`, that only the user's tree has."""
    for quoted in dict.fromkeys(_PATH.findall(text)):
        parts = [part.strip("/") for part in re.findall(r"[\w./-]+(?=[\"'])", quoted) if part.strip("/")]
        for name in dict.fromkeys(["/".join(parts), *parts]):
            for path in dict.fromkeys(posixpath.normpath(f"{folder}/{name}") for folder in folders):
                if (
                    not name.strip("./")
                    or path.startswith("..")
                    or not os.path.exists(scratch.workspace / path)
                ):
                    continue
                inside = (
                    sorted(os.listdir(scratch.workspace / path)) if _is_readable_folder(scratch, path) else []
                )
                named = [
                    f"{path}/{child}"
                    for child in inside
                    if f"*{PurePosixPath(child).suffix}" in text or child in text
                ]
                yield from (p for p in (path, *named) if _is_left_out(scratch, p))


def _is_readable_folder(scratch: Scratch, path: str) -> bool:
    return os.path.isdir(scratch.workspace / path) and os.access(scratch.workspace / path, os.R_OK)


def _is_left_out(scratch: Scratch, path: str) -> bool:
    if not _NOT_DATA.isdisjoint(path.split("/")) or any(
        file.startswith(f"{path}/") for file in scratch.files
    ):
        return False
    return scratch.is_ignored(f"{path}/x" if os.path.isdir(scratch.workspace / path) else path)


def _may_run(scratch: Scratch, text: str, test: str, changes: ChangeSet) -> bool:
    """Follows imports by name alone, so it errs towards yes."""
    changed = [path for path in changes.paths if not roles.is_companion(path)]
    if any(
        roles.language(path) != roles.language(test) or roles.language(path) not in ("py", "js")
        for path in changed
    ):
        return True
    modules: dict[str, list[str]] = {}
    for path in {*filter(is_code, scratch.files), *changed}:
        file = PurePosixPath(path)
        modules.setdefault(file.parent.name if file.stem in ("__init__", "index") else file.stem, []).append(
            path
        )
    texts, seen = [text], set[str]()
    while texts and len(seen) < MAX_FILES:
        names = set(re.findall(r"[\w-]+", " ".join(_IMPORT.findall(texts.pop()))))
        imported = {path for name in names for path in modules.get(name, ())} - seen
        if not imported.isdisjoint(changed):
            return True
        seen |= imported
        texts += [roles.text(scratch.original(path)) for path in imported]
    return bool(texts) or any(PurePosixPath(path).name in text for path in changed)
