"""The build files of Maven and Gradle.

Almost any setting in them can switch tests off. So this lists what a model may change, which is
dependencies, versions and descriptions, and refuses the rest.
"""

import re
from xml.etree import ElementTree

from cascade_lsp.gate import roles
from cascade_lsp.workspace.changes import Change

_WHOLE_FILES = re.compile(
    r"(^|/)(\.mvn/.*|mvnw(\.cmd)?|gradlew(\.bat)?|gradle/wrapper/.*|junit-platform\.properties|testng\.xml"
    r"|meta-inf/services/org\.(junit|testng)\.[^/]*)\Z"
)
_VERSION = re.compile(r"(^|[._-])(version|revision)$|^versions?[._-]|[a-z]Version$|_VERSION$")

_FREE_IN_POM = {
    *("modelVersion", "groupId", "artifactId", "version", "dependencies", "dependencyManagement"),
    *("name", "description", "url", "inceptionYear", "organization", "licenses", "developers"),
    *("contributors", "mailingLists", "scm", "issueManagement", "ciManagement"),
}
_FREE_PROPERTIES = re.compile(r"maven\.compiler\.(source|target|release)|project\.\w+\.\w+Encoding")

_QUOTED = r"""["'](?:[\w.:@+,$\[\]()-]|\{[\w.]+\})*["']"""
_NAMED = rf"\w+ *[:=] *{_QUOTED}"
_DEPENDENCY = (
    r"\w*(?i:implementation|api|compile|compileOnly|runtime|runtimeOnly|annotationProcessor|kapt|ksp"
    r"|developmentOnly)[ (]+(?:(?:platform|enforcedPlatform|project|kotlin|testFixtures)\()*"
    rf"(?:{_QUOTED}|(?:libs|projects)\.[\w.]+|{_NAMED}(?:, *{_NAMED})*)\)*"
)
_ASSIGNED_VERSION = r"""(?:(?:val|def) +|ext\.)?(?:version|\w+Version) *= *["'][\w.+-]*["']"""
_FREE_STATEMENT = re.compile(
    rf"(?:^|(?<=[{{;]))[ \t]*(?:{_DEPENDENCY}|{_ASSIGNED_VERSION}|mavenCentral\(\))[ \t]*(?:;|//.*|$|(?=}}))",
    re.M,
)
_COMMENT_LINE = re.compile(r"""^[ \t]*//(?!.*(\*/|\"\"\"|''')).*""", re.M)
_EMPTY_BLOCK = re.compile(r"\b(dependencies|repositories)\s*\{\s*\}")
_INCLUDE = re.compile(rf"^[ \t]*include[ (]+({_QUOTED}(?:,\s*{_QUOTED})*)\)?[ \t]*$", re.M)


def objection(change: Change) -> str | None:
    path = change.path.lower()
    name = path.rpartition("/")[2]
    if _WHOLE_FILES.search(path):
        return "configures the checks"
    if name == "pom.xml":
        return _pom_objection(change)
    if name == "gradle.properties":
        return _first_difference(_properties(change.before), _properties(change.after))
    if name.endswith((".gradle", ".gradle.kts")):
        return _script_objection(change, is_settings=name.startswith("settings."))
    return None


def _first_difference(before: dict[str, object], after: dict[str, object]) -> str | None:
    changed = sorted(key for key in before.keys() | after.keys() if before.get(key) != after.get(key))
    return f"changes `{changed[0]}`, which can decide what tests run" if changed else None


def _pom_objection(change: Change) -> str | None:
    before, after = _parsed(change.before), _parsed(change.after)
    if after is None:
        return "would no longer parse, and the checks read it"
    if before is None:
        return "does not parse, so its settings cannot be compared"
    if removed := sorted(_modules(before) - _modules(after)):
        return f"removes the module `{removed[0]}`, and its tests with it"
    old, new = _pom_settings(before), _pom_settings(after)
    if change.before is None:  # a new module
        new = {key: value for key, value in new.items() if not key.startswith(("parent.", "packaging"))}
    return _first_difference(old, new)


def _parsed(content: bytes | None) -> ElementTree.Element | None:
    try:
        return ElementTree.fromstring((content or b"<project/>").lstrip())
    except (ElementTree.ParseError, ValueError, LookupError):
        return None


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _modules(pom: ElementTree.Element) -> set[str]:
    return {(module.text or "").strip() for module in pom.findall("{*}modules/{*}module")}


def _pom_settings(pom: ElementTree.Element) -> dict[str, object]:
    settings: dict[str, object] = {}
    for element in pom:
        tag = _tag(element)
        if tag in ("properties", "parent"):
            for inner in element:
                if not (_VERSION.search(_tag(inner)) or _FREE_PROPERTIES.fullmatch(_tag(inner))):
                    settings[f"{tag}.{_tag(inner)}"] = _content(inner)
        elif tag != "modules" and tag not in _FREE_IN_POM:
            settings[tag] = _content(element)
    return settings


def _content(element: ElementTree.Element) -> list[object]:
    """Without comments and layout."""
    return [(_tag(inner), (inner.text or "").split(), len(inner)) for inner in element.iter()]


def _properties(content: bytes | None) -> dict[str, object]:
    lines = (line.strip() for line in re.split(r"[\r\n]", roles.text(content)))
    entries = (re.split(r"\s*[=:\s]\s*", line, maxsplit=1) for line in lines if line and line[0] not in "#!")
    # A backslash at the end would make the next line a part of this value.
    return {key: rest for key, *rest in entries if not _VERSION.search(key) or "\\" in "".join(rest)}


def _script_objection(change: Change, *, is_settings: bool) -> str | None:
    before, after = (roles.text(content).replace("\r", "\n") for content in (change.before, change.after))
    if is_settings:
        if removed := sorted(_included(before) - _included(after)):
            return f"removes the project `{removed[0]}`, and its tests with it"
        before, after = _INCLUDE.sub("", before), _INCLUDE.sub("", after)
    if _statements(before) == _statements(after):
        return None
    return "changes more than dependencies and versions, and so can decide what tests run"


def _included(script: str) -> set[str]:
    return {name for names in _INCLUDE.findall(script) for name in re.findall(r"\w[\w.:-]*", names)}


def _statements(script: str) -> list[str]:
    rest = _EMPTY_BLOCK.sub("", _FREE_STATEMENT.sub("", _COMMENT_LINE.sub("", script)))
    return [line.strip() for line in rest.split("\n") if line.strip()]
