"""What we read from the user's repositories. Nothing here writes to one."""

import os
import shutil
import subprocess
from functools import cached_property
from pathlib import Path

from cascade_lsp.workspace import disk

LOCATION_VARIABLES = frozenset(
    {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX"}
)
"""Set when Cascade is started from a hook. They would send git to the user's repository from anywhere."""


def text_of(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", "surrogateescape") if file.is_file() else ""
    except OSError:
        return ""


class Repository:
    def __init__(self, top: Path) -> None:
        self.top = top
        # In a submodule or a linked worktree, .git is a file that names the real folder.
        pointer = text_of(top / ".git").removeprefix("gitdir:").strip()
        self.folder = (top / (pointer or ".git")).resolve()
        self.common = (self.folder / text_of(self.folder / "commondir").strip()).resolve()

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        tops = (top for top in (folder, *folder.parents) if os.path.exists(top / ".git"))
        return next(map(cls, tops), None)

    @cached_property
    def tracked(self) -> frozenset[str]:
        """Tracked files and the folders that hold them, as absolute paths with forward slashes."""
        top = self.top.as_posix().rstrip("/")
        paths: set[str] = set()
        for path in self._ask("ls-files", "-z").split("\0"):
            while path and f"{top}/{path}" not in paths:
                paths.add(f"{top}/{path}")
                path = path.rpartition("/")[0]
        return frozenset(paths)

    @cached_property
    def not_checked_out(self) -> tuple[str, ...]:
        """The tracked files that a sparse checkout leaves out, relative to the top."""
        return tuple(row[2:] for row in self._ask("ls-files", "-z", "-t").split("\0") if row.startswith("S "))

    @cached_property
    def excludes(self) -> str:
        """The ignore patterns that are kept outside the tree: the user's, then the repository's."""
        named = self._ask("config", "--path", "core.excludesFile").strip()
        default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
        return text_of(self.top / named if named else default) + "\n" + text_of(self.common / "info/exclude")

    def head(self) -> str:
        """The branch's name, or else the commit's."""
        return (
            self._ask("symbolic-ref", "--quiet", "--short", "HEAD").strip()
            or text_of(self.folder / "HEAD")[:12]
        )

    def stamp(self) -> tuple[int, ...]:
        """Changes with a commit, a checkout, a new tag or a change to the index."""
        own = (self.folder / name for name in (".", "HEAD", "index", "logs/HEAD"))
        shared = (self.common / name for name in ("config", "packed-refs", "refs/heads", "refs/tags"))
        return tuple(map(disk.signature_of, (*own, *shared)))

    def imitate(self, target: Path) -> None:
        """Makes a .git folder with this one's refs and index, which borrows its objects."""
        for folder in ("objects/info", "refs/heads", "refs/tags", "info"):
            (target / folder).mkdir(parents=True)
        own = [self.folder / "index", *self.folder.glob("sharedindex.*")]
        for file in (*own, self.common / "shallow", self.common / "info/exclude"):
            if file.is_file():
                shutil.copyfile(file, target / file.relative_to(self.folder if file in own else self.common))
        refs = self._ask("for-each-ref", "--format=%(objectname) %(refname)")
        branch = self._ask("symbolic-ref", "--quiet", "HEAD")
        included = (self.common / "config").as_posix().replace('"', '\\"')
        config = f'[include]\npath = "{included}"\n[core]\nbare = false\nfsmonitor = false\n'
        if refs.find(" ") == 64:
            config += "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
        files = {
            "HEAD": f"ref: {branch}" if branch else self._ask("rev-parse", "HEAD"),
            "packed-refs": refs,
            "config": config,
            "objects/info/alternates": (self.common / "objects").as_posix() + "\n",
        }
        for name, text in files.items():
            (target / name).write_bytes(os.fsencode(text))

    def _ask(self, *arguments: str) -> str:
        """Git's answer; empty where git is missing or does not accept the repository."""
        env = {name: value for name, value in os.environ.items() if name not in LOCATION_VARIABLES}
        argv = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
        try:
            done = subprocess.run(argv, cwd=self.top, env=env, stdin=subprocess.DEVNULL, capture_output=True)
        except OSError:
            return ""
        return os.fsdecode(done.stdout) if done.returncode == 0 else ""
