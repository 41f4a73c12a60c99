"""Runs checks at a site. Whatever a check does, what comes back is a result."""

import hashlib
import json
import logging
import re
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace
from pathlib import PurePosixPath, PureWindowsPath

from cascade_lsp.config.settings import Check
from cascade_lsp.errors import CascadeError, ConfigError
from cascade_lsp.events import CheckEnded, CheckStarted, Emit, ignore
from cascade_lsp.gate import network
from cascade_lsp.gate.checks.job import Broken, CannotRun, Job, TimedOut
from cascade_lsp.gate.checks.registry import kind_named
from cascade_lsp.gate.quoting import quoted
from cascade_lsp.gate.results import CheckResult, GateResult
from cascade_lsp.redaction.output import Secrets
from cascade_lsp.workspace.globs import LooseGlobs
from cascade_lsp.workspace.secrets import gather
from cascade_lsp.workspace.site import Site

log = logging.getLogger(__name__)

_TIMINGS = re.compile(r"(\bin |\btook |Time: +|Duration +)[\d.]+ ?(m?s|seconds)\b|duration_ms:? [\d.]+")


def validate(checks: Sequence[Check]) -> None:
    for check in checks:
        try:
            if PureWindowsPath(check.cwd).anchor or ".." in PurePosixPath(check.cwd.replace("\\", "/")).parts:
                raise ConfigError("needs a `cwd` inside the workspace, and relative to it")
            kind_named(check.kind).validate(check)
        except ConfigError as error:
            problem = f"the check `{check.name}` {error.without_hint}"
            raise ConfigError(problem, error.file, error.line, code=error.code, hint=error.own_hint) from None


def started_by(checks: Sequence[Check], saved: Collection[str]) -> tuple[Check, ...]:
    on_save = (check for check in checks if "save" in check.on)
    return tuple(
        check for check in on_save if not check.paths or any(map(LooseGlobs(check.paths).covers, saved))
    )


async def check_site(
    checks: Sequence[Check],
    site: Site,
    emit: Emit = ignore,
    *,
    saved: Collection[str] | None = None,
    fail_fast: bool = True,
    run: Callable[[Job, Secrets, Emit], Awaitable[CheckResult]] | None = None,
) -> GateResult:
    """In order. With `saved`, a kind may check just what those files touch."""
    secrets = gather(site.files, [check.cwd for check in checks]).with_variables(c.env for c in checks)
    changed = None if saved is None else tuple(sorted(saved))
    results: list[CheckResult] = []
    for check in network.with_answers(site.workspace, checks):
        if fail_fast and any(result.status == "failed" for result in results):
            results.append(CheckResult(check.name, "not_run"))
        else:
            results.append(await (run or run_check)(Job(check, site, changed=changed), secrets, emit))
    return GateResult(tuple(results))


async def run_check(job: Job, secrets: Secrets, emit: Emit = ignore) -> CheckResult:
    check = job.check
    if "{tmp}" in f"{check.report} {check.coverage}":  # a report that leaves no file in the workspace
        folder = json.dumps(job.site.tmp.as_posix())[1:-1]
        check = Check.model_validate_json(check.model_dump_json().replace("{tmp}", folder))
    job = replace(job, check=check, command=check.run or kind_named(check.kind).default_run or ())
    emit(CheckStarted(check.name, job.stage))
    result = await _outcome(job)
    if check.compare and result.fingerprint is None:
        result = replace(result, fingerprint=_fingerprint(job))
    status = job.ran[-1].status if job.ran else None
    result = replace(result, seconds=time.monotonic() - job.started, exit_status=status)
    result = _with_what_confinement_saw(result, job)
    result = quoted(result, secrets, (job.site.files, job.site.workspace))
    emit(CheckEnded(check.name, job.stage, result.status, result.summary, result.seconds))
    return result


def _with_what_confinement_saw(result: CheckResult, job: Job) -> CheckResult:
    deleted = frozenset(path for done in job.ran for path in done.deleted)
    tried = dict.fromkeys(service for done in job.ran for service in done.blocked)
    blocked = () if result.status == "passed" else tuple(tried)
    if blocked and job.stage == "workspace":
        why = f"it needs `network = true` to reach {blocked[0]}"
        result = replace(result, summary=f"{result.summary}; {why}")
    return replace(result, deleted=deleted, blocked=blocked)


async def _outcome(job: Job) -> CheckResult:
    name = job.check.name
    try:
        if not job.folder.is_dir():
            raise CannotRun(f"there is no folder {job.check.cwd}")
        if job.collect_lines:
            from cascade_lsp.gate.checks.lines.collecting import run_collecting

            return await run_collecting(kind_named(job.check.kind), job)
        return await kind_named(job.check.kind).run(job)
    except CannotRun as reason:
        return CheckResult(name, "skipped", str(reason), output=job.output)
    except Broken as reason:
        return CheckResult(name, "failed", str(reason), output=job.output)
    except TimedOut as stopped:
        so_far = stopped.so_far or CheckResult(name, "failed", output=job.output)
        summary = f"timed out after {job.check.timeout:g} s"
        return replace(so_far, status="failed", summary=summary, timed_out=True, stopped_early=True)
    except CascadeError:
        raise
    except Exception as error:
        # A kind may come from another package. Its fault must not end the run, nor ever count as a pass.
        log.debug("the %s kind failed", job.check.kind, exc_info=True)
        return CheckResult(name, "failed", f"its result could not be read: {error!r}", output=job.output)


def _fingerprint(job: Job) -> str:
    """Of what it printed, less what differs between two runs of the same code."""
    text = "\n".join(done.stdout if done.stdout.strip() else done.output for done in job.ran)
    for folder in (job.site.tmp, job.site.files, job.site.workspace):
        text = text.replace(str(folder), ".")
    lines = [line.rstrip() for line in _TIMINGS.sub("", text).strip().split("\n")]
    return hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()
