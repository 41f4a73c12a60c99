"""The ignored files that checks may read although they are not in the snapshot: data, not build output."""

import os
from pathlib import Path

from cascade_lsp.config.settings import WorkspaceSettings
from cascade_lsp.workspace.globs import Globs, LooseGlobs
from cascade_lsp.workspace.ignore import CACHES, TEMPORARY, VERSION_CONTROL
from cascade_lsp.workspace.listing import Listing
from cascade_lsp.workspace.private import holds_secrets

# Built from the user's code, so a check that found it would not be testing the change.
_BUILD_OUTPUT = Globs(
    """
    build/ _build/ .build/ dist/ dist-*/ out/ target/ bin/ obj/ lib/ esm/ cjs/ cmake-build-*/ bazel-* zig-out/
    CMakeFiles/ CMakeCache.txt coverage/ htmlcov/ .nuxt/ .svelte-kit/ .output/ *.egg *.tsbuildinfo *.js *.d.ts
    *.map *.o *.obj *.a *.so *.dylib *.d *.class *.jar *.beam *.pyc
    """.split()  # noqa: SIM905
)


def find(root: Path, listing: Listing, settings: WorkspaceSettings, *, built: bool) -> list[str]:
    """The topmost paths. With `built`, build output is among them."""
    excluded = [glob[1:] for glob in settings.include if glob.startswith("!")]
    withheld = LooseGlobs((*excluded, *settings.private, *settings.keep))

    def is_data(path: str, is_folder: bool) -> bool:
        name = path.rpartition("/")[2]
        if path in listing.dependencies or name in CACHES or name in VERSION_CONTROL:
            return False
        if name.endswith(TEMPORARY) or holds_secrets(path) or withheld.covers(path, is_folder):
            return False
        if is_folder and os.path.exists(root / path / "CACHEDIR.TAG"):
            return False
        return built or not (_BUILD_OUTPUT.decide(name, is_folder) or _is_program(root / path))

    found: list[str] = []
    folders = list(listing.folders)  # Joined by each ignored folder that also holds included files.
    for folder in folders:
        for entry, kind in listing.remembered.get(folder, (0, 0, {}))[2].items():
            if kind not in ("ignored", "searched"):
                continue
            if is_data(path := f"{folder}/{entry}".strip("/"), entry.endswith("/")):
                others = (*listing.files, *listing.dependencies) if kind == "searched" else ()
                (folders if any(other.startswith(f"{path}/") for other in others) else found).append(path)
    return found


def _is_program(path: Path) -> bool:
    return not path.suffix and os.path.isfile(path) and os.access(path, os.X_OK)
