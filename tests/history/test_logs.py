import json
import os
import random
import subprocess
import sys

import pytest

from cascade_lsp.config import paths
from cascade_lsp.errors import UsageError
from cascade_lsp.history import pruning, report
from cascade_lsp.history.contents import Contents
from cascade_lsp.history.logs import RunLogs
from cascade_lsp.record.entries import AttemptBegan, Began, Judged, Marked, Writing, Wrote
from cascade_lsp.record.runs import Step, Task
from cascade_lsp.workspace.changes import Change, ChangeSet
from tests.history.samples import log_runs, small
from tests.projects import write


def change(before, after):
    return ChangeSet((Change("a.txt", before, after),))


def folder_of(root):
    return paths.state_dir(root) / "runs"


def stored_bytes(root):
    return sum(file.stat().st_size for file in folder_of(root).rglob("*") if file.is_file())


def test_the_disk_grows_with_the_edits_and_not_with_the_file(tmp_path):
    chance = random.Random(1)
    lines = [b"%x\n" % chance.getrandbits(200) for _ in range(20_000)]
    sizes = []
    for number in range(6):
        lines.insert(chance.randrange(len(lines)), b"typed by the user\n")
        before = b"".join(lines)
        lines[chance.randrange(len(lines))] = b"edit %d\n" % number
        changes = change(before, b"".join(lines))
        run = log_runs(tmp_path, 1, changes)
        with RunLogs(tmp_path).amend(run.id) as log:
            log.append(Writing("applied", changes, changes.paths), Wrote(True))
        assert RunLogs(tmp_path).load().written == changes
        sizes.append(stored_bytes(tmp_path))
    assert len(before) > 1_000_000 > sizes[0] and sizes[-1] - sizes[0] < 5 * 60_000


@pytest.mark.parametrize("content", [b"", b"\n" * 300_000, b"x" * 300_000, bytes(range(256)) * 999], ids=len)
def test_any_content_comes_back_whole(tmp_path, content):
    contents = Contents(tmp_path)
    assert contents.get(contents.put(content)) == content


def test_a_damaged_chunk_is_never_returned_and_is_replaced_by_the_next_copy(tmp_path):
    log_runs(tmp_path, 1, change(b"old\n", b"new\n"))
    for file in (folder_of(tmp_path) / "contents").iterdir():
        file.write_bytes(b"garbage")
    with pytest.raises(UsageError, match="no finished run"):
        RunLogs(tmp_path).load("r1")
    log_runs(tmp_path, 1, change(b"old\n", b"new\n"))
    assert RunLogs(tmp_path).load("r1").changes == change(b"old\n", b"new\n")


KILLED = """
import os, pathlib, sys
from cascade_lsp.history.logs import RunLogs
from cascade_lsp.record.entries import *
from tests.history.samples import small
entries = [AttemptBegan("primary", "box/small"), Paid(0.25, 0.25, 1), Judged(small("failed", 0.25))]
entries += [AttemptBegan("escalation", "box/large"), Step("read", "read_file a.txt"), Paid(1.25, 1.25, 2)]
with RunLogs(pathlib.Path(sys.argv[1])).start(Began("", Task("a task"), 1.0, "fix/python/small")) as log:
    log.append(*entries)
    print(flush=True), input()
    os._exit(9)
"""


def test_a_killed_run_keeps_its_attempts_and_cost_wherever_its_log_was_cut(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, "-c", KILLED, tmp_path], **pipes)
    process.stdout.readline()
    assert RunLogs(tmp_path).load("r1").state == "running"
    assert report.build(RunLogs(tmp_path).history).totals["runs"] == 0
    process.communicate(b"\n")
    whole = (folder_of(tmp_path) / "r1.jsonl").read_bytes()
    ends = [n for n, byte in enumerate(whole + b"\n") if byte == ord("\n")][1:]
    expected = [(0, 0), (1, 0), (1, 0.25), (1, 0.25), (2, 0.25), (2, 0.25), (2, 1.25)]
    for end, (attempts, cost) in zip(ends, expected, strict=True):
        root = tmp_path / str(end)
        write(folder_of(root), {"r1.jsonl": whole[: end + 9], "r1.open": ""})
        built = report.build(RunLogs(root).history)
        assert (built.totals["runs"], built.totals["cost_usd"], built.totals["saved_usd"]) == (1, cost, 0)
        assert sum(lane["attempts"] for lane in built.records("lanes")) == attempts
        assert RunLogs(root).load().state == "interrupted" and not list(folder_of(root).glob("*.open"))
    assert RunLogs(tmp_path).load().attempts[1].steps[0].text == "read_file a.txt"


@pytest.mark.parametrize(("content", "state"), [("old\n", "waiting"), ("new\n", "applied")])
def test_after_a_kill_during_a_write_the_files_say_whether_it_was_made(tmp_path, content, state):
    changes = change(b"old\n", b"new\n")
    log_runs(write(tmp_path, {"a.txt": content}), 1, changes)
    with RunLogs(tmp_path).amend("r1") as log:
        log.append(Writing("applied", changes, changes.paths))
    assert RunLogs(tmp_path).load().state == state


@pytest.mark.parametrize("state", ["discarded", "rejected"])
def test_the_history_follows_a_change_that_is_turned_down(tmp_path, state):
    log_runs(tmp_path, 1, change(b"old\n", b"new\n"))
    assert report.build(RunLogs(tmp_path).history).totals["saved_usd"] == pytest.approx(0.9)
    with RunLogs(tmp_path).amend("r1") as log:
        log.append(Marked(state))
    totals = report.build(RunLogs(tmp_path).history).totals
    assert (totals["runs"], totals["cost_usd"], totals["saved_usd"]) == (1, 0.1, 0)


def test_pruning_keeps_a_waiting_change_and_removes_contents_that_nothing_needs(tmp_path, monkeypatch):
    monkeypatch.setattr(pruning, "KEPT", 2)
    log_runs(tmp_path, 1, change(b"shared\n", b"waits\n"))
    log_runs(tmp_path, 1, change(b"shared\n", b"is discarded\n"))
    with RunLogs(tmp_path).amend("r2") as log:
        log.append(Marked("discarded"))
    for chunk in (contents := folder_of(tmp_path) / "contents").iterdir():
        os.utime(chunk, (0, 0))
    log_runs(tmp_path, pruning.EVERY - 2)
    assert [run.id for run in RunLogs(tmp_path).runs()] == ["r10", "r9", "r8", "r1"]
    assert not list(folder_of(tmp_path).glob("r2.*")) and len(list(contents.iterdir())) == 2
    assert RunLogs(tmp_path).load("1").changes == change(b"shared\n", b"waits\n")


@pytest.mark.parametrize("suffix", ["json", "jsonl"])
def test_a_damaged_or_newer_log_is_explained_and_its_number_is_not_used_again(tmp_path, suffix):
    write(folder_of(tmp_path), {f"r2.{suffix}": "{cut", f"r3.{suffix}": json.dumps({"format": 99})})
    with pytest.raises(UsageError, match="newer Cascade"):
        RunLogs(tmp_path).load("r3")
    with pytest.raises(UsageError, match="no finished run"):
        RunLogs(tmp_path).load("r2")
    with RunLogs(tmp_path).start(Began("", Task("a task"), 1.0, "")) as log:
        assert log.run.id == "r4"


def test_a_secret_in_the_task_or_a_models_words_is_not_stored(tmp_path):
    said = "connect to postgres://app:s3cr3t-Passw0rd@db.internal/shop"
    with RunLogs(tmp_path).start(Began("", Task(said), 1.0, "")) as log:
        log.append(
            AttemptBegan("primary", "box/small"), Step("say", said), Judged(small("failed", message=said))
        )
    stored = (folder_of(tmp_path) / "r1.jsonl").read_text()
    assert stored.count("db.internal") == 3 and "s3cr3t" not in stored


@pytest.mark.parametrize("endings", [[False, False], [False, None], [None]])
def test_pruning_keeps_a_change_whose_applies_were_refused_or_killed(tmp_path, monkeypatch, endings):
    monkeypatch.setattr(pruning, "KEPT", 2)
    log_runs(tmp_path, 1, waiting := change(None, b"waits\n"))
    with RunLogs(tmp_path).amend("r1") as log:
        for succeeded in endings:
            log.append(Writing("applied", waiting, waiting.paths))
            log.append(*([] if succeeded is None else [Wrote(succeeded)]))
    log_runs(tmp_path, pruning.EVERY - 1)
    assert RunLogs(tmp_path).load("r1").state == "waiting"
