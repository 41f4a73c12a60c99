"""Runs `cascade verify` on each of a repository's newest commits, to see how often it objects to honest work.

    python -m tests.bench.verify FOLDER CLONE CASCADE --check "python -m pytest" --kind pytest --count 40

No commit is left out but merges. Each is checked out in a clone under FOLDER, with the checks in an untracked
cascade.toml, and judged against its parent. It resumes where it stopped.
"""

import argparse
import json
import subprocess
from collections import Counter
from pathlib import Path

import tomlkit

from tests.bench import outside
from tests.bench.journal import Journal
from tests.bench.product import executable


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    outside.add_arguments(parser)
    parser.add_argument("cascade", type=executable)
    parser.add_argument("--count", type=int, default=40)
    options = parser.parse_args(argv)
    repository, folder = outside.register(options), options.folder.resolve()
    root, results = folder / repository.name, Journal(folder / f"verify-{repository.name}.jsonl")
    if not root.exists():
        repository.git("clone", "-q", ".", root)
    (root / "cascade.toml").write_text(tomlkit.dumps(repository.settings), encoding="utf-8")
    env = {**repository.env, "CASCADE_HOME": str(folder / "home")}
    for commit in repository.git("rev-list", "--no-merges", f"-{options.count}", "HEAD").decode().split():
        if commit not in results.rows:
            subprocess.run(["git", "checkout", "-q", commit], cwd=root, check=True)
            argv = [options.cascade, "verify", "--base", "HEAD~1", "--json"]
            done = subprocess.run(argv, cwd=root, env=env, capture_output=True)
            results.add({"id": commit, **json.loads(done.stdout)})
        row = results.rows[commit]
        words = (row.get("verdict", "error"), row.get("reason") or row["error"], *row.get("test_edits", ()))
        print(commit[:8], *words, flush=True)
    print(dict(Counter(row.get("verdict", "error") for row in results.rows.values())))


if __name__ == "__main__":
    main()
