"""What differs on Windows. Paths and launchers are only data, so most of it is tested on any system."""

import errno
import io
import ntpath
import os
import struct
import sys
import venv
import zipfile
from pathlib import Path, PureWindowsPath
from threading import Event

import pytest
from pip._vendor import distlib
from pip._vendor.distlib.scripts import ScriptMaker

from cascade_lsp.errors import WorkspaceError
from cascade_lsp.workspace import dependencies, disk, launchers, links, windows
from cascade_lsp.workspace.repoint import Repointer
from tests.projects import write
from tests.workspace.steps import call

HOME, COPY = r"C:\work\shöp", r"D:\my cache\tree\shöp"
REPOINT = Repointer({PureWindowsPath(HOME): PureWindowsPath(COPY)})
PYTHON = r"\.venv\Scripts\python.exe"
STUB = Path(distlib.__file__).with_name("t64.exe").read_bytes()


def clone(source, target, repoint=None):
    dependencies.clone(source, target, repoint or Repointer({source: target}), Event())


@pytest.fixture
def no_privilege(monkeypatch):
    """As for a Windows user who is no administrator."""

    def refuse(*_):
        error = OSError(errno.EINVAL, "A required privilege is not held by the client")
        error.winerror = 1314
        raise error

    monkeypatch.setattr(os, "symlink", refuse)


@pytest.mark.parametrize(
    ("plain", "extended"),
    [
        (r"C:\a\b", r"\\?\C:\a\b"),
        (r"\\server\share\a", r"\\?\UNC\server\share\a"),
        (r"\\?\Volume{1}\a", r"\\?\Volume{1}\a"),
        ("/home/a\\b", "/home/a\\b"),
        (r"..\a", r"..\a"),
    ],
)
def test_each_spelling_of_a_path_gives_the_other(plain, extended):
    assert windows.plain(extended) == windows.plain(plain) == plain
    assert windows.extended(plain) == windows.extended(extended) == extended


def test_the_long_spelling_is_normalised_because_windows_takes_it_literally():
    assert windows.extended("C:\\a/b/../c") == r"\\?\C:\a\c"


@pytest.mark.parametrize(
    ("target", "wanted"),
    [
        (rf"\\?\{HOME}\packages\lib", rf"{COPY}\packages\lib"),
        (rf"\\?\{HOME}\packages\lib" + "\\", rf"{COPY}\packages\lib"),
        (rf"\\?\{HOME.upper()}\packages\Lib", rf"{COPY}\packages\Lib"),
        ("c:/work/shöp/packages/lib", rf"{COPY}\packages\lib"),
        (r"..\packages\lib", r"..\packages\lib"),
        (r"..\..\other", r"C:\work\other"),
        (rf"\\?\{HOME}-old\lib", rf"{HOME}-old\lib"),
    ],
)
def test_the_copy_of_a_junction_leads_to_the_copy_of_its_package(target, wanted):
    link, copy = (windows.extended(rf"{top}\node_modules\lib") for top in (HOME, COPY))
    assert REPOINT.link(link, copy, target) == wanted


def test_paths_in_text_are_repointed_in_any_letter_case():
    assert REPOINT.occurs_in(r"c:\WORK\shöp\src")
    assert REPOINT(r"c:\WORK\shöp\Src;file:///c:/work/shöp") == rf"{COPY}\Src;file:///D:/my cache/tree/shöp"


def test_without_the_privilege_a_junction_is_made_even_before_its_target(tmp_path, monkeypatch, no_privilege):
    made = []
    monkeypatch.setattr(
        links, "_make_junction", lambda *paths: made.append((*paths, os.path.isdir(paths[1])))
    )
    links.make(str(tmp_path / "lib"), os.path.join("store", "lib"), to_folder=True)
    assert made == [(str(tmp_path / "lib"), str(tmp_path / "store" / "lib"), True)]
    assert not os.listdir(tmp_path)


@pytest.mark.windows
def test_real_junctions_lead_into_the_copy(tmp_path, no_privilege):
    home = write(tmp_path / "home", {"lib/a": "original", "node_modules/.pnpm/dep/a": "installed"})
    copy = write(tmp_path / "copy", {"lib/a": "changed"})
    for name, target in {"lib": "lib", "dep": "node_modules/.pnpm/dep"}.items():
        call(home, "cmd", "/c", "mklink", "/J", home / "node_modules" / name, home / target)
    clone(home / "node_modules", copy / "node_modules", Repointer({home: copy}))
    assert (copy / "node_modules/lib/a").read_text() == "changed"
    assert (copy / "node_modules/dep").resolve() == copy / "node_modules/.pnpm/dep"
    disk.remove(copy)
    assert (home / "lib/a").read_text() == "original"


def test_files_past_260_characters_are_cloned_and_removed(tmp_path):
    deep = os.path.join(*["d" * 60] * 5)
    source, target = (Path(windows.extended(str(tmp_path / top / deep))) for top in ("old", "new"))
    write(source, dict.fromkeys("abc", "x"))
    clone(tmp_path / "old", tmp_path / "new")
    assert sorted(os.listdir(target)) == ["a", "b", "c"]
    disk.remove(tmp_path / "new")
    assert os.listdir(tmp_path) == ["old"]


@pytest.mark.skipif(sys.platform == "win32", reason="the long spelling has no limit within reach")
def test_a_path_too_long_for_the_copy_is_an_error_that_names_the_file(tmp_path):
    source = write(tmp_path / "old", {"n" * 250: "x"})
    target = tmp_path / "new"
    while len(str(target)) < os.pathconf(tmp_path, "PC_PATH_MAX") - 200:
        target /= "d" * 100
    with pytest.raises(WorkspaceError, match=r"cannot copy .*nnn: .*CASCADE_HOME to a shorter folder"):
        clone(source, target)


@pytest.mark.parametrize("code", [errno.ENOENT, errno.EACCES])
def test_a_failure_on_the_side_of_the_copy_is_never_taken_for_a_missing_original(tmp_path, monkeypatch, code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(dependencies, "_clone_file", fail)
    with pytest.raises((WorkspaceError, PermissionError), match=os.strerror(code)):
        clone(write(tmp_path / "old", {"a": "x"}), tmp_path / "new")


def test_a_file_that_vanishes_does_not_take_the_rest_of_its_folder_along(tmp_path, monkeypatch):
    source, clone_file = write(tmp_path / "old", dict.fromkeys("abc", "x")), dependencies._clone_file

    def after_removing_the_first(entry, *rest):
        if len(os.listdir(source)) == 3:
            os.unlink(entry)
        clone_file(entry, *rest)

    monkeypatch.setattr(dependencies, "_clone_file", after_removing_the_first)
    clone(source, tmp_path / "new")
    assert sorted(os.listdir(tmp_path / "new")) == sorted(os.listdir(source))
    assert len(os.listdir(source)) == 2


def write_launcher(folder, python):
    """By the code that pip uses on Windows."""
    maker = ScriptMaker(None, str(folder))
    maker._is_nt, maker._get_launcher, maker.variants = True, lambda _: STUB, {""}
    maker.executable, maker._build_shebang = python, lambda python, flags: b"#!%b%b\n" % (python, flags)
    return Path(*maker.make("where = site:_script"))


def shebang_of(launcher):
    """As the launcher finds it: the last #! in the 260 bytes before the zip file."""
    start = zipfile.ZipFile(io.BytesIO(launcher)).infolist()[0].header_offset
    return launcher[start - 260 : start].rpartition(b"#!")[2].decode().strip()


def script_of(launcher):
    return zipfile.ZipFile(io.BytesIO(launcher)).read("__main__.py")


@pytest.mark.parametrize(
    ("python", "wanted"),
    [
        (HOME + PYTHON, f'"{COPY}{PYTHON}"'),
        (f'"{HOME.lower()}{PYTHON}" -I', f'"{COPY}{PYTHON}" -I'),
        (r"C:\Python\python.exe", r"C:\Python\python.exe"),
    ],
)
def test_a_launcher_from_pip_starts_the_python_of_the_clone(tmp_path, python, wanted):
    original = write_launcher(tmp_path / "old" / "Scripts", python)
    before = original.read_bytes()
    clone(tmp_path / "old", tmp_path / "new", REPOINT)
    after = (tmp_path / "new/Scripts/where.exe").read_bytes()
    assert shebang_of(after) == wanted
    assert after.startswith(STUB) and script_of(after) == script_of(before)
    assert original.read_bytes() == before


@pytest.mark.parametrize("layout", ["resource", "ending"])
@pytest.mark.parametrize("python", [PYTHON, r"\venv\Scripts\pythonw.exe", r"\.env2\python.exe"])
def test_a_launcher_from_uv_starts_the_python_of_the_clone(layout, python):
    """uv writes launchers only on Windows, so these follow the two layouts in its source."""
    path, archive = (HOME + python).encode(), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as script:
        script.writestr("__main__.py", b"#!%b\nimport site" % path)
    if layout == "resource":
        head, tail = STUB + "UV_SCRIPT_DATA".encode("utf-16-le"), archive.getvalue() + b"\x01"
    else:
        head, tail = STUB + archive.getvalue(), struct.pack("<I", len(path)) + b"UVSC"
    after = launchers.program(head + path + tail, REPOINT)
    assert after[: len(head)] == head and after[len(head) + len(path) :] == tail
    scripts = ntpath.join(COPY, python.split("\\")[1], "Scripts")
    assert ntpath.normpath(ntpath.join(scripts, after[len(head) : -len(tail)].decode())) == COPY + python


def test_a_script_beside_an_old_launcher_keeps_a_windows_first_line():
    text = f"#!{HOME}{PYTHON}\r\nimport site\r\n"
    assert launchers.script(text, REPOINT) == f'#!"{COPY}{PYTHON}"\r\nimport site\r\n'


@pytest.mark.windows
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_real_launcher_runs_in_the_clone(tmp_path, installer):
    old, new = tmp_path / "old", tmp_path / "the clone"
    venv.create(old)
    wheel = tmp_path / "where-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as files:
        files.writestr("where.py", "import sys\ndef main(): print(sys.prefix)")
        files.writestr("where-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: where\nVersion: 1\n")
        files.writestr("where-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        files.writestr("where-1.dist-info/entry_points.txt", "[console_scripts]\nprefix = where:main\n")
        files.writestr("where-1.dist-info/RECORD", "")
    python = ["--python", old / "Scripts/python.exe"]
    install = ["pip", *python, "install"] if installer == "pip" else ["uv", "pip", "install", *python]
    call(tmp_path, sys.executable, "-m", *install, "--no-index", wheel)
    clone(old, new)
    assert Path(call(tmp_path, new / "Scripts/prefix.exe")) == new
