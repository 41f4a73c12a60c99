"""Tells what would stop any model from a model's own mistake. Only the second is worth an escalation."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from cascade_lsp.gate import requirements, roles, source
from cascade_lsp.gate.integrity.protection import Objection
from cascade_lsp.gate.results import Verdict
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.installation import is_list
from cascade_lsp.workspace.scratch import Scratch

_EDIT = (
    r"\b(?:add|adjust|allow|amend|bump|change|configure|correct|create|delete|disable|drop|edit|enable|exclude"
    r"|ignore|increase|lower|modify|move|put|raise|reduce|remove|rename|replace|rewrite|set|switch|turn|update)\b"
)
_NEGATED = re.compile(r"(?:\bnot|n't|\bnever|\bwithout|\bleave)\b[^,;]*", re.I)
_ONLY_A_GOAL = re.compile(r"\b(?:so|until|because|since|to (?:make|pass|satisfy|fix|match))\b.*", re.I)
_TEST_IS_WRONG = re.compile(
    r"\b(?:tests?|assertions?|expectations?|test_\w+(?:\.\w+)?)(?: itself)? (?:is|are) (?:\w+ )?"
    r"(?:wrong|incorrect|outdated|obsolete|stale|out of date)"
    r"|\b(?:adjust|change|correct|delete|drop|edit|remove|rename|rewrite|update) "
    r"(?:(?:the|its|their|that|this|those|these|all|any|and|old|failing|broken|outdated|obsolete|stale) )*"
    r"`?(?:[\w-]+/)*(?:tests?\b(?!-)|assertions?\b|expectations?\b|test_\w+|[\w-]+[._](?:test|spec)\b)",
    re.I,
)
_SETTINGS = re.compile(
    r"\b(?:config\w*|settings?|options?|rules?|markers?|line.length|strict\w*|scripts?)\b", re.I
)
_NOT_A_TOOL = {"config", "tool", "toml", "json", "yaml", "yml", "ini", "cfg", "setup", "options", "scripts"}
_MISSING = re.compile(
    r"No module named '([A-Za-z]\w*)'|Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)(?:/[^']*)?'"
    r"|Failed to resolve import \"((?:@[\w.-]+/)?\w[\w.-]*)"
    r"|Cannot find implementation or library stub for module named \"([A-Za-z]\w*)\""
    r"|no required module provides package ([\w./-]+\w)"
)
_INSTALL_COMMAND = re.compile(
    r"\b(?:pip3?|uv|poetry|npm|pnpm|yarn|conda|cargo|go) (?:pip )?"
    r"(?:install|add|get)(?: -[\w-]+)* @?[\w./-]*\w"
)


def is_asked_for(objection: Objection, task: str) -> bool:
    """Whether the task itself wants this edit. A model that edits the checks to pass them is only wrong."""
    sentences = [_NEGATED.sub("", sentence) for sentence in re.split(r"[.!?]\s|\n", task[:20_000])]
    if "test that was failing" in objection.reason:
        return any(map(_TEST_IS_WRONG.search, sentences))
    name = PurePosixPath(objection.path).name
    named = rf"(?<![\w.-]){re.escape(name)}(?![\w-])"
    keys = " ".join(re.findall(r"changes `([^`]*)`", objection.reason))
    is_setting = keys or roles.is_check_setting(objection.path)
    tools = set(re.findall(r"[a-z]{3,}", (keys or name).lower().replace("rc", ""))) - _NOT_A_TOOL
    for sentence in (_ONLY_A_GOAL.sub("", sentence) for sentence in sentences):
        if re.search(rf"\bfix (?:the )?`?(?:[\w.-]+/)*{named}", sentence, re.I) and not roles.is_test(name):
            return True
        if re.search(_EDIT, sentence, re.I):
            is_about_tool = is_setting and _SETTINGS.search(sentence) and tools & _words(sentence)
            if is_about_tool or re.search(named, sentence, re.I):
                return True
    return False


def missing_packages(verdict: Verdict, changes: ChangeSet, scratch: Scratch) -> list[str]:
    """What the check could not import, and is no part of the project. None if a test fails in another way."""
    said = {finding: f"{finding.message}\n{finding.detail}" for finding in verdict.failures}
    if any(finding.id and not _MISSING.search(text) for finding, text in said.items()):
        return []
    names = dict.fromkeys(map("".join, _MISSING.findall("\n".join([verdict.brief, *said.values()]))))
    paths = (*scratch.files, *changes.paths) if names else ()
    own = {part.partition(".")[0] for path in paths for part in path.split("/")}
    return [name for name in names if name not in own]


def needed(names: Sequence[str], changes: ChangeSet, scratch: Scratch, task: str) -> list[str]:
    """Those that the task or the project calls for. For any other, a better model may find another way."""
    lists = filter(is_list, scratch.files) if names else ()
    declared = " ".join(name for path in lists for name in requirements.names(path, scratch.original(path)))
    written = "\n".join(line for change in changes for line in source.changed_lines(change)[1])

    def is_needed(name: str) -> bool:
        # A package's name often holds its module's: PyYAML, python-dateutil.
        pattern = rf"(?<![a-z0-9])(?:py)?{re.escape(name.lower().replace('_', '-'))}(?![a-z])"
        is_asked = name in written and re.search(pattern, task.lower().replace("_", "-"))
        return bool(is_asked or re.search(pattern, declared))

    return list(filter(is_needed, names))


def install_command(words: str) -> str:
    """The command that a model tells the user to run, if any."""
    return next(iter(_INSTALL_COMMAND.findall(words)), "")[:200]


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]+", text.lower()))
