"""The benchmarks measure what they claim to."""

import json
import subprocess
import sys
import threading

import pytest

from cascade_lsp.config.settings import Route
from cascade_lsp.routing import policy
from tests.bench import exchange, hunks, leak, product, replay
from tests.bench.challenger import Challenger
from tests.bench.journal import Journal
from tests.bench.repairs import REPAIRS
from tests.bench.repository import Commit
from tests.projects import write
from tests.scripted.server import Request


def passes(source, tests):
    names = {}
    exec(source + tests.partition("\n")[2], names)
    try:
        for name in [name for name in names if name.startswith("test_")]:
            names[name]()
    except (AssertionError, ArithmeticError, LookupError):
        return False
    return True


@pytest.mark.parametrize("repair", REPAIRS, ids=lambda repair: repair.name)
def test_a_repair_task_starts_failing_and_its_reference_fix_passes_every_test(repair):
    assert not passes(repair.source(repair.broken), repair.tests(repair.visible))
    assert passes(repair.source(repair.fixed), repair.tests(repair.visible))
    assert passes(repair.source(repair.fixed), repair.tests(repair.hidden))


def test_the_replay_gives_the_overspend_worked_out_by_hand(tmp_path, capsys):
    rows = [f"t{n},r,{model}" for n in range(105) for model in ("cheap,0,0.5", "dear,1,1")]
    file = tmp_path / "outcomes.csv"
    file.write_text("\n".join(["instance_id,repo,model,resolved,cost_usd", *rows]))
    # Five attempts and ten probes at half the price waste 7.5 of 105.
    assert replay.main([str(file)]) == 1
    lines = {line[:20].strip(): line[20:].split() for line in capsys.readouterr().out.splitlines()}
    assert (lines["no memory"][0], lines["Cascade's memory"][0]) == ("50.0%", "7.1%")


def test_a_leak_and_a_challenge_give_the_figures_worked_out_by_hand():
    outcomes = {"cheap": {"a": (True, 1), "b": (False, 1)}, "dear": {"a": (False, 10), "b": (True, 10)}}
    plan = policy.plan(Route(primary="cheap", escalation="dear"))
    leaks = {"cheap": 0.5, "dear": 0}
    assert leak.expect(outcomes, "ab", plan, leak.GateOdds(leaks)) == {
        "solved": 0.75, "wrong primary": 0.25, "cost": 3.5,
    }  # fmt: skip
    # Task a escalates one time in ten, and task b nine times.
    cost = (1 + 2 + 0.1 * 10) + (1 + 0.5 * 2 + 0.9 * (10 + 2))
    assert leak.expect(outcomes, "ab", plan, leak.GateOdds(leaks, 0.8, 0.1, 2)) == pytest.approx(
        {"solved": (0.9 + 0.9 * 0.9) / 2, "wrong primary": 0.05, "cost": cost / 2}
    )


OLD_TEST = "from calc import a\n\ndef test_a():\n    assert a(1) == 1\n"


@pytest.mark.parametrize(
    ("test", "kind"),
    [
        (None, "updates tests"),
        (OLD_TEST.replace("== 1", "== 2"), "updates tests"),
        (OLD_TEST.replace("import a", "import a, b") + "def test_b():\n    assert b()\n", "only adds tests"),
    ],
)
def test_a_commit_is_classed_by_whether_its_old_test_lines_stay(test, kind):
    assert Commit("", "", "", "", {"tests/test_a.py": OLD_TEST}, {"tests/test_a.py": test}).kind == kind


def test_the_scripted_edits_each_match_once_and_give_the_new_text():
    old = "same\n" * 20 + "end"
    text, new = old, "same\n" * 9 + "other\n" + "same\n" * 10 + "end\n"
    for before, after in product.edits(old, new):
        assert text.find(before) == text.rfind(before) >= 0
        text = text.replace(before, after)
    assert text == new


@pytest.mark.skipif(sys.platform == "win32", reason="the benchmark needs a POSIX shell")
def test_a_wrong_change_passes_the_old_tests_and_fails_the_commits_own(tmp_path):
    clone, folder = tmp_path / "calc", tmp_path / "bench"
    source = "a={0}\n\n\n\n\nb={0}\n\n\n\n\nc={0}\n\n\n\n\nd={0}\n"
    check = '. ./calc.py; [ "$a" = "$b" ]'  # A shell reads these files, which is quicker than Python.
    message = "Fix c, which was zero where each caller expects one"
    versions = [
        {"calc.py": source.format(0), "tests/run": check},
        {"calc.py": source.format(1), "tests/run": f"{check} && [ $c = 1 ]", "CHANGELOG.md": "- c is 1\n"},
    ]
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    for files in versions:
        write(clone, files)
        for step in (["init", "-q"], ["add", "-A"], ["commit", "-qm", f"{message}\n\nSigned-off-by: x"]):
            subprocess.run([*git, *step], cwd=clone, check=True)
    for _ in range(2):
        hunks.main(["prepare", str(folder), str(clone), "--check", "sh tests/run"])
    wrong, right = map(json.loads, (folder / "cases.jsonl").read_text().splitlines())
    assert (wrong["wrong"], wrong["files"]) == (True, {"calc.py": source.format(1).replace("c=1", "c=0")})
    assert (right["wrong"], right["files"]) == (False, {"calc.py": source.format(1)})
    assert wrong["task"] == right["task"] == f"{message}\n\n- c is 1"


def test_no_queue_holds_two_changes_of_one_commit():
    cases = [{"commit": str(n), "age": n, "id": (n, k)} for n in range(9) for k in range(2 + n % 2)]
    queues = hunks.deal(cases, 4)
    assert sorted(case["id"] for each in queues for case in each) == [case["id"] for case in cases]
    assert all(len({case["commit"] for case in each}) == len(each) for each in queues)


def test_a_reply_from_a_queue_reaches_the_product_and_can_be_replayed(tmp_path, monkeypatch):
    monkeypatch.setattr(exchange, "POLL_SECONDS", 0.01)
    types = {"path": "string", "content": "string", "keeps_behaviour": "boolean"}
    schema = {"properties": {name: {"type": kind} for name, kind in types.items()}}
    tools = [{"function": {"name": "submit_test", "description": "Submit.", "parameters": schema}}]
    first = [{"role": "user", "content": "the task"}]
    second = [*first, {"role": "assistant", "content": None}, {"role": "tool", "content": "it fails"}]
    requests = [Request("POST", "", {}, json.dumps({"messages": m, "tools": tools})) for m in (first, second)]
    content = '@mark\ndef test():\n    assert "\\n" != ""\n'
    replies = tmp_path / "replies.jsonl"
    challenger = Challenger("secret-case", Journal(replies), tmp_path)
    worker = threading.Thread(target=lambda: list(map(challenger, requests)), daemon=True)
    worker.start()

    shown = exchange.show_next(tmp_path)
    assert "the task" in shown and "submit_test" in shown and "secret-case" not in shown
    with pytest.raises(ValueError, match="@@file is not an argument"):
        exchange.take_reply(tmp_path, "@@call submit_test\n@@file t.py")
    exchange.take_reply(
        tmp_path, f"@@call submit_test\n@@path t.py\n@@keeps_behaviour false\n@@content\n{content}"
    )
    shown = exchange.show_next(tmp_path)
    assert "it fails" in shown and "the task" not in shown
    exchange.take_reply(tmp_path, "Done.")
    worker.join()

    call, last = map(Challenger("secret-case", Journal(replies)), requests)
    assert call.calls[0].arguments == {"path": "t.py", "keeps_behaviour": False, "content": content}
    assert (last.text, last.calls) == ("Done.", ())
