import json
import os

import pytest

from cascade_lsp.config import paths
from cascade_lsp.engine import Engine
from cascade_lsp.history.contents import Contents
from cascade_lsp.history.pruning import EVERY, KEPT, UNATTENDED_DAYS
from tests.cli.command import Terminal, as_json, cascade, started
from tests.history.samples import log_runs
from tests.moves import FIX, edit
from tests.projects import BROKEN, FIXED, PYTEST, calc_project, write
from tests.scripted.turns import Hang, Say

FIRST, SECOND = json.dumps({"task": "fix add", "files": ["calc.py"]}), json.dumps({"task": "swap them"})
SWAP = (edit("b + a", "a + b"), Say())


@pytest.fixture
def project(project):
    """No test fails before the second task, so nothing can prove it."""
    return calc_project(project, gate={"checks": [PYTEST], "require": "unbroken"})


def batch(project, *arguments):
    status, document = as_json(project, "batch", "../tasks.jsonl", *arguments)
    return status, [(task["line"], task["outcome"]) for task in document["tasks"]], document


def tasks(project, text):
    write(project.parent, {"tasks.jsonl": text})


def test_a_bad_line_does_not_stop_the_rest_however_the_file_was_saved(server, project):
    bad = ["{oops", '{"tsak": "x"}', "[1]", '{"task": "x", "files": "absent.py"}']
    tasks(project, "\ufeff" + "\r\n".join([FIRST, "", *bad, SECOND, "  "]))
    server.script("small", *FIX, *SWAP)
    status, outcomes, document = batch(project)
    assert outcomes == [(1, "verified"), *((line, "invalid") for line in range(3, 7)), (7, "verified")]
    assert status == 2 and "did you mean `task`" in document["tasks"][2]["reason"]
    assert (project / "calc.py").read_text() == FIXED.replace("a + b", "b + a")


def test_a_line_that_is_not_json_is_told_its_column_and_a_pasted_quote(project):
    tasks(project, '\n\n{"task": \u201cx\u201d}')
    [task] = batch(project)[2]["tasks"]
    assert task["line"] == 3 and "(column 10); there is a left double quotation mark" in task["reason"]


def test_a_path_that_no_file_can_have_or_one_that_cannot_be_written_stops_no_other_task(server, project):
    odd = [json.dumps({"task": "x", "files": name}) for name in ("a\0b", "x" * 5000, "\ud800")]
    tasks(project, "\n".join([FIRST, *odd]))
    (project / "calc.py").chmod(0o444)
    server.script("small", *FIX)
    _, outcomes, document = batch(project)
    assert outcomes == [(1, "conflict"), (2, "invalid"), (3, "invalid"), (4, "invalid")]
    assert "read-only" in document["tasks"][0]["reason"]


def test_it_resumes_after_a_kill_without_paying_twice(server, project):
    tasks(project, f"{FIRST}\n{SECOND}\n")
    server.script("small", *FIX, hang := Hang(), *SWAP)
    process = started(project, "batch", "../tasks.jsonl")
    assert hang.reached.wait(120)
    assert "already running" in as_json(project, "batch", "../tasks.jsonl")[1]["error"]
    process.kill()
    process.communicate()
    tasks(project, f"\n{FIRST}\n{SECOND}\n")
    assert batch(project)[:2] == (0, [(2, "verified"), (3, "verified")])
    assert batch(project)[0] == 0 and len(server.calls()) == 5


@pytest.mark.parametrize("again", [[], ["--max-cost", "0.01"]])
def test_the_cap_covers_the_whole_batch_and_outlasts_a_restart(server, project, again):
    tasks(project, f"{FIRST}\n{SECOND}\n")
    server.script("small", FIX[0], Say(usage=(20_000, 1)), *SWAP)
    assert batch(project, "--max-cost", "0.01")[:2] == (4, [(1, "verified"), (2, "pending")])
    assert batch(project, *again)[1][1] == (2, "pending" if again else "verified")


def test_the_cap_is_the_batchs_in_words_and_its_total_keeps_the_lines_that_were_removed(server, project):
    tasks(project, f"{FIRST}\n{SECOND}\n")
    dear = edit("b + a", "a + b")
    dear.usage = (8_000, 1)
    server.script("small", FIX[0], Say(usage=dear.usage), dear)
    _, outcomes, document = batch(project, "--max-cost", "0.02")
    assert outcomes == [(1, "verified"), (2, "error")]
    assert document["tasks"][1]["reason"] == "the batch reached its spending cap"
    tasks(project, '{"task": "another"}')
    _, outcomes, later = batch(project, "--max-cost", "0.02")
    assert outcomes == [(1, "pending")]
    assert 0.016 < later["cost_usd"] == document["cost_usd"] <= 0.02


def test_resuming_says_what_became_of_a_change_and_leaves_it_to_the_user(server, project):
    def is_waiting(*flags):
        done = cascade(project, "batch", "../tasks.jsonl", *flags)
        assert done.returncode == 0
        return "not applied: `cascade apply r1`" in done.stdout

    tasks(project, FIRST)
    server.script("small", *FIX)
    assert is_waiting("--no-apply") and (project / "calc.py").read_text() == BROKEN
    cascade(project, "apply", "r1")
    assert not is_waiting("--no-apply") and (project / "calc.py").read_text() == FIXED
    cascade(project, "undo")
    assert is_waiting() and (project / "calc.py").read_text() == BROKEN
    assert len(server.calls()) == len(FIX)


def bury(project, *, days):
    """Ages the runs so far, and follows them with more than are kept."""
    for file in (paths.state_dir(project) / "runs").iterdir():
        then = file.stat().st_mtime - days * 86400
        os.utime(file, (then, then))
    log_runs(project, KEPT + EVERY)


def test_a_change_can_be_applied_and_undone_however_many_runs_follow_it(server, project):
    tasks(project, FIRST)
    server.script("small", *FIX)
    batch(project, "--no-apply")
    bury(project, days=UNATTENDED_DAYS - 1)
    assert cascade(project, "apply", "r1").returncode == 0 and (project / "calc.py").read_text() == FIXED
    bury(project, days=2)
    assert cascade(project, "undo").returncode == 0 and (project / "calc.py").read_text() == BROKEN


def test_a_change_waits_for_any_time_but_one_turned_down_is_pruned_whole(server, project):
    tasks(project, FIRST)
    server.script("small", *FIX)
    batch(project, "--no-apply")
    bury(project, days=UNATTENDED_DAYS + 1)
    assert Engine(project).discard("r1").state == "discarded"
    bury(project, days=UNATTENDED_DAYS + 1)
    assert not list(paths.state_dir(project).glob("runs/r1.*"))
    assert "(not applied: its change is no longer kept)" in cascade(project, "batch", "../tasks.jsonl").stdout


def test_a_terminal_shows_a_progress_bar(server, project):
    tasks(project, f"{FIRST}\n{SECOND}\n")
    server.script("small", *FIX, hang := Hang(SWAP[0]))
    with Terminal(project, "batch", "../tasks.jsonl") as screen:
        screen.expect("██████████░░░░░░░░░░ 1/2")
        hang.release()
        assert screen.status() == 0


def test_a_run_that_could_not_be_saved_is_not_offered_and_stops_no_other_task(server, project, tmp_path):
    tasks(project, f"{FIRST}\n{FIRST}\n")
    [blocked] = Contents(tmp_path / "elsewhere").put(FIXED.encode())
    (paths.state_dir(project) / "runs" / "contents" / blocked).mkdir(parents=True)
    server.script("small", *FIX, edit("b + a"), Say())
    done = cascade(project, "batch", "../tasks.jsonl", "--no-apply")
    assert "Run r1 is not saved" in done.stderr
    assert "its change is no longer kept" in done.stdout and "`cascade apply r2`" in done.stdout
