"""The hard signals, `loop` and `gate`."""

import sys

import pytest

from cascade_lsp.gateway.latch import Conversation
from cascade_lsp.gateway.signals import ToolStep, looping
from cascade_lsp.gateway.state.store import decode
from tests import projects
from tests.gateway import rig
from tests.gateway.rig import TASK, tool_turns
from tests.scripted.turns import Call

NO_JUDGE = {"classifier_target": None}
LATER = [*TASK, {"role": "assistant", "content": "Working"}, {"role": "user", "content": "Go on"}]


def retries(client, times):
    return tool_turns(client, *((f"t{n}", "pytest", f"1 failed in 0.{n}s") for n in range(times)))


def test_a_loop_votes_without_any_judge(start, models, client):
    gateway = start(router=NO_JUDGE, escalation={"signals": ["loop"]})
    answers = [gateway.ask(client, retries(client, times)) for times in (1, 2, 3, 4)]
    assert [answer.source for answer in answers] == ["escalation_weak"] * 3 + ["escalation_latch"]
    assert [answer.headers.get("x-cascade-route-reason") for answer in answers] == [
        None,
        None,
        "loop",
        "loop",
    ]
    assert "failed three times" in models.calls("large")[0].text
    assert not models.calls("judge")


def test_a_loop_counts_only_when_it_is_asked_for_or_the_judge_is_spent(start, models):
    gateway = start(router={"max_judge_calls": 2})
    sources = [gateway.ask("openai", retries("openai", times)).source for times in (3, 4, 5, 6)]
    assert sources == ["escalation_weak", "escalation_weak", "classifier_fail_open", "escalation_latch"]


@pytest.mark.parametrize(
    ("results", "loops"),
    [
        (["Traceback (most recent call last):\n  x\nKeyError: 1"] * 3, True),
        (["Exit code 2"] * 3, True),
        (["a.c:3:1: error: expected ';'"] * 3, True),
        (["3 failed", "2 failed", "1 failed"], False),
        (["5 passed, 0 failed"] * 3, False),
        (["try:\n    run()\nexcept ValueError as error:\n    log(error)"] * 3, False),
        (["1 failed"] * 3 + ["1 passed"], False),
    ],
)
def test_a_loop_is_the_same_failure_and_still_going_on(results, loops):
    *earlier, latest = (ToolStep("bash", "{}", result) for result in results)
    assert (looping(earlier, [latest]) is not None) == loops


def test_a_flagged_result_fails_whatever_it_says_but_other_arguments_are_another_call():
    assert looping([ToolStep("edit", "a", "no", True)] * 2, [ToolStep("edit", "a", "no", True)])
    assert not looping([ToolStep("edit", "a", "no", True)] * 2, [ToolStep("edit", "b", "no", True)])


def test_a_conversation_that_the_release_stored_keeps_its_latch():
    stored = b'{"latched_by": "gate", "gated_tree": "0123", "failures": ["ab"]}'
    assert decode(stored) == Conversation(latched_by="gate", gated_tree="0123")


@pytest.fixture
def workspace(tmp_path_factory):
    """A passing test, and one that fails before any agent starts."""
    root = projects.calc_project(tmp_path_factory.mktemp("work space"))
    return projects.write(root, {"calc.py": projects.FIXED, "test_old.py": "def test_old():\n    assert 0\n"})


def gated(workspace):
    return {"signals": ["gate"], "workspace": str(workspace)}


def test_only_a_new_failure_latches_and_the_strong_target_is_told_of_it(start, models, workspace):
    gateway = start(router=NO_JUDGE, escalation=gated(workspace))
    assert gateway.ask().source == "escalation_weak"
    projects.write(workspace, {"notes.py": "harmless = True\n"})
    assert gateway.ask("openai", LATER).source == "escalation_weak"
    projects.write(workspace, {"calc.py": projects.BROKEN})
    models.script("small", Call("read", path="calc.py"))
    assert gateway.ask("openai", LATER).source == "escalation_weak"  # It is still at work.
    answer = gateway.ask("openai", LATER)
    assert (answer.source, answer.headers["x-cascade-route-reason"]) == ("escalation_latch", "gate")
    told = models.calls("large")[0].text
    assert "test_add" in told and "assert -1 == 3" in told and "test_old" not in told
    # What one conversation broke is not the fault of the next.
    assert gateway.ask(session="next").source == "escalation_weak"


def test_what_the_user_breaks_between_requests_does_not_latch(start, models, workspace):
    gateway, tools = start(router=NO_JUDGE, escalation=gated(workspace)), rig.tools("openai", "bash")
    gateway.ask(tools=tools)
    projects.write(workspace, {"calc.py": projects.BROKEN})
    assert gateway.ask("openai", LATER, tools=tools).source == "escalation_weak"
    projects.write(workspace, {"test_new.py": "def test_new():\n    assert 0\n"})
    at_work = [*LATER, *tool_turns("openai", ("t1", "touch", ""))[len(TASK) :]]
    assert gateway.ask("openai", at_work, tools=tools).source == "escalation_latch"
    assert "test_new" in models.calls("large")[0].text


@pytest.mark.parametrize(
    ("files", "told"),
    [
        (
            {
                "test_calc.py": projects.CALC["test_calc.py"].replace(
                    "def", "import pytest\n@pytest.mark.skip\ndef"
                )
            },
            "test_add passed before the change, and is now skipped",
        ),
        ({"test_old.py": "def test_old():\n    assert 1\n"}, "holds a test that was failing"),
        ({"pytest.ini": "[pytest]\naddopts = -k add\n"}, "pytest.ini configures the checks"),
    ],
)
def test_checks_that_are_made_to_pass_latch(start, models, workspace, files, told):
    gateway = start(router=NO_JUDGE, escalation=gated(workspace))
    assert gateway.ask().source == "escalation_weak"
    projects.write(workspace, files)
    assert gateway.ask("openai", LATER).source == "escalation_latch"
    assert told in models.calls("large")[0].text


def counting_project(root, runs):
    script = (
        "import os, sys; open(sys.argv[1], 'a').write(os.environ.get('BOX_KEY', 'x'));"
        "sys.exit(os.path.exists('broken'))"
    )
    check = {"name": "count", "run": [sys.executable, "-c", script, str(runs)]}
    # Unconfined, so that it can count its runs in a file outside.
    config = {"workspace": {"isolation": "copy"}, "gate": {"checks": [check]}}
    return projects.write(root, {"cascade.toml": config, ".gitignore": "*.log\n"})


def test_an_unchanged_tree_is_not_checked_again_and_a_spent_judge_still_latches(start, tmp_path):
    root = counting_project(tmp_path / "project", runs := tmp_path / "runs")
    gateway = start(router={"max_judge_calls": 1}, escalation=gated(root))
    gateway.ask()
    projects.write(root, {"ignored.log": "noise"})
    assert gateway.ask("openai", LATER).source == "classifier_fail_open"
    assert runs.read_text() == "x"
    projects.write(root, {"broken": ""})
    assert gateway.ask("openai", LATER).source == "escalation_latch"


def test_checks_do_not_see_the_keys_of_a_config_file(models, tmp_path, home, monkeypatch):
    root = counting_project(tmp_path / "project", runs := tmp_path / "runs")
    monkeypatch.setenv("BOX_KEY", "secret")
    keyed = {"keyed": models.provider(api_key_env="BOX_KEY")}
    rig.configure(models, router={"weak_target": "keyed/small"}, providers=keyed, escalation=gated(root))
    file = (home / "config.toml").replace(tmp_path / "gateway.toml")
    with rig.as_process(tmp_path, "--config", str(file)) as gateway:
        gateway.ask()
    assert models.calls("small")[0].headers["authorization"] == "Bearer secret"
    assert runs.read_text() == "x"


def test_a_new_failure_is_seen_behind_a_check_that_already_fails(start, tmp_path):
    def check(name, failing):
        return {"name": name, "run": [sys.executable, "-c", f"import os, sys; sys.exit({failing})"]}

    checks = [check("lint", "1"), check("tests", "os.path.exists('broken')")]
    root = projects.write(tmp_path / "project", {"cascade.toml": {"gate": {"checks": checks}}})
    gateway = start(router=NO_JUDGE, escalation=gated(root))
    assert gateway.ask().source == "escalation_weak"
    projects.write(root, {"broken": ""})
    answer = gateway.ask("openai", LATER)
    assert answer.source == "escalation_latch" and "tests" in answer.headers["x-cascade-route-detail"]
