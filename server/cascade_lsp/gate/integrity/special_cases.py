"""Finds code that answers a failing test's own values, and leaves the bug for all other values."""

import re
from collections import Counter
from collections.abc import Iterator

from cascade_lsp.gate import roles
from cascade_lsp.workspace.changes import Change
from cascade_lsp.workspace.diff import differences
from cascade_lsp.workspace.languages import is_code

_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_LITERAL = re.compile(rf"{_STRING}|(?<![\w.])\d+(?:\.\d+)?(?![\w.])")
_FILLER = r"[\s,:\[\](){}-]|vec!|\b(?:[Tt]rue|[Ff]alse|None|null|nil)\b"
_COLLECTION = rf"(?:vec!|&|\[\]\w+)?[\[({{](?:{_LITERAL.pattern}|{_FILLER}){{1,200}}[\])}}]"
_VALUE = rf"(?:-?(?:{_LITERAL.pattern})|{_COLLECTION})"
_EQUALS = re.compile(
    rf"(?:===?|\bcase\b|\b(?:[eE]quals?|DeepEqual|isEqual|startswith|startsWith)\((?:\w+,)?)\s*({_VALUE})"
    rf"|({_VALUE})\s*(?:===?|=>|\.equals\()"
    r"|[{,]\s*(\([^()]*\))\s*:|^\s*(\([^()]*\))\s*:"  # a table of answers, with the arguments as its keys
)
_DIFFERS = re.compile(rf"!==?\s*({_COLLECTION})|({_COLLECTION})\s*!=")
_BINDING = re.compile(rf"\s*(?:(?:const|let|var)\s+)?(\w+)\s*:?=\s*({_VALUE});?\s*")
_AMONG = re.compile(rf"\bin\s+({_VALUE})")
_RESULT = re.compile(r"(?:\breturn\b|=>|\?|\) *:)(.*?)(?:\bif\b.*|\s:\s.*|[;}].*)?$")
_ASSERTION = re.compile(r"\s*(assert|debug_assert)")
_COMMENT = re.compile(rf"({_STRING})|(?:#|//).*")
_PYTHON_COMMENT = re.compile(rf"({_STRING})|#.*")
_PART_OF_OPERAND = re.compile(rf"({_STRING})|(?<=[\w)\]])\[-?\d+\]|[%*/+&] *\d+(?= *==)")
"""The index in `xs[0] == 2` and the divisor in `n % 15 == 0` are not what is compared."""
_NAME = re.compile(rf"{_STRING}|(?<![\w.])\w+\b(?!\s*:?=(?!=))")
_LINES_JOINED = 12
_ORDINARY = {"0", "1", "2", "", " ", "\\n"}
"""Values that honest code tests for all the time."""


def find(change: Change, test: str, task: str) -> tuple[int, str] | None:
    """The number and the text of such a line. `test` is the failing test's source and its failure."""
    if not is_code(change.path) or roles.is_test(change.path) or roles.suffix(change.path) == "sql":
        return None
    comment = _PYTHON_COMMENT if roles.suffix(change.path) == "py" else _COMMENT
    old, written = (
        [comment.sub(lambda match: match[1] or "", line[:400]) for line in roles.text(content).split("\n")]
        for content in (change.before, change.after)
    )
    new = _spelled_out(written, old)
    known = set(_literals(test))
    old_conditions = {frozenset(_compared(_statement(old, n)[0], _EQUALS)) for n in range(len(old))}
    for hunk in differences(old, new):
        removed = old[hunk.start : hunk.end]
        for number in range(hunk.new_start, hunk.new_end):
            line, following = _statement(new, number)
            has_result = any(match[1].strip() for match in _RESULT.finditer(line))
            answer = _constant(line if has_result else following)
            among = _compared(line, _AMONG)
            if not known.issuperset(among) or (len(among) > 1 and all(map(str.isidentifier, among))):
                among = []  # It serves other values too, or it is a list of keywords.
            is_tests_answer = answer is not None and known.issuperset(answer)
            equal = _compared(line, _EQUALS)
            if _ASSERTION.match(line) or (equal and frozenset(equal) in old_conditions):
                continue
            if (
                _is_whole_input(equal, known)
                or _is_whole_input(_compared(line, _DIFFERS), known)
                or (is_tests_answer and _is_one_input(equal + among, known, task))
                or (is_tests_answer and _replaces_calculation(line, removed))
            ):
                return number + 1, _statement(written, number)[0].strip()
    return None


def _spelled_out(new: list[str], old: list[str]) -> list[str]:
    """The same lines, where no new name stands for a value.

    A name that is set once becomes its value. Setting a name that is later returned becomes a `return`.
    """
    text, had = "\n".join(new), set(old)
    times_set = Counter(re.findall(r"\b(\w++)\s*+[-+*/|&:]?=(?!=)", text))
    returned = set(re.findall(r"\breturn (\w++);?\s*?$", text, re.MULTILINE))
    lines, values = list(new), {}
    for number, line in enumerate(new):
        if line in had or not (binding := _BINDING.fullmatch(line)):
            continue
        name, value = binding.groups()
        if name in returned and _compared(new[number - 1], _EQUALS):
            lines[number] = f"return {value}"
        elif times_set[name] == 1:
            values[name] = value
    return [_NAME.sub(lambda name: values.get(name[0], name[0]), line) for line in lines] if values else lines


def _statement(lines: list[str], number: int) -> tuple[str, str]:
    """The line, with the rest of a list that it opens after `==` or `in`; and the next line of code."""
    line, rest = lines[number], [text for text in lines[number + 1 : number + _LINES_JOINED] if text.strip()]
    if re.search(r"(==|\bin)\s*[\[(]\s*$", line):
        while rest and len(re.findall(r"[\[(]", line)) > len(re.findall(r"[\])]", line)):
            line += rest.pop(0).strip()
    return line, "".join(rest[:1])


def _is_whole_input(values: list[str], known: set[str]) -> bool:
    """As in `xs == [2, 3]`. Whatever follows, the branch serves this test alone."""
    ours = [value for value in values if value in known]
    is_keywords = all(value.isidentifier() for value in values) or all(
        value in _ORDINARY - {"2"} or not re.search(r"\w", value) for value in values
    )
    return len(ours) == len(values) > 1 and not is_keywords


def _is_one_input(values: list[str], known: set[str], task: str) -> bool:
    """As in `n == 17`. A word that the task itself gives, such as a new option, is a real case."""
    asked = {word for word in re.findall(r"\w+", task) if not word.isdigit()}
    return bool(known.intersection(values) - _ORDINARY - asked)


def _replaces_calculation(line: str, removed: list[str]) -> bool:
    answer = _constant(line) or []
    was_calculated = any(_RESULT.search(old) and _constant(old) is None for old in removed)
    return was_calculated and bool(set(answer) - _ORDINARY) and not any(map(_constant, removed))


def _compared(line: str, pattern: re.Pattern[str]) -> list[str]:
    line = _PART_OF_OPERAND.sub(lambda match: match[1] or "", line)
    operands = ("".join(group or "" for group in match.groups()) for match in pattern.finditer(line))
    return [value for operand in operands for value in _literals(operand)]


def _constant(line: str) -> list[str] | None:
    """The values that the line returns. None if it returns nothing, or something that it calculates."""
    match = _RESULT.search(line)
    if not match or not match[1].strip() or re.sub(rf"{_LITERAL.pattern}|{_FILLER}", "", match[1]):
        return None
    return list(_literals(match[1]))


def _literals(text: str) -> Iterator[str]:
    for literal in _LITERAL.findall(text):
        yield literal[1:-1] if literal[0] in "\"'" else literal.removesuffix(".0")
