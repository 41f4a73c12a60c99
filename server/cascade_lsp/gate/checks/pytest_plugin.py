"""Runs inside the project's own pytest, on whatever Python that has, and reports to the pytest kind.

It imports nothing of Cascade's. It writes one JSON object a line, as things happen, so that a run
that hangs or exits early still says how far it got. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import json
import os
import sys
import time
from types import FunctionType, MethodType, ModuleType
from typing import Any

import pytest

ORDERS = "CASCADE_PYTEST"
_WRAPPERS = (classmethod, staticmethod, MethodType)
FRAMEWORK = ("pytest", "_pytest", "pluggy", "unittest")
_STANDARD = getattr(sys, "stdlib_module_names", ())

if ORDERS in os.environ:  # Tells a pytest that stopped before its report from one that never loaded this.
    open(os.environ[ORDERS] + ".loaded", "wb").close()


class Reporter:
    def __init__(self, config: Any, orders: dict[str, Any]) -> None:
        self.orders, self.rootdir = orders, os.path.realpath(str(config.rootdir))
        self.here = os.path.realpath(os.getcwd())
        inside = [root for root in orders["roots"] if (self.here + os.sep).startswith(root + os.sep)]
        self.root = (inside or orders["roots"])[0]
        self.is_worker = hasattr(config, "workerinput")
        self.out = open(orders["report"], "ab", buffering=0)  # noqa: SIM115
        config.add_cleanup(self.out.close)
        self.only = None if orders["only"] is None else set(orders["only"])
        files = dict.fromkeys(test.partition("::")[0] for test in orders["only"] or ())
        self.files = {path: rank for rank, path in enumerate(files)}
        self.known = None if orders["stop_unless"] is None else set(orders["stop_unless"])
        self.paths: dict[str, str] = {}
        self.session: Any = None
        self.stopped = False
        self.clock = self.collecting = time.perf_counter()
        self.now, self.dumps = time.perf_counter, json.dumps  # tests may replace the modules' own

    def write(self, **record: Any) -> None:
        if not self.is_worker:
            self.write_anywhere(**record)

    def write_anywhere(self, **record: Any) -> None:
        """For what a worker of xdist knows, and does not pass on."""
        self.out.write(self.dumps(record).encode() + b"\n")

    def relative(self, path: str) -> str:
        if path not in self.paths:
            whole = os.path.normpath(os.path.join(self.rootdir, path))
            inside = whole.startswith(self.root + os.sep)
            self.paths[path] = whole[len(self.root) + 1 :].replace(os.sep, "/") if inside else whole
        return self.paths[path]

    def name(self, nodeid: str) -> str:
        path, separator, rest = nodeid.partition("::")
        return self.relative(path) + separator + rest

    def stop_for(self, test: str) -> None:
        if self.known is not None and test not in self.known:
            self.stopped = True
            self.session.config.option.maxfail = 1
            self.session.shouldfail = "stopping at the first new failure"
            distributed = self.session.config.pluginmanager.getplugin("dsession")
            if distributed:
                distributed.shouldstop = self.session.shouldfail

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: Any) -> None:
        self.session = session
        # Any workers have started. A pytest that the tests themselves start must not report to us.
        os.environ.pop(ORDERS, None)
        others = [name for name in os.environ.pop("PYTEST_PLUGINS", "").split(",") if name != __name__]
        if any(others):
            os.environ["PYTEST_PLUGINS"] = ",".join(others)

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
        unwanted = self.only is not None and collection_path.suffix == ".py"
        unwanted = unwanted and collection_path.name != "__init__.py"
        return True if unwanted and self.relative(str(collection_path)) not in self.files else None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self.only is not None:
            # An id that is gone had a changing value in it, so all cases of that test run.
            gone = self.only - {self.name(item.nodeid) for item in items}
            wanted = self.only | {test.partition("[")[0] + "[" for test in gone if "[" in test}
            names = ((item, self.name(item.nodeid)) for item in items)
            cases = ((item, name, name.partition("[")[0]) for item, name in names)
            forms = ((item, {name, test, test + "[", name.partition("::")[0]}) for item, name, test in cases)
            items[:] = [item for item, each in forms if each & wanted]
            items.sort(key=lambda item: self.files[self.name(item.nodeid).partition("::")[0]])
        for item in items if self.orders["lists_only"] else ():
            item.add_marker(pytest.mark.skip)

    def pytest_collection_finish(self) -> None:
        self.write_anywhere(imported=sorted(self.imported()))

    def modules(self) -> dict[str, dict[str, Any]]:
        real = [item for item in list(sys.modules.items()) if issubclass(type(item[1]), ModuleType)]
        # Asked in the usual way, a lazy module would load itself.
        return {name: object.__getattribute__(module, "__dict__") for name, module in real}

    def imported(self) -> set[str]:
        """The project's modules by path, and others by name, less those whose import nothing else can notice.

        Even in the standard library, importing `a.b` gives `a` an attribute.
        """
        found = set()
        for name, names in self.modules().items():
            is_unnoticed = name in _STANDARD or name.startswith((__name__, "_pytest.", "encodings."))
            found.update(self.ours([names.get("__file__")]) or ([] if is_unnoticed else [name]))
        return found

    def pytest_collectstart(self) -> None:
        self.collecting = self.now()

    def pytest_collectreport(self, report: Any) -> None:
        name = self.name(report.nodeid)
        failure = self.failure(report) if report.failed else {}
        self.write(collected=name, outcome=report.outcome, seconds=self.now() - self.collecting, **failure)
        self.collecting = self.now()
        if report.failed:
            self.stop_for(name)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.write(started=self.name(nodeid))
        self.clock = self.now()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self) -> Any:
        if not self.orders["traces_calls"]:
            yield
            return
        codes: set[Any] = set()
        sys.setprofile(lambda frame, event, arg: codes.add(frame.f_code))
        yield
        sys.setprofile(None)
        ours = set(self.ours(list({code.co_filename for code in codes})))
        names = ((self.relative(c.co_filename), getattr(c, "co_qualname", c.co_name)) for c in codes)
        called = [f"{path}::{name}" for path, name in names if path in ours and name != "<module>"]
        self.write_anywhere(called=called)

    def pytest_runtest_logreport(self, report: Any) -> None:
        outcome = "skipped" if hasattr(report, "wasxfail") and report.skipped else report.outcome
        if outcome == "rerun" or (outcome == "passed" and report.when != "call"):
            return
        if hasattr(report, "context") and outcome != "failed":  # a subtest, which speaks only for itself
            return
        name = self.name(report.nodeid)
        failure = self.failure(report) if outcome == "failed" else {}
        self.write(test=name, outcome=outcome, seconds=self.now() - self.clock, **failure)
        if outcome == "failed":
            self.stop_for(name)

    def failure(self, report: Any) -> dict[str, Any]:
        entries = getattr(getattr(report.longrepr, "reprtraceback", None), "reprentries", ())
        crash = getattr(report.longrepr, "reprcrash", None)
        places = [*(getattr(entry, "reprfileloc", None) for entry in entries), crash]
        frames = [(os.path.join(self.here, str(place.path)), place.lineno) for place in places if place]
        line = report.location[1] if report.location else None
        return {
            "message": crash.message[:4000] if crash else "",
            "text": report.longreprtext[-8000:],
            "frames": frames[:20] + frames[20:][-20:],
            "line": None if line is None else line + 1,
        }

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: Any) -> None:
        modules = self.modules().items()
        loaded = [names.get("__file__") for _, names in modules]
        framework = [names for name, names in modules if name.partition(".")[0] in FRAMEWORK]
        hooks = vars(session.config.pluginmanager.hook).values()
        inside = [plug.function for hook in hooks for plug in hook.get_hookimpls()]
        for names in framework:
            for value in list(names.values()):
                inside += vars(value).values() if issubclass(type(value), type) else [value]
        functions = [getattr(v, "__func__", v) if type(v) in _WRAPPERS else v for v in inside]
        meddlers = [value.__code__.co_filename for value in functions if type(value) is FunctionType]
        self.write(ended=True, stopped=self.stopped, loaded=self.ours(loaded), meddlers=self.ours(meddlers))

    def ours(self, files: list[Any]) -> list[str]:
        paths = {self.relative(path) for path in files if isinstance(path, str) and os.path.isabs(path)}
        return sorted(path for path in paths if not os.path.isabs(path) and "site-packages" not in path)


if pytest.__version__.startswith(("5.", "6.")):  # the hook has another form there, and only saves time
    del Reporter.pytest_ignore_collect


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    if ORDERS not in os.environ:
        return
    with open(os.environ[ORDERS], encoding="utf-8") as file:
        reporter = Reporter(config, json.load(file))
    # A project's own -x, --lf or --sw would hide tests, and they would seem to come and go.
    vars(config.option).update(maxfail=0, continue_on_collection_errors=True, lf=False, stepwise=False)
    if getattr(config.option, "tbstyle", "") in ("no", "line", "native"):  # these keep no frames
        config.option.tbstyle = "short"
    config.pluginmanager.register(reporter, "cascade-reporter")
    if reporter.orders["watched"]:
        watcher = __import__(f"{__name__}_watcher").Watcher(reporter, reporter.orders["watched"])
        config.pluginmanager.register(watcher, "cascade-watcher")
    reporter.write(began=True)
