"""Applies the reply of a model that has no tools: whole files, or search/replace blocks."""

import re
from collections.abc import Sequence

from cascade_lsp.errors import Refused
from cascade_lsp.workers.agent import definitions
from cascade_lsp.workers.agent.context import Shown
from cascade_lsp.workers.agent.draft import Draft
from cascade_lsp.workers.agent.fences import Block, blocks

_MIN_LIKENESS = 0.2
_IN_PARTS = "put the old lines and the new in a block of <<<<<<< SEARCH, =======, >>>>>>> REPLACE"


def apply(reply: str, files: Sequence[Shown], draft: Draft) -> list[str]:
    """Applies what it can, and returns what was wrong with the rest."""
    faults = []
    found = list(blocks(reply, [file.path for file in files]))
    existing = set(draft.paths())
    # New files go first, so that code which moves into one does not count as lost.
    for path, block in sorted(_addressed(found, files), key=lambda edit: edit[0] in existing):
        try:
            if block.fault:
                raise Refused(block.fault)
            if block.replacements:
                _replace(path, block, draft)
            elif path in draft.paths():
                file = next((file for file in files if file.path == path), None)
                _rewrite(path, block, file, draft)
            else:
                draft.write(path, block.body)
        except Refused as refusal:
            faults.append(f"{path}: {refusal}")
    return faults


def _addressed(found: list[Block], files: Sequence[Shown]) -> list[tuple[str, Block]]:
    """Each block with its file. Of the blocks that name none, a file takes only the one most like it."""
    edits, guesses = [], []
    for block in found:
        path = block.path
        if path and all(file.path != path for file in files):
            same_name = [file.path for file in files if file.path.endswith(f"/{path}")]
            path = same_name[0] if len(same_name) == 1 else path
        if path:
            edits.append((path, block))
        elif files:
            likeness, path = max((_likeness(block, file), file.path) for file in files)
            if block.replacements:
                edits.append((path, block))
            elif likeness >= _MIN_LIKENESS:
                guesses.append((likeness, path, block))
    unchanged = {(file.path, file.text.strip()) for file in files}
    edits = [(path, block) for path, block in edits if (path, block.body.strip()) not in unchanged]
    taken = {path for path, _ in edits} | {file.path for file in files if file.read_only}
    for _, path, block in sorted(guesses, key=lambda guess: -guess[0]):
        if path not in taken and (path, block.body.strip()) not in unchanged:
            taken.add(path)
            edits.append((path, block))
    return edits


def _likeness(block: Block, file: Shown) -> float:
    if block.replacements:
        return float(block.replacements[0][0].strip() in file.text)
    ours, theirs = (set(re.findall(r"\w+", text)) for text in (block.body, file.text))
    names = {name for name, _ in definitions.defined(block.body, theirs)}
    redefines = any(definitions.defined(file.text, names))
    return redefines + len(ours & theirs) / (len(ours | theirs) or 1)


def _replace(path: str, block: Block, draft: Draft) -> None:
    with draft.all_or_nothing():  # A refused block is sent again, whole.
        for old, new in block.replacements:
            if old.strip() or path in draft.paths():
                draft.edit(path, old, new)
            else:
                draft.write(path, new)


def _rewrite(path: str, block: Block, file: Shown | None, draft: Draft) -> None:
    """A block may be only the changed part; taken as the whole file, it would delete the rest."""
    if file is None:
        raise Refused(f"you were not shown this file, so you cannot rewrite it; {_IN_PARTS}")
    text = draft.read(path).text
    inner = f"\n{block.fence}"
    if f"\n{text}".count(inner) > f"\n{block.body}".count(inner) and not file.is_part:
        raise Refused(f"a fence in the file ends your block early; fence it with {block.fence[0] * 6}")
    spliced = definitions.splice(text, block.body) if path.endswith(".py") else None
    spliced = None if spliced == text else spliced
    # A Python file that begins with a function, and did not before, has lost its header and imports.
    if spliced and (file.is_part or (definitions.opens(block.body) and not definitions.opens(text))):
        draft.write(path, spliced)
        return
    try:
        if file.is_part:
            raise Refused("you were shown only a part of the file, and the rest would be lost")
        draft.write(path, block.body)
    except Refused as refusal:
        if not spliced:
            raise Refused(f"{refusal}. For an edit, {_IN_PARTS}") from None
        draft.write(path, spliced)
