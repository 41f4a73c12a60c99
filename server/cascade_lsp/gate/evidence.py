"""Nothing fails. This decides whether that means anything: `proven`, `unbroken`, or neither."""

import json
import re
import tomllib
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from cascade_lsp.events import Evidence
from cascade_lsp.gate import roles
from cascade_lsp.gate.baseline import Baseline
from cascade_lsp.gate.brief import listed
from cascade_lsp.gate.comparison import Compared, compare
from cascade_lsp.gate.probe import Probe
from cascade_lsp.gate.scratch_runner import ScratchRunner, is_test, itemises
from cascade_lsp.workspace.changes import Change, ChangeSet

MAX_PROBES = 12
_MODULE_END = re.compile(r"(/__init__|/index)?\.\w+\Z")


@dataclass(frozen=True)
class Support:
    evidence: Evidence | None
    reason: str
    notes: tuple[str, ...] = ()
    fingerprint: str | None = None


async def weigh(
    runner: ScratchRunner, baseline: Baseline, changes: ChangeSet, compared: Sequence[Compared]
) -> Support:
    """`changes` is without the model's new tests, and `compared` is how the checks did on it."""
    if all(found.result.status == "skipped" for found in compared):
        return Support(
            None, "no check could run" if not any(f.result.idle for f in compared) else "nothing was checked"
        )
    probe = Probe(runner, changes, compared)
    code = [c.path for c in changes if _needs_reaching(c)]
    unknown = [path for path in code if path not in probe.loaded]

    if stand_in := await _stand_in(runner, changes, compared):
        return Support(None, stand_in)

    # A linter's finding that went with its file has not been fixed.
    removed = {c.path for c in changes if c.after is None}
    fixing = [
        f for f in compared if any(is_test(f.check) or x.path not in removed for x in f.difference.fixed)
    ]
    if not fixing and not code and any(found.difference.fixed for found in compared):
        return Support(
            None, f"the findings are gone only because the change deletes {listed(sorted(removed))}"
        )

    proof = await _proof(runner, baseline, fixing, is_plausible=len(unknown) < len(code))
    if proof:
        reason = f"{proof.check.name}: what failed before now passes"
        mended = {finding.path for found in compared for finding in found.difference.fixed}
        unknown = [path for path in unknown if path not in mended] if len(code) > 1 else []
        unreached, notes = await _unreached(probe, unknown)
        if broken := [
            c.path
            for c in changes
            if c.path in unreached and _parses(c.path, c.before) > _parses(c.path, c.after)
        ]:
            return Support(None, f"no check reaches {listed(broken)}, which no longer parses")
        notes += (f"No check reaches {listed(unreached)}; read that part yourself.",) if unreached else ()
        return Support("proven", reason, notes)

    # With nothing proven, a comment in a tested file must not vouch for a rewrite of an untested one.
    if code:
        unreached, notes = await _unreached(probe, unknown)
    else:
        unreached, notes = [] if await probe.notices(changes.paths) else list(changes.paths), ()
    if unreached:
        return Support(None, f"no check reaches {listed(unreached)}")
    deleted = [c.path for c in changes if code and c.after is None and not _was_loaded(c.path, baseline)]
    notes += (f"No check misses {listed(deleted)}, which the change deletes.",) if deleted else ()
    return Support("unbroken", "the checks reach the change, and nothing newly fails", notes)


async def _proof(
    runner: ScratchRunner, baseline: Baseline, fixing: Sequence[Compared], *, is_plausible: bool
) -> Compared | None:
    for found in fixing:
        check = found.check
        if is_plausible or not baseline[check.name].cached or not is_test(check):
            return found
        # The failure is from an earlier day, and may have had a cause outside the files that is now gone.
        today = await runner.run(check, ChangeSet(), "baseline")
        if compare(today, found.result, itemises=itemises(check)).fixed:
            return found
    return None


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
    return unreached, (f"The checks reach at least one of {listed(rest)}; each was not probed.",) if rest[
        1:
    ] else ()


def _needs_reaching(change: Change) -> bool:
    is_blank_and_new = change.before is None and not (change.after or b"").strip()
    return change.after is not None and not is_blank_and_new and not roles.is_companion(change.path)


def _was_loaded(path: str, baseline: Baseline) -> bool:
    return any(path in before.result.loaded for before in baseline.values())


def _parses(path: str, content: bytes | None) -> bool:
    try:
        match roles.suffix(path):
            case "py":
                with warnings.catch_warnings(action="ignore"):
                    compile(content or b"", path, "exec", dont_inherit=True)
            case "json":
                json.loads(content or "{}")
            case "toml":
                tomllib.loads(roles.text(content))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
