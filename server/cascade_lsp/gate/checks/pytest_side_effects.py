"""Runs inside the project's pytest, and reports which of the watched tests leave nothing behind.

A test that leaves nothing behind cannot sway the tests after it. Any doubt counts as a side effect,
which costs only time. It imports nothing of Cascade's. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import builtins
import contextvars
import gc
import operator
import os
import pickle
import sys
import tempfile
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import pytest

MAX_OBJECTS = 1_000_000
_LEAVES = {str, bytes, int, float, bool, complex, type(None), range, CodeType, FrameType, BuiltinFunctionType}
_MACHINERY = (
    "_pytest",
    "pytest",
    "pluggy",
    "execnet",
    "xdist",
    "coverage",
    "logging",
    "_io",
    "_abc",
    "weakref",
    "_frozen_importlib_external",
)
"""Their objects change with every test."""
_RUNNER = ("__main__", "cascade_pytest", "pytest_", "sitecustomize")
_STANDARD = os.path.dirname(os.__file__) + os.sep
_BOOKKEEPING = ("__warningregistry__", "__slotnames__")
"""Python itself adds these entries, as warnings are given and objects are copied."""
_ON_PATHS = ("os.mkdir", "os.remove", "os.rmdir", "os.chmod", "os.truncate", "sqlite3.connect")
_BETWEEN_PATHS = ("os.rename", "os.link", "os.symlink")
_STARTS = (
    "subprocess.Popen",
    "os.system",
    "os.fork",
    "os.posix_spawn",
    "os.spawn",
    "_thread.start_new_thread",
)


class Watcher:
    def __init__(self, reporter: Any, watched: dict[str, list[str]]) -> None:
        """`watched` has files of tests, each with the ids in it that need no watching."""
        self.reporter, self.watched = reporter, {path: set(ids) for path, ids in watched.items()}
        self.shared: set[Any] = set()
        self.tests: list[str] = []
        self.before: State | None = None
        self.is_listening = self.went_outside = False
        self.temporary = ""

    def wants(self, item: Any) -> bool:
        name = self.reporter.name(item.nodeid)
        path = name.partition("::")[0]
        return path in self.watched and name not in self.watched[path]

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> None:
        if fixturedef.scope != "function":
            self.shared.add(fixturedef)

    def fixtures(self) -> list[Any]:
        """The values that outlive a test, apart from pytest's own."""
        values = (each.cached_result[0] for each in self.shared if each.cached_result)
        return [v for v in values if type(v) not in _LEAVES and not type(v).__module__.startswith("_pytest")]

    # Outside pytest's own wrappers, which replace functions of `warnings` for each test.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any, nextitem: Any) -> Any:
        if not self.wants(item):
            yield
            return
        if not self.tests:
            self.begin()
        self.tests.append(self.reporter.name(item.nodeid))
        yield
        if nextitem is None or not self.wants(nextitem):
            if nextitem is None or self.is_as_before():
                self.reporter.write_anywhere(harmless=self.tests)
            self.tests, self.before = [], None

    def begin(self) -> None:
        try:
            if not self.is_listening:
                self.temporary = os.path.realpath(tempfile.gettempdir()) + os.sep
                sys.addaudithook(self.on_event)
            self.is_listening, self.went_outside = True, False
            self.before = State(self.reporter, self.fixtures())
        except Exception:
            self.before = None

    def is_as_before(self) -> bool:
        try:
            return self.before is not None and not self.went_outside and self.before.holds(self.fixtures())
        except Exception:
            return False

    def on_event(self, event: str, arguments: Any) -> None:
        if self.before is None:
            return
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if is_write or event in _ON_PATHS or event in _BETWEEN_PATHS:
            # In these, a name may be relative to an open folder, as when a temporary one is removed.
            is_in_folder = event in ("os.remove", "os.rmdir") and arguments[-1] not in (-1, None)
            paths = arguments[: 2 if event in _BETWEEN_PATHS else 1]
            self.went_outside |= not is_in_folder and any(map(self.is_shared, paths))
        elif event in _STARTS:
            self.went_outside = True

    def is_shared(self, path: Any) -> bool:
        """Whether another test could come across this file."""
        try:
            if isinstance(path, int) or path == ":memory:":
                return False
            real = os.path.realpath(os.fsdecode(path))
        except Exception:
            return True
        if "__pycache__" in real or real == os.devnull:
            return False
        top = (real + os.sep)[len(self.temporary) :] if (real + os.sep).startswith(self.temporary) else None
        is_own = top is not None and (not top or top.startswith(("tmp", "pytest-")))
        return real.startswith(self.reporter.root + os.sep) or not is_own


class State:
    """All that the project, its libraries and shared fixtures hold, and the standard library's functions."""

    def __init__(self, reporter: Any, fixtures: list[Any]) -> None:
        self.reporter, self.process = reporter, _process()
        self.modules: dict[str, dict[str, Any]] = reporter.modules()
        self.imported, self.context = reporter.imported(), _context()
        self.own = {name for name, names in self.modules.items() if self.is_followed(name, names)}
        self.fixtures = fixtures
        self.namespaces: list[tuple[Any, dict[str, Any]]] = []
        for name, names in self.modules.items():
            if name not in self.own and not name.startswith(("_pytest", "pluggy")):
                classes = [value for value in list(names.values()) if issubclass(type(value), type)]
                spaces = [names, *(vars(each) for each in classes if vars(each).get("__module__") == name)]
                self.namespaces += [(space, dict(space)) for space in spaces]
        self.contents: list[tuple[Any, list[Any]]] = []
        self.walk([*(self.modules[name] for name in self.own), *self.fixtures])

    def is_followed(self, name: str, names: dict[str, Any]) -> bool:
        file = names.get("__file__")
        if self.reporter.ours([file]):
            return True
        if not isinstance(file, str) or name.partition(".")[0] in _MACHINERY or name.startswith(_RUNNER):
            return False
        return "-packages" in file or not file.startswith(_STANDARD)

    def walk(self, pending: list[Any]) -> None:
        seen = {id(names) for name, names in self.modules.items() if name not in self.own}
        seen.add(id(sys.modules))
        is_followed: dict[type, bool] = dict.fromkeys(_LEAVES, False)
        while pending:
            value = pending.pop()
            kind = type(value)
            if kind not in is_followed:
                is_machinery = str(kind.__module__).partition(".")[0] in _MACHINERY
                is_followed[kind] = not is_machinery and not issubclass(kind, ModuleType)
            if not is_followed[kind] or id(value) in seen:
                continue
            seen.add(id(value))
            if len(seen) > MAX_OBJECTS:
                raise MemoryError
            if not issubclass(kind, type) or vars(value).get("__module__") in self.own:
                self.contents.append((value, _parts(value)))
                pending += self.contents[-1][1]

    def holds(self, fixtures: list[Any]) -> bool:
        now, known = self.reporter.modules(), set(map(id, self.fixtures))
        return (
            _process() == self.process
            and self.reporter.imported() <= self.imported
            and _is_same(_context(), self.context)
            and all(now.get(name) is names for name, names in self.modules.items())
            and all(id(value) in known for value in fixtures)
            and all(_is_same(_parts(value), parts) for value, parts in self.contents)
            and not any(
                space.get(name) is not value and callable(value)
                for space, was in self.namespaces
                for name, value in was.items()
            )
        )


def _context() -> list[Any]:
    return [part for item in contextvars.copy_context().items() for part in item]


def _process() -> tuple[Any, ...]:
    variables = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    return variables, os.getcwd(), list(sys.path), list(sys.meta_path), set(vars(builtins)), _settings()


def _settings() -> tuple[Any, ...]:
    """What the standard library and NumPy keep out of sight for the whole process. Asking imports nothing."""
    decimal, locale, logging, random = map(sys.modules.get, ("decimal", "locale", "logging", "random"))
    context = decimal and decimal.getcontext()
    loggers = [logging.root, *logging.root.manager.loggerDict.values()] if logging else []
    numpy, numpy_random = map(sys.modules.get, ("numpy", "numpy.random"))
    return (
        numpy and numpy.geterr(),
        numpy_random and pickle.dumps(numpy_random.get_state()),
        context and (context.prec, context.rounding, dict(context.traps)),
        locale and locale.setlocale(locale.LC_ALL),
        logging and logging.root.manager.disable,
        {logger.name: logger.level for logger in loggers if getattr(logger, "level", 0)},
        random and random.getstate(),
        sys.getrecursionlimit(),
    )


def _parts(value: Any) -> list[Any]:
    kind = type(value)
    if kind is dict:
        items = (item for item in value.items() if type(item[0]) is not str or item[0] not in _BOOKKEEPING)
        return [part for item in items for part in item]
    if kind is FunctionType:
        return [value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__, value.__dict__]
    if kind is bytearray:
        return list(value)
    return gc.get_referents(value)


def _is_same(one: list[Any], other: list[Any]) -> bool:
    return len(one) == len(other) and all(map(operator.is_, one, other))
