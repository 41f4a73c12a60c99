import json
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cascade_lsp.config.settings import Check
from cascade_lsp.errors import ConfigError
from cascade_lsp.gate.checks import columns
from cascade_lsp.gate.checks.dbt import cli, locate
from cascade_lsp.gate.checks.invocation import ends_with_call_to
from cascade_lsp.gate.checks.job import Broken, CannotRun, Job
from cascade_lsp.gate.checks.registry import kind_named
from cascade_lsp.workspace.changes import Change
from cascade_lsp.workspace.process import Completed
from cascade_lsp.workspace.site import Site
from tests.gate.checks.running import check
from tests.projects import write

HERE = Path(__file__).parent
KINDS = ("ruff", "mypy", "tsc", "eslint", "cargo", "go")
PIECES = [
    *("\n", "\r\n", "\n  ", "\n\t", " ", ":", ": ", "running.py", "a.go", ":0:0", ":1:900", "9" * 40, "\0"),
    *("error: ", "error[E1]: x\n --> ", "(1,2): error TS1: ", "  1:1  error  ", "file://[", "panicked at "),
    *("\n Running a (t/a-0123456789abcdef)\n", "\n Doc-tests a\n", "test a ... ", "FAILED", "(line 1)"),
    *("running 1 test\n", "\nfailures:\n", "---- a stdout ----\n", "test result: ", "panic: ", "(a.sql)"),
    *("models:", "- name: a", "columns:", "tests:", "[", "{", "}", "&a ", "*a", "{% test a %}", "dbt build"),
]
KEYS = [
    *("Action", "Package", "Test", "Output", "filename", "location", "row", "column", "code", "message"),
    *("text", "id", "level", "ruleIndex", "locations", "physicalLocation", "artifactLocation", "uri"),
    *("region", "startLine", "index", "suppressions", "models", "name", "columns", "tests", "config"),
]
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["fail", "run", "running.py", "file://[", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=5),
    max_leaves=12,
)
TEXT = st.lists(st.sampled_from(PIECES) | st.text(max_size=4) | VALUES.map(json.dumps), max_size=16).map(
    "".join
)


class Printing(Site):
    """Stands in for a tool that ends with status 1, having printed anything at all."""

    printed = ""

    async def run(self, command, **_):
        return Completed(1, self.printed, self.printed)


class Reporting(Job):
    async def run_for_reports(self):
        return await self.run(), [self.site.printed.encode()]


async def assert_no_pass(kind, printed, job=Job):
    site = Printing(HERE, HERE, HERE, HERE)
    site.printed = printed
    with suppress(Broken, CannotRun):
        result = await kind_named(kind).run(job(Check(name="it", kind=kind), site, ("tool",)))
        assert result.status == "failed"
        assert all((f.line or 1) > 0 and (f.column or 1) > 0 for f in result.findings)


@given(TEXT)
async def test_any_output_of_a_failed_tool_is_read_and_is_no_pass(text):
    for kind in KINDS:
        await assert_no_pass(kind, text)
    await assert_no_pass("sarif", text, Reporting)


FAILURES = {
    "ruff": '{{"filename": "running.py", "location": {{"row": {0}, "column": {1}}}, '
    '"code": "E1", "message": {2}}}',
    "mypy": "running.py:{0}:{1}: error: {2}",
    "tsc": "running.py({0},{1}): error TS1: {2}",
    "go": "a.go:{0}:{1}: {2}",
    "sarif": '{{"runs": [{{"tool": {{"driver": {{}}}}, "results": [{{"message": {{"text": {2}}}, '
    '"locations": [{{"physicalLocation": {{"artifactLocation": {{"uri": "running.py"}}, '
    '"region": {{"startLine": {0}, "startColumn": {1}}}}}}}]}}]}}]}}',
}
NUMBERS = st.sampled_from([0, 1]) | st.integers(0, 10**9 - 1)


@given(st.sampled_from(sorted(FAILURES)), NUMBERS, NUMBERS, TEXT)
async def test_a_finding_at_any_place_with_any_message_is_read(kind, line, column, message):
    site = Printing(HERE, HERE, HERE, HERE)
    site.printed = FAILURES[kind].format(line, column, json.dumps(message)) + "\n"
    job = (Reporting if kind == "sarif" else Job)(Check(name="it", kind=kind), site, ("tool",))
    result = await kind_named(kind).run(job)
    [finding] = result.findings
    assert result.status == "failed"
    assert all(number is None or number > 0 for number in (finding.line, finding.column))


@given(VALUES)
async def test_any_result_in_a_sarif_report_is_read(value):
    report = {"runs": [{"tool": {"driver": {}}, "results": [value]}]}
    await assert_no_pass("sarif", json.dumps(report), Reporting)


@given(TEXT, TEXT, st.sampled_from(["models/a.yml", "dbt_project.yml", "macros/a.sql"]))
def test_dbt_reads_any_file_message_and_command(before, after, path):
    change, it = Change(path, before.encode(), after.encode()), Check(name="it")
    kind_named("contract").objection(it, change, lambda path: change.before)
    job = Job(it, Site(HERE, HERE, HERE, HERE), ran=[Completed(2, after)])
    assert locate.of_stop(job, ".", after).status == "failed"
    with suppress(ConfigError):
        cli.read(Check(name="it", run=after))


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"], exclude_characters="\ufeff")))
def test_a_column_in_any_unit_comes_back_in_characters(tmp_path_factory, text):
    folder = write(tmp_path_factory.getbasetemp(), {"line": f"\n{text}x"})
    for width, units in ((columns.utf8, text.encode()), (columns.utf16, text.encode("utf-16-le")[::2])):
        assert columns.Columns(folder, width).convert("line", 2, len(units) + 1) == len(text) + 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("run", ["no-such-tool check", ["no-such-tool"], [sys.executable, "-m", "no_such"]])
async def test_a_missing_tool_is_skipped(root, kind, run):
    assert (await check(root, kind, run=run)).status == "skipped"


@pytest.mark.parametrize(
    ("run", "reaches"),
    [
        ("cd src && MYPYPATH=x uv run mypy .", True),
        ('"C:\\my env\\mypy.exe" .', True),
        (["python", "-m", "mypy"], True),
        ("mypy . | tee log", False),
        ("make mypy", False),
        ("mypy -- a.py", False),
    ],
)
def test_flags_are_added_only_where_they_reach_the_tool(run, reaches):
    assert ends_with_call_to(run, "mypy") is reaches


@pytest.mark.slow
def test_an_installed_package_adds_a_kind(root, tmp_path, monkeypatch):
    source = shutil.copytree(HERE.parents[2] / "docs/examples/check-plugin", tmp_path / "plugin")
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable]
    subprocess.run([*install, "--no-deps", "--target", tmp_path / "site", source], check=True)
    checks = [{"name": "data", "kind": "json", "options": {"files": "data/*.json"}}]
    write(root, {"cascade.toml": {"gate": {"checks": checks}}, "data/a.json": '{\n "a" 1}'})

    def gate():
        return subprocess.run(["cascade", "gate", "--json"], cwd=root, capture_output=True, text=True)

    assert gate().returncode == 2
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    (finding,) = json.loads(gate().stdout)["checks"][0]["findings"]
    assert (finding["path"], finding["line"], finding["column"]) == ("data/a.json", 2, 6)
    write(root, {"data/a.json": "{}"})
    assert gate().returncode == 0
