"""The engine's words, for an editor with buttons. Its user may have no `cascade` command to type."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cascade_lsp.record.runs import Run

_IN_THE_EDITOR = {
    "`cascade init`": "Set Up This Workspace",
    "`cascade models`": "Choose Models",
    "`cascade gate`": "Run Gate",
    "`cascade run`": "Run Task",
    "`cascade apply`": "Apply",
    "`--mode escalation`": "the `escalation` mode",
    "`--file`": "Write a Task",
    "--continue": "a follow-up",
    "--challenger": "`challenger` under [route]",
    "add --existing-failures ignore": 'set `existing_failures = "ignore"` under [gate]',
}
_COMMANDS = "apply|ask|clean|doctor|gate|init|models|reject|report|run|show|undo|verify|--help"
_FLAGS = "allow-edit|allow-install|attempt|base|keep-test|max-cost|mode|no-apply|same-rows|task"
_TO_TYPE = re.compile(rf"(^|`|: )cascade ({_COMMANDS})\b|(with|add|use|or|give|batch's) `?--({_FLAGS})\b")
_CLAUSE = re.compile(r"(; |, or |, and |, then |(?<=\.)\s+)")
_PROTECTED = re.compile(r"--allow-edit (?:'([^']+)'|(\S+))")
_TITLE_CHARACTERS = 60


def without_commands(text: str) -> str:
    """Names the editor's own command where it has one, and otherwise leaves the advice out."""
    for typed, button in _IN_THE_EDITOR.items():
        text = text.replace(typed, button)
    if not _TO_TYPE.search(text):
        return text
    parts = ["", *_CLAUSE.split(text)]
    clauses = zip(parts[::2], parts[1::2], strict=True)
    kept = [joint + clause for joint, clause in clauses if not _TO_TYPE.search(clause)]
    rest = "".join(kept).strip("; ,")
    return rest + "." if rest and text.endswith(".") and not rest.endswith(".") else rest


def protected_paths(notes: tuple[str, ...]) -> list[str]:
    """The files whose edits the gate refused, and that the user can allow."""
    return list(
        dict.fromkeys(quoted or plain for note in notes for quoted, plain in _PROTECTED.findall(note))
    )


def first_line(text: str) -> str:
    first = text.strip().partition("\n")[0].strip()
    return first if len(first) <= _TITLE_CHARACTERS else first[: _TITLE_CHARACTERS - 1] + "…"


def named(run: "Run") -> str:
    return f'{run.id} "{first_line(run.task.text)}"'
