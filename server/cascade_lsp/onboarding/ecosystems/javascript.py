"""JavaScript and TypeScript: the scripts of package.json, read test by test where the runner can say."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cascade_lsp.onboarding.project import Pace, ProjectFolder, Proposal

MARKERS = ("package.json",)
_PATHS = [f"**/*.{end}" for end in ("js", "jsx", "[cm]js", "ts", "tsx", "[cm]ts", "vue", "svelte", "json")]
_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock*": "bun"}
_REPORT = "{tmp}/junit.xml"
_REWRITES_OR_WAITS = re.compile(r"--(fix|write|apply|watch)")
_PLACEHOLDER = "no test specified"  # what `npm init` writes
_JUNIT_SINCE_NODE = (20, 8)
_CALLS_SCRIPT = re.compile(r"(?:npm run(?:-script)?|(?:pnpm|yarn)(?: run)?|bun run|node --run)(?: -s)? (\S+)")
_AUDIT = re.compile(r"(npx )?(aud|audit-ci|snyk test|(npm(@\S+|@'.*')?|pnpm|yarn( npm)?) audit)( [^;|]*)?")
_IN_EVERY_MEMBER = ("pnpm -r", "pnpm --recursive", "npm --workspaces", "npm -ws", "yarn workspaces", "lerna")
_FIXES = {
    "eslint": "eslint --fix {files}",
    "biome": "biome check --write --no-errors-on-unmatched {files}",
    "prettier": "prettier --write --ignore-unknown {files}",
}
_MANAGERS = ("pnpm", "yarn")
_LAUNCHERS = {*_MANAGERS, "exec", "npx", "bunx", "cross-env", "c8", "nyc"}
_HARMLESS_OPTIONS = {
    "--color",
    "run",
    "foreach",
    "-A",
    "--all",
    "--if-present",
    "--parallel",
    "--stream",
    "--no-bail",
}


def checks(project: ProjectFolder) -> Iterator[Proposal]:
    table = project.value("package.json", "scripts")
    scripts = {k: v for k, v in table.items() if isinstance(v, str)} if isinstance(table, dict) else {}
    manager = manager_of(project)
    needs_packages = any(project.value("package.json", key) for key in ("dependencies", "devDependencies"))
    is_installed = any(
        ProjectFolder(project.root, cwd).first("node_modules", ".pnp.*") for cwd in (project.cwd, ".")
    )
    lacks = f"`{manager} install`" if needs_packages and not is_installed else None
    # npm can run the scripts of whatever another manager installed.
    runner = manager if project.has_program(manager) else "npm"

    def proposal(name: str, pace: Pace, why: str, **keys: Any) -> Proposal:
        return Proposal(name, pace, why, {**keys, "paths": _PATHS}, lacks)

    linting: set[str | None] = set()
    for names, tool, pace, config in (
        (("lint",), "eslint", Pace.LINT, project.first("eslint.config.*", ".eslintrc*")),
        (
            ("typecheck", "type-check", "check-types", "types", "test:types"),
            "tsc",
            Pace.COMPILE,
            project.first("tsconfig.json"),
        ),
    ):
        name = next((n for n in names if n in scripts and not _REWRITES_OR_WAITS.search(scripts[n])), None)
        linting.add(name)
        if name and _only_calls_members(project, name, scripts[name]):
            continue
        fix = _fix(name, scripts, tool)
        if name and _words(scripts[name])[:1] == [tool] and project.has_program(tool):
            yield proposal(tool, pace, f"the script `{name}`", kind=tool, run=scripts[name], **fix)
        elif name:
            # The gate would take a command with `test` in its name for one that runs the code.
            options: dict[str, Any] = {"options": {"test": False}} if "test" in name else {}
            yield proposal(name, pace, f"the script `{name}`", run=f"{runner} run {name}", **options, **fix)
        elif config and _depends_on(project, "typescript" if tool == "tsc" else tool):
            yield proposal(tool, pace, config, kind=tool, **fix)

    name = next((n for n in ("test", "test:unit") if n in scripts and _PLACEHOLDER not in scripts[n]), None)
    if name:
        name, steps = _test_steps(name, scripts, linting)
        why = f"the script `{name}`"
        if not (steps and _only_calls_members(project, name, steps[-1]) and all(map(_is_build, steps[:-1]))):
            for label, keys in _tests(project, runner, name, steps, scripts):
                yield proposal(label, Pace.TEST, why, **keys)
        elif steps[:-1]:  # The members' tests need it. So may the type check, which comes later.
            yield proposal("build", Pace.LINT, why, run=" && ".join(steps[:-1]), options={"test": False})


def _fix(name: str | None, scripts: dict[str, str], tool: str) -> dict[str, str]:
    """The fixes of the tools that a lint script runs, itself or through other scripts."""
    steps = _steps(name, scripts) if name else [tool]
    words = {word for step in steps for word in scripts.get(_called(step, scripts) or "", step).split()}
    commands = [command for program, command in _FIXES.items() if program in words]
    return {"fix": (" & " if os.name == "nt" else "; ").join(commands)} if commands else {}


def _is_build(step: str) -> bool:
    words = _words(step)
    return words[:1] in (["npm"], ["pnpm"], ["yarn"]) and "build" in words


def _only_calls_members(project: ProjectFolder, name: str, script: str) -> bool:
    """Then each member gets a check of its own, which can be read test by test."""
    words = [word for word in _words(script) if word not in _HARMLESS_OPTIONS]
    calls = " ".join(word for word in words if word != name)
    return project.cwd == "." and name in words and calls in _IN_EVERY_MEMBER


def _called(step: str, scripts: dict[str, str]) -> str | None:
    call = _CALLS_SCRIPT.fullmatch(step)
    return call[1] if call and call[1] in scripts else None


def _steps(name: str, scripts: dict[str, str]) -> list[str]:
    parts = [scripts.get(hook + name, "") for hook in ("pre", "", "post")]
    return [step.strip() for part in parts for step in part.split("&&") if step.strip()]


def _test_steps(name: str, scripts: dict[str, str], linting: set[str | None]) -> tuple[str, list[str]]:
    """The script that really runs the tests, and its steps without the chores.

    A linter is a check of its own already. An audit needs the network, and fails on no fault of a change.
    """

    def is_chore(step: str) -> bool:
        script = _called(step, scripts)
        is_linter = script is not None and script in linting
        return is_linter or bool(_AUDIT.fullmatch(scripts[script] if script else step))

    for _ in scripts:  # no further than there are scripts, should they call each other in a ring
        needed = [step for step in _steps(name, scripts) if not is_chore(step)]
        if len(needed) != 1 or not (inner := _called(needed[0], scripts)):
            return name, needed
        name = inner
    return name, _steps(name, scripts)


def _tests(
    project: ProjectFolder, runner: str, name: str, steps: list[str], scripts: dict[str, str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """A check for each step that can write a report. Other steps, such as a build, keep their place."""
    is_whole = steps == _steps(name, scripts)
    reporting = _reporting(project, scripts[name])
    if is_whole and reporting and reporting.options and f"post{name}" not in scripts:
        # Through the script, so that its `pretest` and the manager's variables still hold.
        script = [runner, "run", name, *(["--"] if runner == "npm" else [])]
        yield reporting.name, {**reporting.keys, "run": [*script, *reporting.options]}
        return

    # Checks have node_modules/.bin on their PATH, but none of the manager's variables. And a hook has a
    # shell of its own, which only a plain command can do without.
    are_plain = all(_words(step)[:1] not in ([], ["cd"], ["export"]) and "npm_" not in step for step in steps)
    can_stand_alone = bool(steps) and are_plain and not project.first(".pnp.*")
    reported = {at: found for at, step in enumerate(steps) if (found := _reported(project, step, scripts))}
    if not (can_stand_alone and reported):
        run = " && ".join(steps) if can_stand_alone and not is_whole else f"{runner} run {name}"
        # Runners that would watch for changes run once where they see CI.
        yield f"{runner} test", {"run": run, "env": {"CI": "true"}}
        return
    for number, (at, (reporting, command)) in enumerate(reported.items(), 1):
        before = [step for index, step in enumerate(steps[:at]) if index not in reported]
        after = steps[at + 1 :] if number == len(reported) else []
        label = f"{reporting.name} {number}" if len(reported) > 1 else reporting.name
        yield label, {**reporting.keys, "run": " && ".join([*before, command, *after])}


@dataclass(frozen=True)
class _Reporting:
    """How to make a runner write a JUnit report."""

    name: str
    keys: dict[str, Any]
    options: Sequence[str] = ()
    """To add at the end of its command. Node has none: it reads no option that follows a file's name."""


def _reported(project: ProjectFolder, step: str, scripts: dict[str, str]) -> tuple[_Reporting, str] | None:
    """The step, changed so that it writes a report."""
    called = _called(step, scripts)
    if called and _steps(called, scripts) == [scripts[called].strip()] and "npm_" not in scripts[called]:
        step = scripts[called]
    reporting = _reporting(project, step)
    if reporting is None:
        return None
    if not reporting.options:
        options = f'node --test-reporter=junit "--test-reporter-destination={_REPORT}"'
        return reporting, step.replace("node", options, 1)
    quoted = (f'"{option}"' if _REPORT in option else option for option in reporting.options)
    return reporting, " ".join([step, *quoted])


def _reporting(project: ProjectFolder, command: str) -> _Reporting | None:
    words = _words(command)
    program = next((word for word in words if "=" not in word and word not in _LAUNCHERS), "")
    if program in (project.value("package.json", "scripts") or ()) and words[0] in _MANAGERS:
        return None  # `pnpm vitest` runs the script of that name, if there is one
    junit = {"kind": "junit", "report": _REPORT}
    if program == "vitest" and not any(word.startswith("--outputFile") for word in words):
        once = [] if {"run", "--run"} & set(words) else ["--run"]
        return _Reporting("vitest", junit, [*once, "--reporter=junit", f"--outputFile={_REPORT}"])
    if program == "jest" and any(
        _depends_on(p, "jest-junit") for p in (project, ProjectFolder(project.root))
    ):
        env = {"JEST_JUNIT_OUTPUT_FILE": _REPORT, "JEST_JUNIT_ADD_FILE_ATTRIBUTE": "true"}
        env["JEST_JUNIT_REPORT_TEST_SUITE_ERRORS"] = "true"
        return _Reporting("jest", {**junit, "env": env}, ["--ci", "--reporters=jest-junit"])
    is_plain_node = words[:1] == ["node"] and "--test" in words and "--test-reporter" not in command
    return (
        _Reporting("node tests", junit)
        if is_plain_node and _node_version(project) >= _JUNIT_SINCE_NODE
        else None
    )


def manager_of(project: ProjectFolder) -> str:
    for place in (project, ProjectFolder(project.root)):
        declared = str(place.value("package.json", "packageManager")).partition("@")[0]
        for lock, manager in _LOCKS.items():
            if declared == manager or place.first(lock):
                return manager
    return "npm"


def _depends_on(project: ProjectFolder, package: str) -> bool:
    tables = ("dependencies", "devDependencies")
    return any(project.value("package.json", table, package) is not None for table in tables)


def _words(script: str) -> list[str]:
    """The words of a script that is one command, run once; none for any other."""
    if re.search(r"[;&|<>`\n]|\$\(", script) or _REWRITES_OR_WAITS.search(script):
        return []
    try:
        return shlex.split(script)
    except ValueError:
        return []


def _node_version(project: ProjectFolder) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", project.ask("node", "--version"))))
