"""The folders of a workspace that may be projects of their own."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

from cascade_lsp.onboarding.project import ProjectFolder

_GROUPS = ("apps", "packages", "services", "libs", "crates")
NOT_PROJECTS = {
    *("node_modules", "vendor", "third_party", "venv", "env", "dbt_packages", "target", "build", "dist"),
    *("doc", "docs", "website", "example", "examples", "benchmark", "benchmarks", "bench", "fuzz"),
    *("test", "tests", "fixtures", "testdata", "integration_tests"),
}


def members(root: Path) -> list[ProjectFolder]:
    """Those in the usual places, and those that a uv, npm, Yarn or pnpm workspace lists."""
    usual = (folder for group in (".", *_GROUPS) for folder in root.glob(f"{group}/*/"))
    found = {folder for folder in usual if folder.name.lower() not in NOT_PROJECTS}
    patterns = _listed(ProjectFolder(root))
    for pattern in patterns:
        if not pattern.startswith("!"):
            found |= _matching(root, pattern)
    for pattern in patterns:
        if pattern.startswith("!"):
            found -= _matching(root, pattern[1:])
    paths = sorted(folder.relative_to(root) for folder in found - {root} if not folder.is_symlink())
    return [
        ProjectFolder(root, path.as_posix())
        for path in paths
        if not any(part.startswith(".") or part == "node_modules" for part in path.parts)
    ]


def _listed(top: ProjectFolder) -> list[str]:
    def texts(name: str, *keys: str) -> list[str]:
        value = top.value(name, *keys)
        return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []

    uv = ("pyproject.toml", "tool", "uv", "workspace")
    return [
        *texts(*uv, "members"),
        *(f"!{pattern}" for pattern in texts(*uv, "exclude")),
        *texts("package.json", "workspaces"),
        *texts("package.json", "workspaces", "packages"),
        *texts("pnpm-workspace.yaml", "packages"),
    ]


def _matching(root: Path, pattern: str) -> set[Path]:
    # `**` is searched three levels deep, since a search with no limit would walk every node_modules.
    found: set[Path] = set()
    for levels in ("", "*", "*/*", "*/*/*") if "**" in pattern else ("",):
        parts = [part for part in PurePosixPath(pattern.replace("**", levels or ".")).parts if part != "/"]
        with suppress(ValueError, IndexError, NotImplementedError):  # no pattern that a folder can match
            found |= {folder for folder in root.glob("/".join(parts)) if folder.is_dir()}
    return found
