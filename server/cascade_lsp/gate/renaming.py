"""Tests whose id changes between runs: it holds a random value, or a value from the code under test."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from cascade_lsp.gate import roles
from cascade_lsp.gate.results import CheckResult

_RANDOM = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|\b[0-9a-f]{12,}\b|\d[\d:.T-]{5,}", re.I)
_CASE = re.compile(r"\[.*|(?<=::)(Test\w*)/.*", re.S)  # pytest's parameters, and Go's subtests
_REPEAT = re.compile(r"(_?\d\]| #\d+|#\d\d)\Z")  # how runners number the cases that would share an id


def with_old_ids(before: CheckResult, after: CheckResult, changed: Collection[str] = ()) -> CheckResult:
    """`after`, where a case that has taken the place of an old one has the old one's id."""
    missing: defaultdict[str, list[str]] = defaultdict(list)
    for test, was in before.tests.items():
        if was != "skipped" and test not in after.tests and test not in after.unselected:
            missing[_family(test, changed)].append(test)
    if not missing:
        return after
    old_ids = {}
    for test, now in after.tests.items():
        is_repeat = _REPEAT.sub(lambda end: "]" if "]" in end[0] else "", test) in before.tests
        if test not in before.tests and not is_repeat and (candidates := missing[_family(test, changed)]):
            old = candidates.pop(0)
            # A new failure keeps its own id, so that the brief names the case that really failed.
            if now in ("passed", before.tests[old]):
                old_ids[test] = old
    return replace(
        after,
        harmless=frozenset(old_ids.get(test, test) for test in after.harmless),
        has_old_ids=bool(old_ids),
        tests={old_ids.get(test, test): now for test, now in after.tests.items()},
        findings=tuple(replace(f, id=old_ids.get(f.id or "", f.id)) for f in after.findings),
    )


def is_dropped_case(test: str, after: CheckResult) -> bool:
    """One case of a test is gone, and other cases of it still pass."""
    others = (other for other, now in after.tests.items() if now == "passed")
    return bool(_CASE.search(test)) and any(_family(other) == _family(test) for other in others)


def _family(test: str, changed: Collection[str] = ()) -> str:
    path = test.partition("::")[0]
    if roles.language(path) == "js" and roles.is_test(path) and path not in changed and "::" in test:
        return f"{path}::"  # A title can be any text. The file is unchanged, so a new title comes from data.
    return _RANDOM.sub("*", _CASE.sub(r"\1[", test, count=1))
