"""The real `cascade` command, on pipes or on a terminal."""

import json
import os
import select
import subprocess
import sys
import time
from pathlib import Path

CASCADE = str(Path(sys.executable).with_name("cascade"))


def cascade(root, name, *arguments, stdin=b""):
    done = subprocess.run(
        [CASCADE, name, "-C", root, *arguments], input=stdin, capture_output=True, timeout=300
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def as_json(root, name, *arguments, **options):
    done = cascade(root, name, "--json", *arguments, **options)
    return done.returncode, json.loads(done.stdout)


def started(root, name, *arguments):
    argv = [CASCADE, name, "-C", root, *arguments]
    return subprocess.Popen(
        argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


class Terminal:
    def __init__(self, root, name, *arguments, **env):
        self._fd, theirs = os.openpty()
        argv, env = (
            [CASCADE, name, "-C", root, *arguments],
            {**os.environ, "TERM": "xterm", "NO_COLOR": "", **env},
        )
        self.process = subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, env=env)
        os.close(theirs)
        self.seen, self._read_to = b"", 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._fd)

    def expect(self, text):
        deadline = time.monotonic() + 120
        while (at := self.seen.find(text.encode(), self._read_to)) < 0:
            assert time.monotonic() < deadline and self._read(), f"{text!r} is not in {self.seen.decode()}"
        self._read_to = at + len(text.encode())

    def type(self, line):
        os.write(self._fd, f"{line}\n".encode())

    def status(self):
        while self._read():
            pass
        assert b"Traceback" not in self.seen and b"Fatal" not in self.seen, self.seen.decode()
        return self.process.wait(120)

    def _read(self):
        try:
            if select.select([self._fd], [], [], 1)[0]:
                self.seen += (more := os.read(self._fd, 65536))
                return bool(more)
        except OSError:
            return False
        return True
