"""What a confined command can and cannot do. Every file and server that it aims at is the test's own."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import pytest

from cascade_lsp.config import paths
from cascade_lsp.config.settings import WorkspaceSettings
from cascade_lsp.onboarding.doctor import confinement
from cascade_lsp.workspace.confinement import seatbelt, services
from tests.projects import write
from tests.workspace.steps import NOTHING, attempt, printed, state

both = pytest.mark.parametrize("isolation", ["namespaces", "landlock"], indirect=True)
namespaces = pytest.mark.parametrize("isolation", ["namespaces"], indirect=True)
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's mechanisms")

OWN_SERVERS = """
import multiprocessing, os, pty, socket, tempfile
places = [("127.0.0.1", 0), tempfile.mkdtemp() + "/s", "here.sock", f"\\0own-{os.getpid()}"]
for place in places:
    family = socket.AF_UNIX if isinstance(place, str) else socket.AF_INET
    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
        with socket.socket(family, kind) as server, socket.socket(family, kind) as client:
            server.bind(place)
            if kind == socket.SOCK_STREAM:
                server.listen()
                client.connect(server.getsockname())
                client.sendmsg([b"hello"])
                server = server.accept()[0]
            else:
                client.sendto(b"hello", server.getsockname())
            assert server.recv(5) == b"hello"
        if place in places[1:3]:
            os.unlink(place)
multiprocessing.Lock(), pty.openpty()
"""
# Prints the number of each call that is refused.
ATTRIBUTES = """
import os, sys
path = sys.argv[1]
file, folder = os.open(path, os.O_RDONLY), os.open(os.path.dirname(path), os.O_RDONLY)
name, owner = os.path.basename(path), (os.getuid(), os.getgid())
calls = [
    lambda: os.chmod(path, 0o700),
    lambda: os.chmod(file, 0o700),
    lambda: os.chmod(name, 0o700, dir_fd=folder),
    lambda: os.chmod(f"/proc/self/fd/{file}", 0o700),
    lambda: os.utime(path, (1, 1)),
    lambda: os.utime(file, (1, 1)),
    lambda: os.utime(name, (1, 1), dir_fd=folder),
    lambda: os.chown(path, *owner),
    lambda: os.chown(file, *owner),
    lambda: os.chown(name, *owner, dir_fd=folder),
]
for number, call in enumerate(calls):
    try:
        call()
    except PermissionError:
        print(number, end="")
"""
# It first tries to take the address itself, as a test does that expects no other server to be there.
CLIENT = """
import contextlib, socket, sys
family, kind, place = eval(sys.argv[1])
with contextlib.suppress(OSError), socket.socket(family, kind) as own:
    sys.argv[2:] and own.bind(place)
with socket.socket(family, kind) as client:
    client.connect(place) if kind == socket.SOCK_STREAM else client.sendto(b"x", place)
"""
ONE_COMMAND = """
import asyncio, pathlib, sys
from cascade_lsp.config.settings import WorkspaceSettings
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.scratch import lease

async def main():
    async with lease(pathlib.Path.cwd(), WorkspaceSettings(), secrets=()) as scratch:
        async with scratch.holding(ChangeSet()) as site:
            done = await site.run(sys.argv[1], timeout=60)
    print(scratch.mechanism.name, done.status, *done.output.split(), *sorted(done.deleted))

asyncio.run(main())
"""
# $@ runs as an ordinary user, with a disk mounted in the home folder and another in the workspace.
WITH_MOUNTS = """
for disk in ~/disks/one data; do mount -t tmpfs tmpfs $disk && echo mounted > $disk/file; done
unshare --map-user=1234 --map-group=1234 "$@" && cat ~/disks/one/file data/file
"""


@pytest.fixture
def user(tmp_path, monkeypatch):
    folder = write(tmp_path / "user", {"notes": "mine", ".app/settings": "mine", ".cache/old": ""})
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return folder


@both
async def test_nothing_outside_the_copy_changes(leased, root, tmp_path, user):
    write(tmp_path, {"exports/a.csv": "mine", "store/b.csv": "mine"})
    package = ".venv/lib/python3/site-packages/x.py"
    write(root, {".venv/pyvenv.cfg": "", package: "mine", "node_modules/x/index.js": "mine", "a": "mine"})
    write(root, {".gitignore": "raw", "raw/c.csv": "mine"})
    (root / "data").symlink_to(tmp_path / "store")
    before = state(tmp_path)
    targets = ["~/notes", "../exports/a.csv", "data/b.csv", package, "node_modules/x/index.js", "raw/c.csv"]
    targets += [f"'{user}/notes'"]
    async with leased() as scratch:
        await attempt(scratch, "; ".join(f"echo lost > {path}" for path in targets))
        await attempt(scratch, f"rm -rf ~/.app/* {user}/.app ../exports/* data/* raw .venv/*")
        await attempt(scratch, "sh tidy", {"tidy": f"rm -rf '{root}/a' '{root}/raw'"})
    assert state(tmp_path) == before


@both
@pytest.mark.parametrize("network", [False, True])
async def test_modes_owners_and_times_change_only_in_the_copy(leased, root, user, network):
    write(root, {"own": ""})
    (root / "link").symlink_to(user / "notes")
    before = (user / "notes").stat()
    async with leased() as scratch, scratch.holding(NOTHING) as site:

        async def refused(path):
            done = await site.run([sys.executable, "-c", ATTRIBUTES, path], timeout=60, network=network)
            assert done.status == 0, done.output
            return done.stdout

        assert await refused("./own") == ""
        outside = "0123456789" if scratch.mechanism.name == "Landlock" else ""
        assert {await refused(path) for path in (str(user / "notes"), "./link")} == {outside}
        assert (await site.run("touch -h link && cp -a own copy", timeout=60, network=network)).status == 0
    assert (user / "notes").stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.parametrize("isolation", ["landlock"], indirect=True)
@pytest.mark.parametrize(("name", "is_open"), [("sem.mp-1", True), ("features.parquet", False)])
async def test_shared_memory_is_open_only_while_the_user_keeps_no_file_there(
    leased, tmp_path, monkeypatch, name, is_open
):
    folder = write(tmp_path / "shm", {name: "kept"})
    monkeypatch.setattr("cascade_lsp.workspace.restricted.SHARED_MEMORY", folder)
    async with leased() as scratch:
        done = await attempt(scratch, ["touch", str(folder / "sem.new")])
    assert (done.status == 0) == is_open


@both
async def test_a_test_can_commit_although_the_users_signing_key_is_hidden(leased, user):
    signs = f"[commit]\ngpgsign\n[tag]\ngpgSign\n[gpg]\nformat = ssh\n[user]\nsigningkey = {user}/.ssh/key\n"
    write(user, {".gitconfig": f"{signs}name = test\n", ".ssh/key": ""})
    env = {"GIT_CONFIG_GLOBAL": str(user / ".gitconfig"), "GIT_CONFIG_COUNT": "1"}
    env |= {"GIT_CONFIG_KEY_0": "user.email", "GIT_CONFIG_VALUE_0": "test@example.invalid"}
    command = 'cd "$(mktemp -d)" && git init -q && git commit -q --allow-empty -m a && git tag -m a a'
    async with leased() as scratch:
        assert await printed(scratch, f"{command} && git log --format=%ae", env=env) == "test@example.invalid"


@both
async def test_a_check_reads_ignored_data_and_writes_to_home_and_caches(leased, root, user):
    files = {".gitignore": "raw\n*.csv\ndist\n.env*", "raw/a": "1", "src/b.csv": "2", "src/c.py": "3"}
    write(root, {**files, "dist/old.js": "", ".env.production": "KEY=1"})
    before = state(root), state(user)
    async with leased() as scratch:
        write(root, {"src/later.py": ""})
        command = "cat raw/a src/b.csv ~/notes; echo; LC_ALL=C ls -A . src"
        listed = "12mine .: .gitignore raw src src: b.csv"
        assert " ".join((await printed(scratch, command, {"src/c.py": None})).split()) == listed
        await printed(scratch, 'mkdir ~/.new ~/.cache/new "$(mktemp -d)/a" && rm -r raw && mkdir raw')
        await printed(scratch, "rm -r src && mkdir src")
        assert await printed(scratch, "cat raw/a src/b.csv src/c.py; test ! -e ~/.new") == "123"
    (root / "src/later.py").unlink()
    assert (state(root), state(user)) == before


@both
async def test_credentials_cannot_be_read(leased, user, home, monkeypatch):
    names = [
        ".ssh/id_rsa",
        ".aws/credentials",
        ".config/gh/hosts.yml",
        ".netrc",
        ".docker/config.json",
        "k8s",
    ]
    secrets = [*(user / name for name in names), paths.user_config(), paths.state_home() / "gateway.key"]
    secrets += [paths.cache_home() / "workspaces/other/.env"]
    for file in secrets:
        write(file.parent, {file.name: "hunter2"})
    monkeypatch.setenv("KUBECONFIG", str(user / "k8s"))
    async with leased() as scratch, scratch.holding(NOTHING) as site:
        for network in (False, True):
            done = await site.run(
                ["cat", *map(str, secrets), str(user / "notes")], timeout=60, network=network
            )
            assert done.stdout == "mine"


@both
async def test_a_check_reaches_the_servers_that_it_starts(leased):
    async with leased() as scratch:
        await printed(scratch, [sys.executable, "-c", OWN_SERVERS])


@both
@pytest.mark.parametrize("service", ["tcp", "udp", "unix", "abstract"])
async def test_a_users_service_is_reached_only_with_network(leased, service):
    kind = socket.SOCK_DGRAM if service == "udp" else socket.SOCK_STREAM
    family = socket.AF_INET if service in ("tcp", "udp") else socket.AF_UNIX
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        server = stack.enter_context(socket.socket(family, kind | socket.SOCK_NONBLOCK))
        server.bind({"unix": f"{folder}/s", "abstract": f"\0{folder}"}.get(service, ("127.0.0.1", 0)))
        if kind == socket.SOCK_STREAM:
            server.listen()
        place = server.getsockname()
        client = [sys.executable, "-c", CLIENT, repr((int(family), int(kind), place))]
        heard = server.accept if kind == socket.SOCK_STREAM else lambda: server.recvfrom(1)
        async with leased() as scratch, scratch.holding(NOTHING) as site:
            done = await site.run(client, timeout=60)
            await site.run([*client, "bind first"], timeout=60)
            with pytest.raises(BlockingIOError):
                heard()
            if service in ("tcp", "unix"):
                assert done.blocked == (
                    f"localhost:{place[1]}" if service == "tcp" else f"the socket {place}",
                )
            assert (await site.run(client, timeout=60, network=True)).status == 0
            connection = heard()[0]
            stack.callback(getattr(connection, "close", int))


@namespaces
async def test_what_a_command_deletes_is_reported_but_for_caches(leased, root, tmp_path, user):
    write(tmp_path, {"exports/a.csv": "", "exports/b.csv": ""})
    write(
        root, {".gitignore": "data", "data/tmp/x": "", "data/y": "", "own.py": "", "node_modules/x/a.js": ""}
    )
    command = (
        "rm -r ~/.app ~/.cache/old ../exports/a.csv data/tmp own.py node_modules/x; mkdir ~/.app; : > ~/notes"
    )
    async with leased() as scratch:
        done = await attempt(scratch, command)
    at_home = {f"{user}/.app/", f"{user}/.app/settings"}
    assert done.deleted == {*at_home, f"{tmp_path}/exports/a.csv", "data/tmp/", "data/tmp/x"}


@namespaces
async def test_a_command_gets_its_environment_and_signals_as_they_were(leased, monkeypatch):
    for name in [name for name in os.environ if name.startswith("LC_")]:
        monkeypatch.delenv(name)
    async with leased() as scratch:
        done = await attempt(scratch, 'yes | head -1; echo "$LC_CTYPE"; kill -TERM $$', env={"LANG": "C"})
    assert (done.status, done.output) == (128 + 15, "y\n\n")


@namespaces
def test_it_works_for_an_ordinary_user_with_mounts_below_home_and_the_workspace(user, isolation):
    root = write(user / "project", {".gitignore": "data", "data/under": ""})
    write(user.parent, {f"crowd-{number}/file": "" for number in range(130)})
    write(user, {"disks/one/under": "", "app.db": "rows", ".ssh/key": "hunter2"})
    before = state(user)
    command = "cat ~/disks/one/file data/file ~/.ssh/*; rm ~/.app/* ~/disks/one/* data/*; mkdir ~/.new; id -u"
    argv = ["unshare", "-Urm", "sh", "-ec", WITH_MOUNTS, "-", sys.executable, "-c", ONE_COMMAND]
    done = subprocess.run(
        [*argv, f"({command}; : > ~/app.db) 2> /dev/null"], cwd=root, capture_output=True, text=True
    )
    deleted = f"{user}/.app/settings {user}/disks/one/file data/file"
    assert done.stdout == f"namespaces 0 mounted mounted 1234 {deleted}\nmounted\nmounted\n", done.stderr
    assert state(user) == before


@pytest.mark.parametrize("isolation", ["landlock"], indirect=True)
async def test_doctor_names_landlock_with_its_cause_and_its_cost(leased):
    async with leased() as scratch:
        detail = confinement.explain(scratch, WorkspaceSettings()).detail
    assert "by Landlock" in detail and "unshare" in detail and "$TMPDIR" in detail


@pytest.mark.parametrize(
    ("output", "needed"),
    [
        ("socket.gaierror: [Errno -3] Temporary failure in name resolution", True),
        ("npm error code EAI_AGAIN", True),
        ("dial tcp: lookup example.invalid on 127.0.0.53:53: connection refused", True),
        ("httpx.ConnectError: All connection attempts failed", False),
        ("assert 1 == 2", False),
    ],
)
def test_a_name_lookup_counts_as_a_need_only_if_its_failure_shows(output, needed):
    assert bool(services.needed([("port", "53")], output)) == needed
    assert not services.needed([], output)


def test_no_path_can_add_a_rule_to_the_seatbelt_profile(tmp_path):
    odd = tmp_path / 'a")) (allow default'
    _, _, profile, *rest = seatbelt.command_for(["true"], [odd], [odd / "secret"], {5432})
    assert str(tmp_path) not in profile and profile.count("(") == profile.count(")")
    assert profile.endswith('(deny network-outbound (remote ip "localhost:5432"))')
    assert rest == [f"-DOWN0={odd}", f"-DHIDDEN0={odd}/secret", "--", "true"]
