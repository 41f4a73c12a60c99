import random
import subprocess

import pytest

from cascade_lsp.workspace import diff
from cascade_lsp.workspace.changes import Change, ChangeSet


def patched(old, new, hunks):
    lines = list(old)
    for start, end, new_start, new_end in reversed(hunks):
        lines[start:end] = new[new_start:new_end]
    return lines


@pytest.mark.parametrize("window", [8, 8192])
def test_every_diff_turns_the_old_lines_into_the_new(monkeypatch, window):
    monkeypatch.setattr(diff, "_WINDOW", window)
    rng = random.Random(window)
    for _ in range(500):
        kinds = range(rng.choice([2, 5, 40]))
        old, new = (rng.choices(kinds, k=rng.randrange(40)) for _ in range(2))
        for hunks in (diff.differences(old, new), *diff.readings(old, new)):
            assert patched(old, new, hunks) == new


@pytest.mark.parametrize("kinds", [7, 10**9])
def test_a_long_file_with_many_edits_gets_a_short_diff(kinds):
    rng = random.Random(kinds)
    old = [rng.randrange(kinds) for _ in range(30_000)]
    new = [old[n - 50] if n % 100 == 0 else line for n, line in enumerate(old)]
    hunks = diff.differences(old, new)
    assert patched(old, new, hunks) == new
    assert sum(hunk.end - hunk.start for hunk in hunks) <= 300


def test_git_can_apply_the_printed_diff(tmp_path):
    rng, changes = random.Random(0), []
    for n in range(100):
        old = [b"%d\n" % rng.randrange(9) for _ in range(rng.randrange(40))]
        new = [rng.choices([line, b"", line + b"new\n"], [20, 1, 1])[0] for line in old]
        changes.append(Change(f"f{n}", b"".join(old), b"".join(new) + rng.choice([b"end", b"end\n"])))
        (tmp_path / f"f{n}").write_bytes(b"".join(old))
    subprocess.run(
        ["git", "apply"], input=ChangeSet(tuple(changes)).diff().encode(), cwd=tmp_path, check=True
    )
    assert all((tmp_path / change.path).read_bytes() == change.after for change in changes)
