"""The `cascade` command. Only this package prints."""

import gc
import sys

_SERVERS = ("lsp", "gateway")


def main() -> None:
    # Imports and tables of files make many objects and no garbage. Searching them is a tenth of a short run.
    gc.set_threshold(50_000 if sys.argv[1:2] and sys.argv[1] in _SERVERS else 400_000)
    if sys.argv[1:] in (["lsp"], ["lsp", "--stdio"]):
        # An editor is waiting for `initialize`, so skip the argument parser and all that it imports.
        from cascade_lsp.lsp.main import serve

        return serve()
    try:
        from cascade_lsp.cli.app import dispatch

        sys.exit(dispatch(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # Skip garbage collection at exit.
