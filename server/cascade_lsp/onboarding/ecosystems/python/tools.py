"""Which of Python's linters and test runners a project uses."""

import re
from collections.abc import Iterable, Iterator

from cascade_lsp.onboarding.ecosystems.python import layout, runners
from cascade_lsp.onboarding.ecosystems.python.layout import MARKERS, PATHS
from cascade_lsp.onboarding.project import Pace, ProjectFolder, Proposal

_INSTALLED = "import importlib.util as u; print(*(m for m in ('pytest', 'mypy') if u.find_spec(m)))"


def checks(project: ProjectFolder) -> Iterator[Proposal]:
    tests = layout.outside(layout.inner_projects(project), layout.test_files(project))
    has_loose_tests = tests and (project.first("*.py") or any(path.startswith("test") for path in tests))
    is_package = project.cwd != "." and project.first("__init__.py") and not project.first("manage.py")
    if is_package or not (project.first(*MARKERS) or has_loose_tests):
        return
    python = project.python
    # Without the working folder on its path, so that none of the project's own code runs.
    installed = project.ask(python, "-c", f"import sys; del sys.path[0]; {_INSTALLED}").split()

    if why := _configured(project, "ruff", "ruff.toml", ".ruff.toml"):
        lacks = None if project.has_program("ruff") else _install(project, "ruff")
        keys = {"kind": "ruff", "fix": _ruff_fix(project), "paths": PATHS}
        yield Proposal("ruff", Pace.INSTANT, why, keys, lacks)

    if why := _configured(project, "black"):
        keys = {"run": "black --check --quiet .", "fix": "black --quiet", "paths": PATHS}
        if project.has_program("black"):  # Many projects keep the table after they have moved to ruff.
            yield Proposal("black", Pace.LINT, why, {**keys, "options": {"test": False}})

    if why := _configured(project, "mypy", "mypy.ini", ".mypy.ini"):
        # A mypy from outside the project's environment would not see its dependencies.
        lacks = None if "mypy" in installed else _install(project, "mypy")
        run = f"{python} -m mypy {_mypy_targets(project)}".strip()
        yield Proposal("mypy", Pace.COMPILE, why, {"kind": "mypy", "run": run, "paths": PATHS}, lacks)

    why = _configured(project, "pytest", "pytest.ini", "pytest.toml", ".pytest.toml", "conftest.py")
    why = why or (project.first("test*/conftest.py") if "pytest" in installed else None)
    if not why and layout.test_files(project) and (django := runners.django_check(project)):
        yield django
    elif not why and "pytest" not in installed and _is_unittest(map(project.text, tests)):
        yield from runners.unittest_checks(project, tests)
    elif why or tests:
        lacks = None if "pytest" in installed else _install(project, "pytest")
        yield runners.pytest_check(project, why or tests[0], lacks, is_configured=bool(why))


def _ruff_fix(project: ProjectFolder) -> str:
    """It formats only if every file is formatted now. Otherwise a small change would gain unrelated lines."""
    lint, said = (
        "ruff check --fix-only --force-exclude",
        project.ask("ruff", "format", "--check", "--no-cache"),
    )
    is_formatted = re.fullmatch(r"\d+ files? already formatted", said) and not _configured(project, "black")
    return f"{lint} {{files}} && ruff format --force-exclude {{files}}" if is_formatted else lint


def _configured(project: ProjectFolder, tool: str, *own_files: str) -> str | None:
    if project.value("pyproject.toml", "tool", tool) is not None:
        return f"[tool.{tool}] in pyproject.toml"
    for shared in ("setup.cfg", "tox.ini"):
        if section := re.search(rf"^\[(tool:)?{tool}\]", project.text(shared), re.M):
            return f"{section[0]} in {shared}"
    return project.first(*own_files)


def _mypy_targets(project: ProjectFolder) -> str:
    """Nothing where its configuration says what to check; else the project's packages, without its tests."""
    keys = ("files", "packages", "modules")
    ini = "\n".join(map(project.text, ("mypy.ini", ".mypy.ini", "setup.cfg")))
    section = "".join(re.findall(r"^\[mypy\]$(.*?)(?=^\[|\Z)", ini, re.M | re.S))
    if any(project.value("pyproject.toml", "tool", "mypy", key) for key in keys) or re.search(
        rf"^({'|'.join(keys)})\s*[=:]", section, re.M
    ):
        return ""
    if project.first("src/**/*.py"):
        return "src"
    packages = sorted(file.parent.name for file in project.folder.glob("*/__init__.py"))
    return " ".join(name for name in packages if name.isidentifier() and not name.startswith("test")) or "."


def _is_unittest(sources: Iterable[str]) -> bool:
    text = "\n".join(sources)
    return "TestCase" in text and not re.search(r"^(import|from) pytest\b", text, re.M)


def _install(project: ProjectFolder, package: str) -> str:
    for lock, sync, add in (
        ("uv.lock", "uv sync", "uv add"),
        ("poetry.lock", "poetry install", "poetry add"),
    ):
        for place in (project, ProjectFolder(project.root)):
            if place.first(lock):
                locked = f'name = "{package}"' in place.text(lock)
                return (
                    f"`{sync}`, with the group that has {package}" if locked else f"`{add} --dev {package}`"
                )
    return f"`pip install {package}` in the project's environment"
