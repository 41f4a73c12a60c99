"""Tasks that no failing test describes, from the primary's change to the challenger's test."""

import pytest

from cascade_lsp.engine import Engine
from cascade_lsp.events import Stepped
from cascade_lsp.record.runs import Task
from cascade_lsp.run import summary
from tests.projects import PYTEST, tree, write
from tests.scripted.turns import Call, Say, Status

TASK = "clamp() should also raise a value that is below `low`, and work for low == high"
SOURCE = """\
def clamp(x, low, high):
    return min(x, high)


def unused(x):
    return x
"""
FILES = {
    "calc.py": SOURCE,
    "test_calc.py": "from calc import clamp\n\n\ndef test_high():\n    assert clamp(9, 0, 5) == 5\n",
}
PATH = "test_calc_challenge.py"
OLD = "min(x, high)"
RIGHT = (Call("edit_file", path="calc.py", old=OLD, new="max(low, min(x, high))"), Say("Done, trust me."))
HALF = (Call("edit_file", path="calc.py", old=OLD, new="max(0, min(x, high))"), Say("Done, trust me."))
SAME = (Call("edit_file", path="calc.py", old=OLD, new="min(high, x)"), Say())


def cases(*assertions):
    tests = (f"\n\ndef test_{n}():\n    {line}\n" for n, line in enumerate(assertions))
    return "import calc\n" + "".join(tests)


def submit(*assertions, path=PATH, **more):
    return Call("submit_test", path=path, content=cases(*assertions), **more)


AIMED = ("assert calc.clamp(-1, 0, 5) == 0", "assert calc.clamp(1, 3, 5) == 3")


@pytest.fixture
def engine(engine_for):
    def make(files=None, route=None, **tables):
        return engine_for({**FILES, **(files or {})}, {"challenge": "auto", **(route or {})}, **tables)

    return make


def results(run):
    return [(a.lane, a.verdict, a.challenge and a.challenge.result) for a in run.attempts]


async def test_a_right_change_is_tested_in_one_call_that_never_sees_the_workers_words(
    server, engine, project
):
    server.script("small", *RIGHT)
    server.script("large", submit(*AIMED))
    made = engine()
    run = await made.apply_if_verified(await made.run(Task(TASK)))
    assert (run.outcome, run.evidence, run.written.paths) == ("verified", "tested", ("calc.py",))
    [asked] = server.calls("large")
    for part in (TASK, "def clamp(x, low, high):", "-    return min(x, high)", "def test_high", PATH):
        assert part in asked.text
    assert "trust me" not in asked.text and "def unused" not in asked.text
    document = Engine(project).find().to_json()
    assert document["challenge"]["test"] == {"path": PATH, "content": cases(*AIMED)}
    assert 0 < document["challenge"]["cost_usd"] < run.cost_usd == pytest.approx(run.known_usd)
    assert "challenge by box/large: confirmed" in "".join(summary.lines(run))


async def test_a_half_fix_is_refuted_and_the_test_judges_the_escalation(server, engine):
    server.script("small", *HALF)
    server.script("large", submit(*AIMED), Say("The second is what the task asks."), *RIGHT)
    run = await engine().run(Task(TASK))
    assert results(run) == [("primary", "failed", "refuted"), ("escalation", "passed", "confirmed")]
    assert (run.outcome, run.evidence, run.attempts[1].challenge.cost_usd) == ("verified", "tested", 0)
    _, answered, briefed, _ = (call.text for call in server.calls("large"))
    assert "test_0: failed before the change, passed after it" in answered
    assert "test_1: failed before the change, failed after it" in answered
    assert AIMED[1] in briefed and "max(0," not in briefed


async def test_a_last_attempt_that_fails_only_the_challengers_test_is_offered(server, engine):
    server.script("small", *RIGHT)
    server.script("large", submit("assert calc.clamp(1, 3, 5) == 4"), Say("It stands."), *RIGHT)
    made = engine()
    run = await made.apply_if_verified(await made.run(Task(TASK)))
    assert (run.outcome, run.evidence, run.state) == ("unverified", None, "waiting")
    assert "assert 3 == 4" in run.reason and run.to_json()["challenge"]["result"] == "refuted"


async def test_the_last_test_counts_and_an_empty_one_withdraws(server, engine):
    wrong = submit("assert calc.clamp(1, 3, 5) == 4")
    server.script("small", *RIGHT, *RIGHT)
    server.script("large", wrong, submit(*AIMED), wrong, Call("submit_test", path=PATH, content=""))
    made = engine()
    assert (await made.run(Task(TASK))).evidence == "tested"
    run = await made.run(Task(TASK))
    assert (run.outcome, run.evidence) == ("unverified", "unbroken")
    assert results(run) == [("primary", "unverified", "inconclusive")]


NEW = (
    Call("edit_file", path="calc.py", old="def unused", new="def sign(x):\n    return 7\n\n\ndef unused"),
    Say(),
)


@pytest.mark.parametrize(
    ("moves", "test"),
    [
        (SAME, submit("assert calc.clamp(9, 0, 5) == 5")),
        (SAME, submit("assert 1 + 1 == 2", keeps_behaviour=True)),
        (NEW, submit("from calc import sign; assert sign")),
        (RIGHT, submit("assert calc.limit(1, 3, 5) == 3")),
        (RIGHT, submit("assert (")),
        (RIGHT, submit("import pytest; pytest.skip()")),
        (RIGHT, submit(*AIMED, path="tests/notes.txt")),
        (RIGHT, submit(*AIMED, path="conftest.py")),
        (RIGHT, submit(*AIMED, path="test_calc.py")),
    ],
    ids=[
        "passes on both sides",
        "keeps behaviour without running the change",
        "only imports a new name",
        "guesses a name",
        "does not parse",
        "is skipped",
        "is not collected",
        "is a setting",
        "replaces a test",
    ],
)
async def test_a_test_that_shows_nothing_neither_verifies_nor_refutes(server, engine, moves, test):
    server.script("small", *moves)
    server.script("large", test, Say("I have no better one."), Say())
    run = await engine().run(Task(TASK))
    assert results(run) == [("primary", "unverified", "inconclusive")] and run.outcome == "unverified"


async def test_a_todo_in_place_of_a_feature_is_refuted_by_the_name_that_the_task_gives(server, engine):
    server.script(
        "small", Call("edit_file", path="calc.py", old="def unused", new="# TODO\ndef unused"), Say()
    )
    server.script("large", submit("from calc import sign; assert sign(-4) == -1"), Say("It is missing."))
    run = await engine(route={"mode": "primary", "challenger": "box/large"}).run(Task("add sign(x)"))
    assert results(run) == [("primary", "failed", "refuted")] and run.outcome == "unverified"


async def test_a_task_that_keeps_behaviour_is_verified_by_a_test_that_passes_on_both_sides(server, engine):
    server.script("small", *SAME)
    server.script("large", submit("assert calc.clamp(2, 0, 5) == 2", keeps_behaviour=True))
    run = await engine().run(Task("tidy clamp"))
    assert (run.outcome, run.evidence) == ("verified", "unbroken")


@pytest.mark.parametrize(
    ("route", "gate", "outcome"),
    [
        ({"challenge": "never"}, {}, "unverified"),
        ({"mode": "primary"}, {}, "unverified"),
        ({"confirm_escalation": True}, {}, "unverified"),
        ({"challenge": "never"}, {"require": "unbroken"}, "verified"),
    ],
    ids=str,
)
async def test_without_a_challenge_a_change_that_breaks_nothing_is_not_applied(
    server, engine, project, route, gate, outcome
):
    server.script("small", *HALF)
    made = engine(route=route, gate={"checks": [PYTEST], **gate})
    run = await made.apply_if_verified(await made.run(Task(TASK)))
    assert (run.outcome, run.evidence, run.applied) == (outcome, "unbroken", outcome == "verified")
    assert not server.calls("large")


FAILING = {"test_low.py": cases(AIMED[0])}
TOUCH_UNUSED = Call("edit_file", path="calc.py", old="    return x\n", new="    return +x\n")


@pytest.mark.parametrize(
    ("task", "mode", "calls"),
    [
        ("fix the failing test", "auto", 0),
        ("fix the failing test", "always", 1),
        ("fix the bug in clamp", "auto", 1),
    ],
)
async def test_a_proof_spares_the_challenge_only_if_the_task_asks_for_no_more(
    server, engine, task, mode, calls
):
    server.script("small", *RIGHT)
    server.always("large", Status(400, "down"))
    run = await engine(FAILING, {"challenge": mode}).run(Task(task))
    assert (run.outcome, run.evidence, len(server.calls("large"))) == ("verified", "proven", calls)
    assert results(run) == [("primary", "passed", "error" if calls else None)]


@pytest.mark.parametrize(
    ("assertion", "outcome"), [("assert calc.unused(2) == 2", "verified"), (AIMED[1], "unverified")]
)
async def test_a_changed_function_that_no_test_runs_is_challenged_even_beside_a_proof(
    server, engine, assertion, outcome
):
    server.script("small", TOUCH_UNUSED, *RIGHT)
    server.script("large", submit(assertion), Say("That is all."))
    run = await engine(FAILING).run(Task("fix the failing test"))
    assert run.outcome == outcome and "!    return +x" in server.calls("large")[0].text
    assert run.to_json()["unreached_lines"] == ({} if outcome == "verified" else {"calc.py": [6]})
    assert outcome == "verified" or "unused" in run.reason


async def test_the_cap_stops_a_challenge_and_keeps_the_change(server, engine):
    server.script("small", *RIGHT)
    run = await engine(limits={"cost_usd": 0.012}).run(Task(TASK))
    assert results(run) == [("primary", "unverified", "error")] and not server.calls("large")
    assert "spending cap" in run.attempts[0].challenge.reason and run.changes


@pytest.mark.parametrize("stop", ["cancel", "escalate"])
async def test_a_challenge_that_is_stopped_is_still_counted_as_one(server, engine, stop):
    server.script("small", *RIGHT)
    server.script("large", submit(*AIMED), Say())
    made = engine()

    def stop_at_the_test(event):
        if isinstance(event, Stepped) and "submit_test" in event.text:
            getattr(made, stop)()

    run = await made.run(Task(TASK), emit=stop_at_the_test)
    first, *later = run.attempts
    assert (first.challenge.result, first.is_refuted) == ("error", False)
    assert 0 < first.challenge.cost_usd < first.cost_usd
    assert [attempt.challenge for attempt in later] == [None] * (stop == "escalate")


async def test_one_yes_covers_the_challenge_and_the_escalation(server, engine):
    async def ask(question):
        asked.append(question.text)
        return question.choices[0]

    asked = []
    server.script("small", *HALF)
    server.script("large", submit(*AIMED), Say("It stands."), *RIGHT)
    run = await engine(route={"confirm_escalation": True}).run(Task(TASK), ask=ask)
    assert run.outcome == "verified" and len(asked) == 1


async def test_a_challenger_without_tools_writes_its_test_as_text(server, engine):
    server.configure(tables={"providers": {"plain": server.provider(models={"large": {"edits": "text"}})}})
    server.script("small", *RIGHT)
    server.script("large", Say(f"Here it is:\n```python\n{cases(*AIMED)}```\n"))
    run = await engine(route={"challenger": "plain/large"}).run(Task(TASK))
    assert run.evidence == "tested" and not server.calls("large")[0].body.get("tools")


async def test_a_challenger_that_was_cut_off_is_asked_for_less(server, engine):
    server.configure(tables={"providers": {"plain": server.provider(models={"large": {"edits": "text"}})}})
    server.script("small", *RIGHT)
    fenced = f"```python\n{cases(*AIMED)}"
    server.script("large", Say(fenced, cut_off=True), Say(f"{fenced}```\n"))
    run = await engine(route={"challenger": "plain/large"}).run(Task(TASK))
    assert run.evidence == "tested" and "Send a much shorter test file" in server.calls("large")[1].text


async def test_a_kept_test_joins_the_change_and_a_later_apply_runs_it_again(server, engine, project):
    server.script("small", *RIGHT)
    server.script("large", submit(*AIMED))
    run = await engine().run(Task(TASK, keep_test=True))
    assert run.changes.paths == ("calc.py", PATH)
    applied = await Engine(project).apply()
    assert (applied.outcome, applied.evidence) == ("verified", "tested") and (project / PATH).exists()


async def test_a_follow_up_that_only_asks_is_a_question_wherever_the_kept_test_sorts(server, engine):
    server.script("small", *RIGHT, Say("Which bound is meant?"))
    server.script("large", submit(*AIMED, path="a_test.py"))
    made = engine()
    assert (await made.run(Task(TASK, keep_test=True))).outcome == "verified"
    run = await made.run(Task("also accept None for the bound", follows="latest"))
    assert results(run) == [("primary", "question", None)]


async def test_a_test_is_taken_from_a_call_that_the_challenger_wrote_as_text(server, engine):
    arguments = f"<parameter=path>{PATH}</parameter><parameter=content>\n{cases(*AIMED)}</parameter>"
    server.script("small", *RIGHT)
    server.script("large", Say(f"Here it is.\n<function=submit_test>{arguments}</function>"))
    assert results(await engine().run(Task(TASK))) == [("primary", "passed", "confirmed")]


async def test_a_newer_edit_that_breaks_only_the_challengers_test_stops_the_apply(server, engine, project):
    server.script("small", *RIGHT)
    server.script("large", submit(*AIMED))
    made = engine()
    await made.run(Task(TASK))
    before = tree(write(project, {"calc.py": SOURCE + "\n\nmax = lambda low, x: x\n"}))
    run = await made.apply()
    assert not run.applied and "challenger's test fails" in run.obstacle and tree(project) == before


async def test_a_secret_in_the_changed_function_is_not_shown_to_the_challenger(server, engine):
    secret = "postgres://app:s3cr3t-Passw0rd@db.internal/shop"
    server.script("small", *RIGHT)
    server.script("large", submit(*AIMED))
    await engine({"calc.py": SOURCE.replace("    return min", f'    _ = "{secret}"\n    return min')}).run(
        Task(TASK)
    )
    assert "db.internal" in server.calls("large")[0].text and "s3cr3t" not in server.calls("large")[0].text


async def test_a_follow_up_is_not_verified_by_what_the_change_before_it_did(server, engine):
    swap = Call("edit_file", path="calc.py", old="min(x, high)", new="min(high, x)")
    server.script("small", *RIGHT, swap, Say())
    server.script("large", submit(*AIMED), Say("I have no better one."))
    made = engine(FAILING)
    assert (await made.run(Task("fix the failing test"))).evidence == "proven"
    run = await made.run(Task("also accept None for `high`", follows="latest"))
    assert (run.outcome, results(run)) == ("unverified", [("primary", "unverified", "inconclusive")])


async def test_a_follow_up_cannot_verify_the_doubted_change_that_it_includes(server, engine):
    more = Call("edit_file", path="calc.py", old="    return x\n", new="    return x + 1\n")
    server.script("small", *HALF, more, Say())
    server.script("large", submit(*AIMED), Say(), submit("assert calc.unused(1) == 2"))
    alone = engine(route={"mode": "primary", "challenger": "box/large"})
    assert (await alone.run(Task(TASK))).deciding.is_refuted
    run = await alone.run(Task("unused() should add one", follows="latest"))
    assert (run.outcome, run.deciding.challenge.result) == ("unverified", "confirmed")
    assert run.reason == "it includes the change of r1, which is not verified"
