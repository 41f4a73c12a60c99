"""The project's files in a few lines, for the opening. Every request repeats them, so source comes first."""

import re
from collections import Counter, defaultdict
from functools import lru_cache

from cascade_lsp.workspace.languages import is_code

MAX_CHARS = 800
_MAX_FOLDERS = 2000
_ASIDE = re.compile(r"(^|/)(docs?|examples?|bench\w*|scripts|vendor\w*|third.party|fixtures|migrations)(/|$)")
_TESTS = re.compile(r"(^|/)(\w*tests?\w*|specs?)(/|$)")


@lru_cache(maxsize=1)  # The next attempt opens with the same one.
def overview(paths: tuple[str, ...]) -> str:
    """The top, and then as many whole folders as fit."""
    folders, sizes = defaultdict[str, list[str]](list), Counter[str]()
    for path in (path for path in paths if not path.startswith(".")):
        folder, _, name = path.rpartition("/")
        folders[folder].append(name)
        sizes[folder.partition("/")[0]] += 1
    top = sorted(folders.pop("", []), key=lambda name: not is_code(name))
    entries = [*(f"{name}/ ({count})" for name, count in sizes.items() if name), *top]
    shown = next(
        n for n in range(min(len(entries), 60), -1, -1) if len(", ".join(entries[:n])) < MAX_CHARS * 0.6
    )
    rows = [", ".join([*entries[:shown], *[f"and {len(entries) - shown} more"] * (shown < len(entries))])]

    def rank(folder: str) -> tuple[bool, bool, int]:
        is_aside = bool(_ASIDE.search(folder)) or not any(map(is_code, folders[folder][:20]))
        return is_aside, bool(_TESTS.search(folder)), folder.count("/")

    is_small = sum(map(len, paths[:MAX_CHARS])) < MAX_CHARS
    room = MAX_CHARS - len(rows[0])
    for folder in sorted(sorted(folders, key=len)[:_MAX_FOLDERS], key=rank):
        forms = (
            f"{folder}/: {', '.join(folders[folder])}",
            *[f"{folder}/ ({len(folders[folder])})"] * ("/" in folder),
        )
        row = next((form for form in forms if len(form) < room), None)
        if row and (is_small or not rank(folder)[0]):
            rows.append(row)
            room -= len(row) + 1
    return "\n".join(rows)
