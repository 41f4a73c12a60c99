"""Maven and Gradle: the build's own `test`, which covers all its modules."""

import os
from collections.abc import Iterator

from cascade_lsp.onboarding.project import Pace, ProjectFolder, Proposal

_GRADLE = ("settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts")
MARKERS = ("pom.xml", *_GRADLE)
_PATHS = [f"**/*.{end}" for end in ("java", "kt", "groovy", "scala")] + ["**/src/*/resources/**"]


def checks(project: ProjectFolder) -> Iterator[Proposal]:
    gradle = project.first(*_GRADLE)
    # Where a project has both builds, a wrapper shows which one it uses.
    if project.first("pom.xml") and not (gradle and project.first("gradlew") and not project.first("mvnw")):
        run, lacks = _start(project, "mvn", "mvnw", ".cmd")
        keys = {"kind": "maven", "run": f"{run} --batch-mode test", "paths": [*_PATHS, "**/pom.xml"]}
        yield Proposal("maven", Pace.TEST, "pom.xml", keys, lacks)
    elif gradle and not _is_part_of_an_app(project):
        run, lacks = _start(project, "gradle", "gradlew", ".bat")
        keys = {"kind": "gradle", "run": f"{run} test", "paths": [*_PATHS, "**/*.gradle", "**/*.gradle.kts"]}
        yield Proposal("gradle", Pace.TEST, gradle, keys, lacks)


def _start(project: ProjectFolder, program: str, wrapper: str, on_windows: str) -> tuple[str, str | None]:
    """The wrapper comes first, since it has the version that the project is built with."""
    lacks = None if project.has_program("java") or os.environ.get("JAVA_HOME") else "java on PATH"
    if os.name == "nt" and project.first(wrapper + on_windows):
        return f".\\{wrapper}{on_windows}", lacks
    if os.name != "nt" and project.first(wrapper):
        is_executable = os.access(project.folder / wrapper, os.X_OK)
        return f"./{wrapper}" if is_executable else f"sh {wrapper}", lacks
    return program, lacks if project.has_program(program) else f"{program} on PATH"


def _is_part_of_an_app(project: ProjectFolder) -> bool:
    """React Native and Flutter generate `android/`, whose build is slow and tests none of their code."""
    return project.cwd == "android" and bool(
        ProjectFolder(project.root).first("package.json", "pubspec.yaml")
    )
