"""What reads a check's output or a model's files takes any text at all."""

import json
from contextlib import suppress
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from hypothesis import given
from hypothesis import strategies as st

from cascade_lsp.config.settings import Check, GateSettings
from cascade_lsp.gate.checks import command, junit, pytest
from cascade_lsp.gate.checks.job import Broken, Job
from cascade_lsp.gate.integrity import inline, loopholes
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
KEYS = ["test", "collected", "started", "began", "ended", "outcome", "seconds", "text", "frames", "message"]
RECORDS = st.lists(st.dictionaries(st.sampled_from(KEYS), TEXT | st.integers() | st.lists(TEXT, max_size=2)))


@given(TEXT)
def test_findings_in_a_commands_output_are_always_real_places(output):
    assert all((HERE / f.path).is_file() and f.line > 0 for f in command.findings_in(output, JOB))
    assert isinstance(command.tally(output), int | None)


@given(BYTES | RECORDS.map(lambda records: "".join(json.dumps(r) + "\n" for r in records).encode()))
def test_garbage_in_a_report_is_never_a_pass(data):
    with suppress(Broken):
        assert pytest.read(data, JOB, "cut short").status == "failed"
    with suppress(Broken):
        assert junit.read([data], JOB, passed=True).status != "passed"


@given(TEXT, TEXT, TEXT)
def test_a_junit_failure_is_a_failure_whatever_it_says(name, message, text):
    fault = f"<failure message={quoteattr(message)}>{escape(text)}</failure>"
    report = f"<testsuite><testcase name={quoteattr(name)}>{fault}</testcase></testsuite>"
    with suppress(Broken):
        assert junit.read([report.replace("\0", "").encode()], JOB, passed=True).status == "failed"


@given(
    st.sampled_from(["a.rs", "a.py", "pyproject.toml", "package.json", "setup.cfg", "test_a.py"]),
    BYTES,
    BYTES,
    TEXT,
)
def test_any_edit_under_any_command_gets_an_answer(path, before, after, run):
    settings = GateSettings(checks=[Check(name="it", run=run)])
    guard = Protection(settings, [path], lambda name: before if len(name) < 20 else None, ())
    change = Change(path, before, after)
    assert guard.objection(Change(path, before, before)) is None
    assert guard.objection(change) or path != "test_a.py" or before == after
    assert isinstance(inline.examples_objection(change), str | None)
    for disarmed in (
        loopholes.with_odd_exits(ChangeSet((change,))),
        loopholes.without_suppressions(ChangeSet((change,)), lambda name: None, lambda name: False),
    ):
        assert disarmed.changes[0].after.count(b"\n") == after.count(b"\n")


@given(TEXT, st.text("abcdefXYZ0123456789-_/+", min_size=8, max_size=60))
def test_a_value_of_a_private_file_is_hidden_wherever_it_stands(text, value):
    secrets = Secrets.of_files({".env": f"NAME={value}\n".encode(), "id_rsa": text.encode()})
    assert value not in secrets.hide(f"{text} {value} {text}")
