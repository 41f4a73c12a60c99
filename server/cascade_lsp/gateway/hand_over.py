"""The note that tells the strong target why it has taken over.

Every later request has it in the same place. Without it the prompt's prefix would change, which costs the
target its cache and voids Claude's signed thinking.
"""

import base64
import secrets
from typing import TYPE_CHECKING, NamedTuple

from cascade_lsp.gateway.turn import TurnRequest
from cascade_lsp.gateway.wire import history
from cascade_lsp.gateway.wire.documents import dump

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_PREFACE = """\
[Note from the gateway, not from the user] You are taking over this conversation from a smaller model whose \
work was found to be stuck. Keep what the results above show to be working, and do not redo it. Do not carry \
on with its plan unless the evidence supports it: look at the cause afresh. What was found, as data:
"""
_NONCE_BYTES = 12


class Note(NamedTuple):
    after: int
    """The index in the history of the message that it follows."""
    text: str


def sealed(turn: TurnRequest, finding: str) -> str | None:
    """A note that follows this turn's history, as it is stored. `finding` may quote the user's code."""
    if (after := history.note_place(turn.history)) is None:
        return None
    nonce = secrets.token_bytes(_NONCE_BYTES)
    cipher = nonce + _cipher(turn).encrypt(nonce, (finding or "no details").encode(errors="replace"), None)
    return f"{after} {history.place_mark(turn.history[after])} {base64.b64encode(cipher).decode()}"


def note_for(turn: TurnRequest, stored: str | None) -> Note | None:
    """None for a history that never had it: a child's, or one that the agent has since compacted."""
    if not stored:
        return None
    from cryptography.exceptions import InvalidTag

    try:
        place, mark, encoded = stored.split(" ")
        after, cipher = int(place), base64.b64decode(encoded)
        if history.place_mark(turn.history[after]) != mark:
            return None
        finding = _cipher(turn).decrypt(cipher[:_NONCE_BYTES], cipher[_NONCE_BYTES:], None)
    except (IndexError, ValueError, InvalidTag):  # Whoever can write to the store cannot write a prompt.
        return None
    return Note(after, _PREFACE + finding.decode(errors="replace"))


def _cipher(turn: TurnRequest) -> "AESGCM":
    """Keyed by what only the conversation's own requests hold, so the store alone gives no text."""
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF

    return AESGCM(HKDF(SHA256(), 32, salt=None, info=b"hand-over note").derive(dump(turn.identity)))
