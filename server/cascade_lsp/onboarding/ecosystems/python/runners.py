"""The command of each Python test runner: a first guess from the files, settled by asking the runner."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from cascade_lsp.onboarding.ecosystems.python import layout
from cascade_lsp.onboarding.ecosystems.python.collection import Collected, best, collect
from cascade_lsp.onboarding.project import Pace, ProjectFolder, Proposal
from cascade_lsp.workspace.site import Site

_SETTINGS = re.compile(r"(\w*test\w*/(\w+/)?\w*settings\w*|\w*test\w*settings|\w+/tests/settings)\.py")


def pytest_check(project: ProjectFolder, why: str, lacks: str | None, *, is_configured: bool) -> Proposal:
    keys = {"kind": "pytest", "run": f"{project.python} -m pytest", "paths": layout.PATHS}
    check = Proposal("pytest", Pace.TEST, why, keys, lacks)
    return replace(check, settle=partial(_settle_pytest, project, check, is_configured))


async def _settle_pytest(
    project: ProjectFolder, check: Proposal, is_configured: bool, site: Site
) -> Sequence[Proposal]:
    whole = await collect(site, project.placed(check))
    if whole.timed_out:
        return whole.checks
    if not is_configured and _missed(project, whole):
        # By default pytest passes over `tests.py` and `testcalc.py`, which unittest would run.
        wider = await collect(site, project.placed(_with(check, "-o", "python_files=test*.py *_test.py")))
        whole = wider if len(wider.files) > len(whole.files) and wider.errors <= whole.errors else whole

    async def apart(members: list[ProjectFolder]) -> Collected:
        found = Collected()
        for member in filter(layout.test_files, members):
            found += await collect(site, member.placed(replace(check, why=f"tests in {member.cwd}")))
        return found

    members = layout.inner_projects(project)
    if not whole.errors:
        reached = set(whole.files)
        left = [m for m in members if not any(path.startswith(f"{m.cwd}/") for path in reached)]
        return (whole + await apart(left)).checks

    # One process cannot import two files as `tests.conftest`, or as `test_api`.
    split = await apart(members)
    own = {path.partition("/")[0] for path in layout.outside(members, layout.test_files(project))}
    if split.checks and (own := {name for name in own if name.startswith("test")}):
        split = await collect(site, _with(check, *sorted(own))) + split
    if split.files and not split.errors and len(split.files) >= len(whole.files):
        return split.checks
    by_path = await collect(site, project.placed(_with(check, "--import-mode=importlib")))
    return best([*([split] if split.files else []), whole, by_path]).checks


def unittest_checks(project: ProjectFolder, tests: Sequence[str]) -> Iterator[Proposal]:
    """One for each folder that unittest must start from, since one command takes only one."""
    starts: dict[tuple[str, bool], str] = {}
    for path in tests:
        has_suffix = not posixpath.basename(path).startswith("test")
        starts.setdefault((layout.import_root(project, path), has_suffix), path)
    for (folder, has_suffix), path in sorted(starts.items()):
        options = [*(["-s", folder] if folder else []), *(["-p", "*_test.py"] if has_suffix else [])]
        keys = {"run": f"{project.python} -m unittest", "paths": layout.PATHS}
        name = " ".join(["unittest", *options[1::2]]) if len(starts) > 1 else "unittest"
        check = Proposal(name, Pace.TEST, path, keys, covers_members=False)
        check = _with(check, "discover", *options) if options else check
        yield replace(check, settle=partial(_settle_unittest, project.placed(check)))


async def _settle_unittest(check: Proposal, site: Site) -> Sequence[Proposal]:
    return (await collect(site, check)).checks


def django_check(project: ProjectFolder) -> Proposal | None:
    """A site has `manage.py`. A reusable app has a script, or a settings file among its tests."""
    script = project.first("runtests.py", "run_tests.py", "tests/runtests.py")
    settings = (p for p in project.files if _SETTINGS.fullmatch(p) and "INSTALLED_APPS" in project.text(p))
    if why := project.first("manage.py"):
        arguments = [why, "test", "--noinput"]
    elif script and "django" in project.text(script):
        keys = {"run": f"{project.python} {script}", "paths": layout.PATHS}
        return Proposal("django tests", Pace.TEST, script, keys)
    elif why := next(settings, None):
        arguments = ["-m", "django", "test", "--noinput", f"--settings={_dotted(why)}"]
    elif why := project.first("tests/manage.py"):
        arguments = [why, "test", "--noinput"]
    else:
        return None
    keys = {"run": shlex.join([project.python, *arguments]), "paths": layout.PATHS}
    check = Proposal("django tests", Pace.TEST, why, keys)
    return replace(check, settle=partial(_settle_django, project, check))


async def _settle_django(project: ProjectFolder, check: Proposal, site: Site) -> Sequence[Proposal]:
    """Django searches only packages, so it must be told of an app under `apps/` with no `__init__.py`."""
    choices = [await collect(site, project.placed(check))]
    if choices[0].timed_out:
        return choices[0].checks
    missed = [path for path in _missed(project, choices[0]) if layout.import_root(project, path)]
    folders = sorted({_outermost_package(project, path) for path in missed})
    # Which name is right for such an app depends on what the project puts on its import path.
    for labels in (["-t", ".", ".", *map(_dotted, folders)], [".", *folders], [".", *map(_dotted, missed)]):
        if missed:
            choices.append(await collect(site, project.placed(_with(check, *labels))))
            if not choices[-1].errors:
                break
    return best(choices).checks


def _missed(project: ProjectFolder, found: Collected) -> list[str]:
    reached = set(found.files)
    paths = layout.test_files(project)
    return [path for path in paths if posixpath.normpath(f"{project.cwd}/{path}") not in reached]


def _outermost_package(project: ProjectFolder, path: str) -> str:
    """For a file that is in no package, its folder."""
    root = layout.import_root(project, path)
    package, is_inside, _ = path.removeprefix(f"{root}/").partition("/")
    return f"{root}/{package}" if is_inside else root


def _dotted(path: str) -> str:
    return path.removesuffix(".py").replace("/", ".")


def _with(check: Proposal, *arguments: str) -> Proposal:
    # Double quotes, since cmd.exe knows no others.
    words = (word if re.fullmatch(r"[\w./=-]+", word) else _quoted(word) for word in arguments)
    return replace(check, keys={**check.keys, "run": " ".join([check.keys["run"], *words])})


def _quoted(word: str) -> str:
    return shlex.quote(word) if re.search(r'["$`\\!]', word) else f'"{word}"'
