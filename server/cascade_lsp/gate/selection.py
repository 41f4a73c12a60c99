"""Runs only the tests or checks that a model names. That is news for the model, and never a verdict."""

from collections.abc import Sequence

from cascade_lsp.errors import Refused
from cascade_lsp.gate import roles
from cascade_lsp.gate.brief import describe_check, listed
from cascade_lsp.gate.comparison import failures
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.gate.scratch_runner import ScratchRunner, is_test, selects
from cascade_lsp.workspace.changes import ChangeSet


async def run_only(runner: ScratchRunner, changes: ChangeSet, names: Sequence[str]) -> tuple[bool, str]:
    """Whether they pass, and the words for the model. A name is a check, a folder, a file or a test."""
    names = [name.removeprefix("./").rstrip("/") for name in names]
    wanted = [name for name in names if name not in runner.before]
    plans: dict[str, list[str] | None] = {name: None for name in names if name in runner.before}
    unknown = set(wanted)
    for check in runner.checks if wanted else ():
        before = runner.before[check.name]
        if is_test(check) and not selects(check, before):  # It runs whole, or not at all.
            plans[check.name], unknown = None, unknown - _known(wanted, before, changes, runner)
        elif is_test(check):
            found = {name: _tests(name, before, changes) for name in wanted}
            unknown -= {name for name, tests in found.items() if tests}
            if only := list(dict.fromkeys(test for tests in found.values() for test in tests)):
                plans.setdefault(check.name, only)
    if unknown:
        checks = listed(list(runner.before), 8) or "none"
        raise Refused(
            f"no test, file of tests or check is called {listed(sorted(unknown))}; the checks are {checks}"
        )
    async with runner.holding(changes) as run:
        results = [await run(c, "attempt", only=plans[c.name]) for c in runner.checks if c.name in plans]
    text = "\n".join(_words(result, runner.before[result.name]) for result in results)
    return all(result.status != "failed" for result in results), runner.secrets.hide(text)


def _known(names: Sequence[str], before: CheckResult, changes: ChangeSet, runner: ScratchRunner) -> set[str]:
    """A check that lists no tests may have any."""
    paths = (*runner.scratch.files, *changes.paths)
    return {n for n in names if not before.tests or any(_is_named(t, n) for t in (*before.tests, *paths))}


def _tests(name: str, before: CheckResult, changes: ChangeSet) -> list[str]:
    """The change may have added tests, which the baseline does not list."""
    known = [test for test in before.tests if _is_named(test, name)]
    failed_to_load = {finding.id or "" for finding in before.errors} - before.tests.keys()
    edited = [c.path for c in changes if c.after is not None and roles.is_test(c.path)]
    files = [path for path in (*edited, *sorted(failed_to_load)) if _is_named(path, name)]
    if not known and not files:
        path, _, test = name.rpartition("::")
        word = test.partition("[")[0].encode()
        files = [c.path for c in changes if c.path in edited and word in (c.after or b"")]
        files = [file for file in files if not path or path.partition("::")[0] == file]
    return [*files, *known]


def _is_named(test: str, name: str) -> bool:
    """By any run of whole parts: `tests`, `test_a.py::test_b`, or `test_b` for `test_b[1]`."""
    return any(f"{lead}{name}{end}" in f"/{test}/" for lead in "/:" for end in "/:[") and bool(name)


def _words(result: CheckResult, before: CheckResult) -> str:
    if result.status != "failed":
        return f"{result.name}: {result.summary or result.status}."
    found = failures(result)
    is_old = {(f.id, f.message) for f in found} <= {(f.id, f.message) for f in failures(before)}
    return describe_check(result, result.summary, found) + "\nThis failed before your edits too." * is_old
