"""The change has passed with the tests as it left them. Here the original tests judge it."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from cascade_lsp.gate.brief import listed
from cascade_lsp.gate.comparison import Compared, Difference, first_failure, identity
from cascade_lsp.gate.edits.suite import Parts, is_named
from cascade_lsp.gate.edits.weakening import weakened_line
from cascade_lsp.gate.evidence import Support
from cascade_lsp.gate.results import CheckFailure, Finding
from cascade_lsp.gate.scratch_runner import is_test
from cascade_lsp.gate.tester import ChangeTester
from cascade_lsp.workspace.changes import ChangeSet

_NO_TESTS = re.compile(r"\bno tests? (ran|found|files found)\b", re.I)
_CODE_IS_GONE = re.compile(
    r"ImportError|ModuleNotFoundError|has no attribute|unexpected keyword|Cannot find module"
    r"|is not a function|does not provide an export|undefined: |cannot find (function|symbol)"
    r"|unresolved import"
)


@dataclass(frozen=True)
class Originals:
    compared: Sequence[Compared]
    """The runs that count as evidence."""
    are_outdated: bool
    """Some no longer pass, so `compared` is with the tests as altered, and proves nothing."""
    altered: tuple[str, ...]
    allowed: tuple[str, ...]
    """Altered with the user's permission."""
    gone: tuple[str, ...]
    lost: tuple[Finding, ...]
    is_brief: bool = False
    """Only some of them ran again, so they may reach more of the change than `compared` shows."""

    def added_to(self, support: Support) -> Support:
        gaps = [f"it changes existing tests: {listed(self.altered)}"] if self.altered else []
        notes = [f"These tests no longer run: {listed(self.gone, 12)}."] if self.gone else []
        return replace(
            support,
            gaps=(*gaps, *support.gaps),
            notes=(*notes, *support.notes),
            test_edits=tuple(dict.fromkeys(self.altered + self.allowed)),
            lost_tests=self.lost,
        )


async def judge(
    tester: ChangeTester,
    parts: Parts,
    whole: Sequence[Compared],
    explains: Callable[[str], bool],
    *,
    fix_existing: bool,
    briefly: bool,
) -> Originals | CheckFailure:
    """`whole` is how the checks did on the whole change.

    `explains` says if a test was lost to an edit that the user has not allowed.
    With `briefly`, a test that the new tests cannot sway need not run again.
    """
    checks = list(filter(is_test, tester.runner.checks)) if parts.tests else []
    may_differ = bool(parts.altered or parts.is_extended)
    tried = [found for found in whole if found.check in checks and briefly and parts.code]
    brief = [found for each in tried if (found := await tester.without_new_tests(each, parts))]
    checks = [check for check in checks if not any(found.check == check for found in brief)]
    if may_differ or not parts.code:
        tests = await tester.survey(parts.code, checks)
    else:
        tests = await tester.run(parts.code, checks, fix_existing=fix_existing, should_pass=True)
    by_name = {found.check.name: _tests_only(found) for found in (*brief, *tests)}
    bare = [by_name.get(found.check.name, found) for found in whole]
    if failure := _still_failing(whole, bare) or (None if may_differ else first_failure(bare, fix_existing)):
        what = "with the tests as they were" if may_differ else "without the new tests"
        return replace(failure, summary=f"{failure.summary} {what}", only_existing=False)

    broken = [finding for found in bare for finding in found.difference.new]
    lost = [finding for found in whole for finding in found.difference.let_go]
    unasked = [finding for finding in lost if explains(finding.id or "")]
    altered = _with(parts.altered, (f.id for f in broken + unasked))
    if (broken or unasked) and not altered:
        altered = parts.tests.paths
    allowed = _with(parts.allowed, (f.id for f in lost if f not in unasked))
    gone = tuple(finding.id or f"the check {finding.message}" for finding in lost)
    known = {test for before in tester.runner.before.values() for test in before.tests}
    now = {test: outcome for found in whole for test, outcome in found.result.tests.items()}
    added = {_own_name(test) for test in now.keys() - known if now[test] == "passed"}
    hidden = tuple(filter(None, (f if f.id in now else _removed(f, added, broken) for f in unasked)))
    hidden += tuple(filter(None, (_weakened(finding, parts.tests) for finding in broken)))
    if broken:
        bare = [replace(found, difference=replace(found.difference, fixed=())) for found in whole]
    is_brief = any(found.result.lines for found in brief)  # Without lines, the probe asks all of them.
    return Originals(bare, bool(broken), altered, allowed, gone, hidden, is_brief)


def _removed(lost: Finding, added: Collection[str], broken: Sequence[Finding]) -> Finding | None:
    """None if the test has only moved, or would still pass."""
    if lost.id and _own_name(lost.id) in added:
        return None
    causes = [f for f in broken if f.id == lost.id] or [
        f for f in broken if not lost.id or not f.id or lost.id.startswith(f"{f.id}::")
    ]
    if not causes:
        return None
    message = f"{lost.message}. As it was, it fails: {causes[0].message}"
    return replace(lost, message=message, severity="warning" if _is_obsolete(causes[0]) else "error")


def _weakened(failure: Finding, tests: ChangeSet) -> Finding | None:
    place = None if _is_obsolete(failure) else weakened_line(failure, tests)
    return place and Finding(
        f"no longer checks the line that fails: {failure.message}", *place, id=failure.id
    )


def _is_obsolete(failure: Finding) -> bool:
    return _CODE_IS_GONE.search(f"{failure.message}\n{failure.detail}") is not None


def _own_name(test: str) -> str:
    """Without its file, class or parameters."""
    return test.partition("[")[0].rpartition("::")[2]


def _still_failing(whole: Sequence[Compared], bare: Sequence[Compared]) -> CheckFailure | None:
    """An old failure that only the edits to the tests have removed, through a helper or data perhaps."""
    for edited, original in zip(whole, bare, strict=True):
        left = set(map(identity, edited.difference.existing))
        hidden = tuple(finding for finding in original.difference.existing if identity(finding) not in left)
        if hidden and not edited.difference.blind:
            return CheckFailure(original.result, original.difference.summary, hidden)
    return None


def _with(read: Sequence[str], seen: Iterable[str | None]) -> tuple[str, ...]:
    """What the diff shows, and then any other test that a run shows."""
    names = [tuple(name.split("::")[1:]) for name in read]
    more = (test for test in seen if test and not any(is_named(test, name) for name in names))
    return tuple(dict.fromkeys([*read, *more]))


def _tests_only(found: Compared) -> Compared:
    """Without the new tests a coverage threshold may be missed, or there may be no tests at all."""
    if found.difference.blind and not found.difference.new and _NO_TESTS.search(found.result.output):
        return replace(found, difference=Difference(blind=True))
    outcomes = set(found.result.tests.values())
    is_sound = "passed" in outcomes and not found.result.errors and not found.result.stopped_early
    if is_sound and not any(finding.id for finding in found.difference.new + found.difference.existing):
        return replace(found, difference=replace(found.difference, new=(), existing=()))
    return found
