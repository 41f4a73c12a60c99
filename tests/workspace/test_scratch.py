import asyncio
import os
import shutil
import sys

import pytest

from cascade_lsp.config.paths import cache_dir, cache_home
from cascade_lsp.errors import WorkspaceError
from cascade_lsp.workspace.changes import Change
from tests.projects import tree, write
from tests.workspace.steps import NOTHING, attempt, call, change, printed, state

MAKE = {"Makefile": "out: in\n\t@cp in out\n", "in": "0"}


async def test_nothing_that_a_check_leaves_is_there_for_the_next(leased, root):
    write(
        root, {"a": "a", "b": "b", "c": "c", "pkg/d": "d", "gone/e": "e", ".gitignore": "conftest.py\nout\n"}
    )
    mess = """printf x > a; rm b; mkdir b; chmod 0 c; rm -r gone; touch gone conftest.py pkg/orphan.pyc
        mkdir -p out/locked && touch out/locked/f && chmod 0 out/locked; mkfifo pkg/pipe; chmod 0 pkg"""
    before = state(root)
    async with leased() as scratch:
        await printed(scratch, mess, {"new/deep/f": "f"})
        async with scratch.holding(NOTHING) as site:
            assert state(site.files) == before
        await printed(scratch, mess)
    async with leased() as scratch, scratch.holding(NOTHING) as site:
        assert state(site.files) == state(root) == before


@pytest.mark.parametrize(
    "plant",
    [
        'rm -r pkg && ln -s "$OUT" pkg',
        'rm pkg/a.py && ln -s "$OUT/a.py" pkg/a.py',
        'rm pkg/a.py && ln "$OUT/a.py" pkg/a.py',
        'ln -s "$OUT" fresh',
        'ln -s "$OUT/__pycache__" pkg/__pycache__',
        'ln -s "$OUT" pkg/.mypy_cache',
        'mkdir target && touch target/.rustc_info.json && ln -s "$OUT" target/debug',
        'here=$PWD && cd .. && mv "$here" moved && ln -s "$OUT" "$here"',
    ],
)
async def test_a_link_that_a_check_leaves_never_leads_a_reset_outside(leased, root, tmp_path, plant):
    outside = write(tmp_path / "outside", {"a.py": "mine", "other": "mine", "__pycache__/a.x.pyc": "mine"})
    write(root, {"pkg/a.py": "old", "pkg/sub/b.py": ""})
    before = tree(outside)
    async with leased() as scratch:
        await attempt(scratch, plant, env={"OUT": str(outside)})
        edit = {"pkg/a.py": "new", "fresh/a.py": "new"}
        assert await printed(scratch, "cat pkg/a.py fresh/a.py", edit) == "newnew"
    assert tree(outside) == before


async def test_python_never_runs_stale_bytecode(leased, root):
    write(root, {"m.py": "x = 0", "pkg/only.py": ""})
    command = [sys.executable, "-Sc", "import m, pkg.only; print(m.x)"]
    async with leased() as scratch:
        for value in "120":
            assert await printed(scratch, command, {"m.py": f"x = {value}"}) == value
        assert await printed(scratch, command) == "0"
        assert (await attempt(scratch, [sys.executable, "-Sc", "import pkg"], {"pkg/only.py": None})).status


async def test_bytecode_of_untouched_files_stays_warm_between_runs(leased, root):
    write(root, {"m.py": "", "n.py": ""})
    async with leased() as scratch:
        await printed(scratch, [sys.executable, "-Sc", "import m, n"])
    async with leased() as scratch:
        assert (await printed(scratch, "ls __pycache__", {"n.py": "#"})).split(".")[::2] == ["m", "pyc"]


async def test_versions_of_one_size_never_share_a_whole_second(leased, root):
    write(root, {"m.py": "0"})
    seconds = []
    async with leased() as scratch:
        for text in "0120":
            async with scratch.holding(change(scratch, {"m.py": text})) as site:
                seconds.append(int((site.files / "m.py").stat().st_mtime))
    assert len(set(seconds)) == 4


@pytest.mark.parametrize("output", ["removed", "kept", "in the snapshot"])
async def test_make_never_gives_a_stale_result(leased, root, output):
    write(root, {**MAKE, "out": "stale"} if output == "in the snapshot" else MAKE)
    if output == "in the snapshot":
        os.utime(root / "out", (1, 1))
    async with leased(keep=["out"] if output == "kept" else []) as scratch:
        for value in (None, None, "1", "1", "2", None):
            edit = {"in": value} if value else {}
            assert await printed(scratch, "make -s && cat out", edit) == (value or "0")
        assert (await attempt(scratch, "grep 0 out")).status == {"kept": 0, "removed": 2}.get(output, 1)


async def test_cargo_stays_warm_and_is_never_stale(leased, root, cargo):
    def main(number):
        return f'fn main() {{ println!("{number}"); }}'

    manifest = {"package": {"name": "app", "version": "0.1.0", "edition": "2021"}}
    write(root, {"Cargo.toml": manifest, "src/main.rs": main(0)})
    call(root, "cargo", "generate-lockfile", "--offline")
    command = "cargo build --offline && target/debug/app"
    async with leased() as scratch:
        assert await printed(scratch, command, {"src/main.rs": main(1)}) == "1"
        assert await printed(scratch, command) == "0"
        assert (await attempt(scratch, "target/debug/app")).missing
    async with leased() as scratch:
        await printed(scratch, "sleep 1")  # A file may be dated up to a second ahead.
        await printed(scratch, command)
        again = await attempt(scratch, command)
        assert again.stdout == "0\n"
        assert "Compiling" not in again.output


async def test_a_change_can_turn_a_file_into_a_folder_and_back(leased, root):
    write(root, {"a": "file", "b/c": "inner"})
    async with leased() as scratch:
        swap = {"a": None, "a/c": "1", "b/c": None, "b": "2"}
        assert await printed(scratch, "cat a/c b", swap) == "12"
        assert await printed(scratch, "cat a b/c") == "fileinner"


@pytest.mark.parametrize("path", ["../escape", "/escape", "a/under-a-file", ".git/hooks/x"])
async def test_a_change_with_an_impossible_path_is_an_error(leased, root, path):
    write(root, {"a": ""})
    async with leased() as scratch:
        with pytest.raises(WorkspaceError):
            await attempt(scratch, "true", {path: ""})
        assert await printed(scratch, "ls -A") == "a"


async def test_capture_reads_back_a_commands_edits_without_ignored_files(leased, root):
    write(root, {"edited": "1", "deleted": "1", "touched": "1", "held": "1", ".gitignore": "*.log"})
    (root / "deleted").chmod(0o755)
    script = "printf 2 > edited; rm deleted; touch touched a.log new; chmod 700 new; ln -s / link"
    async with leased() as scratch, scratch.holding(change(scratch, {"held": "2"})) as site:
        await site.run(script, timeout=60)
        assert list(await scratch.capture()) == [
            Change("deleted", b"1", None, 0o755),
            Change("edited", b"1", b"2"),
            Change("held", b"1", b"2"),
            Change("new", None, b"", 0o700),
        ]


async def test_holders_take_turns_in_order(leased, root):
    write(root, {"a": ""})
    order = []

    async def hold(text):
        order.append(await printed(scratch, "sleep 0.02; cat a", {"a": text}))

    async with leased() as scratch:
        await asyncio.gather(*map(hold, "1234"))
    assert order == list("1234")


async def test_a_cancelled_holder_leaves_a_copy_that_the_next_can_use(leased, root):
    write(root, {f"{number // 10}/{number}": "x" for number in range(300)})
    async with leased() as scratch:
        for delay in (0, 0.003, 0.01):
            holder = asyncio.create_task(attempt(scratch, "sleep 100"))
            await asyncio.sleep(delay)
            holder.cancel()
            await asyncio.wait([holder])
        async with scratch.holding(NOTHING) as site:
            assert tree(site.files) == tree(root)


async def test_two_runs_at_once_have_a_copy_each_and_a_later_run_reuses_one(leased, root):
    write(root, {"a": ""})
    async with (
        leased() as first,
        leased() as second,
        first.holding(change(first, {"a": "1"})) as one,
        second.holding(change(second, {"a": "2"})) as two,
    ):
        assert (tree(one.files), tree(two.files)) == ({"a": b"1"}, {"a": b"2"})
        assert first.cache == second.cache
    async with leased() as third, third.holding(NOTHING) as site:
        assert site.files == one.files


async def test_copies_go_when_old_or_when_their_workspace_has_but_not_while_in_use(
    leased, tmp_path, isolation
):
    roots = {name: write(tmp_path / name, {"a": ""}) for name in ("old", "gone", "recent", "busy")}
    slots = {name: cache_dir(root) / f"{isolation}-0" for name, root in roots.items()}
    for root in roots.values():
        async with leased(root):
            pass
    shutil.rmtree(roots["gone"])
    async with leased(roots["busy"]):
        for path in (slots["old"], slots["busy"], cache_home() / "swept"):
            os.utime(path, (1, 1))
        async with leased():
            pass
    assert {name for name, slot in slots.items() if slot.exists()} == {"recent", "busy"}
