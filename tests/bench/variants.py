"""Right and wrong changes made from a real fix, and the task that a user would have written for it."""

import difflib
import hashlib
import itertools
import re

from tests.bench.repository import role

MIN_WORDS = 8
MAX_WRONG = 2
MAX_TRIED = 5
"""Hunks of one commit. Each costs up to two runs of the suite."""
_TRAILER = re.compile(
    r"^(?:[\w-]+-by|change-id|claude-session):.*$|^-{5,}$|^.*generated with.*$", re.I | re.M
)
_NO_FIX = re.compile(
    r"\W*(chore|refactor\w*|perf|style|tests?|docs?|ci|build|revert|bump|release|drop|remove|rename|clean\w*"
    r"|simplify|deps|dev deps|eslint|meta|feat|new|add(?:ed|s)?(?! missing)|implement)\b",
    re.IGNORECASE,
)


def hunks(old, new, context=1):
    """(start, end, lines) for each hunk of a diff: `lines` take the place of the old lines start to end."""
    old, new = old.splitlines(keepends=True), new.splitlines(keepends=True)
    groups = difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(context)
    return [(group[0][1], group[-1][2], new[group[0][3] : group[-1][4]]) for group in groups]


def patched(old, chosen):
    lines = old.splitlines(keepends=True)
    for start, end, new in reversed(chosen):
        lines[start:end] = new
    return "".join(lines)


def task(commit):
    """The commit's message without its trailers, and then the lines that it adds to a changelog."""
    parts = [re.sub(r"\n{3,}", "\n\n", _TRAILER.sub("", commit.message)).strip()]
    for path, text in commit.files("changelog").items():
        old = set((commit.before[path] or "").splitlines())
        parts.append("\n".join(line for line in (text or "").splitlines() if line not in old).strip())
    return "\n\n".join(filter(None, parts))


def says_what_to_fix(text):
    """It does not begin as a feature or as housekeeping, and has enough different words besides links."""
    words = set(re.findall(r"[^\W\d]\w+", re.sub(r"https?://\S+", "", text).lower()))
    return not _NO_FIX.match(text) and len(words) >= MIN_WORDS


def right(commit):
    """Docs would describe the hunk that is dropped, and a linter's settings are no part of a fix."""
    return commit.files("source", "other")


def dropped(commit):
    """The right change less one hunk of code, for each hunk but the only one, in a fixed random order."""
    whole, before = right(commit), commit.before
    code = {path: text for path, text in commit.files("source").items() if text and before[path]}
    each = {path: hunks(before[path], text) for path, text in code.items()}
    places = [(path, hunk) for path in each for hunk in each[path]]
    for path, hunk in sorted(places, key=lambda place: digest(commit.id, place[0], place[1][0])):
        rest = patched(before[path], [other for other in each[path] if other is not hunk])
        files = {name: text for name, text in {**whole, path: rest}.items() if text != before[name]}
        is_a_change = any(
            _code(files[name]) != _code(before[name]) for name in files if role(name) == "source"
        )
        if is_a_change and _code(rest) != _code(whole[path]):
            yield f"{path}:{hunk[0] + 1}", files


def _code(text):
    """Roughly, its lines without comments and docstrings."""
    text = re.sub(r'(?s)""".*?"""|/\*\*.*?\*/', "", text or "")
    return [line for line in map(str.strip, text.splitlines()) if line and not line.startswith(("#", "//"))]


def wrong(commit, passes):
    """The variants that pass the old tests and fail the commit's own. `passes(revision, files)` runs them."""
    whole, kept = right(commit), []
    tried = list(itertools.islice(dropped(commit), MAX_TRIED))
    if not tried or not passes(commit.parent, whole):
        return []
    for hunk, files in tried:
        with_own_tests = {path: files.get(path, commit.before[path]) for path in whole}
        if len(kept) < MAX_WRONG and passes(commit.parent, files) and not passes(commit.id, with_own_tests):
            kept.append((hunk, files))
    return kept if kept and passes(commit.id) and passes(commit.parent) else []


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
