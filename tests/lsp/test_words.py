"""Someone who has only the extension is never told to type a command."""

import ast
import re
from pathlib import Path

import pytest

import cascade_lsp
from cascade_lsp.lsp.words import protected_paths, without_commands

PACKAGE = Path(cascade_lsp.__file__).parent
NEVER_IN_AN_EDITOR = re.compile(
    r"^(cli|gateway|batch|hooks?|onboarding/doctor|config/gateway|lsp/words)\b|template"
)
TO_TYPE = re.compile(r"(?<![\w-])cascade (init|models|run|apply|doctor|undo|gate|clean|show|reject)\b")


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        (
            "add them to cascade.toml, or run `cascade init`",
            "add them to cascade.toml, or run Set Up This Workspace",
        ),
        ('there is no run yet; start one with: cascade run "TASK"', "there is no run yet"),
        ("The checks were not tried. Run `cascade doctor` to try them.", "The checks were not tried."),
        ("it is not on offer; to apply it anyway: cascade apply r3 --force", "it is not on offer"),
        ("If that edit is wanted, allow it with --allow-edit conftest.py", ""),
        ("give --project in `run`", "give --project in `run`"),
        ("pytest: unknown option --foo; see cascade.toml", "pytest: unknown option --foo; see cascade.toml"),
    ],
)
def test_a_command_becomes_the_editors_own_or_is_left_out(said, shown):
    assert without_commands(said) == shown


def test_no_message_in_the_source_keeps_its_command():
    messages = []
    for file in PACKAGE.rglob("*.py"):
        source = file.read_text(encoding="utf-8")
        if TO_TYPE.search(source) and not NEVER_IN_AN_EDITOR.search(file.relative_to(PACKAGE).as_posix()):
            nodes = list(ast.walk(ast.parse(source)))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            texts = [n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
            messages += [text for text in texts if isinstance(text, str) and TO_TYPE.search(text)]

    assert len(messages) > 5
    assert [text for text in messages if TO_TYPE.search(without_commands(text))] == []


def test_refused_edits_name_the_files_that_a_button_can_allow():
    notes = ("If it is wanted, add --allow-edit 'a b.py' It is protected; add --allow-edit c.py", "flaky")
    assert protected_paths(notes) == ["a b.py", "c.py"]
