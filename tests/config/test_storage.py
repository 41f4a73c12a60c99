import errno
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from cascade_lsp.config import files, paths
from cascade_lsp.config.storage import private_folder, write_atomically

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no file modes")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("before", [0o600, 0o640, 0o664])
def test_a_saved_choice_keeps_the_mode_and_the_link_of_the_config(tmp_path, before):
    real, link = tmp_path / "dotfiles.toml", tmp_path / "config.toml"
    real.write_text("# mine\n")
    real.chmod(before)
    link.symlink_to(real)
    files.update(link, "route", {"primary": "box/small"})
    assert link.is_symlink()
    assert mode(real) == before
    assert "box/small" in real.read_text()


@pytest.mark.parametrize("durable", [False, True])
def test_new_state_and_its_new_folders_are_private(tmp_path, durable):
    file = tmp_path / "a" / "b" / "state"
    write_atomically(file, b"x", durable=durable)
    assert (file.read_bytes(), mode(file)) == (b"x", 0o600)
    assert mode(tmp_path / "a") == mode(file.parent) == 0o700


def test_a_new_project_file_is_as_readable_as_the_other_files_of_the_project(tmp_path):
    files.write_text(tmp_path / "cascade.toml", "")
    assert mode(tmp_path / "cascade.toml") == 0o644


def test_state_that_was_stored_open_to_others_is_closed(tmp_path):
    folder = paths.state_dir(tmp_path)
    folder.mkdir(parents=True)
    assert private_folder(folder) == folder
    assert mode(folder) == mode(paths.state_home()) == 0o700


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    (tmp_path / "state" / "taken").mkdir(parents=True)
    with pytest.raises(IsADirectoryError):
        write_atomically(tmp_path / "state" / "taken", b"x")
    assert os.listdir(tmp_path / "state") == ["taken"]


def test_writers_at_the_same_time_leave_one_whole_file(tmp_path):
    contents = [bytes([n]) * 50_000 for n in range(16)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda content: write_atomically(tmp_path / "state", content), contents))
    assert (tmp_path / "state").read_bytes() in contents


def test_a_full_disk_is_reported_with_the_files_name(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*staging\.journal"):
        write_atomically(tmp_path / "staging.journal", b"x", durable=True)
