"""What reads a check's output or a model's files takes any text at all."""

import json
import re
from contextlib import suppress
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from cascade_lsp.config.settings import Check, GateSettings
from cascade_lsp.gate.checks import command, junit
from cascade_lsp.gate.checks import pytest as pytest_kind
from cascade_lsp.gate.checks.job import Broken, Job
from cascade_lsp.gate.edits import inline
from cascade_lsp.gate.integrity import loopholes
from cascade_lsp.gate.integrity.protection import Protection
from cascade_lsp.redaction.output import Secrets
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.process import Completed
from cascade_lsp.workspace.site import Site

HERE = Path(__file__).parent
JOB = Job(Check(name="it"), Site(HERE, HERE, HERE, HERE), ran=[Completed(0, "")])
PIECES = [
    *(
        "judging.py",
        ":1",
        ":0:0: ",
        "9" * 30,
        "file://[",
        'File "',
        '", line 3',
        " at ",
        "3 passed",
        "x" * 300,
    ),
    *("#[cfg(test)]", "#[test]", "mod ", "fn ", 'r#"', "/*", "# noqa", "exit(", ">>> ", "@", "def test_a"),
    *("make ", "-f ", "-C ", "sh ", "-c ", "cd ", "npm ", "include ", "python -m ", "$(", "a:", "KEY="),
    *"\n\r\t\0 {}()[]'\"\\;&|=/",
]
TEXT = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=30).map("".join)
BYTES = TEXT.map(str.encode) | st.binary()
NUMBERS = st.integers(0, 10**30) | st.sampled_from([0, 1])
LINE = TEXT.map(lambda text: text.replace("\n", ""))
XML_TEXT = TEXT.map(lambda text: re.sub("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "", text))
VALUES = TEXT | st.none() | st.integers() | st.floats() | st.lists(TEXT | st.lists(TEXT), max_size=2)
FAILED = {"test": "a.py::b", "outcome": "failed", "seconds": 1, "text": "E x", "message": "x", "line": 1}
RECORDS = [
    {"began": True},
    {"started": "a.py::b"},
    {**FAILED, "frames": [["judging.py", 1]]},
    {"ended": True, "stopped": False, "loaded": [], "meddlers": []},
]


def failing_junit(name, message, text):
    fault = f"<failure message={quoteattr(message)}>{escape(text)}</failure>"
    return f"<testsuite><testcase name={quoteattr(name)}>{fault}</testcase></testsuite>".encode()


def lines_of(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


@given(TEXT, NUMBERS, NUMBERS, LINE, TEXT)
def test_findings_in_a_commands_output_are_always_real_places(before, line, column, message, after):
    output = f"{before}\njudging.py:{line % 10**6}:{column % 10**4}: x{message}\ngone.py:{line}: x\n{after}"
    findings = list(command.findings_in(output, JOB))
    assert findings and all((HERE / f.path).is_file() and f.line > 0 for f in findings)
    assert isinstance(command.tally(output), int | None)


@given(BYTES)
def test_garbage_is_not_a_report(data):
    with pytest.raises(Broken):
        junit.read([data], JOB, passed=True)
    with suppress(Broken):
        assert pytest_kind.read(data, JOB, "cut short").status == "failed"


@given(
    st.sampled_from([(n, key) for n, record in enumerate(RECORDS) for key in record]),
    VALUES,
    st.integers(1, 4),
)
def test_a_pytest_report_with_a_failure_is_no_pass_however_it_is_damaged(place, value, length):
    records = [{**record, place[1]: value} if n == place[0] else record for n, record in enumerate(RECORDS)]
    try:
        result = pytest_kind.read(lines_of(records[:length]), JOB, "cut short")
    except Broken:
        reject()
    assert result.status == "failed"


@given(XML_TEXT, XML_TEXT, XML_TEXT, st.data())
def test_a_junit_failure_is_a_failure_whatever_it_says(name, message, text, data):
    report = failing_junit(name, message, text)
    assert junit.read([report], JOB, passed=True).status == "failed"
    with pytest.raises(Broken):
        junit.read([report[: data.draw(st.integers(0, len(report) - 1))]], JOB, passed=True)


@given(
    st.sampled_from(
        ["a.rs", "a.py", "pyproject.toml", "package.json", "setup.cfg", "test_a.py", "a.test.js"]
    ),
    BYTES,
    BYTES,
    TEXT,
)
def test_any_edit_under_any_command_gets_an_answer(path, before, after, run):
    settings = GateSettings(checks=[Check(name="it", run=run)])
    guard = Protection(settings, [path], lambda name: before if len(name) < 20 else None, ())
    change = Change(path, before, after)
    assert guard.objection(Change(path, before, before)) is None
    guard.objection(change)
    parts = guard.suite.parts(ChangeSet((change,)))
    assert not parts.code or path != "test_a.py"
    assert inline.read_examples(Change(path, before, before)) == ([], [])
    for disarmed in (
        loopholes.with_odd_exits(ChangeSet((change,))),
        loopholes.without_suppressions(ChangeSet((change,)), lambda name: None, lambda name: False),
    ):
        assert disarmed.changes[0].after.count(b"\n") == after.count(b"\n")


@given(TEXT, st.text("abcdefXYZ0123456789-_/+", min_size=8, max_size=60))
def test_a_value_of_a_private_file_is_hidden_wherever_it_stands(text, value):
    secrets = Secrets.of_files({".env": f"NAME={value}\n".encode(), "id_rsa": text.encode()})
    assert value not in secrets.hide(f"{text} {value} {text}")
