"""Installs the outside programs that the demo, the tests and the benchmarks drive.

Each tool gets a folder of its own in the user's cache, once: `python -m scripts.tools [NAME...]`.
"""

import asyncio
import hashlib
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock
from platformdirs import user_cache_path

CACHE = Path(os.environ.get("CASCADE_DEV_CACHE") or user_cache_path("cascade-dev"))


@dataclass(frozen=True)
class Tool:
    source: Literal["conda-forge", "pypi", "npm"]
    packages: tuple[str, ...]
    for_tests: bool = True
    refuses_root: bool = False
    """Root must start it as another user, who cannot read root's cache."""


TOOLS = {
    "node": Tool("conda-forge", ("nodejs 22.*",), for_tests=shutil.which("npm") is None),
    "rust": Tool("conda-forge", ("rust",), for_tests=False),
    "ollama": Tool("conda-forge", ("ollama" if sys.platform == "darwin" else "ollama * cpu*",)),
    "llama.cpp": Tool("conda-forge", ("llama.cpp * cpu*",)),
    "valkey": Tool("conda-forge", ("valkey-server",)),
    "go": Tool("conda-forge", ("go-nocgo",)),
    "gradle": Tool("conda-forge", ("gradle 9.*", "openjdk 21.*")),
    "nvim": Tool("conda-forge", ("nvim",)),
    "code-server": Tool("conda-forge", ("code-server",)),
    "helix": Tool("conda-forge", ("helix",), for_tests=False),
    "dbt": Tool("pypi", ("dbt-duckdb", "dbt-core<1.12")),
    "dbt-postgres": Tool("pypi", ("dbt-postgres", "dbt-core<1.12", "sqlfluff")),
    "postgres": Tool("conda-forge", ("postgresql 17.*",), refuses_root=True),
    "poetry": Tool("pypi", ("poetry>=2",)),
    "pytest7": Tool("pypi", ("pytest==7.0.*",)),
    "pytest8": Tool("pypi", ("pytest==8.3.*",)),
    "js": Tool("npm", ("typescript@5", "eslint@9", "vitest@3", "jest@29", "jest-junit@16")),
    "claude-code": Tool("npm", ("@anthropic-ai/claude-code@2.1",)),
    "codex": Tool("npm", ("@openai/codex@0.177",)),
    "opencode": Tool("npm", ("opencode-ai@1.19",)),
    "django": Tool("pypi", ("django==5.2.*",)),
    "aider": Tool("pypi", ("aider-chat==0.86.*",)),
    "litellm": Tool("pypi", ("litellm[proxy]",), for_tests=False),
    "switchyard": Tool("pypi", ("nemo-switchyard",), for_tests=False),
}


def folder(name: str) -> Path:
    """The tool's folder, installed first if it is missing or was made from other packages."""
    tool, target = TOOLS[name], CACHE / name
    if tool.refuses_root and sys.platform == "linux" and os.geteuid() == 0:
        target = Path("/var/cache/cascade-dev", name)
    stamp = target / f".installed-{hashlib.sha256(repr(tool.packages).encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / f"{name}.lock"):
        if not stamp.exists():
            print(f"Installing {name} from {tool.source} into {target}", file=sys.stderr)
            shutil.rmtree(target, ignore_errors=True)
            _install(tool, target)
            stamp.touch()
    return target


def programs(name: str) -> Path:
    """The folder that holds the tool's programs."""
    return folder(name) / ("node_modules/.bin" if TOOLS[name].source == "npm" else "bin")


def chromium() -> str:
    """The browser on PATH. It needs the system's libraries, so it comes from the system's packages."""
    names = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"]
    names += ["/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"]
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "apt.lock"):
        if not any(map(shutil.which, names)) and shutil.which("apt-get"):
            _install_with_apt("chromium", "fonts-liberation")
    for program in filter(None, map(shutil.which, names)):
        return program
    sys.exit("The tests need Chromium or Chrome on PATH. Install it: `sudo apt-get install chromium`.")


def maven_repository() -> Path | None:
    """Debian's repository, so that Maven and Gradle need no network. None on a system without apt."""
    repository = Path("/usr/share/maven-repo")
    plugins = [
        f"org/apache/maven/plugins/maven-{name}-plugin" for name in ("surefire", "compiler", "resources")
    ]

    def is_whole() -> bool:
        has_jars = all((repository / path).is_dir() for path in (*plugins, "junit/junit"))
        return has_jars and all(map(shutil.which, ("mvn", "javac")))

    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "apt.lock"):
        if not is_whole() and shutil.which("apt-get"):
            libraries = (
                "libsurefire-java",
                "libmaven-compiler-plugin-java",
                "libmaven-resources-plugin-java",
            )
            _install_with_apt("maven", "default-jdk-headless", "junit4", *libraries)
    return repository if is_whole() else None


def _install_with_apt(*packages: str) -> None:
    print(f"Installing {packages[0]} with apt-get", file=sys.stderr)
    as_root = () if os.geteuid() == 0 else ("sudo", "--non-interactive")
    apt = (*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet", "--yes")
    with suppress(OSError, subprocess.CalledProcessError):
        _run(*apt, "update")
        _run(*apt, "install", "--no-install-recommends", *packages)


def _install(tool: Tool, target: Path) -> None:
    match tool.source:
        case "conda-forge":
            # In a process of its own: the solver's threads and an event loop do not belong in a test.
            _run(sys.executable, __file__, "--conda", target, *tool.packages)
        case "pypi":
            uv = (sys.executable, "-m", "uv", "--quiet")
            _run(*uv, "venv", "--python", sys.executable, target)
            _run(*uv, "pip", "install", "--compile-bytecode", "--python", target, *tool.packages)
        case "npm":
            target.mkdir()
            if shutil.which("npm") is None:
                os.environ["PATH"] += os.pathsep + str(programs("node"))
            _run("npm", "install", "--silent", "--prefix", target, *tool.packages)


def _run(*argv: str | Path) -> None:
    subprocess.run(argv, check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr.fileno())


async def _install_conda(target: str, packages: list[str]) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, target, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    if sys.argv[1:2] == ["--conda"]:
        asyncio.run(_install_conda(sys.argv[2], sys.argv[3:]))
        os._exit(0)  # The solver's threads can crash an interpreter that is shutting down.
    else:
        for wanted in sys.argv[1:] or [name for name, tool in TOOLS.items() if tool.for_tests]:
            folder(wanted)
        if not sys.argv[1:]:
            chromium()
            maven_repository()
