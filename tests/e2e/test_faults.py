"""The real command under kills, full disks, damaged state and broken model servers."""

import itertools
import json
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from tests.cli.command import CASCADE, as_json, cascade, started
from tests.projects import PAIR, write
from tests.scripted.turns import Call, Calls, Drop, Hang, Raw, Say
from tests.workspace.steps import commit, running, state, until

MORTAL = [sys.executable, str(Path(__file__).with_name("mortal.py"))]
TASK = "fix the parts"
# The check reads only a.txt. The rest are docs, which a verified change may edit though no check reads them.
PARTS = ("a.txt", "b b.md", "deep/ç.md", "deep/d.md")
MENDED = Calls(
    *(Call("edit_file", path=path, old="broken", new="mended") for path in PARTS),
    Call("write_file", path="new/er/file.md", content="new\n" * 3000),
    Call("delete_file", path="old/only.md"),
)
# It keeps every line of a.txt, whether or not MENDED has been applied.
ANOTHER = Call("write_file", path="a.txt", content="mended another way\nbroken\nmended\n2\n3\nunstaged\n")


def parts_project(root, isolation="copy", before_check=""):
    """Work that is committed, unstaged, untracked and ignored, under a check that takes no time."""
    shutil.rmtree(root, ignore_errors=True)
    check = {
        "name": "parts",
        "run": before_check + "read line < a.txt; case $line in mended*) ;; *) exit 1;; esac",
    }
    gate = {"checks": [check], "require": "unbroken"}
    config = {"route": PAIR, "workspace": {"isolation": isolation}, "gate": gate}
    files = dict.fromkeys(PARTS, "broken\n2\n3\n") | {"old/only.md": "old\n", ".gitignore": "*.log\n"}
    commit(write(root, {**files, "cascade.toml": config}))
    write(root, {"a.txt": "broken\n2\n3\nunstaged\n", "notes.md": "untracked\n", "work.log": "ignored\n"})
    (root / "b b.md").chmod(0o755)
    return root


def plays(server, model, turn):
    """Whatever became of earlier runs, each new one gets `turn` and then an end."""
    server.always(model, lambda request: turn if len(request.body["messages"]) <= 2 else Say())


def typed_on(files):
    mode, content = files["deep/d.md"]
    return {**files, "deep/d.md": (mode, content + b"typed after the kill\n")}


async def test_25_kills_in_each_isolation_lose_nothing_and_leave_nothing_running(server, tmp_path, isolation):
    # Every check leaves a child in a session of its own, and a file named `hang` keeps it from ending.
    mark = uuid.uuid4().hex
    waiting = f"sh -c 'sleep 600; true' {mark}"
    prefix = f"setsid {waiting} & " * bool(shutil.which("setsid")) + f"test -e hang && {waiting}-hung; "
    pristine, root = parts_project(tmp_path / "pristine", isolation, prefix), tmp_path / "my prøject"

    def run_until(phase, point):
        shutil.rmtree(root, ignore_errors=True)
        shutil.copytree(pristine, root)
        # So that the baseline is run, and not taken from the cache.
        write(root, {"notes.md": f"{phase} {point}\n"})
        plays(server, "small", Call("write_file", path="hang", content="\n") if phase == "check" else MENDED)
        argv = [*MORTAL, phase, str(point), "run", TASK]
        return state(root), subprocess.Popen(argv, cwd=root, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)

    # The second run finds a warm copy, as the killed ones will.
    for point in (-1, -2):
        before, process = run_until("run", point)
        counts = json.loads(process.communicate(timeout=120)[0].splitlines()[-1])
        assert process.returncode == 0
    after = state(root)
    assert after != before

    chance, torn, ends = random.Random(isolation), 0, set()
    points = [("run", point) for point in chance.sample(range(1, counts["run"]), 11)]
    points += [("apply", point) for point in chance.sample(range(1, counts["apply"]), 12)]
    for phase, point in [*points, ("check", 1), ("check", 2)]:
        before, process = run_until(phase, point)
        whole = [before, {**after, "notes.md": before["notes.md"]}]
        if phase == "check":
            await until(lambda: running(f"{mark}-hung"))
            process.kill()
        process.communicate(timeout=120)
        assert process.returncode == -signal.SIGKILL, (phase, point)
        await until(lambda: not running(mark) and not running(f"{mark}-hung"))
        torn += state(root) not in whole

        with (root / "deep/d.md").open("a") as file:
            file.write("typed after the kill\n")
        plays(server, "small", ANOTHER)
        status, run = as_json(root, "run", TASK, "--no-apply")
        assert (status, run["lane"]) == (0, "primary"), (phase, point, run)
        assert state(root) in map(typed_on, whole), (phase, point)
        ends.add(state(root) == typed_on(before))
    assert torn >= 4 and ends == {True, False}


@pytest.mark.parametrize("command", ["show", "doctor", "init"])
def test_any_next_command_settles_a_killed_apply_and_says_so(server, tmp_path, command):
    root = parts_project(tmp_path / "project")
    before = state(root)
    plays(server, "small", MENDED)
    subprocess.run([*MORTAL, "apply", "20", "run", TASK], cwd=root, input=b"")
    assert state(root) != before
    assert "rolled back" in cascade(root, command).stderr and state(root) == before


def test_a_read_only_file_keeps_the_whole_change_for_later(server, tmp_path):
    root = parts_project(tmp_path / "project")
    (root / "deep/d.md").chmod(0o444)
    before = state(root)
    plays(server, "small", MENDED)
    done = cascade(root, "run", TASK)
    assert (done.returncode, state(root)) == (5, before) and "deep/d.md is read-only" in done.stdout
    assert "not applied" in cascade(root, "undo").stderr
    (root / "deep/d.md").chmod(0o644)
    assert cascade(root, "apply").returncode == 0 and "mended" in (root / "deep/d.md").read_text()


# $1 moves to a disk of its own with $2 bytes free. There the run is tried, and then, given room, $4.
ON_A_FULL_DISK = """
cp -a "$1.kept/." "$1" && head -c "$2" /dev/zero > "$1/room" || exit 9
cat /dev/zero > "$1/filler" 2> /dev/null; rm "$1/room"
"$0" run "fix the parts" --json > "$3/first.json" 2> "$3/first.txt"; echo $? > "$3/status"
rm "$1/filler"; cp -a . "$3/between"
"$0" $4 > "$3/second.txt" 2>&1; cp -a . "$3/end"
"""


def run_on_a_full_disk(root, folder, free, then, out):
    """The first command's status, document and messages. `out` gets the workspace after each command."""
    out.mkdir()
    shutil.copytree(folder, f"{folder}.kept", dirs_exist_ok=True)
    small = 'mount -t tmpfs -o size=1m tmpfs "$0" && cd "$1" && shift && exec "$@"'
    disk = ["unshare", "-Urm", "sh", "-c", small, folder, root]
    script = ["sh", "-c", ON_A_FULL_DISK, CASCADE, folder, str(free), out, then]
    subprocess.run([*disk, *script], input=b"", timeout=300, check=True)
    messages = (out / "first.txt").read_text()
    assert "Traceback" not in messages, messages
    return int((out / "status").read_text()), json.loads((out / "first.json").read_text()), messages


@pytest.mark.parametrize("isolation", ["namespaces"], indirect=True)
@pytest.mark.parametrize("pages", [0, 5])
def test_a_full_disk_under_the_workspace_leaves_it_whole_and_the_change_for_later(
    server, tmp_path, isolation, pages
):
    root, out = parts_project(tmp_path / "project"), tmp_path / "out"
    plays(server, "small", MENDED)
    status, run, _ = run_on_a_full_disk(root, root, pages * 4096, "apply", out)
    assert (status, run["outcome"]) == (5, "verified") and "No space left" in run["notes"][-1]
    assert state(out / "between") == state(root)
    assert cascade(root, "run", TASK).returncode == 0 and state(out / "end") == state(root)


@pytest.mark.parametrize("isolation", ["namespaces"], indirect=True)
def test_a_full_disk_under_cascades_home_is_named_and_never_blamed_on_a_model(
    server, tmp_path, home, isolation
):
    pristine, root = parts_project(tmp_path / "pristine"), tmp_path / "project"
    after = shutil.copytree(pristine, tmp_path / "after")
    plays(server, "small", MENDED)
    assert cascade(after, "run", TASK).returncode == 0
    for folder in ("cache", "state"):
        shutil.rmtree(home / folder)
    statuses = []
    for pages in itertools.count(0, 7):
        out = tmp_path / f"out-{pages}"
        shutil.rmtree(root, ignore_errors=True)
        shutil.copytree(pristine, root)
        status, document, messages = run_on_a_full_disk(root, home, pages * 4096, "run fix", out)
        statuses.append(status)
        assert state(out / "between") == state(after if status == 0 else pristine), (pages, messages)
        if status == 0:
            break
        said = json.dumps(document)
        assert status in (2, 5) and "No space left" in said and str(home) in said, (pages, said)
        assert state(out / "end") == state(after), (out / "second.txt").read_text()
    assert {2, 5} <= set(statuses) and not any(TASK in call.text for call in server.calls("large"))


@pytest.fixture
def used(server, tmp_path):
    """A project with one run behind it, whose change is not applied."""
    root = parts_project(tmp_path / "project")
    plays(server, "small", MENDED)
    assert cascade(root, "run", TASK, "--no-apply").returncode == 0
    return root


@pytest.mark.parametrize("damage", [lambda _: b"garbage" * 99, lambda content: content[: len(content) // 2]])
def test_with_every_kept_file_damaged_a_run_still_works_and_the_history_is_set_aside(used, home, damage):
    for file in filter(Path.is_file, [*home.glob("state/**/*"), *home.glob("cache/**/*")]):
        content = damage(file.read_bytes())
        file.unlink()  # Not in place: the copy's git objects may be hard links.
        file.write_bytes(content)
    done = cascade(used, "run", TASK)
    assert done.returncode == 0 and "set aside" in done.stderr, done.stdout + done.stderr
    assert list(home.glob("state/**/*.damaged-*")) and as_json(used, "report")[1]["runs"] == 1


def test_a_newer_history_is_left_untouched_by_every_command(used, home):
    (file,) = home.glob("state/**/history.*")
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 999")
    newer = file.read_bytes()
    for arguments in (["run", TASK], ["report"], ["memory", "--reset"]):
        done = cascade(used, *arguments)
        assert "newer Cascade" in done.stderr + done.stdout and file.read_bytes() == newer
    assert (used / "new/er/file.md").exists()


BROKEN_SERVERS = {
    "hangs": (Hang(), "5 s"),
    "hangs midway": (Hang(after=2), "5 s"),
    "cuts": (Drop(MENDED), "gave up after 3 tries"),
    "garbles": (Raw(b"\xff\x1b[2J<html>"), "not a reply"),
    "never stops": (Raw(more=itertools.repeat({"choices": [{"delta": {"content": "on " * 9999}}]})), "limit"),
}


@pytest.mark.parametrize("fault", BROKEN_SERVERS)
def test_a_broken_model_server_is_named_and_the_next_lane_finishes(server, tmp_path, fault):
    turn, words = BROKEN_SERVERS[fault]
    server.configure(tables={"providers": {"flaky": server.provider(timeout=5 if "hang" in fault else 120)}})
    server.always("small", turn)
    plays(server, "large", MENDED)
    status, run = as_json(parts_project(tmp_path / "project"), "run", TASK, "--primary", "flaky/small")
    assert (status, [attempt["verdict"] for attempt in run["attempts"]]) == (0, ["error", "passed"])
    assert words in run["attempts"][0]["reason"]


def test_a_server_that_only_trickles_is_left_at_the_attempts_time_limit(server, tmp_path):
    def trickle():
        while not over.released.wait(0.05):
            yield {"choices": [{"delta": {"content": "."}}]}

    over = Hang()
    server.configure(tables={"limits": {"attempt_seconds": 5}})
    server.always("small", Raw(more=trickle()))
    plays(server, "large", MENDED)
    process = started(parts_project(tmp_path / "project"), "run", TASK, "--json")
    run = json.loads(process.communicate(timeout=120)[0])
    over.release()
    assert (run["outcome"], run["lane"]) == ("verified", "escalation")
    assert "5 s" in run["attempts"][0]["reason"]
