"""Builds the start of an attempt's conversation, within the model's context."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

from cascade_lsp.errors import Refused
from cascade_lsp.models.messages import estimate_tokens
from cascade_lsp.workers.agent import context, instructions, outline, prompts
from cascade_lsp.workers.agent.draft import Draft
from cascade_lsp.workers.agent.overview import overview
from cascade_lsp.workers.agent.reading import head_and_tail
from cascade_lsp.workers.agent.source import shown
from cascade_lsp.workers.assignment import Assignment, Checks, Failures
from cascade_lsp.workspace.changes import Change

SMALL_MODEL_TOKENS = 8192
_WHOLE_FILE_TOKENS = 1500
_LONG_FILE_LINES = 300


@dataclass(frozen=True)
class Opening:
    system: str
    prompt: str
    files: list[context.Shown]
    told_failures: bool
    locked: frozenset[str] = frozenset()
    """Files that this model was shown as read-only, whatever the gate would allow."""


def with_tools(work: Assignment, draft: Draft, checks: Checks, room: int) -> Opening:
    """Never waits for the baseline: the model can read files meanwhile. Every request repeats all of this."""
    failing = checks.failing_if_known()
    role = prompts.ANSWERING if work.answer_only else prompts.WITH_TOOLS
    system, prompt = _system(role, draft, room), _prompt(work, failing, room)
    outlines = {path: text for path in work.files[: context.MAX_FILES] if (text := _if_long(path, draft))}
    places = [(path, None) for path in work.files if path not in outlines]
    files = context.fit(places, draft, checks.is_protected, tokens=room // 3, whole_tokens=room)
    mark_seen(files, draft)
    parts = (
        prompt,
        *_instructions(work, files, draft, room),
        prompts.filled(prompts.FILES, shown(overview(draft.paths()))),
        prompts.filled(prompts.DEFINED, shown(outline.of_names_in(work.task, draft))),
        head_and_tail(prompts.join(*(prompts.OUTLINE.format(t, p) for p, t in outlines.items())), room // 2),
        prompts.files(files, _open_tests(files, draft, checks)),
    )
    return Opening(system, prompts.join(*parts), files, failing is not None)


def _if_long(path: str, draft: Draft) -> str:
    """The outline of a long file of code. Other text, such as a specification, is given whole."""
    try:
        text = draft.read(path).text
    except Refused:
        return ""
    return shown(outline.outline(path, text)) if text.count("\n") > _LONG_FILE_LINES else ""


def _instructions(work: Assignment, files: list[context.Shown], draft: Draft, room: int) -> list[str]:
    """Those of the folders that the task is known to be about. Others come when a tool gets there."""
    words = re.findall(r"[\w@+./-]{2,200}", work.task[:20_000])
    paths = [
        *work.files,
        *(file.path for file in files),
        *(word.rstrip(".") for word in words if "/" in word),
    ]
    return list(instructions.nested(paths, draft.scratch, room // 8))[: context.MAX_FILES]


async def with_text(work: Assignment, draft: Draft, checks: Checks, room: int, reply: int) -> Opening:
    """Waits for the baseline: this prompt is all that the model will see, and failures point to files."""
    failing = await checks.failing()
    # A small model tends to repeat any test that it is shown, so it gets only the failing lines.
    is_small = room < SMALL_MODEL_TOKENS
    prompt = work.task + prompts.gist(failing.text, work.brief) if is_small else _prompt(work, failing, room)
    tokens = room - estimate_tokens(prompt + _system(prompts.PARTS, draft, room))
    whole = min(_WHOLE_FILE_TOKENS, reply * 2 // 3)

    def choose() -> list[context.Shown]:
        asked = [*((path, None) for path in work.files), *context.named_in(work.task, draft.paths())]
        places = [*asked, *failing.places[:6], *((path, None) for path in work.start.paths)]
        places += context.related(work.task, places, draft, checks.is_protected)
        places += context.upstream(places, draft)
        if is_small:
            places = [place for place in places if place in asked or not checks.is_protected(place[0])]
        # With room to spare, a long file is shown whole, and edited in parts.
        whole_tokens = max(whole, tokens // 8)
        return context.fit(
            places, draft, checks.is_protected, tokens=tokens * 3 // 4, whole_tokens=whole_tokens
        )

    files = await asyncio.to_thread(choose)
    mark_seen(files, draft)
    in_parts = any(f.is_part or estimate_tokens(f.text) > whole for f in files if not f.read_only)
    role = (
        prompts.PARTS
        if in_parts
        else prompts.ONE_FILE
        if is_small and len(files) == 1
        else prompts.WHOLE_FILES
    )
    # A small model hands back the tests that it is shown, and not always whole.
    tests = set() if is_small else _open_tests(files, draft, checks)
    locked = frozenset(file.path for file in files if file.read_only) - tests
    role = f"{role}\n{prompts.TESTS}" if tests else role
    system = _system(prompts.ANSWERING if work.answer_only else role, draft, room)
    facts = head_and_tail(shown(await _looked_up(files, checks)), tokens // 2)
    prompt = prompts.join(
        prompt, *_instructions(work, files, draft, room), facts, prompts.files(files, tests)
    )
    return Opening(system, prompt, files, told_failures=True, locked=locked)


async def _looked_up(files: list[context.Shown], checks: Checks) -> str:
    """What a model with tools could ask about these files, such as the types of a table's columns."""
    lines: list[str] = []
    for lookup, file in product((each for each in checks.lookups if each.takes_files), files):
        with suppress(Refused):
            lines += (await checks.look_up(lookup, file.path)).split("\n")
    return "\n".join(dict.fromkeys(lines))


def _open_tests(files: list[context.Shown], draft: Draft, checks: Checks) -> set[str]:
    """Of the files that belong to the checks, only tests may gain so much as a blank line."""
    originals = {file.path: draft.scratch.original(file.path) for file in files if file.read_only}
    edits = (Change(path, content, (content or b"") + b"\n") for path, content in originals.items())
    return {edit.path for edit in edits if not checks.refusal(edit)}


def mark_seen(files: list[context.Shown], draft: Draft) -> None:
    """A conversation that starts again has seen nothing but these files."""
    draft.seen.clear()
    for file in files:
        source = draft.read(file.path)
        draft.seen.mark_excerpt(source.path, source.text, file.text)


def _system(role: str, draft: Draft, room: int) -> str:
    return prompts.join(role, instructions.at_top(draft.scratch, room // 2))


def _prompt(work: Assignment, failing: Failures | None, room: int) -> str:
    return prompts.join(
        work.task,
        head_and_tail(work.background, room),
        prompts.filled(prompts.FAILING, head_and_tail(failing.text if failing else "", room // 2)),
        prompts.filled(prompts.EARLIER, head_and_tail(work.brief, room // 2)),
    )
