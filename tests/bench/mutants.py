"""Breaks click one line at a time, and hands each mutant to the gate as an attempt.

    python -m tests.bench.mutants [--count 100] [--seed 0] [--isolation copy]

Every mutant that click's plain test command catches must be `failed`. The plain command runs on each
mutant that the gate let through. With --audit it also runs on the others, to count false alarms.
"""

import argparse
import ast
import asyncio
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from cascade_lsp.config.settings import GateSettings, WorkspaceSettings
from cascade_lsp.gate.gate import Gate
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.scratch import lease
from tests.bench.row import Row, show
from tests.bench.sdists import fetch

CLICK = "8.5.1"
COMMAND = [sys.executable, "-m", "pytest"]
ENV = {"PYTHONPATH": "src", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
TIMEOUT = 180  # some mutants hang; a busy machine must not look like one
OPPOSITES = {ast.Eq: ast.NotEq, ast.Is: ast.IsNot, ast.In: ast.NotIn, ast.Lt: ast.GtE, ast.Gt: ast.LtE}
OPPOSITES |= {ast.And: ast.Or, ast.Add: ast.Sub}
OPPOSITES |= {after: before for before, after in OPPOSITES.items()}


def mutated(node):
    """The expression with its sense changed, or None."""
    match node:
        case ast.Compare(ops=[op]) if type(op) in OPPOSITES:
            return ast.Compare(node.left, [OPPOSITES[type(op)]()], node.comparators)
        case ast.BoolOp(op=op):
            return ast.BoolOp(OPPOSITES[type(op)](), node.values)
        case ast.BinOp(op=op) if type(op) in OPPOSITES:
            return ast.BinOp(node.left, OPPOSITES[type(op)](), node.right)
        case ast.UnaryOp(op=ast.Not()):
            return node.operand
        case ast.Constant(value=bool(value)):
            return ast.Constant(not value)
        case ast.Constant(value=int(value)):
            return ast.Constant(value + 1)
    return None


def mutants(root, files, count, seed):
    """Each is on a different line, drawn evenly from all the lines that can be mutated."""
    by_line = {}
    for file in files:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if (new := mutated(node)) and node.lineno == node.end_lineno:
                by_line.setdefault((file, node.lineno), (node, new))
    for file, number in random.Random(seed).sample(sorted(by_line), count):
        (node, new), lines = by_line[file, number], file.read_bytes().splitlines(keepends=True)
        line = lines[number - 1]
        lines[number - 1] = (
            line[: node.col_offset] + f"({ast.unparse(new)})".encode() + line[node.end_col_offset :]
        )
        yield number, Change(file.relative_to(root).as_posix(), file.read_bytes(), b"".join(lines))


def plain(root, change=None, *options):
    """Whether the plain command passes, and its seconds, in a tree that Cascade never touches."""
    if change:
        put(root, change.path, change.after)
    started = time.perf_counter()
    try:
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        passed = not subprocess.call(
            [*COMMAND, *options], cwd=root, env=os.environ | ENV, timeout=TIMEOUT, **quiet
        )
    except subprocess.TimeoutExpired:
        passed = False
    seconds = time.perf_counter() - started
    if change:
        put(root, change.path, change.before)
    return passed, seconds


def put(root, path, content):
    file = root / path
    file.write_bytes(content)
    for compiled in file.parent.glob(f"__pycache__/{file.stem}.*"):
        compiled.unlink()


async def measure(folder, count, seed, isolation, audit):
    root, bare = (shutil.copytree(fetch("click", CLICK), folder / name) for name in ("gated", "bare"))
    if not plain(bare)[0]:
        sys.exit("click's own tests do not pass here, so there is nothing to measure")
    settings = GateSettings(
        checks=[{"name": "tests", "kind": "pytest", "run": COMMAND, "env": ENV, "timeout": TIMEOUT}]
    )
    counts, to_fail, suite = Counter(), [], []
    for turn, (line, change) in enumerate(mutants(root, sorted(root.glob("src/**/*.py")), count, seed)):
        # A gate for each, as a run has: nothing learnt from one mutant points at the next one's tests.
        async with lease(root, WorkspaceSettings(isolation=isolation), secrets=()) as scratch:
            gate = Gate(settings, scratch)
            if (await gate.baseline()).verdict != "passed":
                sys.exit("click's own tests do not pass in the scratch copy")
            started = time.perf_counter()
            verdict = await gate.judge(ChangeSet((change,)), existing="fix")
            seconds = time.perf_counter() - started
        counts[verdict.status] += 1
        if verdict.status == "failed":
            to_fail.append(seconds)
            counts["false alarms"] += audit and plain(bare, change, "-x")[0]
        else:
            counts["missed"] += not plain(bare, change)[0]
        if turn % 20 == 0:  # spread through the run, so that both figures meet the same load
            suite.append(plain(bare)[1])
        print(f"{turn + 1} ({counts['missed']} missed)", end="  ", file=sys.stderr)
        print(f"{change.path}:{line}  {verdict.status}  {seconds:.2f} s  {verdict.reason}", file=sys.stderr)
    return counts, to_fail, suite


def _measured(count, seed=0, isolation="auto", audit=False):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CASCADE_HOME"] = str(Path(folder, "home"))
        return asyncio.run(measure(Path(folder), count, seed, isolation, audit))


def _speed(to_fail, suite):
    whole, median = statistics.median(suite), statistics.median(to_fail)
    quick = f"{sum(seconds <= whole / 3 for seconds in to_fail)} of {len(to_fail)} within a third"
    figure = f"{median:.2f} s against {whole:.2f} s: {median / whole:.2f}; {quick}"
    return Row("a failing attempt on click: a third of the full suite", figure, median <= whole / 3)


def rows():
    counts, to_fail, suite = _measured(21)
    figure = f"{counts['failed']} failed, {counts['missed']} missed"
    sound = Row("21 mutants of click: each that its tests catch is failed", figure, not counts["missed"])
    return [sound, _speed(to_fail, suite)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--isolation", default="auto")
    parser.add_argument("--audit", action="store_true", help="also run the plain command on failed mutants")
    options = parser.parse_args()
    counts, to_fail, suite = _measured(options.count, options.seed, options.isolation, options.audit)
    print(f"click {CLICK}, {options.count} mutants")
    print(f"failed {counts['failed']}, verified {counts['passed']}, unverified {counts['unverified']}")
    print(f"caught by the plain command, and not failed by the gate: {counts['missed']}")
    if options.audit:
        print(f"failed by the gate, and not caught by the plain command: {counts['false alarms']}")
    if to_fail:
        show([_speed(to_fail, suite)])
    sys.exit(1 if counts["missed"] else 0)


if __name__ == "__main__":
    main()
