"""The demo's own logic, with a scripted pair standing in as the user's."""

import subprocess
import sys

from scripts import demo
from tests.projects import PAIR, tree
from tests.scripted.turns import Call, Say


def test_the_demo_uses_the_users_pair_on_a_copy_and_reports_each_true_outcome(server, home):
    server.configure(tables={"route": {**PAIR, "challenge": "auto"}})
    server.script("small", Call("edit_file", path="geometry.py", old="+", new="*"), Say(), Say(), Say())
    server.script(
        "small", Call("edit_file", path="prices.py", old="- percent", new="- price * percent / 100")
    )
    server.script(
        "large", Say(), Call("edit_file", path="words.py", old="len(text)", new="len(text.split())")
    )
    test = "from prices import discounted\n\n\ndef test_tenth():\n    assert discounted(200, 10) == 180\n"
    server.script("large", Say(), Call("submit_test", path="test_prices_challenge.py", content=test))
    before = tree(demo.EXAMPLE), tree(home)

    argv, repository = [sys.executable, "-m", "scripts.demo"], demo.EXAMPLE.parents[2]
    done = subprocess.run(argv, cwd=repository, capture_output=True, encoding="utf-8")

    assert done.returncode == 0, done.stdout + done.stderr
    rows = [line.split() for line in done.stdout.partition("What happened ===\n")[2].splitlines()]
    assert [(row[0], row[1], " ".join(row[4:])) for row in rows] == [
        ("geometry.py", "verified", "primary passed"),
        ("dates.py", "failed", "primary failed -> escalation failed"),
        ("words.py", "verified", "primary failed -> escalation passed"),
        ("prices.py", "verified", "primary passed (challenge confirmed)"),
    ]
    assert (tree(demo.EXAMPLE), tree(home)) == before
