import asyncio
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cascade_lsp.workspace import process
from cascade_lsp.workspace.output import plain
from cascade_lsp.workspace.site import in_place
from tests.projects import tree, write
from tests.workspace.steps import NOTHING, running, until

everywhere = pytest.mark.parametrize("isolation", ["copy", "sandbox", "landlock"], indirect=True)
KILLED = """
import asyncio, pathlib, sys
from cascade_lsp.config.settings import WorkspaceSettings
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.scratch import lease

async def main(root, isolation, command):
    async with lease(pathlib.Path(root), WorkspaceSettings(isolation=isolation), secrets=()) as scratch:
        async with scratch.holding(ChangeSet((Change("a", b"mine", b"half"),))) as site:
            await site.run(command, timeout=600)

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
async def site(leased):
    async with leased() as scratch, scratch.holding(NOTHING) as site:
        yield site


@pytest.fixture
def long():
    """A time to sleep that no other process has among its arguments."""
    return f"600.{int.from_bytes(os.urandom(6))}"


def brood(long):
    """Children in the group, in a session of their own, and without the environment."""
    return f"sleep {long} & (setsid sleep {long} &); env -i /bin/sleep {long} &"


async def test_status_and_both_streams_come_back_and_input_is_empty(site):
    done = await site.run("cat; echo out; echo err >&2; exit 3", timeout=60)
    assert (done.status, done.stdout, done.missing) == (3, "out\n", False)
    assert sorted(done.output.split()) == ["err", "out"]


async def test_arguments_reach_the_program_as_they_are(site):
    assert (await site.run(["printf", "%s|", "$HOME *", "é"], timeout=60)).stdout == "$HOME *|é|"


@everywhere
@pytest.mark.parametrize("command", ["no-such-program x", ["no-such-program"], ["./no-such-program"]])
async def test_a_missing_program_is_told_apart_from_a_failure(site, command):
    done = await site.run(command, timeout=60)
    assert done.missing
    assert "no-such-program" in done.output


async def test_a_missing_folder_is_a_result(site):
    assert "nowhere" in (await site.run("true", cwd="nowhere", timeout=60)).output


async def test_endless_output_is_bounded_and_ends_at_the_time_out(site, monkeypatch):
    monkeypatch.setattr(process, "MAX_STDOUT_BYTES", 1000)
    done = await site.run("echo first; yes | head -c 20000000; echo last", timeout=120)
    assert (done.output[:6], done.output[-5:], done.overflowed) == ("first\n", "last\n", True)
    assert len(done.output) + len(done.stdout) < 300_000
    assert (await site.run("yes", timeout=0.2)).status is None


@everywhere
async def test_no_child_outlives_a_command_that_ends(site, long):
    done = await site.run(f"{brood(long)} sleep 0.1; echo done", timeout=120)
    assert (done.status, done.stdout) == (0, "done\n")
    assert not running(long)


async def test_no_child_escapes_by_being_in_the_middle_of_an_exec(tmp_path, long):
    for _ in range(20):
        command = f"setsid {'env ' * 100}sleep {long} & sleep 0.01"
        await process.run(command, cwd=tmp_path, env=os.environ, timeout=120)
    assert not running(long)


@everywhere
async def test_no_child_outlives_a_time_out(site, long):
    done = await site.run(f"trap '' TERM; {brood(long)} setsid env -i /bin/sleep {long} & wait", timeout=0.5)
    assert done.status is None
    assert not running(long)


async def test_no_child_outlives_a_cancellation(site, long):
    task = asyncio.create_task(site.run(f"{brood(long)} wait", timeout=600))
    await until(lambda: len(running(long)) == 3)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not running(long)


async def test_ending_one_command_leaves_another_alone(site, long):
    other = asyncio.create_task(site.run(["sleep", long], timeout=600))
    await site.run("sleep 0.2", timeout=60)
    await until(lambda: running(long))
    assert not other.done()
    other.cancel()
    await asyncio.wait([other])


async def test_after_kill_9_no_check_runs_on_and_the_copy_is_mended(leased, root, isolation, long):
    write(root, {"a": "mine"})
    async with leased() as scratch, scratch.holding(NOTHING) as first:
        pass
    with subprocess.Popen(
        [sys.executable, "-c", KILLED, root, isolation, f"touch b; {brood(long)} wait"]
    ) as run:
        try:
            await until(lambda: len(running(long)) == 3)
        finally:
            run.kill()
    await until(lambda: not running(long))
    async with leased() as scratch, scratch.holding(NOTHING) as site:
        assert (site.files, tree(site.files)) == (first.files, {"a": b"mine"})


async def test_checks_get_no_key_and_no_colour(root, monkeypatch):
    key = "a-key-of-a-likely-length"
    for name, value in {"BOX_KEY": key, "ALIAS": key, "FORCE_COLOR": "1", "OTHER": "kept"}.items():
        monkeypatch.setenv(name, value)
    async with in_place(root, {"BOX_KEY"}) as site:
        done = await site.run("env", env={"OWN": "set"}, timeout=60)
        assert (site.files, site.is_scratch) == (root, False)
    assert key not in done.stdout
    assert "FORCE_COLOR" not in done.stdout
    assert {"OTHER=kept", "OWN=set", "NO_COLOR=1"} <= set(done.stdout.split("\n"))
    assert not site.tmp.exists()


async def test_escape_sequences_are_stripped(site):
    text = r"\033[1;31mred\033[0m \033]52;c;eA==\007\033]8;;x\033\\link\033c\007\377\r\n"
    assert (await site.run(["printf", text], timeout=60)).output == "red link\ufffd\n"


@given(st.text(st.sampled_from("\x1b[]P;0m\\\x07\x9b\r\na")))
def test_no_control_character_survives(text):
    assert plain(text).replace("\n", "").isprintable()


async def test_printed_paths_are_read_as_the_workspaces(site, root):
    here = (await site.run("pwd", timeout=60)).stdout.strip()
    for printed in (f"{here}/src/a.py", str(root / "src/a.py"), (root / "src/a.py").as_uri(), "./a.py"):
        assert site.relative(printed, "src") == "src/a.py"
    assert [site.relative(path) for path in ("../a.py", "/etc/a.py", f"{root}2/a.py")] == [None] * 3
