"""Whether a check really sees the scratch copy: with the copy's code spoiled, its result must get worse."""

from collections.abc import Callable

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks.registry import kind_named
from cascade_lsp.gate.patterns import Patterns
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.onboarding.doctor.diagnosis import Diagnosis
from cascade_lsp.workspace import languages
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.scratch import Scratch

_NONSENSE = b")(}{ ][ spoiled by cascade doctor \"'\n"


def spoiled(check: Check, scratch: Scratch, is_protected: Callable[[str], bool]) -> ChangeSet:
    """The code that a model could change. Tests stay whole: what they import is what may be wrong."""
    kind, started_by = kind_named(check.kind), Patterns(check.paths)
    changes = []
    for path in scratch.files:
        is_code = languages.is_code(path) and (not check.paths or started_by.match(path))
        if is_code and not is_protected(path) and not (scratch.workspace / path).is_symlink():
            content = scratch.original(path) or b""
            changes.append(Change(path, content, kind.spoil(check, path, content) or _NONSENSE))
    return ChangeSet(tuple(changes))


def explain(check: Check, whole: CheckResult, spoilt: CheckResult, isolation: str) -> Diagnosis:
    if spoilt.status != whole.status or _marks(spoilt) != _marks(whole):
        return Diagnosis(
            "copy", check.name, "ok", "it sees the copy: it noticed when the code there was spoiled"
        )
    if whole.status == "failed" and not kind_named(check.kind).itemises:
        detail = "it fails either way, so whether it sees the copy is unknown"
        return Diagnosis(
            "copy", check.name, "warning", detail, "make it pass, then run `cascade doctor` again"
        )
    detail = "it did not notice when the code in the copy was spoiled, so it can verify no change"
    mend = (
        "have it use the project's own source: install the project as editable (`pip install -e .`), "
        "build before testing, and leave absolute paths and containers out of its command"
    )
    if isolation == "copy":
        mend += "; on Linux, installing bubblewrap puts the copy at the workspace's own path"
    return Diagnosis(
        "copy", check.name, "fault" if kind_named(check.kind).is_test(check) else "warning", detail, mend
    )


def _marks(result: CheckResult) -> object:
    return dict(result.tests), result.tally, {(found.path, found.id, found.rule) for found in result.errors}
