"""Whether a check really reads the scratch copy: when the code there is broken, its result must change."""

from collections.abc import Callable

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks.registry import kind_named
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.onboarding.doctor.diagnosis import Diagnosis
from cascade_lsp.workspace import languages
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.globs import LooseGlobs
from cascade_lsp.workspace.scratch import Scratch

_NONSENSE = b")(}{ ][ broken by cascade doctor \"'\n"


def broken_code(check: Check, scratch: Scratch, is_protected: Callable[[str], bool]) -> ChangeSet:
    """The code that a model could change. Tests stay as they are, since the question is what they import."""
    kind, started_by = kind_named(check.kind), LooseGlobs(check.paths)
    changes = []
    for path in scratch.files:
        is_code = languages.is_code(path) and (not check.paths or started_by.covers(path))
        if is_code and not is_protected(path) and not (scratch.workspace / path).is_symlink():
            content = scratch.original(path) or b""
            changes.append(Change(path, content, kind.spoil(check, path, content) or _NONSENSE))
    return ChangeSet(tuple(changes))


def explain(check: Check, whole: CheckResult, broken: CheckResult) -> Diagnosis:
    if broken.status != whole.status or _marks(broken) != _marks(whole):
        return Diagnosis(
            "copy",
            check.name,
            "ok",
            "it reads the copy: it noticed when the code there was broken on purpose",
        )
    if whole.status == "failed" and not kind_named(check.kind).itemises:
        detail = "cannot tell whether it reads the copy, because it already fails"
        return Diagnosis(
            "copy", check.name, "warning", detail, "make it pass, then run `cascade doctor` again"
        )
    detail = "it did not notice when the code in the copy was broken on purpose, so it cannot verify a change"
    mend = (
        "make it use the project's own source: install the project as editable (`pip install -e .`), "
        "build before testing, and leave absolute paths and containers out of its command"
    )
    return Diagnosis(
        "copy", check.name, "fault" if kind_named(check.kind).is_test(check) else "warning", detail, mend
    )


def _marks(result: CheckResult) -> object:
    return dict(result.tests), result.tally, {(found.path, found.id, found.rule) for found in result.errors}
