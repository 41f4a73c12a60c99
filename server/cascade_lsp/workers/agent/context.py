"""Chooses the files to put in a prompt, and fits them to the room that there is."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath

from cascade_lsp.errors import Refused
from cascade_lsp.models.messages import estimate_tokens
from cascade_lsp.workers.agent import definitions
from cascade_lsp.workers.agent.draft import Draft
from cascade_lsp.workers.agent.source import shown
from cascade_lsp.workspace.languages import is_code
from cascade_lsp.workspace.text_form import split_lines

Place = tuple[str, int | None]
MAX_FILES = 8
_SMALL_PROJECT = 12


@dataclass(frozen=True)
class Shown:
    path: str
    text: str
    read_only: bool
    is_part: bool


def named_in(task: str, paths: Sequence[str]) -> list[Place]:
    """The files that the task mentions by path, or by a name that only a few have."""
    places: list[Place] = []
    for word, line in dict.fromkeys(re.findall(r"([\w@+./-]{2,200})(?::(\d{1,7}))?", task[:20_000])):
        name = word.removeprefix("./").rstrip(".")
        if "." in name or "/" in name:
            matches = [name] if name in paths else [path for path in paths if path.endswith(f"/{name}")]
            places += [(path, int(line) if line else None) for path in matches if len(matches) <= 3]
    return places


def related(
    task: str, places: Sequence[Place], draft: Draft, read_only: Callable[[str], bool]
) -> list[Place]:
    """The definitions that the task and the failing lines mention, then the modules that they import."""
    clues = " ".join([task, *(_excerpt(_text(draft, path), [line]) for path, line in places if line)])
    names = set(re.findall(r"\b[A-Za-z_]\w+", clues))
    # Words of a sentence count only if they look like code, or if nothing better turns up.
    code = set(re.findall(r"\b([A-Za-z_]\w+)[(`]", clues)) | {
        n for n in names if re.search("_|[a-z][A-Z]", n)
    }
    editable = [path for path in draft.paths() if is_code(path) and not read_only(path)]
    homes: dict[str, list[Place]] = {}
    for path in editable:
        for name, line in _defined(draft, path, names):
            homes.setdefault(name, []).append((path, line))
    rare = sorted((n for n in homes if len(homes[n]) <= 3), key=lambda n: (n not in task, len(homes[n]), n))
    found = [place for name in [n for n in rare if n in code] or rare for place in homes[name]]
    if found:
        return found
    imports = " ".join(re.findall(r"^.*\b(?:import|require|use|ref)\b.*$", _joined(draft, places), re.M))
    stems = names | set(re.findall(r"\w+", imports))
    nearby = [path for path in editable if PurePosixPath(path).stem in stems]
    if nearby or any(not read_only(path) for path, _ in places):
        return [(path, None) for path in nearby]
    return [(path, None) for path in editable if len(editable) <= _SMALL_PROJECT]


def upstream(places: Sequence[Place], draft: Draft) -> list[Place]:
    """The dbt models that these queries read through `ref()`, the nearest first."""
    paths = list(dict.fromkeys(path for path, _ in places if path.endswith(".sql")))
    models = {PurePosixPath(path).stem: path for path in draft.paths() if paths and path.endswith(".sql")}
    for path in islice(paths, MAX_FILES):  # The list grows as it is read.
        names = dict.fromkeys(re.findall(r"""\bref\(\s*['"](\w+)['"]""", _text(draft, path)))
        paths += [models[name] for name in names if name in models and models[name] not in paths]
    return [(path, None) for path in paths]


def fit(
    places: Iterable[Place], draft: Draft, read_only: Callable[[str], bool], *, tokens: int, whole_tokens: int
) -> list[Shown]:
    """The files in order of use, whole where they fit and otherwise the parts around their lines."""
    focus: dict[str, list[int]] = {}
    for path, line in places:
        focus.setdefault(path, []).extend([line] if line else [])
    files = []
    for path, lines in list(focus.items())[:MAX_FILES]:
        whole = _text(draft, path)
        size, locked = estimate_tokens(whole), read_only(path)
        # Tests are there to be read, and only the failing ones; leave the room for what can be edited.
        wants_part = lines and size > (min(whole_tokens, 400) if locked else whole_tokens)
        text = _excerpt(whole, lines[:6]) if wants_part or (lines and size > tokens) else whole
        if estimate_tokens(text) > tokens:
            text = text.encode()[: tokens * 2].decode(errors="ignore").rpartition("\n")[0]
        if text.strip() and tokens > 50:
            files.append(Shown(path, text, locked, is_part=text != whole))
            tokens -= estimate_tokens(text) + 20
    return files


def _text(draft: Draft, path: str) -> str:
    try:
        return shown(draft.read(path).text)
    except Refused:
        return ""


def _defined(draft: Draft, path: str, names: set[str]) -> Iterable[tuple[str, int]]:
    """This reads every file and shows none of it, so no time is spent on hiding secrets."""
    try:
        return definitions.defined(draft.read(path).real_text, names)
    except Refused:
        return ()


def _joined(draft: Draft, places: Sequence[Place]) -> str:
    return "\n".join(_text(draft, path)[:4000] for path in {path for path, _ in places})


def _excerpt(text: str, focus: Sequence[int]) -> str:
    lines = split_lines(text)
    kept = {index for line in focus if lines for index in definitions.around(lines, line)}
    gaps = {index for index in kept if index - 1 not in kept} - {min(kept, default=0)}
    return "".join("[...]\n" * (index in gaps) + lines[index] for index in sorted(kept))
