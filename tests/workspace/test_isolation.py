import json
import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.projects import write
from tests.workspace.steps import NOTHING, attempt, call, commit, printed, state

UV = find_uv_bin()
SHOW = "import pkg; print(pkg.x)"
EDIT = {"src/pkg/__init__.py": "x = 'copy'"}
pytestmark = pytest.mark.parametrize("isolation", ["copy", "sandbox", "landlock"], indirect=True)


def python_project(root, backend="setuptools.build_meta", **tables):
    build = {"requires": [backend.partition(".")[0]], "build-backend": backend}
    project = {"name": "pkg", "version": "1", "scripts": {"show": "pkg.cli:main"}}
    files = {"src/pkg/__init__.py": "x = 'original'", "src/pkg/cli.py": f"def main(): {SHOW}"}
    return write(root, {**files, "pyproject.toml": {"build-system": build, "project": project, **tables}})


def environment(folder):
    call(folder.parent, UV, "venv", "-q", "--python", sys.executable, folder)
    return Path(sysconfig.get_path("purelib", "venv", {"base": folder}))


def script(folder, name, text):
    write(folder, {name: f"#!/bin/sh\n{text}\n"})
    (folder / name).chmod(0o755)


STYLES = {
    "pth": {},
    "finder": {"tool": {"setuptools": {"packages": ["pkg"], "package-dir": {"pkg": "src/pkg"}}}},
    "hook": {"backend": "hatchling.build", "tool": {"hatch": {"build": {"dev-mode-exact": True}}}},
}


@pytest.mark.slow
@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("inside", [True, False])
async def test_an_editable_install_imports_the_copy(leased, root, tmp_path, monkeypatch, style, inside):
    venv = root / ".venv" if inside else tmp_path / "elsewhere"
    environment(venv)
    install = [UV, "pip", "install", "-q", "--python", venv, "editables", "-e", "."]
    call(python_project(root, **STYLES[style]), *install)
    script(root, "hidden.sh", f"'{venv}/bin/python' -c '{SHOW}'")
    async with leased() as scratch:
        for command in ([f"{venv}/bin/python", "-Ic", SHOW], f"'{venv}/bin/show'", "./hidden.sh"):
            assert await printed(scratch, command, EDIT) == "copy"
        if not inside:
            monkeypatch.setenv("VIRTUAL_ENV", str(venv))
        assert await printed(scratch, f"show; python -c '{SHOW}'", EDIT) == "copy\ncopy"
        assert await printed(scratch, "show") == "original"
        for command in ("show", "./hidden.sh"):
            assert (await attempt(scratch, command, dict.fromkeys([*EDIT, "src/pkg/cli.py"]))).status == 1


async def test_an_egg_link_and_a_user_site_install_import_the_copy(leased, root, tmp_path):
    lines = {"pkg.egg-link": f"{root}/src\n../", "easy-install.pth": f"{root}/src\n"}
    write(environment(python_project(root) / "venv"), lines)
    write(Path(sysconfig.get_path("purelib", "posix_user", {"userbase": tmp_path / "user"})), lines)
    env = {"PYTHONUSERBASE": str(tmp_path / "user")}
    async with leased() as scratch:
        for python in ("python", os.path.realpath(sys.executable)):
            assert await printed(scratch, [python, "-c", SHOW], EDIT, env=env) == "copy"


async def test_an_environment_that_is_a_link_to_elsewhere_imports_the_copy(leased, root, tmp_path):
    write(environment(tmp_path / "elsewhere"), {"pkg.pth": f"{root}/src\n"})
    (python_project(root) / ".venv").symlink_to(tmp_path / "elsewhere")
    async with leased() as scratch:
        assert await printed(scratch, f"python -Ic '{SHOW}' && touch .venv/new", EDIT) == "copy"
    assert not (tmp_path / "elsewhere/new").exists()


async def test_a_projects_own_sitecustomize_still_runs(leased, root):
    write(root, {"boot/sitecustomize.py": "print('ran')"})
    async with leased() as scratch:
        env = {"PYTHONPATH": str(root / "boot")}
        assert await printed(scratch, [sys.executable, "-c", ""], env=env) == "ran"


@pytest.mark.slow
@pytest.mark.parametrize("inside", [True, False])
async def test_installers_leave_the_users_environment_as_it_was(leased, root, tmp_path, monkeypatch, inside):
    venv = root / ".venv" if inside else tmp_path / "elsewhere"
    environment(venv)
    install = [UV, "pip", "install", "-q", "--python", venv]
    call(python_project(root), *install, "pip", "setuptools", "six", "-e", ".")
    if not inside:
        monkeypatch.setenv("VIRTUAL_ENV", str(venv))
    before = state(venv), state(root)
    async with leased() as scratch:
        for command in (
            "pip install -q --no-build-isolation --no-index -e . && show",
            f"{UV} run --active show",
            f"{UV} sync -q --active --no-build-isolation --reinstall && show",
        ):
            assert await printed(scratch, command, EDIT) == "copy"
        assert await printed(scratch, "python -c 'import six' && show") == "original"
    assert (state(venv), state(root)) == before
    assert call(root, venv / "bin/show") == "original"


@pytest.mark.slow
async def test_poetry_finds_the_projects_environment_and_leaves_it_as_it_was(
    leased, root, tmp_path, monkeypatch, use_tool
):
    poetry = use_tool("poetry") / "poetry"
    monkeypatch.setenv("POETRY_VIRTUALENVS_PATH", str(tmp_path / "environments"))
    monkeypatch.setenv("POETRY_KEYRING_ENABLED", "false")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    call(python_project(root, "poetry.core.masonry.api"), poetry, "install")
    before = state(tmp_path)
    async with leased() as scratch:
        assert await printed(scratch, "show; poetry install -q && poetry run show", EDIT) == "copy\ncopy"
    assert state(tmp_path) == before


async def test_checks_find_the_environment_nearest_to_their_folder(leased, root, tmp_path, monkeypatch):
    for folder in (root / ".venv", root / "api/venv", tmp_path / "unrelated"):
        write(folder, {"pyvenv.cfg": ""})
        script(folder, "bin/tool", f"echo {folder.name}")
    script(root, "node_modules/.bin/lint", "echo top")
    script(root, "web/node_modules/.bin/lint", "echo web")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "unrelated"))
    async with leased() as scratch:
        found = [await printed(scratch, "echo $(tool) $(lint)", cwd=cwd) for cwd in (".", "api", "web")]
    assert found == [".venv top", "venv top", ".venv web"]


@pytest.mark.parametrize("part", [".", "packages/lib"])
async def test_linked_node_packages_resolve_into_the_copy(leased, root, part):
    store = "node_modules/.pnpm/plugin@1/node_modules"
    files = {f"{store}/plugin/index.js": "module.exports = require('@x/lib')", "packages/app/index.js": ""}
    commit(
        write(root, {**files, "packages/lib/index.js": "module.exports = 0", ".gitignore": "node_modules"})
    )
    for link, target in {
        "node_modules/@x/lib": "../../packages/lib",
        "node_modules/plugin": ".pnpm/plugin@1/node_modules/plugin",
        "node_modules/absolute": root / "packages/lib",
        "packages/lib/node_modules/nested": "..",
    }.items():
        (root / link).parent.mkdir(exist_ok=True)
        (root / link).symlink_to(target)
    code = "['@x/lib', 'plugin', 'absolute', 'nested'].map(require).join('')"
    cwd, path = ("packages/lib", "packages/lib/index.js") if part == "." else (".", "index.js")
    async with leased(root / part) as scratch:
        assert await printed(scratch, ["node", "-p", code], {path: "module.exports = 1"}, cwd=cwd) == "1111"


@pytest.mark.slow
async def test_npm_alters_neither_the_users_packages_nor_the_next_attempts(leased, root):
    def package(name, **keys):
        return json.dumps({"name": name, "version": "1.0.0", **keys})

    write(root, {"package.json": package("app"), **{f"{n}/package.json": package(n) for n in ("one", "two")}})
    npm = "npm --offline --no-audit --no-fund --no-update-notifier --install-links"
    call(root, *npm.split(), "install", "./one")
    before = state(root)
    async with leased() as scratch:
        await printed(scratch, f"{npm} install ./two && {npm} uninstall one && test -d node_modules/two")
        assert await printed(scratch, "ls node_modules") == "one"
    assert state(root) == before


async def test_what_the_user_installs_or_removes_later_is_seen(leased, root):
    for name, listed in (("a", "a"), ("b", "a\nb")):
        write(root, {f"node_modules/{name}/index.js": ""})
        async with leased() as scratch:
            assert await printed(scratch, "ls node_modules") == listed
    shutil.rmtree(root / "node_modules")
    async with leased() as scratch:
        assert await printed(scratch, "ls") == ""


async def test_the_workspaces_path_in_a_command_or_variable_means_the_copy(leased, tmp_path, monkeypatch):
    monkeypatch.setenv("CASCADE_HOME", str(tmp_path / "home with spaces"))
    root, twin = write(tmp_path / "app", {"a": "0"}), write(tmp_path / "app-data", {"a": "!"})
    async with leased(root) as scratch:
        command = f'cat {root}/a "{root}/a" "$FILE" {twin}/a; touch {root}/b'
        assert await printed(scratch, command, {"a": "1"}, env={"FILE": f"{root}/a"}) == "111!"
    assert os.listdir(root) == ["a"]


async def test_siblings_and_the_repositorys_settings_are_found_from_the_copy(leased, root):
    commit(write(root, {"base.json": "base ", "libs/shared/a": "shared ", "apps/web/a": "old"}))
    async with leased(root / "apps/web") as scratch:
        command = "cat ../../base.json ../../libs/shared/a ../web/a; git ls-files"
        assert await printed(scratch, command, {"a": "new "}) == "base shared new a"


async def test_a_cargo_workspaces_member_builds_with_its_sibling_apart_from_the_user(leased, root, cargo):
    def crate(name, **tables):
        return {"package": {"name": name, "version": "0.1.0", "edition": "2021"}, **tables}

    files = {"a/Cargo.toml": crate("a", dependencies={"b": {"path": "../b"}}), "b/Cargo.toml": crate("b")}
    files |= {"a/src/main.rs": "fn main() {}", "b/src/lib.rs": "pub const X: u8 = 7;"}
    commit(write(root, {**files, "Cargo.toml": {"workspace": {"members": ["a", "b"], "resolver": "2"}}}))
    call(root, "cargo", "check", "--offline")
    before = state(root)
    async with leased(root / "a") as scratch:
        edit = {"src/main.rs": 'fn main() { println!("{}", b::X) }'}
        assert await printed(scratch, "cargo run --offline", edit) == "7"
    assert state(root) == before


async def test_reports_reach_us_through_tmp_and_only_the_cache_lasts(leased):
    async with leased() as scratch, scratch.holding(NOTHING) as site:
        await site.run(["touch", str(site.tmp / "report"), str(site.cache / "warm")], timeout=60)
        assert (site.tmp / "report").exists()
    async with leased() as scratch, scratch.holding(NOTHING) as site:
        assert (os.listdir(site.tmp), os.listdir(site.cache)) == ([], ["warm"])


async def test_a_build_folder_is_never_shared_with_the_user(leased, tmp_path, monkeypatch):
    monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path / "shared"))
    async with leased() as scratch:
        await printed(scratch, 'mkdir "$CARGO_TARGET_DIR"')
    assert not (tmp_path / "shared").exists()
