import asyncio
import shutil
import sys
from pathlib import Path

import pytest

from cascade_lsp.workspace.watcher import Saves
from tests.projects import write

FILES = {".gitignore": "build/\n", "a.py": "", "pkg/b.py": "", "build/out": "", "node_modules/x/index.js": ""}


async def collected(batches, *expected, writing=None):
    """Every name up to the batch that completes `expected`. `writing` is called once the consumer is idle."""
    if writing:
        asyncio.get_running_loop().call_later(0.05, writing)
    seen = set()
    async with asyncio.timeout(60):
        while not seen >= set(expected):
            seen |= await anext(batches)
    return seen


async def test_only_real_changes_to_source_files_are_saves(tmp_path):
    async with Saves(write(tmp_path, FILES)) as batches:
        write(tmp_path, {"a.py": "x = 1\n"})
        assert await collected(batches, "a.py") == {"a.py"}

        noise = ("build/out", "node_modules/x/index.js", "pkg/__pycache__/b.pyc", ".a.py.swp", "a.py~")
        with (tmp_path / "a.py").open("r+") as same:
            same.write("x = 1\n")
        write(tmp_path, {**dict.fromkeys(noise, "noise"), "pkg/b.py": "y = 2\n"})
        assert await collected(batches, "pkg/b.py") == {"pkg/b.py"}


async def test_a_save_that_the_watcher_saw_first_runs_once_and_saving_again_runs_again(tmp_path):
    async with Saves(write(tmp_path, FILES)) as batches:
        write(tmp_path, {"a.py": "x = 1\n"})
        await collected(batches, "a.py")

        batches.add("a.py")
        assert not batches.waiting
        batches.add("a.py")
        assert await anext(batches) == {"a.py"}


async def test_folders_that_come_go_are_replaced_or_cease_to_be_ignored_are_followed(tmp_path):
    async with Saves(write(tmp_path, FILES)) as batches:

        async def after_writing(name, content, *also):
            return await collected(batches, name, *also, writing=lambda: write(tmp_path, {name: content}))

        await after_writing("new/deep/c.py", "one")
        assert await after_writing("new/deep/c.py", "two") == {"new/deep/c.py"}

        shutil.rmtree(tmp_path / "pkg")
        await after_writing("pkg/d.py", "one", "pkg/b.py")
        assert await after_writing("pkg/d.py", "two") == {"pkg/d.py"}

        await after_writing(".gitignore", "", "build/out")
        assert await after_writing("build/out", "changed") == {"build/out"}


async def test_an_ignored_file_is_followed_once_the_config_includes_it(tmp_path):
    async with Saves(write(tmp_path, FILES)) as batches:
        write(tmp_path, {"cascade.toml": {"workspace": {"include": ["build/out"]}}})
        await collected(batches, "cascade.toml", "build/out")

        both = {"build/other": "noise", "build/out": "changed"}
        assert await collected(batches, "build/out", writing=lambda: write(tmp_path, both)) == {"build/out"}


@pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")
async def test_no_watch_is_spent_inside_an_ignored_folder(tmp_path):
    def watched(folder):
        inode = f" ino:{(tmp_path / folder).stat().st_ino:x} "
        return any(inode in info.read_text() for info in Path("/proc/self/fdinfo").iterdir() if info.exists())

    files = {**FILES, "cascade.toml": {"workspace": {"include": [".env.test"]}}}
    async with Saves(write(tmp_path, files)) as batches, asyncio.timeout(60):
        while not watched("pkg"):
            await asyncio.sleep(0.02)

        assert not any(map(watched, ("build", "node_modules", "node_modules/x")))
        write(tmp_path, {"pkg/b.py": "changed"})
        assert await anext(batches) == {"pkg/b.py"}
