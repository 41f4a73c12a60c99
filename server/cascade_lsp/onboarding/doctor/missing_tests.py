"""Tests that run in the user's own files but not in the copy. A change that breaks them would pass."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from cascade_lsp.config.settings import Check
from cascade_lsp.gate import roles
from cascade_lsp.gate.checks.job import counted
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.onboarding.doctor.diagnosis import Diagnosis
from cascade_lsp.workspace.ignore import CACHES, VERSION_CONTROL, Rules
from cascade_lsp.workspace.scratch import Scratch

_SHOWN = 3
_MAX_TEST_FILES = 2000


def ignored_paths(root: Path, include: Sequence[str]) -> list[str]:
    """What the copy does not have, apart from caches. A folder ends with a slash."""
    rules, found = Rules(root, include), []
    for parent, folders, files in os.walk(root):
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(root).parts)
        for names, is_folder in ((folders, True), (files, False)):
            for name in sorted(names):
                kind = rules.kind(prefix + name, is_folder)
                if kind == "ignored" and name not in CACHES | VERSION_CONTROL:
                    found.append(prefix + name + "/" * is_folder)
                if is_folder and kind in ("ignored", "dependency"):
                    folders.remove(name)
    return found


def explain(
    check: Check, in_copy: CheckResult, in_workspace: CheckResult, scratch: Scratch, ignored: Sequence[str]
) -> Diagnosis | None:
    missing = _ran(in_workspace) - _ran(in_copy)
    count = missing.total() or (in_workspace.tally or 0) - (in_copy.tally or 0)
    if count <= 0:
        return None
    names = f": {', '.join(list(missing)[:_SHOWN])}{', …' * (len(missing) > _SHOWN)}" if missing else ""
    detail = f"the scratch copy skips or lacks {counted(count, 'test')} that your own files run{names}"
    files = [path for test in missing if (path := test.partition("::")[0]) in scratch.files]
    return Diagnosis("check", check.name, "fault", detail, advice(scratch, ignored, _text(scratch, files)))


def advice(scratch: Scratch, ignored: Sequence[str], clues: str) -> str:
    """Names the ignored files that `clues` mention, or else those that any test mentions."""
    general = "list the ignored files that it needs under [workspace] include in cascade.toml"
    for text in (clues, _text(scratch, filter(roles.is_test_module, scratch.files))):
        words = set(re.findall(r"[\w.-]+", text))
        if named := [path for path in ignored if path.rstrip("/").rpartition("/")[2] in words]:
            return f"{general}; probably include = {json.dumps(named[:_SHOWN], ensure_ascii=False)}"
    return general


def _text(scratch: Scratch, paths: Iterable[str]) -> str:
    contents = (scratch.original(path) or b"" for path in islice(paths, _MAX_TEST_FILES))
    return b"\n".join(contents).decode(errors="replace")


def _ran(result: CheckResult) -> Counter[str]:
    """Without their parameters, which can differ from run to run."""
    return Counter(test.partition("[")[0] for test, outcome in result.tests.items() if outcome != "skipped")
