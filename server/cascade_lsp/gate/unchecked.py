"""The parts of a change that passing checks say nothing about. With any of them, it is only offered."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from pathlib import PurePosixPath

from cascade_lsp.gate import requirements, roles, skipped, source
from cascade_lsp.gate.brief import listed
from cascade_lsp.gate.checks.job import MAX_FINDINGS
from cascade_lsp.gate.comparison import Compared
from cascade_lsp.gate.scratch_runner import is_test, itemises
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.scratch import Scratch

_BUILT_BY = {"cargo.toml": "cargo", "go.mod": "go", "pom.xml": "maven", "build.gradle": "gradle"}
"""These tools fetch what their file lists, so a passing check shows that it exists."""
_ASSERTS = re.compile(r"\bassert|(^|[;&|!] *|\bif )(grep|test|diff|cmp|\[\[?) ", re.M)


async def parts(
    scratch: Scratch, changes: ChangeSet, compared: Sequence[Compared], is_lifted: Callable[[str], bool]
) -> AsyncIterator[str]:
    kinds = {found.check.kind for found in compared if found.result.status == "passed"}
    for change in changes:
        is_fetched = _BUILT_BY.get(change.path.rpartition("/")[2].lower().removesuffix(".kts")) in kinds
        is_fetched = is_fetched or scratch.is_installed(changes)
        if not is_fetched and (packages := requirements.added(change)):
            yield f"no check installs {listed(packages)}, which the change adds to {change.path}"
        if not is_fetched and (packages := requirements.with_new_version(change)):
            yield f"no check installs the version of {listed(packages)} that {change.path} now asks for"
    deleted = [path for path in _deleted(changes) if not is_lifted(path)]
    # A deletion that is the whole change does not ride along: the proof or the probe is about it.
    if deleted and len([path for path in changes.paths if not roles.is_doc(path)]) > 1:
        yield f"the change deletes {listed(deleted)}, and no check shows that this is safe"
    for found in compared:
        if dropped := [finding.id or "" for finding in found.difference.dropped]:
            yield f"{listed(dropped)} failed before the change, and no longer exists"
        if len(found.result.errors) >= MAX_FINDINGS:
            yield f"the check `{found.check.name}` has too many findings to tell whether one is new"
        if missing := await skipped.for_missing_data(scratch, changes, found):
            test, path = missing
            yield (
                f"{test} skips tests in the scratch copy, which lacks the ignored {path}; "
                f'add include = ["{path}"] under [workspace] in cascade.toml'
            )
    for switch in _switches(scratch, changes, compared):
        yield switch


def _deleted(changes: ChangeSet) -> list[str]:
    """Less the files that are renamed, or whose lines have mostly gone into other files."""
    gone = [change for change in changes if change.after is None and not roles.is_doc(change.path)]
    kept = [change for change in changes if change.after is not None] if gone else []
    edits = [source.changed_lines(change) for change in kept if not roles.is_doc(change.path)]
    added = Counter(line.strip() for _, lines in edits for line in lines)
    new_files = [PurePosixPath(change.path) for change in kept if change.before is None]

    def is_renamed(old: PurePosixPath, new: PurePosixPath) -> bool:
        """Some file used the old name, and now uses the new one."""
        words = ([re.findall(r"[\w-]+", " ".join(lines)) for lines in edit] for edit in edits)
        return old.suffix == new.suffix and any(old.stem in was and new.stem in now for was, now in words)

    def has_moved(change: Change) -> bool:
        old = PurePosixPath(change.path)
        lines = Counter(line.strip() for line in roles.text(change.before).split("\n") if line.strip())
        if not lines:
            return any(new.name == old.name for new in new_files)
        return 2 * (lines & added).total() >= lines.total() or any(is_renamed(old, new) for new in new_files)

    return [change.path for change in gone if not has_moved(change)]


def _switches(scratch: Scratch, changes: ChangeSet, compared: Sequence[Compared]) -> Iterator[str]:
    """A command that does not count its tests also passes when a setting has turned them all off."""
    settings = [path for path in changes.paths if roles.is_settings(path)]
    tests = [found for found in compared if is_test(found.check) and found.result.status != "skipped"]
    uncounted = [f for f in tests if not itemises(f.check, f.result) and not f.result.tally]
    for found in uncounted if settings else ():
        if not found.difference.fixed and len(uncounted) < len(tests):
            continue  # the evidence comes from another check
        script = source.script_of(found.check, scratch.files, scratch.original)
        command, is_plain = script.partition("\n")[0], _ASSERTS.search(script)
        if risky := [p for p in settings if roles.is_build_file(p) or not (is_plain or p in command)]:
            yield (
                f"the check `{found.check.name}` does not say how many tests it ran, "
                f"and the edit to {listed(risky)} could have turned them off"
            )
