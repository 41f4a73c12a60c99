"""Which kind of scratch copy a mechanism of confinement gets, and where in a slot it lies."""

from collections.abc import Collection
from pathlib import Path

from cascade_lsp.workspace.confinement.mechanism import Mechanism
from cascade_lsp.workspace.isolation import Isolated
from cascade_lsp.workspace.listing import Listing
from cascade_lsp.workspace.redirect import Redirected
from cascade_lsp.workspace.restricted import Restricted
from cascade_lsp.workspace.sandbox import Sandboxed

_SITES: dict[str, type[Isolated]] = {"sandbox": Sandboxed, "restricted": Restricted, "copy": Redirected}


def kind_for(mechanism: Mechanism) -> str:
    """It is part of a slot's name, since one kind cannot use what another has left."""
    return "sandbox" if mechanism.name == "namespaces" else "restricted" if mechanism.name else "copy"


def site_in(
    slot: Path, kind: str, root: Path, top: Path, listing: Listing, secrets: Collection[str]
) -> Isolated:
    # Unless it is mounted in the workspace's place, the repository and its neighbours must fit above it.
    files = slot / "tree" / (root.name if kind == "sandbox" else root.relative_to(top.parent))
    (cache := slot / "cache").mkdir(exist_ok=True)
    return _SITES[kind](
        workspace=root,
        files=files,
        tmp=slot / "tmp",
        cache=cache,
        secrets=secrets,
        slot=slot,
        listing=listing,
        top=top,
    )
