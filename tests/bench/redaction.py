"""What is hidden in projects that hold no real secret, and how long that takes.

`python -m tests.bench.redaction [--list] [FOLDER ...]`. With no folder, it fetches Django and click.
`--list` prints each line that changes, with its real text, so that you can judge it.
"""

import argparse
import re
import time
from pathlib import Path

from cascade_lsp.errors import Refused
from cascade_lsp.redaction import hide
from cascade_lsp.workers.agent.source import Source
from cascade_lsp.workspace.private import holds_secrets
from tests.bench.sdists import fetch

PROJECTS = {"django": "5.2.20", "click": "8.5.1"}
PLAIN_SEARCH = re.compile("token|secret|password", re.I)


def sources(root):
    for file in sorted(root.rglob("*")):
        path = file.relative_to(root).as_posix()
        if file.is_file() and not holds_secrets(path) and not path.startswith(".git/"):
            try:
                yield Source(path, file.read_bytes())
            except Refused:
                continue


def measure(root, listed):
    files = lines = changed = seconds = searching = 0
    for source in sources(root):
        real = source.real_text
        started = time.process_time()
        text = source.text
        hidden = time.process_time()
        PLAIN_SEARCH.findall(real)
        seconds, searching = seconds + hidden - started, searching + time.process_time() - hidden
        assert source.rewritten(text) == source.content, f"{source.path} does not come back whole"
        # A file passes `hide` once more on its way to a model.
        pairs = list(zip(real.split("\n"), hide(text).split("\n"), strict=True))
        differing = [(number, old) for number, (old, new) in enumerate(pairs, 1) if old != new]
        for number, line in differing if listed else ():
            print(f"{source.path}:{number}: {line.strip()[:160]!a}")
        files, lines, changed = files + 1, lines + len(pairs), changed + len(differing)
    print(
        f"{root.name}: {changed} of {lines:,} lines changed, in {files:,} files; "
        f"{seconds:.2f} s, {seconds / searching:.1f}x one search for three words"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--list", action="store_true")
    arguments = parser.parse_args()
    for root in arguments.folders or [fetch(*project) for project in PROJECTS.items()]:
        measure(root.resolve(), arguments.list)


if __name__ == "__main__":
    main()
