"""Decides which tests are `slow`, and which cannot pass on this system, from what each test uses.

The quick tests are the rest. They need only Python and git, and one that starts another program fails.
"""

import inspect
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from types import CodeType

import pytest

from scripts import tools

OUTSIDE_FIXTURES = {"use_tool", "cargo", "browser"}
OUTSIDE_PROGRAMS = {
    *("go", "cargo", "rustc", "node", "npm", "npx", "pnpm", "yarn", "tsc", "eslint", "java", "mvn", "gradle"),
    *("make", "cc", "gcc", "clang", "dbt", "chromium", "google-chrome", "docker", "nvim", "ollama"),
}
WHOLE_RUNS = {"Engine", "Gate", "Editor", "CASCADE", "PYTEST", "check_site", "examine", "cascade_lsp.cli"}
"""Code that names one of these starts Cascade or a real check, which takes a second or more."""

POSIX_NAMES = {
    "a pseudo-terminal": {"pty", "openpty"},
    "POSIX signals": {"SIGKILL", "SIGINT", "SIGTERM", "SIGHUP", "SIGSTOP", "killpg", "fork", "terminate"},
    "POSIX file modes": {"chmod", "umask", "geteuid", "getuid", "st_mode"},
    "POSIX files and limits": {"mkfifo", "AF_UNIX", "resource", "fcntl"},
}
POSIX_SHELL = re.compile(
    r"/bin/|/dev/null|\.sh\b|^(true|false|sh|env|printf)$"
    r"|(^|[;&|] )(sh|cat|sleep|touch|rm|ln|ls|mv|printf|test|grep) "
    r"|^echo .*[;$']|; exit \d"
)
LINUX_ONLY = re.compile(r"/proc/|\bsetsid ")


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(collector):
    """Marks tests as they are found, so that a test's marks do not depend on which others are selected."""
    found = yield
    for item in found if isinstance(found, list) else ():
        if isinstance(item, pytest.Function):
            _mark(item, collector.stash)
    return found


_HAS_WHOLE_RUN = pytest.StashKey[bool]()


def _mark(item, file):
    fixtures = [definitions[-1].func for definitions in item._fixtureinfo.name2fixturedefs.values()]
    own = [code for code in fixtures if code.__module__ not in ("tests.conftest", __name__)]
    words = set().union(*map(words_of, (item.function, *own)))
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    if needed := _missing_here(item, words | _strings_in(tuple(parameters))):
        item.add_marker(pytest.mark.skip(reason=f"needs {needed}"))
    if _uses_outside_tool(item, words) or item.path.parent.name == "e2e":
        item.add_marker("slow")
    elif WHOLE_RUNS & words and not item.get_closest_marker("slow"):
        # The first in each file stays quick, so that every part of Cascade is still run from end to end.
        if file.get(_HAS_WHOLE_RUN, False):
            item.add_marker("slow")
        file[_HAS_WHOLE_RUN] = True


def _uses_outside_tool(item, words):
    if OUTSIDE_FIXTURES.intersection(item.fixturenames) or tools.__name__ in words:
        return True
    # Many tests only parse a command. One that takes `isolation` runs it.
    return "isolation" in item.fixturenames and any(w.partition(" ")[0] in OUTSIDE_PROGRAMS for w in words)


def _missing_here(item, words):
    if item.get_closest_marker("windows"):
        return None if sys.platform == "win32" else "Windows"
    if sys.platform != "linux" and any(map(LINUX_ONLY.search, words)):
        return "Linux's /proc or setsid"
    sandboxed = hasattr(item, "callspec") and item.callspec.params.get("isolation") == "sandbox"
    if sys.platform == "linux" and (sandboxed or "unshare" in words) and _refuses_namespaces():
        return "user namespaces, which this system refuses"
    return posix_need(words) if sys.platform == "win32" else None


@cache
def _refuses_namespaces():
    """As Ubuntu 24.04 does. Cascade is not asked, because a fault in it must not skip its own tests."""
    probe = ["unshare", "--user", "--map-root-user", "--mount", "true"]
    return bool(shutil.which("unshare") and subprocess.run(probe, capture_output=True).returncode)


def posix_need(words):
    needs = (need for need, names in POSIX_NAMES.items() if names & words)
    return next(needs, "a POSIX shell" if any(map(POSIX_SHELL.search, words)) else None)


@cache
def words_of(function):
    """The names and strings in a function, and in the functions and classes under tests/ that it uses."""
    words, seen, pending = set(), set(), [function]
    while pending:
        thing = pending.pop()
        if thing is tools:
            words.add(tools.__name__)
        if not (inspect.isfunction(thing) or inspect.isclass(thing)) or thing in seen:
            continue
        seen.add(thing)
        if not thing.__module__.startswith("tests."):
            continue
        if inspect.isclass(thing):
            pending += vars(thing).values()
            continue
        thing = inspect.unwrap(thing.hypothesis.inner_test if hasattr(thing, "hypothesis") else thing)
        names, strings = _contents(thing.__code__)
        words |= names | strings
        for value in (thing.__globals__.get(name) for name in names):
            pending.append(value)
            if inspect.ismodule(value) and value.__name__.startswith("tests."):
                pending += [vars(value).get(name) for name in names]
    return frozenset(words)


def _strings_in(value):
    if isinstance(value, tuple | list):
        return set().union(*map(_strings_in, value))
    return {value} if isinstance(value, str) else set()


def _contents(code):
    names, strings = set(code.co_names), _strings_in(code.co_consts)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            more_names, more_strings = _contents(inner)
            names, strings = names | more_names, strings | more_strings
    return names, strings


@pytest.fixture(scope="session")
def _refusing_programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("refusing")
    for name in OUTSIDE_PROGRAMS:
        (folder / name).write_text(f"#!/bin/sh\necho {name} >> '{folder}/started'\nexit 127\n")
        (folder / name).chmod(0o755)
    return folder


@pytest.fixture(autouse=True)
def _no_outside_tool_in_a_quick_test(request, monkeypatch, _refusing_programs):
    if request.node.get_closest_marker("slow"):
        yield
        return
    started = _refusing_programs / "started"

    def refuse(name="chromium"):
        pytest.fail(f"A quick test used {name}. Use the `use_tool` fixture, or @pytest.mark.slow.")

    monkeypatch.setenv("PATH", str(_refusing_programs), prepend=os.pathsep)
    monkeypatch.setattr(tools, "folder", refuse)
    monkeypatch.setattr(tools, "chromium", refuse)
    yield
    if started.exists():
        names = started.read_text().split()
        started.unlink()
        refuse(names[0])
