"""A quick check whose runs a test can count and hold up. It reports each `BAD` in the .txt files."""

import sys

from tests.projects import PAIR, write

_PROGRAM = """\
import os, pathlib, sys, time
word, outside = sys.argv[1], pathlib.Path(sys.argv[2])
found = [
    f"{file}:{number}:{line.index(word) + 1}: {line.strip()}"
    for file in sorted(pathlib.Path().rglob("*.txt"))
    for number, line in enumerate(file.read_text(encoding="utf-8-sig").split("\\n"), 1)
    if word in line
]
with open(outside / f"{word}.runs", "a") as runs:
    print(os.getpid(), file=runs)
while (outside / "hold").exists():
    time.sleep(0.02)
sys.stdout.buffer.write("\\n".join(found).encode())
sys.exit(bool(found))
"""


class Finder:
    def __init__(self, root, word="BAD", **keys):
        self._outside, self._word = root.parent, word
        write(root.parent, {"finder.py": _PROGRAM})
        run = [sys.executable, "-S", str(root.parent / "finder.py"), word, str(root.parent)]
        self.check = {"name": word.lower(), "run": run, **keys}

    @property
    def runs(self):
        """The process id of each."""
        file = self._outside / f"{self._word}.runs"
        return [int(line) for line in file.read_text().split()] if file.exists() else []

    def hold(self):
        (self._outside / "hold").touch()

    def release(self):
        (self._outside / "hold").unlink()


def project(root, *checks, files=None, isolation="copy", **gate):
    """Unconfined by default, because a Finder tells the test about its runs through files outside."""
    config = {"route": PAIR, "workspace": {"isolation": isolation}, "gate": {**gate, "checks": list(checks)}}
    return write(root, {"a.txt": "fine\n", **(files or {}), "cascade.toml": config})
