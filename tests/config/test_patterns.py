"""However a pattern is typed, it either names its files or is refused."""

import pytest

from cascade_lsp.config.layers import load
from cascade_lsp.errors import ConfigError
from cascade_lsp.workspace.globs import LooseGlobs
from cascade_lsp.workspace.scratch import lease
from tests.projects import write

FILE = "notes/[hr]/café.txt"


def configured(root, pattern):
    tables = {"workspace": {"private": [pattern]}, "gate": {"protect": pattern}}
    return load(write(root, {FILE: "pay", "public.py": "", "cascade.toml": tables}))


@pytest.mark.parametrize(
    "pattern",
    [
        *("/notes", r"notes\*", ".\\notes\\", r"notes\*\*.txt", "notes//*", " notes"),
        *(
            "NOTES/",
            "cafe\u0301.txt",
            r"notes/\[hr\]",
            "{docs,notes}/**/*.{md, txt}",
            r"*\.txt",
            "[!A-Z]*.txt",
        ),
    ],
)
async def test_a_file_is_private_and_protected_however_its_pattern_is_spelled(tmp_path, pattern):
    config = configured(tmp_path, pattern)
    async with lease(tmp_path.resolve(), config.workspace, secrets=()) as scratch:
        assert [scratch.is_private(path) for path in (FILE, "public.py")] == [True, False]
    assert LooseGlobs(config.gate.protect).covers(FILE)


@pytest.mark.parametrize(
    ("pattern", "problem"),
    [
        *((outside, "workspace's top") for outside in ("~/shop/notes", r"C:\shop\notes", "../shop/notes")),
        ("{a,b}" * 40, "at most 10,000"),
        ("notes/[hr", "not closed"),
        ("notes/, *.txt", "its own quotes"),
    ],
)
def test_a_pattern_that_can_match_nothing_is_refused_at_its_line(tmp_path, pattern, problem):
    with pytest.raises(ConfigError, match=rf"cascade\.toml:\d: .*{problem}"):
        configured(tmp_path, pattern)


def test_a_pattern_that_guards_nothing_never_keeps_a_config_from_opening(tmp_path):
    tables = {"workspace": {"include": ["../data", "*.{db,csv}", "!a.{db,csv}"], "keep": "[x"}}
    workspace = load(write(tmp_path, {"cascade.toml": tables})).workspace
    assert workspace.include == ("../data", "*.db", "*.csv", "!a.db", "!a.csv")
    assert workspace.keep == ("[x",)


def test_a_full_path_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="workspace's top"):
        configured(tmp_path, str(tmp_path / "notes"))
