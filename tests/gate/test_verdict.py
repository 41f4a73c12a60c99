import asyncio
import sys

import pytest

from cascade_lsp.events import CheckStarted, Notice
from cascade_lsp.gate import baseline, unchecked
from cascade_lsp.gate.brief import describe
from cascade_lsp.gate.challenge.conclusion import conclude
from cascade_lsp.gate.checks import job
from cascade_lsp.gate.results import Target
from tests.gate.judging import Starts, edits, gate_at, judge
from tests.gate.samples import RUFF
from tests.projects import BROKEN, CALC, FIXED, PYTEST, write

GREEN = {**CALC, "calc.py": FIXED}
FIX, TIDY = {"calc.py": FIXED}, {"calc.py": "def add(a, b):\n    return b + a\n"}
OLD_FAILURE = {"test_old.py": "def test_old():\n    assert False\n"}
LINTED = {"ruff.toml": '[lint]\nselect = ["F"]\n', "app.py": "import os\n\n\ndef f():\n    return x\n"}


def python(name, code, **keys):
    return {"name": name, "run": [sys.executable, "-c", code], **keys}


async def test_without_checks_a_change_is_unverified(tmp_path):
    verdict = await judge(write(tmp_path, CALC), FIX, [])
    assert verdict.status == "unverified"
    assert "no checks" in verdict.reason


async def test_the_brief_gives_the_check_the_test_the_assertion_and_the_place(tmp_path):
    verdict = await judge(write(tmp_path, GREEN), {"calc.py": BROKEN}, [PYTEST, python("later", "")])
    assert verdict.brief.split("\n")[:2] == [
        "The check `tests` failed: 1 failed",
        "- test_calc.py::test_add (test_calc.py:4): assert -1 == 3",
    ]
    assert len(verdict.brief) < 300
    assert [check.status for check in verdict.checks] == ["failed", "not_run"]
    assert (verdict.failing_check, verdict.only_existing) == ("tests", False)


async def test_the_baseline_is_cached_until_a_file_or_a_check_changes(tmp_path):
    async def runs(check=PYTEST):
        starts = Starts()
        async with gate_at(tmp_path, [check], emit=starts) as gate:
            return await gate.baseline(), [stage for _, stage in starts]

    write(tmp_path, CALC)
    (first, _), (second, stages) = await runs(), await runs()
    assert (second, stages) == (first, ["recheck"])
    assert "baseline" in (await runs({**PYTEST, "timeout": 200}))[1]
    write(tmp_path, FIX)
    assert (await runs())[0].verdict == "passed"
    assert (await runs())[1] == []


async def test_the_cache_of_baselines_is_bounded_and_survives_damage(tmp_path, home, monkeypatch):
    monkeypatch.setattr(baseline, "KEPT", 2)
    for number in (0, 1, 2, 3, 3):
        for entry in home.rglob("baselines/*"):
            entry.write_text('{"result": [')
        async with gate_at(tmp_path, [{"name": f"check {number}", "run": "exit 0"}]) as gate:
            assert (await gate.baseline()).verdict == "passed"
    assert len(list(home.rglob("baselines/*"))) == 2


@pytest.mark.parametrize(
    "check",
    [{"name": "a", "run": ["no-such-program"]}, python("a", "import time; time.sleep(60)", timeout=0.2)],
)
async def test_a_skip_or_a_time_out_is_not_cached(tmp_path, check):
    starts = Starts()
    for _ in range(2):
        async with gate_at(tmp_path, [check], emit=starts) as gate:
            await gate.baseline()
    assert len(starts) == 2


async def test_one_waiter_leaving_does_not_stop_the_baseline(tmp_path):
    started, starts = asyncio.Event(), Starts()
    async with gate_at(write(tmp_path, GREEN), emit=lambda event: (starts(event), started.set())) as gate:
        leaver, stayer = asyncio.create_task(gate.baseline()), asyncio.create_task(gate.baseline())
        await started.wait()
        leaver.cancel()
        assert (await stayer).verdict == "passed"
    assert starts == [("tests", "baseline")]


async def test_a_small_suite_runs_once_for_a_pass_and_never_again_for_the_same_tree(tmp_path, monkeypatch):
    monkeypatch.setattr("cascade_lsp.gate.tester.SMALL_SUITE_SECONDS", 600)
    starts = Starts()
    async with gate_at(write(tmp_path, GREEN), emit=starts) as gate:
        for existing in ("fix", "fix", "ignore"):
            assert (await gate.judge(edits(tmp_path, TIDY), existing=existing)).evidence == "unbroken"
    assert starts == [("tests", "baseline"), ("tests", "attempt")]


async def test_ignoring_old_failures_reuses_what_ran_and_finishes_the_rest(tmp_path):
    write(tmp_path, {**CALC, **OLD_FAILURE})
    starts = Starts()
    async with gate_at(tmp_path, [python("first", ""), PYTEST, python("last", "")], emit=starts) as gate:
        strict = await gate.judge(edits(tmp_path, FIX), existing="fix")
        starts.clear()
        lenient = await gate.judge(edits(tmp_path, FIX), existing="ignore")
    assert (strict.status, strict.only_existing, strict.checks[2].status) == ("failed", True, "not_run")
    assert (lenient.evidence, lenient.checks[2].status) == ("proven", "passed")
    assert ("first", "attempt") not in starts and ("last", "attempt") in starts
    assert "earlier failures" in lenient.notes[0]


async def test_a_new_finding_past_the_limit_cannot_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(job, "MAX_FINDINGS", 2)
    monkeypatch.setattr(unchecked, "MAX_FINDINGS", 2)
    write(tmp_path, {**CALC, **LINTED})
    verdict = await judge(tmp_path, {"calc.py": f"import re\n{FIXED}"}, [RUFF, PYTEST], existing="ignore")
    assert verdict.status == "unverified" and "too many findings" in verdict.reason


async def test_the_same_number_of_failures_is_not_the_same_failures(tmp_path):
    write(
        tmp_path,
        {**CALC, "test_zero.py": "from calc import add\ndef test_zero():\n    assert add(0, 0) == 0\n"},
    )
    verdict = await judge(tmp_path, {"calc.py": ("a - b", "3")}, existing="ignore")
    assert [finding.id for finding in verdict.failures] == ["test_zero.py::test_zero"]


@pytest.mark.parametrize(
    ("files", "status"),
    [
        ({"app.py": "# moved down\n\n" + LINTED["app.py"]}, "passed"),
        ({"app.py": None, "renamed.py": LINTED["app.py"]}, "passed"),
        ({"app.py": LINTED["app.py"] + "\n\ndef g():\n    return x\n"}, "failed"),
    ],
)
async def test_an_old_finding_may_move_but_not_multiply(tmp_path, files, status):
    assert (await judge(write(tmp_path, LINTED), files, [RUFF], existing="ignore")).status == status


async def test_a_command_that_fails_before_and_after_is_no_evidence(tmp_path):
    check = python("tests", "import calc; assert calc.add(1, 2) == 4")
    verdict = await judge(write(tmp_path, CALC), FIX, [check], existing="ignore")
    assert verdict.status == "unverified"
    assert "says nothing about the change" in verdict.notes[0]


async def test_a_test_that_fails_before_and_after_does_not_reach_the_change(tmp_path):
    write(tmp_path, {**CALC, "test_other.py": "def test_other():\n    pass\n"})
    assert (await judge(tmp_path, {"calc.py": ("-", "*")}, existing="ignore")).status == "unverified"


async def test_a_linter_is_no_evidence_where_there_are_tests(tmp_path):
    write(tmp_path, {**GREEN, "ruff.toml": LINTED["ruff.toml"], "app.py": "X = 1\n"})
    assert (await judge(tmp_path, {"app.py": "X = 2\n"}, [RUFF, PYTEST])).status == "unverified"
    assert (await judge(tmp_path, {"app.py": "X = 2\n"}, [RUFF])).evidence == "unbroken"


async def test_a_data_file_that_a_test_reads_is_reached(tmp_path):
    test = "import json\ndef test_rates():\n    assert json.load(open('rates.json'))['vat'] > 0\n"
    write(tmp_path, {"rates.json": '{"vat": 1}', "test_rates.py": test})
    assert (await judge(tmp_path, {"rates.json": '{"vat": 2}'})).evidence == "unbroken"


async def test_a_fix_with_an_unreached_file_is_offered_and_says_what_it_fixed(tmp_path):
    verdict = await judge(write(tmp_path, CALC), {**FIX, "extra.py": "X = 1\n", "NOTES.md": "x"})
    assert verdict.status == "unverified"
    assert verdict.reason == "no check reaches extra.py (tests: what failed before now passes)"


async def test_a_check_finds_what_an_earlier_one_built_in_every_run(tmp_path):
    write(tmp_path, {"calc.in": FIXED, "test_calc.py": CALC["test_calc.py"]})
    build = python("build", "import shutil; shutil.copy('calc.in', 'calc.py')", options={"test": False})
    change = {"calc.in": TIDY["calc.py"], "test_new.py": "def test_new():\n    pass\n"}
    assert (await judge(tmp_path, change, [build, PYTEST])).evidence == "unbroken"


@pytest.mark.parametrize(
    "run", [["no-such-program"], "no-such-program --x", [sys.executable, "-m", "nosuch"]]
)
async def test_a_check_that_cannot_run_is_skipped_loudly_and_fails_nothing(tmp_path, run):
    events, ghost = [], {"name": "ghost", "run": run}
    verdict = await judge(write(tmp_path, CALC), FIX, [ghost, PYTEST], emit=events.append)
    assert (verdict.evidence, verdict.checks[0].status) == ("proven", "skipped")
    assert "`ghost` was skipped" in verdict.notes[0]
    assert any(isinstance(event, Notice) and event.warning and "ghost" in event.text for event in events)
    assert (await judge(tmp_path, FIX, [ghost])).status == "unverified"


async def test_a_check_that_the_change_stops_from_running_fails_it(tmp_path):
    write(tmp_path, {**GREEN, "web/page.txt": "x"})
    verdict = await judge(tmp_path, {**TIDY, "web/page.txt": None}, [python("web", "", cwd="web"), PYTEST])
    assert verdict.status == "failed"
    assert "now cannot" in verdict.reason


async def test_a_program_that_has_gone_since_the_baseline_was_cached_is_skipped(tmp_path, tmp_path_factory):
    program = tmp_path_factory.mktemp("outside") / "python"
    program.symlink_to(sys.executable)
    checks = [{"name": "other", "run": [str(program), "-c", ""]}, PYTEST]
    assert (await judge(write(tmp_path, GREEN), TIDY, checks)).checks[0].status == "passed"
    program.unlink()
    verdict = await judge(tmp_path, TIDY, checks)
    assert (verdict.status, verdict.checks[0].status) == ("passed", "skipped")


@pytest.mark.parametrize("kind", ["pytest", "command"])
async def test_a_projects_first_test_neither_fails_a_change_nor_verifies_it(tmp_path, kind):
    verdict = await judge(tmp_path, GREEN, [{**PYTEST, "kind": kind}])
    assert (verdict.proof, conclude(verdict, [], "tested").status) == ("", "unverified")


async def test_a_suite_that_cannot_start_before_or_after_reaches_nothing(tmp_path):
    write(tmp_path, {**GREEN, "conftest.py": "import calc\nimport gone\n"})
    assert (await judge(tmp_path, TIDY, existing="ignore")).status == "unverified"


async def test_a_hang_that_the_change_ends_is_fixed(tmp_path):
    write(tmp_path, {**CALC, "calc.py": "def add(a, b):\n    while True:\n        pass\n"})
    assert (await judge(tmp_path, FIX, [{**PYTEST, "timeout": 6}])).evidence == "proven"


async def test_lifted_protection_lets_a_test_change_or_go_and_is_noted(tmp_path):
    write(tmp_path, {**GREEN, **OLD_FAILURE})
    change = {
        "calc.py": ("add", "plus"),
        "test_calc.py": CALC["test_calc.py"].replace("add", "plus"),
        "test_old.py": None,
    }
    verdict = await judge(tmp_path, change, allow_edit=["TEST_*.py"])
    assert verdict.evidence == "unbroken"
    assert verdict.notes[0] == "Protection was lifted, and the change edits test_calc.py, test_old.py."
    assert "test_old.py::test_old" in verdict.test_edits and "test_old.py::test_old" in verdict.notes[1]
    assert (await judge(tmp_path, change, allow_edit=["test_calc.py"])).status == "failed"


async def test_tests_in_a_file_of_any_name_are_protected(tmp_path):
    files = {
        "calc.py": BROKEN,
        "check_calc.py": CALC["test_calc.py"],
        "pytest.ini": "[pytest]\npython_files = check_*",
    }
    verdict = await judge(write(tmp_path, files), {"check_calc.py": ("== 3", "== -1")})
    assert "holds a test that was failing" in verdict.reason


async def test_a_test_whose_id_differs_on_every_run_has_not_vanished(tmp_path):
    test = (
        "import pytest, uuid\n@pytest.mark.parametrize('x', [uuid.uuid4().hex])\ndef test_x(x):\n    pass\n"
    )
    assert (await judge(write(tmp_path, {**CALC, "test_x.py": test}), FIX)).evidence == "proven"


@pytest.mark.parametrize("on", [["save", "completion"], ["save"]])
async def test_a_task_from_a_diagnostic_must_fix_that_one(tmp_path, on):
    write(
        tmp_path,
        {**GREEN, "ruff.toml": LINTED["ruff.toml"], "calc.py": f"{FIXED}def f():\n    x\n    pass\n    x\n"},
    )
    target = Target("calc.py", 6, "Undefined name `x`", check="lint", rule="F821")
    async with gate_at(tmp_path, [{**RUFF, "on": on}, PYTEST]) as gate:
        other = await gate.judge(
            edits(tmp_path, {"calc.py": ("    x\n", "")}), existing="ignore", target=target
        )
        that = edits(tmp_path, {"calc.py": ("pass\n    x\n", "pass\n")})
        fixed = await gate.judge(that, existing="ignore", target=target)
    assert (fixed.status, fixed.gaps, fixed.unreached) == ("unverified", (), (("calc.py", "f"),))
    assert (other.status, other.only_existing) == ("failed", False)
    assert "still there" in other.reason


async def test_a_diagnostic_that_no_check_reports_is_said_to_be_unconfirmed(tmp_path):
    verdict = await judge(write(tmp_path, GREEN), TIDY, target=Target("calc.py", 1, "missing docstring"))
    assert "No check reports the diagnostic" in verdict.notes[0]


async def test_attempts_with_the_same_output_share_a_fingerprint(tmp_path):
    show = python("show", "import calc, time; print(calc.add(5, 5), f'in {time.time()}s')", compare=True)
    async with gate_at(write(tmp_path, CALC), [PYTEST, show]) as gate:
        changes = [edits(tmp_path, {"calc.py": ("a - b", text)}) for text in ("a + b", "b + a", "a * b + 1")]
        first, same, other = [(await gate.judge(change, existing="fix")).fingerprint for change in changes]
    assert first and first == same != other


async def test_secrets_that_a_check_prints_are_not_quoted_or_cached(tmp_path, home, monkeypatch):
    secret, key = "hunter2-is-a-long-and-very-private-value", "sk-0123456789abcdef"
    monkeypatch.setenv("SERVICE_API_KEY", key)
    test = "import os\ndef test_env():\n    assert open('.env').read() == 'x'\n"
    test += "def test_key():\n    assert not os.environ['SERVICE_API_KEY']\n"
    write(tmp_path, {**CALC, ".env": f'export DB_URL="{secret}" # prod\r\n', "test_env.py": test})
    async with gate_at(tmp_path) as gate:
        said = describe(await gate.baseline()) + repr(await gate.judge(edits(tmp_path, FIX), existing="fix"))
    said += "".join(entry.read_text() for entry in home.rglob("baselines/*"))
    assert "test_env" in said and "[hidden]" in said
    assert "hunter2" not in said and "private-value" not in said and key not in said


async def test_closing_the_gate_stops_its_baseline(tmp_path):
    started = asyncio.Event()
    check = python("slow", "import time; time.sleep(600)", timeout=600)
    async with gate_at(
        tmp_path, [check], emit=lambda e: isinstance(e, CheckStarted) and started.set()
    ) as gate:
        waiter = asyncio.create_task(gate.baseline())
        await started.wait()
    with pytest.raises(asyncio.CancelledError):
        await waiter


async def test_a_test_that_loads_at_last_only_to_be_skipped_is_named(sample):
    root, checks = sample("optional")
    verdict = await judge(root, {"calc.py": ("b:", "b):")}, checks)
    assert verdict.notes == ("Skipped, and not seen before the change: test_gpu.py.",)
