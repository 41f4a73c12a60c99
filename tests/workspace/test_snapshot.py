import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cascade_lsp.config.settings import WorkspaceSettings
from cascade_lsp.errors import Refused, UsageError, WorkspaceError
from cascade_lsp.workspace import listing, snapshot
from cascade_lsp.workspace.ignore import Rules
from cascade_lsp.workspace.scratch import lease
from tests.projects import tree, write
from tests.workspace.steps import NOTHING, commit, git, printed, state


def plain(root, buffers=None, **settings):
    return lease(root, WorkspaceSettings(isolation="copy", **settings), secrets=(), buffers=buffers or {})


async def files(root, **settings):
    async with plain(root, **settings) as scratch:
        return set(scratch.files)


async def test_the_copy_equals_a_dirty_branch_with_a_submodule(leased, root, tmp_path):
    commit(write(tmp_path / "library", {"lib.py": "1", "kept.log": "the outer rules stop here"}))
    commit(write(root, {"modified": "old", "deleted": "", "out/forced.log": "tracked, then ignored"}))
    git(root, "submodule", "add", "-q", str(tmp_path / "library"), "sub")
    write(root, {".gitignore": "*.log\nout/\n", "modified": "new", "untracked": "", "sub/lib.py": "2"})
    write(root, {"ignored.log": "", "out/ignored": "", "sub/new.log": "", "nested/a": ""})
    git(root / "nested", "init", "-q")
    (root / "deleted").unlink()
    (root / "empty").mkdir()
    wanted = {".gitignore", ".gitmodules", "modified", "untracked", "out/forced.log", "nested/a"}
    wanted |= {"sub/lib.py", "sub/kept.log", "sub/new.log"}

    async with leased() as scratch, scratch.holding(NOTHING) as site:
        copied = {
            path: content for path, content in tree(site.files).items() if ".git" not in path.split("/")
        }
        assert copied == {path: (root / path).read_bytes() for path in wanted}
        assert set(scratch.files) == wanted
        assert (site.files / "empty").is_dir()
        assert not await scratch.capture()


async def test_checks_can_use_git_and_the_users_repository_is_never_written(leased, root):
    commit(write(root, {"a.txt": "1"}))
    git(root, "tag", "-am", "one", "v1.2")
    os.utime(root / "a.txt", (1, 1))
    before = state(root / ".git")
    async with leased() as scratch:
        assert await printed(scratch, "git describe --dirty && git ls-files") == "v1.2\na.txt"
        assert await printed(scratch, "git status --short", {"a.txt": "2"}) == "M a.txt"
        await printed(scratch, "git -c user.name=t -c user.email=t@t commit -am two", {"a.txt": "2"})
        assert await printed(scratch, "git rev-list --count HEAD") == "1"
    assert state(root / ".git") == before


async def test_git_works_in_a_linked_worktree(leased, root, tmp_path):
    commit(write(root, {"a.txt": "1"}))
    git(root, "worktree", "add", "-q", "-b", "side", str(tmp_path / "side"))
    async with leased(tmp_path / "side") as scratch:
        assert await printed(scratch, "git status -sb", {"a.txt": "2"}) == "## side\n M a.txt"


async def test_without_git_ignore_files_and_well_known_folders_still_count(root):
    write(root, {".gitignore": b"\xef\xbb\xbfdist/\r\n*.tmp\r\n", "src/.gitignore": "!keep.tmp\n"})
    left_out = ("dist/a", "a.tmp", "node_modules/x/a.js", "py/pyvenv.cfg", "target/CACHEDIR.TAG", ".tox/a")
    write(root, dict.fromkeys((*left_out, "src/__pycache__/a.pyc", "src/keep.tmp", "build/a.py"), ""))
    assert await files(root) == {".gitignore", "src/.gitignore", "src/keep.tmp", "build/a.py"}


async def test_a_later_snapshot_follows_new_rules_and_a_folder_that_became_an_environment(root):
    commit(write(root, {"a.py": ""}))
    write(root, {"deep/b.txt": "", "py/c": ""})
    assert await files(root) == {"a.py", "deep/b.txt", "py/c"}
    write(root, {".git/info/exclude": "*.txt\n", "py/pyvenv.cfg": ""})
    assert await files(root) == {"a.py"}
    git(root, "add", "-f", "deep/b.txt")
    assert await files(root) == {"a.py", "deep/b.txt"}


async def test_a_part_of_a_repository_obeys_the_rules_above_it_unless_they_ignore_all_of_it(root):
    commit(write(root, {".gitignore": "*.log\nscratch/\n"}))
    write(root, {"part/a.log": "", "part/a.py": "", "scratch/b.log": ""})
    assert await files(root / "part") == {"a.py"}
    assert await files(root / "scratch") == {"b.log"}


_NAMES = st.sampled_from(["a", "b", "x.c", "*", "*.c", "**", "[ab]"])
_PATTERNS = st.builds(
    lambda start, names, end: start + "/".join(names) + end,
    st.sampled_from(["", "", "/", "!", "!/"]),
    st.lists(_NAMES, min_size=1, max_size=3),
    st.sampled_from(["", "/"]),
)


@settings(max_examples=100)
@given(outer=st.lists(_PATTERNS, max_size=4), inner=st.lists(_PATTERNS, max_size=2))
def test_the_ignore_rules_agree_with_git(tmp_path, outer, inner):
    paths = ["x.c", "a/x.c", "a/a", "a/b/x.c", "a/b/a", "b/b", "b/a/b", "b/a/x.c"]
    if not (tmp_path / ".git").exists():
        git(write(tmp_path, dict.fromkeys(paths, "")), "init", "-q")
    write(tmp_path, {".gitignore": "\n".join(outer), "a/.gitignore": "\n".join(inner)})
    seen, rules = git(tmp_path, "ls-files", "-o", "--exclude-standard").split("\n"), Rules(tmp_path)
    assert [path for path in paths if not rules.ignores(path)] == [path for path in paths if path in seen]


async def test_include_brings_in_ignored_files(root):
    ignored = (".env.test", "data/big.csv", "data/deep/small.csv", "gen/a.py", "other/a.py")
    write(root, {".gitignore": "*\n", **dict.fromkeys(ignored, "")})
    found = await files(root, include=[".env.test", "data/**/small.csv", "./gen"])
    assert found == {".env.test", "data/deep/small.csv", "gen/a.py"}


async def test_ignored_files_that_a_project_cannot_start_without_come_along(root):
    needed = {".env", "pkg/_version.py", "pkg.egg-info/PKG-INFO"}
    write(root, {".gitignore": ".*\n_version.py\n*.egg-info\n", **dict.fromkeys(needed, "")})
    assert await files(root) == needed
    assert await files(root, include=["!.env"]) == needed - {".env"}


async def test_unsaved_buffers_replace_their_files_for_this_run_only(leased, root):
    write(root, {"a.txt": "saved", ".gitignore": "*.log"})
    async with leased(buffers={"a.txt": b"typed ", "new/b.txt": b"too", "c.log": b""}) as scratch:
        assert scratch.original("a.txt") == b"typed "
        assert "c.log" not in scratch.files
        assert await printed(scratch, "cat a.txt new/b.txt") == "typed too"
    async with leased() as scratch:
        assert await printed(scratch, "cat a.txt; ls") == "saveda.txt"


async def test_the_snapshot_outlasts_edits_to_both_trees(leased, root):
    write(root, {"a.txt": "first"})
    async with leased() as scratch:
        write(root, {"a.txt": "the user's"})
        assert await printed(scratch, "cat a.txt; echo check > a.txt") == "first"
        assert scratch.original("a.txt") == b"first"
        assert scratch.original("absent") is None


async def test_an_edit_that_keeps_size_and_time_is_noticed(root):
    digests = set()
    for text in "abc":
        write(root, {"a.txt": text})
        os.utime(root / "a.txt", (1000, 1000))
        async with plain(root) as scratch, scratch.holding(NOTHING) as site:
            assert (site.files / "a.txt").read_text() == text
            digests.add(scratch.digest)
    assert len(digests) == 3


async def test_the_digest_follows_content_and_installed_dependencies_but_not_times(root):
    async def digest():
        async with plain(root) as scratch:
            return scratch.digest

    write(root, {"a.js": "1", "node_modules/x/index.js": ""})
    first = await digest()
    write(root, {"a.js": "1", "node_modules/.cache/noise": ""})
    assert await digest() == first
    write(root, {"node_modules/y/index.js": ""})
    assert await digest() != first


async def test_links_stay_links_and_lead_into_the_copy(leased, root, tmp_path):
    write(tmp_path, {"outside.txt": "outside"})
    write(root, {"real.txt": "old ", "run.sh": "true"})
    (root / "run.sh").chmod(0o755)
    for name, target in {"near": "real.txt", "far": root / "real.txt", "out": "../outside.txt"}.items():
        (root / name).symlink_to(target)
    (root / "broken").symlink_to("nowhere")
    os.mkfifo(root / "pipe")
    async with leased() as scratch:
        script = "./run.sh && test -L near -a -L far -a -L broken -a ! -e pipe && cat near far out"
        assert await printed(scratch, script, {"real.txt": "new "}) == "new new outside"
        assert [scratch.original(name) for name in ("far", "out", "broken")] == [b"old ", None, None]


async def test_a_models_path_is_made_canonical_or_refused(root, tmp_path):
    write(root, {"src/a.py": "", "node_modules/x/a.js": "", ".gitignore": "hidden\n"})
    links = {"alias": "src", "src/up": "../src/a.py", "whole": root / "src", "loop": "loop"}
    for name, target in {**links, "out": "..", "hidden": tmp_path, "repo": ".git"}.items():
        (root / name).symlink_to(target)
    async with plain(root) as scratch:
        for path in ("./src//a.py", "src\\a.py", "alias/a.py", "alias/up", "whole/a.py"):
            assert scratch.resolve(path) == "src/a.py"
        assert scratch.resolve("alias/new/b.py") == "src/new/b.py"
        refused = ["../x", "src/../src/a.py", str(root / "src/a.py"), "C:/x", ".git/config", "src/.GIT/x"]
        refused += ["out/x", "hidden/x", "repo/config", "loop", "node_modules/x/a.js", "a\0", "a" * 300]
        for path in refused:
            with pytest.raises(Refused):
                scratch.resolve(path)


async def test_secrets_are_private_by_name_by_setting_and_through_a_link(root):
    write(root, {".env": "KEY=1"})
    (root / "notes.txt").symlink_to(".env")
    async with plain(root, private=["vault/**"]) as scratch:
        for path in (".env", "api/.ENV.local", "tls/a.pem", "id_rsa", ".npmrc", "vault/a/b", "notes.txt"):
            assert scratch.is_private(path), path
        for path in ("environment.py", "keys.py", "id_rsa.pub", "secrets.py", "src/vault/a"):
            assert not scratch.is_private(path), path


@pytest.mark.parametrize(("module", "limit"), [(listing, "MAX_FILES"), (snapshot, "MAX_BYTES")])
async def test_a_workspace_past_a_limit_is_refused_with_the_way_out(root, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    write(root, dict.fromkeys("abc", "x"))
    with pytest.raises(WorkspaceError, match=r"more than .*\.gitignore"):
        await files(root)


async def test_a_workspace_that_holds_cascades_own_cache_is_refused(root, monkeypatch):
    monkeypatch.setenv("CASCADE_HOME", str(root / "home"))
    with pytest.raises(UsageError, match="CASCADE_HOME"):
        await files(root)
    assert not list(root.iterdir())


@pytest.mark.parametrize("name", ["snapshot.pack", "snapshot.index", "tree.index", "tree"])
async def test_a_damaged_cache_is_made_again(root, home, name):
    write(root, {"a.txt": "some content"})
    for _ in range(2):
        async with plain(root) as scratch, scratch.holding(NOTHING) as site:
            assert tree(site.files) == {"a.txt": b"some content"}
        damaged = next(home.rglob(name))
        shutil.rmtree(damaged) if damaged.is_dir() else damaged.write_bytes(b"?")
