"""An outside git repository: its commits, and its own checks on any version of its files.

None of this uses the product, so it can be the measure of it.
"""

import hashlib
import itertools
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from tests.bench.journal import Journal

SUITE_SECONDS = 900
CPU_SECONDS = 60
"""A dropped hunk can make an endless loop. A limit on CPU time ends it, and a busy machine does not."""
_TEST = re.compile(r"(^|/)(tests?|spec|__tests__|testdata)/|(^|/)test_[^/]*\.py$|_test\.\w+$|\.(test|spec)\.")
_CODE = re.compile(r"\.(py|go|[cm]?[jt]sx?|rs|java|kt|rb|c|cc|cpp|h)$")
_DOC = re.compile(r"(^|/)(docs?|examples?|benchmarks?|\.github)/|\.(md|rst)$|(^|/)(AUTHORS|README)")
_TOOLING = re.compile(r"(^|/)(\.|dist/|(conftest|noxfile|setup)\.py$)|\.config\.\w+$|\.ini$")
_CHANGELOG = re.compile(r"(^|/)(change(log|s)|history|news)(\.(md|rst|txt))?$", re.IGNORECASE)


def role(path):
    patterns = {"test": _TEST, "changelog": _CHANGELOG, "doc": _DOC, "tooling": _TOOLING, "source": _CODE}
    return next((name for name, pattern in patterns.items() if pattern.search(path)), "other")


@dataclass(frozen=True)
class Commit:
    id: str
    parent: str
    date: str
    message: str
    before: dict
    """The text of each changed file, or None where there is no file."""
    after: dict

    def files(self, *roles):
        return {path: text for path, text in self.after.items() if role(path) in roles}

    @property
    def kind(self):
        """Tests are only added if each old line stays, apart from blank lines and imports."""
        tests = self.files("test")
        if not tests:
            return "source only"
        kept = all(_is_within(_body(self.before[path]), _body(text)) for path, text in tests.items())
        return "only adds tests" if kept else "updates tests"


def _body(text):
    imports = r"^(?:from \S+ )?import (?:\([^)]*\)|\{[^}]*\})?.*$"
    return [line for line in re.sub(imports, "", text or "", flags=re.MULTILINE).splitlines() if line.strip()]


def _is_within(old, new):
    rest = iter(new)
    return all(line in rest for line in old)


class Repository:
    """One project of a benchmark's folder. `register` adds it."""

    def __init__(self, folder, name):
        self.folder, self.name = folder, name
        saved = Journal(folder / "projects.jsonl").rows[name]
        self.path, self.settings = Path(saved["path"]), saved["settings"]
        self.env = {**os.environ, "PATH": os.pathsep.join([*saved["bin"], os.environ["PATH"]])}
        self._suites = Journal(folder / "suites" / f"{name}.jsonl")

    @classmethod
    def register(cls, folder, path, settings, bins=()):
        path, bins = path.resolve(), [str(each.absolute()) for each in bins]
        row = {"id": path.name, "path": str(path), "settings": settings, "bin": bins}
        Journal(folder / "projects.jsonl").add(row)
        return cls(folder, path.name)

    def git(self, *arguments, stdin=None):
        command = ["git", "-C", self.path, "-c", "core.quotePath=false", *arguments]
        return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout

    def tree(self, revision):
        """{path: (mode, blob id)}, without submodules."""
        entries = (
            entry.split(maxsplit=3) for entry in self.git("ls-tree", "-rz", revision).split(b"\0")[:-1]
        )
        return {
            os.fsdecode(path): (mode.decode(), blob.decode())
            for mode, kind, blob, path in entries
            if kind == b"blob"
        }

    def blobs(self, ids):
        output, start = self.git("cat-file", "--batch", stdin="".join(f"{id}\n" for id in ids).encode()), 0
        for _ in ids:
            end = output.index(b"\n", start) + 1
            start = end + int(output[start:end].split()[2]) + 1
            yield output[end : start - 1]

    def commit(self, id):
        """Raises UnicodeDecodeError if it changes a file that no model could write."""
        parent, date, message = self.git("log", "-1", "--format=%P%n%as%n%B", id).decode().split("\n", 2)
        old, new = self.tree(parent), self.tree(id)
        paths = sorted(path for path in old | new if old.get(path, "--")[1] != new.get(path, "--")[1])
        sides = []
        for tree in (old, new):
            present = [path for path in paths if path in tree]
            texts = map(bytes.decode, self.blobs([tree[path][1] for path in present]))
            sides.append(dict.fromkeys(paths) | dict(zip(present, texts, strict=True)))
        return Commit(id, parent, date, message.strip(), *sides)

    def commits(self, roles=("source", "test")):
        """Newest first, those that change a file in each of these roles."""
        log = self.git("log", "--min-parents=1", "--max-parents=1", "--name-only", "--format=%x00%H")
        for id, *paths in (entry.split("\n") for entry in log.decode().split("\0")[1:]):
            if set(roles) <= set(map(role, paths)):
                try:
                    yield self.commit(id)
                except UnicodeDecodeError:
                    continue

    def passes(self, checkout, revision, files=None):
        """Whether the checks pass on that revision with `files` changed. Each answer is kept."""
        key = hashlib.sha256(json.dumps([revision, files or {}, self.settings]).encode()).hexdigest()
        if key not in self._suites.rows:
            checkout.become(revision, files)
            passed = all(self._run(check, checkout.root) for check in self.settings["gate"]["checks"])
            self._suites.add({"id": key, "passed": passed})
        return self._suites.rows[key]["passed"]

    def _run(self, check, root):
        own = os.pathsep.join(str(root / name) for name in (".venv/bin", "node_modules/.bin"))
        env = {
            **self.env,
            "PATH": own + os.pathsep + self.env["PATH"],
            "PYTEST_ADDOPTS": "-xq --tb=no --assert=plain -p no:cacheprovider",
        }
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        command = check["run"] if isinstance(check["run"], str) else shlex.join(check["run"])
        with tempfile.TemporaryDirectory() as tmp:
            process = subprocess.Popen(
                f"ulimit -t {CPU_SECONDS}; " + command.replace("{tmp}", tmp),
                shell=True, cwd=root / check.get("cwd", "."),
                env=env | check.get("env", {}), process_group=0,
                stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            )  # fmt: skip
            try:
                return process.wait(SUITE_SECONDS) == 0
            except subprocess.TimeoutExpired:
                return False
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()


class Checkout:
    """A folder that holds one version after another, with no history to look into.

    It gets the clone's ignored files, which is where installed dependencies are.
    """

    def __init__(self, repository, root):
        self.repository, self.root, self._held = repository, root, {}
        # Bytecode is matched by size and second, so each write gets a second of its own.
        self._clock = itertools.count(int(time.time()) - 10**6)
        ignored = repository.git("ls-files", "-zoi", "--exclude-standard", "--directory").decode()
        root.mkdir(parents=True)
        for name in ignored.split("\0")[:-1]:
            if not re.search(r"cache_*/|\.pyc$", name):
                source, target = repository.path / name, root / name
                target.parent.mkdir(parents=True, exist_ok=True)
                if source.is_dir():
                    shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
                else:
                    shutil.copy2(source, target)

    def become(self, revision, files=None, *, gate=None):
        settings = self.repository.settings
        settings = {**settings, "gate": {**(gate or {}), **settings["gate"]}}
        files = {**(files or {}), "cascade.toml": tomlkit.dumps(settings)}
        wanted = self.repository.tree(revision) | {path: ("text", text) for path, text in files.items()}
        wanted = {path: entry for path, entry in wanted.items() if entry[1] is not None}
        for path, entry in self._held.items():
            if wanted.get(path) != entry:
                (self.root / path).unlink(missing_ok=True)
        new = {path: entry for path, entry in wanted.items() if self._held.get(path) != entry}
        blobs = self.repository.blobs([blob for mode, blob in new.values() if mode != "text"])
        for path, (mode, value) in new.items():
            self._write(self.root / path, mode, value.encode() if mode == "text" else next(blobs))
        self._held = wanted

    def _write(self, file, mode, content):
        file.parent.mkdir(parents=True, exist_ok=True)
        if mode == "120000":
            file.symlink_to(os.fsdecode(content))
            return
        file.write_bytes(content)
        file.chmod(0o755 if mode == "100755" else 0o644)
        os.utime(file, (next(self._clock),) * 2)
