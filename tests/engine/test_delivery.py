import asyncio
import json
import threading

import pytest

from cascade_lsp.config import paths
from cascade_lsp.engine import Engine
from cascade_lsp.errors import ConflictError, UsageError, WorkspaceError
from cascade_lsp.history import archive
from cascade_lsp.record.runs import Task
from cascade_lsp.run import delivery
from tests.moves import FIX, TASK, edit
from tests.projects import BROKEN, FIXED, tree, write
from tests.scripted.turns import Call, Say, Status

TAIL = "\n\ndef double(x):\n    return x * 2\n"


@pytest.fixture
async def engine(server, engine_for):
    """With a verified run that is not yet applied."""
    server.script("small", *FIX)
    engine = engine_for({"calc.py": BROKEN + TAIL})
    assert (await engine.run(Task(TASK))).outcome == "verified"
    return engine


async def test_edits_to_other_lines_are_merged_and_survive_an_undo(engine, project):
    write(project, {"calc.py": BROKEN + TAIL + "# mine\n"})
    (project / "calc.py").chmod(0o755)
    run = await engine.apply()
    assert (run.applied, run.evidence) == (True, "proven")
    assert (project / "calc.py").read_text() == FIXED + TAIL + "# mine\n"
    write(project, {"calc.py": FIXED + TAIL + "# mine, later\n"})
    await Engine(project).undo()
    assert (project / "calc.py").read_text() == BROKEN + TAIL + "# mine, later\n"
    assert (project / "calc.py").stat().st_mode & 0o777 == 0o755


async def test_edits_to_the_same_lines_are_a_conflict_and_stay(engine, project):
    before = tree(write(project, {"calc.py": BROKEN.replace("a - b", "sum((a, b))") + TAIL}))
    run = await engine.apply(force=True)
    assert (run.applied, run.conflicts) == (False, ("calc.py",)) and tree(project) == before


@pytest.mark.parametrize(
    "newer",
    [
        {"calc.py": BROKEN + TAIL + "add = min\n"},
        {"test_more.py": "from calc import add\n\ndef test_more():\n    assert add(5, 2) == 3\n"},
    ],
)
async def test_a_change_that_no_longer_passes_is_not_applied_as_verified(engine, project, newer):
    before = tree(write(project, newer))
    run = await engine.apply()
    assert not run.applied and run.conflicts and "is failed" in run.notes[-1] and tree(project) == before
    forced = await engine.apply(force=True)
    assert (forced.applied, forced.outcome, forced.evidence) == (True, "failed", None)
    assert (engine.find().outcome, engine.find().evidence) == ("failed", None)
    assert (await engine.undo()).outcome == "verified" and not (await engine.apply()).applied


async def test_a_write_that_is_refused_leaves_nothing_to_undo(engine, project):
    (project / "calc.py").chmod(0o444)
    with pytest.raises(WorkspaceError, match="read-only"):
        await engine.apply()
    with pytest.raises(UsageError, match="not applied"):
        await engine.undo()


async def test_a_cancel_during_the_write_leaves_the_record_true(engine, project, monkeypatch):
    writing, cancelled, write_files = threading.Event(), threading.Event(), delivery.apply

    def slowly(*arguments):
        writing.set()
        assert cancelled.wait(120)
        write_files(*arguments)

    monkeypatch.setattr(delivery, "apply", slowly)
    for step, text in ((engine.apply, FIXED), (engine.undo, BROKEN)):
        task = asyncio.create_task(step())
        assert await asyncio.to_thread(writing.wait, 120)
        task.cancel()
        await asyncio.sleep(0)
        cancelled.set()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert engine.find().applied == (text == FIXED) and (project / "calc.py").read_text() == text + TAIL
        writing.clear()
        cancelled.clear()


async def test_unrelated_work_in_progress_is_not_held_against_the_change(engine, project):
    write(project, {"test_wip.py": "def test_wip():\n    assert False\n"})
    assert (await engine.apply()).applied


async def test_an_untouched_tree_is_not_checked_again(engine):
    seen = []
    assert (await engine.apply(emit=seen.append)).applied and not seen
    with pytest.raises(UsageError, match="already applied"):
        await engine.apply()


async def test_an_undo_never_overwrites_newer_work(engine, project):
    await engine.apply()
    before = tree(write(project, {"calc.py": FIXED.replace("a + b", "b + a") + TAIL}))
    with pytest.raises(ConflictError):
        await engine.undo()
    assert tree(project) == before


async def test_part_of_a_change_is_checked_by_itself(server, engine_for, project):
    module = Call("write_file", path="lib/plus.py", content="def plus(a, b):\n    return a + b\n")
    server.script("small", module, edit("__import__('lib.plus').plus.plus(a, b)"), Say())
    engine = engine_for()
    before = tree(project)
    await engine.run(Task(TASK))
    assert not (await engine.apply(only=["calc.py"])).applied and tree(project) == before
    assert (await engine.apply()).applied
    await engine.undo()
    assert tree(project) == before and not (project / "lib").exists()


@pytest.mark.parametrize("applied", [False, True])
async def test_a_follow_up_builds_on_the_run_before(server, engine, project, applied):
    if applied:
        await engine.apply()
    server.script("small", edit("a + b + 0", "a + b"), Say())
    run = await engine.run(Task("also add zero", follows="latest"))
    assert run.outcome == "verified" and TASK in server.calls()[-1].text
    await engine.apply()
    assert (project / "calc.py").read_text() == FIXED.replace("a + b", "a + b + 0") + TAIL


async def test_a_follow_up_that_adds_nothing_does_not_pass_on_the_earlier_work(engine):
    assert (await engine.run(Task("also add zero", follows="latest"))).outcome == "failed"


async def test_a_follow_up_that_is_cut_short_is_not_proven_by_the_earlier_work(server, engine):
    server.script("small", edit("a + b + 0", "a + b"), Status(400, "broken"))
    assert (await engine.run(Task("add zero, and then sub()", follows="latest"))).outcome == "failed"


async def test_a_follow_up_after_a_failed_one_still_builds_on_the_change(server, engine):
    assert (await engine.run(Task("also add zero", follows="latest"))).outcome == "failed"
    server.script("small", edit("a + b + 0", "a + b"), Say())
    assert (await engine.run(Task("try again", follows="latest"))).outcome == "verified"


async def test_a_follow_up_leaves_out_a_discarded_change(server, engine, project):
    engine.discard()
    server.script("small", edit("b + a", "a - b"), Say())
    assert (await engine.run(Task("try the other order", follows="latest"))).outcome == "verified"
    assert "which was not done" in server.calls()[-1].text
    await engine.apply()
    assert (project / "calc.py").read_text() == BROKEN.replace("a - b", "b + a") + TAIL


async def test_a_disk_that_fills_after_the_write_leaves_it_applied_and_undoable(
    engine, project, monkeypatch, caplog
):
    save = archive.Archive.save

    def save_until_applied(self, run):
        if run.applied:
            raise WorkspaceError("No space left")
        save(self, run)

    monkeypatch.setattr(archive.Archive, "save", save_until_applied)
    assert (await engine.apply()).applied and "No space left" in caplog.text
    assert (project / "calc.py").read_text() == FIXED + TAIL
    await engine.undo()
    assert (project / "calc.py").read_text() == BROKEN + TAIL


async def test_old_diffs_are_pruned_and_damaged_or_newer_ones_are_explained(engine, project, monkeypatch):
    folder = paths.state_dir(project) / "runs"
    write(folder, {"r2.json": "{cut", "r3.json": json.dumps({"format": 99})})
    with pytest.raises(UsageError, match="newer Cascade"):
        engine.find("r3")
    with pytest.raises(UsageError, match="no finished run"):
        engine.find("r2")
    assert engine.find("1").changes.paths == ("calc.py",)
    monkeypatch.setattr(archive, "KEPT", 1)
    assert archive.Archive(project).new_id() == "r4"
    assert sorted(file.name for file in folder.iterdir()) == ["r3.json", "r4.json"]
