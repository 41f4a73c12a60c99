"""Runs in the project's own Python: `collector.py ANSWER ARGUMENTS...` loads the tests and runs none.

ARGUMENTS are those that the check gives to Python. It imports nothing of Cascade's.
"""

from __future__ import annotations

import json
import os
import runpy
import sys
from importlib import import_module
from typing import Any

files: list[str] = []
"""One entry for each test."""
errors: list[str] = []


class PytestPlugin:
    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            errors.append(report.longreprtext)

    def pytest_collection_finish(self, session: Any) -> None:
        files.extend(str(getattr(item, "path", None) or item.fspath) for item in session.items)


class DjangoRunner:
    def __init__(self, **options: Any) -> None:
        settings = import_module("django.conf").settings
        self.runner = import_module("django.test.utils").get_runner(settings)(**{**options, "parallel": 0})

    def run_tests(self, labels: Any) -> int:
        add_suite(self.runner.build_suite(labels))
        return 0


def add_suite(suite: Any) -> None:
    for test in suite:
        if hasattr(test, "_tests"):
            add_suite(test)
        elif type(test).__name__ == "_FailedTest":
            errors.append(str(test._exception))
        else:
            files.append(getattr(sys.modules.get(type(test).__module__), "__file__", None) or "")


def collect(arguments: list[str]) -> None:
    is_module = arguments[0] == "-m"
    program, *rest = arguments[is_module:]
    sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.abspath(program))
    if program == "pytest":
        status = import_module("pytest").main([*rest, "--collect-only", "-q"], plugins=[PytestPlugin()])
        if status not in (0, 5) and not errors:  # 5: there are no tests
            sys.exit(status)
    elif program == "unittest":
        main = import_module("unittest").TestProgram
        main.runTests = lambda self: add_suite(self.test)
        main(module=None, argv=["unittest", *rest])
    else:
        sys.modules["cascade_collector"] = sys.modules[__name__]
        sys.argv = [program, *rest, "--testrunner=cascade_collector.DjangoRunner"]
        (runpy.run_module if is_module else runpy.run_path)(program, run_name="__main__")


if __name__ == "__main__":
    answer, here = sys.argv[1], os.getcwd()
    collect(sys.argv[2:])
    paths = [os.path.realpath(os.path.join(here, file)) for file in files]
    with open(answer, "w", encoding="utf-8") as out:
        json.dump({"files": paths, "errors": errors}, out)
