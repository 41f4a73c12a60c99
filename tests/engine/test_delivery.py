import asyncio
import errno
import itertools
import threading

import pytest

from cascade_lsp.engine import Engine
from cascade_lsp.errors import ConflictError, UsageError, WorkspaceError
from cascade_lsp.events import CheckEnded, Notice
from cascade_lsp.history import log_format
from cascade_lsp.record.entries import Wrote
from cascade_lsp.record.runs import Task
from cascade_lsp.run import delivery
from tests.moves import FIX, TASK, edit
from tests.projects import BROKEN, CALC, FIXED, PYTEST, tree, write
from tests.scripted.turns import Call, Say, Status
from tests.workspace.steps import commit, git

TAIL = "\n\ndef double(x):\n    return x * 2\n"


@pytest.fixture
async def engine(server, engine_for):
    """With a verified run that is not yet applied."""
    server.script("small", *FIX)
    engine = engine_for({"calc.py": BROKEN + TAIL}, gate={"checks": [PYTEST], "require": "unbroken"})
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
    line_of = log_format.line_of

    def until_written(entry, contents):
        if isinstance(entry, Wrote):
            raise OSError(errno.ENOSPC, "No space left")
        return line_of(entry, contents)

    monkeypatch.setattr(log_format, "line_of", until_written)
    assert (await engine.apply()).applied and "No space left" in caplog.text
    assert (project / "calc.py").read_text() == FIXED + TAIL
    monkeypatch.setattr(log_format, "line_of", line_of)
    await engine.undo()
    assert (project / "calc.py").read_text() == BROKEN + TAIL


async def test_an_undo_of_a_stashed_change_says_so_and_keeps_its_record(server, engine, project):
    await engine.apply()
    commit(project)
    server.script("small", edit("x + x", "x * 2"), Say())
    await engine.run(Task("add in double"))
    await engine.apply()
    git(project, "stash")
    with pytest.raises(UsageError, match="r2 is not in your files"):
        await engine.undo()
    git(project, "stash", "pop")
    assert (await engine.undo()).id == "r2" and (project / "calc.py").read_text() == FIXED + TAIL


async def test_a_change_that_the_user_reverted_can_be_applied_again(engine, project):
    await engine.apply()
    write(project, {"calc.py": BROKEN + TAIL})
    assert (await engine.apply()).applied and (project / "calc.py").read_text() == FIXED + TAIL


async def test_the_rest_of_a_partly_applied_change_can_follow(server, engine_for, project):
    server.script("small", Call("write_file", path="NOTES.md", content="Fixed.\n"), *FIX)
    engine = engine_for()
    before = tree(project)
    await engine.run(Task(TASK))
    assert (await engine.apply(only=["calc.py"])).state == "partly_applied"
    assert (await engine.apply()).state == "applied" and (project / "NOTES.md").exists()
    assert (await engine.undo()).state == "undone" and tree(project) == before


@pytest.mark.parametrize(
    ("commands", "words"),
    [
        ([("checkout", "-b", "other")], "is now on other"),
        ([("-c", "sequence.editor=echo break >", "rebase", "-i", "HEAD")], "in the middle of a rebase"),
        ([("commit", "--allow-empty", "-m", "more")], None),
    ],
    ids=["another branch", "a rebase that stops", "a commit"],
)
async def test_a_change_is_only_offered_if_the_checkout_moved_during_the_run(
    server, engine_for, project, commands, words
):
    server.script("small", *FIX)
    engine = engine_for()
    commit(project)
    run = await engine.run(Task(TASK))
    for command in commands:
        git(project, *command)
    run = await engine.apply_if_verified(run)
    assert run.applied == (words is None) and (words or "") in run.obstacle
    assert (project / "calc.py").read_text() == (BROKEN if words else FIXED)
    assert run.applied or (await engine.apply()).applied


async def test_a_later_command_checks_again_since_files_outside_may_have_changed(server, engine_for, project):
    write(project.parent, {"common/three.txt": "3"})
    check = CALC["test_calc.py"].replace("3", "int(open('../common/three.txt').read())")
    server.script("small", *FIX)
    assert (await engine_for({"test_calc.py": check}).run(Task(TASK))).outcome == "verified"
    write(project.parent, {"common/three.txt": "-1"})
    run = await Engine(project).apply()
    assert not run.applied and "is failed" in run.obstacle and (project / "calc.py").read_text() == BROKEN


async def test_a_save_during_the_second_check_is_checked_too(engine, project):
    def save_once(event):
        if isinstance(event, CheckEnded) and event.stage == "attempt":
            write(
                project,
                {"test_more.py": "from calc import add\n\ndef test_more():\n    assert add(5, 2) == 3\n"},
            )

    write(project, {"notes.md": "saved\n"})
    run = await engine.apply(emit=save_once)
    assert not run.applied and "is failed" in run.obstacle


async def test_files_that_never_stop_changing_are_not_written_as_verified(engine, project, monkeypatch):
    def save(event):
        write(project, {"notes.md": f"{next(saves)}\n"})

    monkeypatch.setattr(delivery, "MAX_RECHECKS", 1)
    saves = itertools.count()
    save(None)
    assert "kept changing" in (await engine.apply(emit=save)).obstacle
    assert (project / "calc.py").read_text() == BROKEN + TAIL
    forced = await engine.apply(emit=save, force=True)
    assert (forced.applied, forced.outcome) == (True, "unverified")


async def test_an_undo_keeps_the_record_of_what_a_stash_took_while_it_left_new_files(server, engine, project):
    await engine.apply()
    commit(project)
    new_file = Call("write_file", path="NOTES.md", content="Doubled.\n")
    server.script("small", new_file, edit("x + x", "x * 2"), Say())
    await engine.run(Task("add in double"))
    await engine.apply()
    git(project, "stash")
    assert "calc.py is not in your files" in (await engine.undo()).obstacle
    git(project, "stash", "pop")
    assert (await engine.undo()).id == "r2" and (project / "calc.py").read_text() == FIXED + TAIL
    assert not (project / "NOTES.md").exists() and (await engine.undo()).id == "r1"


async def test_an_undo_after_an_apply_that_wrote_nothing_leaves_the_run_before_alone(server, engine, project):
    await engine.apply()
    server.script("small", edit("x + x", "x * 2"), Say())
    await engine.run(Task("add in double"))
    before = tree(write(project, {"calc.py": FIXED + TAIL.replace("x * 2", "x + x")}))
    assert (await engine.apply()).applied
    with pytest.raises(UsageError, match="r2 wrote nothing"):
        await engine.undo()
    assert tree(project) == before


@pytest.mark.parametrize("words", ["is now on other", "discarded meanwhile"])
async def test_what_the_user_does_during_the_second_check_counts(server, engine_for, project, words):
    def meanwhile(event):
        if isinstance(event, Notice) and "again" in event.text:
            git(project, "checkout", "-b", "other") if "other" in words else Engine(project).discard()

    server.script("small", *FIX)
    engine = engine_for()
    commit(project)
    run = await engine.run(Task(TASK))
    write(project, {"notes.md": "saved\n"})
    run = await engine.apply_if_verified(run, emit=meanwhile)
    assert words in run.obstacle and not run.applied and (project / "calc.py").read_text() == BROKEN
