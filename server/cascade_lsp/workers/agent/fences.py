"""Reads the fenced blocks of a reply, and the file that each one names."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from cascade_lsp.errors import Refused

_OPENING = re.compile(r"( {0,8})(`{3,}+|~{3,}+)([^`]*)$")
_PATH = re.compile(r"[\w@+./\\-]*[\w@+-]\.[A-Za-z]\w{0,9}")
_LABEL = re.compile(r"^(?:#+|//|--|\d+\.|[-*] )?\s*\**(?:(?:new |updated )?file(?:name)?:|path:)?", re.I)
_SEARCH, _DIVIDER, _REPLACE = (re.compile(p) for p in (r"<{5,9} ?SEARCH", r"={5,9}", r">{5,9} ?REPLACE"))
_UNFINISHED = "the block is not finished"


@dataclass(frozen=True)
class Block:
    path: str | None
    body: str
    fence: str
    fault: str = ""
    """Why it cannot be used."""
    replacements: tuple[tuple[str, str], ...] = ()
    """Search/replace pairs. With none, the body is the new text."""


def blocks(reply: str, known: Collection[str]) -> Iterator[Block]:
    """`known` are the files in the prompt: only those are recognised in the middle of a sentence."""
    lines = reply.replace("\r\n", "\n").split("\n")
    label, number = "", 0
    while number < len(lines):
        opening = _OPENING.match(lines[number])
        if not opening:
            label = lines[number].strip() or label
            number += 1
            continue
        indent, fence, info = opening.groups()
        end = _closing(lines, number, indent, fence)
        body = [line.removeprefix(indent) for line in lines[number + 1 : end]]
        yield _block(body, label[:300], info[:300], known, fence, closed=end < len(lines))
        label, number = "", end + 1


def _closing(lines: list[str], start: int, indent: str, fence: str) -> int:
    """Fences inside the block, as in a Markdown file or a docstring, do not end it."""
    depth, replacing = 0, False
    for number in range(start + 1, len(lines)):
        line = lines[number].removeprefix(indent).rstrip()
        replacing = bool(_SEARCH.fullmatch(line)) or (replacing and not _REPLACE.fullmatch(line))
        if replacing or not line.startswith(fence):
            continue
        if line.strip(fence[0]):
            depth += 1
        elif depth == 0:
            return number
        else:
            depth -= 1
    return len(lines)


def _block(
    body: list[str], label: str, info: str, known: Collection[str], fence: str, *, closed: bool
) -> Block:
    first = body[0].strip()[:300] if body else ""
    inside = _alone(first, known)
    is_edit = any(_SEARCH.fullmatch(line.strip()) for line in body)
    if inside not in known and not is_edit and not first.startswith(("#", "//", "--")):
        inside = None  # `os.sync` is code.
    if inside and first == inside:
        body = body[1:]
    in_info = _PATH.findall(info)
    in_sentence = [path for path in known if re.search(rf"(?<![\w/]){re.escape(path)}(?!\w)", label)]
    candidates = (
        *in_info[-1:],
        _alone(label, known),
        inside,
        *(in_sentence if len(in_sentence) == 1 else ()),
    )
    path = next(filter(None, candidates), None)
    text = "".join(line + "\n" for line in body)
    if not is_edit:
        return Block(path, text, fence, "" if closed else _UNFINISHED)
    try:
        return Block(path, text, fence, replacements=tuple(_replacements(body)))
    except Refused as fault:
        return Block(path, text, fence, str(fault))


def _alone(line: str, known: Collection[str]) -> str | None:
    """The path, if the line holds nothing else but decoration."""
    bare = re.sub(r"\((read-only|tests|part)\)", "", _LABEL.sub("", line)).strip(" *`'\":")
    return bare if bare in known or _PATH.fullmatch(bare) else None


def _replacements(body: list[str]) -> Iterator[tuple[str, str]]:
    start = None
    for number, line in enumerate(body):
        if _SEARCH.fullmatch(line.strip()):
            if start is not None:
                break
            start = number
        elif start is not None and _REPLACE.fullmatch(line.strip()):
            yield _sides(body[start + 1 : number], body[start].count("<"))
            start = None
    if start is not None:
        raise Refused(_UNFINISHED)


def _sides(lines: list[str], width: int) -> tuple[str, str]:
    """A title's underline looks like the divider. Of several, the one as wide as the opening mark is it."""
    dividers = [number for number, line in enumerate(lines) if _DIVIDER.fullmatch(line.strip())]
    if len(dividers) > 1:
        dividers = [number for number in dividers if len(lines[number].strip()) == width]
    if len(dividers) != 1:
        raise Refused("an edit needs exactly one ======= line; leave lines like it out of both sides")
    old, new = lines[: dividers[0]], lines[dividers[0] + 1 :]
    return "".join(line + "\n" for line in old), "".join(line + "\n" for line in new)
