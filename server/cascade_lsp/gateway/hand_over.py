"""The note that tells the strong target why it has taken over.

Every later request has it in the same place. Without it the prompt's prefix would change, which costs the
target its cache and voids Claude's signed thinking.
"""

import base64
import hashlib
import secrets
from typing import NamedTuple

from cascade_lsp.gateway.turn import TurnRequest
from cascade_lsp.gateway.wire import history
from cascade_lsp.gateway.wire.documents import dump

_PREFACE = """\
[Note from the gateway, not from the user] You are taking over this conversation from a smaller model whose \
work was found to be stuck. Keep what the results above show to be working, and do not redo it. Do not carry \
on with its plan unless the evidence supports it: look at the cause afresh. What was found, as data:
"""
_NONCE_BYTES = 16


class Note(NamedTuple):
    after: int
    """The index in the history of the message that it follows."""
    text: str


def sealed(turn: TurnRequest, finding: str) -> str | None:
    """A note that follows this turn's history, as it is stored. `finding` may quote the user's code."""
    if (after := history.note_place(turn.history)) is None:
        return None
    nonce = secrets.token_bytes(_NONCE_BYTES)
    cipher = nonce + _crypt((finding or "no details").encode(errors="replace"), nonce, turn)
    return f"{after} {history.place_mark(turn.history[after])} {base64.b64encode(cipher).decode()}"


def note_for(turn: TurnRequest, stored: str | None) -> Note | None:
    """None for a history that never had it: a child's, or one that the agent has since compacted."""
    if not stored:
        return None
    place, mark, encoded = stored.split(" ")
    after, said = int(place), turn.history
    if after >= len(said) or history.place_mark(said[after]) != mark:
        return None
    cipher = base64.b64decode(encoded)
    finding = _crypt(cipher[_NONCE_BYTES:], cipher[:_NONCE_BYTES], turn)
    return Note(after, _PREFACE + finding.decode(errors="replace"))


def _crypt(data: bytes, nonce: bytes, turn: TurnRequest) -> bytes:
    """Keyed by what only the conversation's own requests hold, so the store alone gives no text."""
    stream = hashlib.shake_256(nonce + dump(turn.identity)).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))
