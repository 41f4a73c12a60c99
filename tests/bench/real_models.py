"""Runs real local models on small repair tasks, alone and as a cascade.

    python -m tests.bench.real_models RESULTS.jsonl [--tasks N]

Each result is appended to the file as it is reached, and the same command resumes from there.
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from cascade_lsp.engine import Engine
from cascade_lsp.record.runs import Task
from scripts.local_models import name_of, ollama
from tests.bench.repairs import REPAIRS
from tests.projects import PYTEST, write

SMALL, LARGE = "HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct"
ARMS = {
    "primary alone": ("primary", False),
    "larger model alone": ("escalation", False),
    "cascade": ("cascade", False),
    "unattended cascade": ("cascade", True),
}
# A small model can ramble until its context is full. The longest right answer is under 100 tokens.
MODEL = {"edits": "text", "max_output_tokens": 160}
LIMITS = {"steps": 1}  # One reply an attempt, which keeps the whole to minutes on a CPU.


def passes(source, tests):
    """Whether plain pytest, outside Cascade, passes these tests on this source."""
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), {"repair.py": source, "test_repair.py": tests})
        env = {**os.environ, **PYTEST["env"]}
        try:
            return (
                subprocess.run(PYTEST["run"], cwd=folder, env=env, capture_output=True, timeout=60).returncode
                == 0
            )
        except subprocess.TimeoutExpired:
            return False


async def measure(repair, arm, root, pair):
    mode, unattended = ARMS[arm]
    # The memory is off, so that each task's result stands by itself.
    route = {**pair, "mode": mode, "adaptive": False, "challenge": "never"}
    gate = {"existing_failures": "fix", "checks": [{**PYTEST, "timeout": 30}]}
    files = {"repair.py": repair.source(repair.broken), "test_repair.py": repair.tests(repair.visible)}
    write(root, {**files, "cascade.toml": {"route": route, "limits": LIMITS, "gate": gate}})
    run = await Engine(root).run(Task(repair.task, files=("repair.py",), unattended=unattended))
    if run.outcome == "cancelled":
        raise KeyboardInterrupt
    source = next((change.after for change in run.changes if change.path == "repair.py"), None) or b""
    return {
        "task": repair.name,
        "arm": arm,
        "solved": run.outcome == "verified" and passes(source, repair.tests(repair.hidden)),
        "source": source.decode(errors="replace"),
        **run.to_json(),
    }


def summarise(results):
    print(f"\n{'':20}{'tasks':>6}{'verified':>9}{'rejected':>9}{'solved':>7}{'median s':>9}{'total s':>8}")
    arms = {arm: own for arm in ARMS if (own := [result for result in results if result["arm"] == arm])}
    for arm, own in arms.items():
        verified = sum(result["outcome"] == "verified" for result in own)
        solved, seconds = sum(result["solved"] for result in own), [result["seconds"] for result in own]
        times = f"{statistics.median(seconds):9.1f}{sum(seconds):8.0f}"
        print(f"{arm:20}{len(own):6}{verified:9}{verified - solved:9}{solved:7}{times}")
    print("rejected: verified by the visible tests, and failing the hidden ones. solved: passing both.")

    print(f"\n{'':32}{'attempts':>9}{'errors':>7}{'solved':>7}{'tokens in':>10}{'tokens out':>11}{'s':>7}")
    for arm, own in arms.items():
        for lane in ("primary", "escalation"):
            attempts = [
                attempt for result in own for attempt in result["attempts"] if attempt["lane"] == lane
            ]
            if attempts:
                errors = sum(attempt["verdict"] == "error" for attempt in attempts)
                solved = sum(result["solved"] and result["lane"] == lane for result in own)
                keys = ("input_tokens", "output_tokens", "seconds")
                used = "{:10,}{:11,}{:7.0f}".format(
                    *(sum(attempt[key] for attempt in attempts) for key in keys)
                )
                print(f"{arm:20}{lane:12}{len(attempts):9}{errors:7}{solved:7}{used}")


def read(file):
    """The results so far. A line that a kill cut short is dropped, and so is run again."""
    text = file.read_text(encoding="utf-8") if file.exists() else ""
    whole = text[: text.rfind("\n") + 1]
    if whole != text:
        file.write_text(whole, encoding="utf-8")
    return [json.loads(line) for line in whole.splitlines()]


def run_missing(file, missing):
    with tempfile.TemporaryDirectory() as folder, ollama(SMALL, LARGE) as server:
        os.environ["CASCADE_HOME"] = str(Path(folder, "home"))
        provider = server.provider(models={name_of(model): MODEL for model in (SMALL, LARGE)})
        write(Path(folder, "home"), {"config.toml": {"providers": {"local": provider}}})
        pair = {"primary": f"local/{name_of(SMALL)}", "escalation": f"local/{name_of(LARGE)}"}
        for number, (repair, arm) in enumerate(missing, 1):
            result = asyncio.run(measure(repair, arm, Path(folder, str(number)), pair))
            with file.open("a", encoding="utf-8") as results:
                results.write(json.dumps(result) + "\n")
            said = f"{result['outcome']} on {result['lane']} in {result['seconds']:.0f} s"
            print(f"[{number}/{len(missing)}] {repair.name}, {arm}: {said}", file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("--tasks", type=int, help="only the first N tasks")
    options = parser.parse_args()
    done = {(result["task"], result["arm"]) for result in read(options.results)}
    # Each task gives the arms a new order, so that none always finds the server's prompt cache warm.
    arms = [*ARMS, *ARMS]
    wanted = [
        (repair, arm)
        for number, repair in enumerate(REPAIRS[: options.tasks])
        for arm in arms[number % len(ARMS) :][: len(ARMS)]
    ]
    if missing := [(repair, arm) for repair, arm in wanted if (repair.name, arm) not in done]:
        run_missing(options.results, missing)
    print(f"Primary {SMALL}, larger model {LARGE}, both at q8_0 under Ollama. One sample a task and arm.")
    summarise(read(options.results))


if __name__ == "__main__":
    main()
