"""Random sequences of what a user does to runs, with restarts between.

Each run adds files of its own, so the workspace says exactly whose changes are in it.
"""

import asyncio
import random
import sys

import pytest

from tests.lsp.editor import Failure, until
from tests.projects import PAIR, write
from tests.scripted.turns import Call, Calls, Hang, Say

STEPS = 40
ACTIONS = {"some": "apply"}
REFUSES_BAD = ["-S", "-c", "import glob, sys; sys.exit(bool(glob.glob('*.bad')))"]
TURNED_DOWN = ("undone", "discarded", "rejected")


class User:
    """Knows only what a person would: which runs they started, and what they did with each."""

    def __init__(self, root, server, start, seed):
        self.root, self.server, self.start, self.random = root, server, start, random.Random(seed)
        self.editor = None
        self.undecided = set()
        """Runs that made a change about which nothing has been decided."""
        self.turned_down = set()
        self.reviewed = {}
        """By run, the runs whose files its diff showed."""
        self.done = []

    @property
    def present(self):
        return {file.name for file in self.root.glob("r*.*")}

    def offering(self, action):
        return [run for run, view in self.editor.runs.items() if action in view["actions"]]

    def choose(self, action):
        runs = self.offering(action)
        return self.random.choice(runs[:3]) if runs else None

    async def connect(self):
        self.editor = await self.start(self.root, review=True)

    async def task(self, follows, ending):
        number = max((int(run[1:]) for run in self.editor.runs), default=0) + 1
        run, kind = f"r{number}", "bad" if ending == "fail" else "txt"
        files = Calls(*(Call("write_file", path=f"{run}.{part}.{kind}", content="x\n") for part in "ab"))
        hang = Hang()
        self.server.script("small", files, hang if ending in ("cancel", "restart", "kill") else Say())
        running = self.editor.command(
            "run", task=f"Task {number}", apply=False, **{"continue": follows or False}
        )
        if ending in ("cancel", "restart", "kill"):
            await until(hang.reached.is_set)
            await (self.editor.command("cancel") if ending == "cancel" else self.restart(ending == "kill"))
            hang.release()
        if ending in ("restart", "kill"):
            running.cancel()
        await asyncio.wait([running])
        state = {"pass": "waiting", "fail": "failed", "cancel": "cancelled"}.get(ending, "interrupted")
        view = self.editor.runs[run]
        if ending == "pass" and any(path.endswith(".bad") for path in view["attempts"][0]["changed"]):
            state = "failed"  # It carried on from a failed attempt.
        assert view["state"] == state
        if state == "waiting":
            self.reviewed[run] = {owner(file["path"]) for file in view["offered"]}
            assert not self.reviewed[run] & self.turned_down, "a change that was turned down came back"
            self.undecided.add(run)

    async def restart(self, kill=False):
        if kill:
            self.editor.process.kill()
        await self.editor.stop()
        await self.connect()

    async def apply(self, run, some=False):
        offered = [file["path"] for file in self.editor.runs[run]["offered"]]
        chosen = [path for path in offered if path not in self.present][: 1 if some else None]
        before = self.present
        assert (await self.editor.command("apply", run=run, files=chosen if some else []))["applied"]
        assert self.present == before | set(chosen)
        self.turned_down -= self.reviewed[run]
        self.undecided -= self.reviewed[run]

    async def discard(self, run):
        await self.editor.command("discard", run=run)
        self.turned_down.add(run)
        self.undecided.discard(run)

    async def undo(self, run):
        before = self.present
        await self.editor.command("undo", run=run)
        assert self.present < before
        self.turned_down |= {owner(path) for path in before - self.present} | {run}

    async def apply_unnamed(self):
        """As from a key binding. It may be refused, but may write nothing that was turned down."""
        before = self.present
        try:
            run = (await self.editor.command("apply"))["id"]
        except Failure as refusal:
            assert refusal.code not in (None, "internal") and self.present == before
            return
        assert run not in self.turned_down
        self.turned_down -= self.reviewed[run]
        self.undecided -= self.reviewed[run]

    async def act(self):
        endings = ["pass"] * 6 + ["fail", "fail", "cancel", "cancel", "restart", "kill"]
        moves = ["run", "followUp", "followUp", "apply", "some", "discard", "undo", "reapply", "unnamed"]
        moves = [
            move for move in moves if move in ("run", "unnamed") or self.offering(ACTIONS.get(move, move))
        ]
        move = self.random.choice([*moves, *moves, "restart"])
        run = self.choose(ACTIONS.get(move, move))
        before = self.present
        self.done.append(f"{move} {run or ''}")
        if move == "run" or (move == "followUp" and run):
            self.done.append(ending := self.random.choice(endings))
            await self.task(run, ending)
        elif move == "restart":
            shown, pending = self.editor.runs, self.editor.statuses[-1]["pending"]
            await self.restart()
            assert (self.editor.runs, self.editor.statuses[-1]["pending"]) == (shown, pending)
        elif move == "unnamed":
            return await self.apply_unnamed()
        elif run and move in ("apply", "some", "reapply"):
            return await self.apply(run, some=move == "some")
        elif run:
            await getattr(self, move)(run)
        assert self.present <= before

    async def check(self):
        for uri in list(self.editor.buffers):
            self.editor.save(uri)
        assert {view["id"]: view for view in (await self.editor.command("runs"))["runs"]} == self.editor.runs
        reachable = {
            owner(file["path"]) for run in self.offering("apply") for file in self.editor.runs[run]["offered"]
        }
        assert self.undecided <= reachable, "a waiting change cannot be reached"
        if self.undecided:
            assert self.editor.statuses[-1]["pending"] in self.offering("apply")


def owner(path):
    return path.partition(".")[0]


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", [1, 2])
async def test_a_waiting_change_is_never_lost_and_one_turned_down_never_returns(root, server, start, seed):
    check = {"name": "no bad files", "run": [sys.executable, *REFUSES_BAD]}
    route = {**PAIR, "mode": "primary", "primary_attempts": 1}
    write(root, {"cascade.toml": {"route": route, "gate": {"on_save": False, "checks": [check]}}})
    user = User(root, server, start, seed)
    await user.connect()

    for _ in range(STEPS):
        try:
            await user.act()
            await user.check()
        except (AssertionError, Failure) as error:
            error.add_note(f"after: {'; '.join(user.done)}")
            raise

    assert {view["state"] for view in user.editor.runs.values()} & set(TURNED_DOWN)
