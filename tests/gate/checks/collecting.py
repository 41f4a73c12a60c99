"""Runs one check with lines collected. A source marks its lines `ran` or `missed`, in comments."""

import re

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks.job import Job
from cascade_lsp.gate.reach import reach
from cascade_lsp.gate.results import Lines
from cascade_lsp.gate.runner import run_check
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.secrets import gather
from cascade_lsp.workspace.site import in_place
from tests.projects import write


async def collect(root, kind, files, changed, *, collect_lines=True, **keys):
    async with in_place(write(root, files), ()) as site:
        job = Job(Check(name="tests", kind=kind, **keys), site, changed=changed, collect_lines=collect_lines)
        return await run_check(job, gather(root, ["."]))


def marked(text, word):
    return {n for n, line in enumerate(text.split("\n"), 1) if re.search(rf"(#|//) {word}\s*$", line)}


def expected(text):
    return Lines(marked(text, "ran"), marked(text, "missed"))


def unreached(result, path, text):
    found = reach(ChangeSet((Change(path, None, text.encode()),)), [result])
    assert not found.unknown
    return [name for _, name in found.unreached_functions]
