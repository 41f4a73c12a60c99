"""Nothing fails. This decides what that shows: `proven`, `unbroken`, or neither."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from cascade_lsp.gate import proof, roles, unchecked
from cascade_lsp.gate.brief import listed
from cascade_lsp.gate.comparison import Compared
from cascade_lsp.gate.probe import Probe
from cascade_lsp.gate.reach import TOP_LEVEL, reach
from cascade_lsp.gate.results import Finding, Verdict
from cascade_lsp.gate.scratch_runner import ScratchRunner, is_test
from cascade_lsp.workspace import syntax
from cascade_lsp.workspace.changes import Change, ChangeSet

MAX_PROBES = 12
_MODULE_END = re.compile(r"(/__init__|/index)?\.\w+\Z")


@dataclass(frozen=True)
class Support:
    """The fields of a `Verdict` that say what passing checks show."""

    gaps: tuple[str, ...] = ()
    proof: str = ""
    unreached: tuple[tuple[str, str], ...] = ()
    unreached_lines: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    fingerprint: str | None = None
    test_edits: tuple[str, ...] = ()
    lost_tests: tuple[Finding, ...] = ()


def concluded(verdict: Verdict) -> Verdict:
    """With the status, evidence and reason that follow from its proof, gaps and reach."""
    files = [path for path, name in verdict.unreached if not name]
    names = [
        f"{'the top level' if name == TOP_LEVEL else name} in {path}"
        for path, name in verdict.unreached
        if name
    ]
    gaps = [f"no check reaches {listed(files)}"] if files else []
    gaps += [f"no test runs {listed(names)}"] if names else []
    if gaps := [*gaps, *verdict.gaps]:
        reason = "; ".join(gaps) + (f" ({verdict.proof})" if verdict.proof else "")
        return replace(verdict, status="unverified", reason=reason, evidence=None)
    if verdict.proof:
        return replace(verdict, status="passed", reason=verdict.proof, evidence="proven")
    reason = "the checks reach the change, and nothing newly fails"
    return replace(verdict, status="passed", reason=reason, evidence="unbroken")


async def weigh(
    runner: ScratchRunner,
    changes: ChangeSet,
    compared: Sequence[Compared],
    goal: proof.Goal,
    is_lifted: Callable[[str], bool],
    tested: ChangeSet,
) -> Support:
    """`changes` is without its edits to the tests. `compared` is how the checks did on `tested`,
    which has those edits only if the tests cannot pass without them.
    """
    if all(found.result.status == "skipped" for found in compared):
        if not any(found.result.idle for found in compared):
            return Support(("no check could run",))
        # A project with no tests yet. A challenger's test may still reach the change.
        places = tuple((change.path, "") for change in changes if _needs_reaching(change))
        return Support(() if places else ("nothing was checked",), unreached=places)
    if stand_in := await _stand_in(runner, tested, compared):
        return Support((stand_in,))

    # A linter's finding that went with its file has not been fixed.
    removed = {c.path for c in changes if c.after is None}
    fixing = [
        f for f in compared if any(is_test(f.check) or x.path not in removed for x in f.difference.fixed)
    ]
    code = [change.path for change in changes if _needs_reaching(change)]
    if not fixing and not code and any(found.difference.fixed for found in compared):
        return Support((f"the findings are gone only because the change deletes {listed(sorted(removed))}",))

    prover, doubts = None, []
    for found in fixing:
        if special_case := proof.special_case(runner, changes, found, goal):
            return Support((special_case,))
        if prover is None and (doubt := await proof.doubt(runner, changes, found, goal)):
            doubts.append(doubt)
        else:
            prover = prover or found

    # A test that fails either way runs lines too, but shows nothing. So there the probe is asked as well.
    tests = [found.result for found in compared if is_test(found.check) and not found.difference.blind]
    by_lines = reach(changes, tests)
    sound = reach(changes, [result for result in tests if result.status == "passed"])
    entered = {path for path, _ in by_lines.reached_functions} | set(by_lines.unknown)
    entered |= {path for result in tests for path, lines in result.lines.items() if lines.ran}
    never_loaded = list(
        dict.fromkeys(path for path, _ in by_lines.unreached_functions if path not in entered)
    )
    settled = {path for path, _ in sound.reached_functions} | set(never_loaded)
    probe = Probe(runner, tested, compared)
    files, notes = await _unreached_files(probe, changes, compared, settled, is_proven=prover is not None)
    files += never_loaded
    unreached = [(path, "") for path in files] + [
        f for f in by_lines.unreached_functions if f[0] not in files
    ]

    notes += () if prover else tuple(doubts)
    notes += tuple(f"The check `{r.name}` gave no lines: {r.lines_problem}" for r in tests if r.lines_problem)
    unread = (c for c in changes if c.path in files or roles.is_companion(c.path))
    gaps = [f"{c.path} no longer parses" for c in unread if syntax.broken(c)]
    gaps += [part async for part in unchecked.parts(runner.scratch, changes, compared, is_lifted)]
    shown = f"{prover.check.name}: what failed before now passes" if prover else ""
    return Support(tuple(gaps), shown, tuple(unreached), by_lines.unreached_lines, notes)


async def _unreached_files(
    probe: Probe,
    changes: ChangeSet,
    compared: Sequence[Compared],
    settled: Collection[str],
    *,
    is_proven: bool,
) -> tuple[list[str], tuple[str, ...]]:
    """Probes the files that lines have not `settled`. Each counts alone, so one cannot cover another."""
    code = [change.path for change in changes if _needs_reaching(change)]
    if is_proven and (not code or len([path for path in changes.paths if not roles.is_doc(path)]) == 1):
        return [], ()  # the proof shows it
    if not code:
        return [] if await probe.notices(changes.paths) else list(changes.paths), ()
    fixed_in = {finding.path for found in compared for finding in found.difference.fixed if is_proven}
    return await _unreached(
        probe, [path for path in code if path not in {*probe.loaded, *fixed_in, *settled}]
    )


async def _stand_in(runner: ScratchRunner, changes: ChangeSet, compared: Sequence[Compared]) -> str | None:
    """A fix that is written to the wrong path, as `calc.py` for `src/calc.py`, may be imported first."""
    code = [change for change in changes if _needs_reaching(change)]
    if any(change.before is not None for change in code):
        return None
    pairs = (
        (new.path, old)
        for new in code
        for old in _twins(new.path, runner.scratch.files)
        if old not in changes.paths and not roles.is_test(old)
    )
    for new, old in islice(pairs, MAX_PROBES):
        content = runner.scratch.original(old)
        with_old = ChangeSet((*changes, Change(old, content, content)))
        if content and not await Probe(runner, with_old, compared).notices([old]):
            return f"the new {new} may be taking the place of {old}, which no check reaches"
    return None


def _twins(path: str, files: Iterable[str]) -> list[str]:
    name = _MODULE_END.sub("", f"/{path}").rpartition("/")[2]  # Rules out most of a large tree cheaply.
    return [other for other in files if name in other and _is_twin(path, other)]


def _is_twin(one: str, other: str) -> bool:
    """Whether one import could mean either file."""
    short, long = sorted((_MODULE_END.sub("", f"/{path}") for path in (one, other)), key=len)
    return (
        bool(short) and long.endswith(short) and roles.language(one) == roles.language(other) in ("py", "js")
    )


async def _unreached(probe: Probe, paths: list[str]) -> tuple[list[str], tuple[str, ...]]:
    if not paths or not await probe.notices(paths):
        return paths, ()
    if len(paths) == 1:
        return [], ()
    unreached = [path for path in paths[:MAX_PROBES] if not await probe.notices([path])]
    rest = paths[MAX_PROBES:]
    if rest and not await probe.notices(rest):
        return unreached + rest, ()
    note = f"The checks reach at least one of {listed(rest)}. These files were not tried one by one."
    return unreached, (note,) if rest[1:] else ()


def _needs_reaching(change: Change) -> bool:
    is_blank_and_new = change.before is None and not (change.after or b"").strip()
    return change.after is not None and not is_blank_and_new and not roles.is_companion(change.path)
