"""Which files a search can skip. Hiding a file's secrets costs far more than looking for a word in it."""

import re

_UNCLEAR = re.compile(r"\(\?(?!:)|\(\*|\[:|\\[^bBsSwWdDAZnt\W]|(?<!\\)\{(?![\d,]*\})")
_NOT_LITERAL = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{[\d,]*+\}", re.S)
_GROUP = re.compile(r"\([^()]*+\)")
_IN_PLACEHOLDER = re.compile(r"[hin0-9a-f]*")


def required(pattern: str) -> list[str]:
    """Every match holds one of these words. The empty word stands for "anything may match".

    A file with none of them in its real text has no match in its hidden text either. So skipping it changes
    no result, and tells a model nothing about a secret, as trying the pattern on the real text would.
    """
    if _UNCLEAR.search(pattern):
        return [""]
    rest = _NOT_LITERAL.sub(lambda match: "?" if match[0][0] == "{" else ".", pattern)
    while (outer := _GROUP.sub(".", rest)) != rest:
        rest = outer
    choices = [re.findall(r"\w+", re.sub(r"\w[?*]", ".", choice)) for choice in rest.split("|")]
    return [
        max((w for w in words if not _IN_PLACEHOLDER.fullmatch(w)), key=len, default="") for words in choices
    ]
