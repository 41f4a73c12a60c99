"""What a model is told and can do in a whole run: instructions, single tests, calls in text, ending early."""

import pytest

from cascade_lsp.record.runs import Task
from tests.moves import FIX, TASK, edit
from tests.scripted.turns import Call, Calls, Say
from tests.workers.agent.test_tools import CART

ALONE = {"mode": "primary"}
DOCS = (
    "<function=write_file><parameter=path>README.md</parameter>"
    "<parameter=content>Adds.</parameter></function>"
)


def results(request):
    return [message["content"] for message in request.body["messages"] if message["role"] == "tool"]


async def test_a_call_in_text_is_run_and_a_broken_one_is_asked_for_again(server, engine_for):
    whole = Say(f"Now the docs.\n<tool_call>{DOCS}</tool_call>")
    server.script("small", FIX[0], Say(f"<tool_call>{DOCS[:50]}"), whole, Say("Both."))
    run = await engine_for(route=ALONE).run(Task(TASK))
    assert run.changes.paths == ("README.md", "calc.py")
    assert "written as text, which was not run" in server.calls()[2].text


async def test_a_full_pass_with_closing_words_needs_no_further_request(server, engine_for):
    finish = Call("run_checks", done="Fixed the sign.")
    server.script(
        "small",
        Calls(edit("a * b"), finish),
        Calls(edit("a + b", "a * b"), edit("x", "absent"), finish),
        Call("run_checks", only=["test_add"], done="Too soon."),
        finish,
    )
    run = await engine_for(route=ALONE).run(Task(TASK))
    assert (run.outcome, len(server.calls())) == ("verified", 4)
    assert run.attempts[0].message == "Fixed the sign."


async def test_only_the_named_tests_run_and_they_are_no_verdict(server, engine_for):
    files = {"test_more.py": "from calc import add\n\ndef test_zero():\n    assert add(5, 0) == 5\n"}
    new = Call("write_file", path="test_new.py", content="def test_fresh():\n    assert 1 == 2\n")
    names = (["test_zero"], "test_calc.py", ["test_new.py::test_fresh"], ["test_absent"])
    server.script("small", Calls(edit("a - b + 0"), new, *(Call("run_checks", only=n) for n in names)))
    run = await engine_for(files, route=ALONE).run(Task(TASK))
    zero, old, fresh, absent = results(server.calls()[1])[2:]
    assert zero == "tests: 1 passed." and run.outcome == "failed"
    assert "test_add" in old and "before your edits too" in old and "test_fresh" not in old
    assert "test_fresh" in fresh and "test_add" not in fresh and "before your edits" not in fresh
    assert absent.startswith("Refused: no test, file of tests or check is called test_absent")


INSTRUCTIONS = {
    "CLAUDE.md": "top-rule",
    "billing/AGENTS.md": "\ufeffbilling-rule\r\n",
    "billing/CLAUDE.md": "shadowed-rule",
    "billing/tax/CLAUDE.md": "tax-rule",
    "billing/tax/vat.py": "RATE = 1\n",
    "shipping/AGENTS.md": "shipping-rule",
}


def rules(request):
    words = ("top", "billing", "shadowed", "tax", "shipping")
    return [word for word in words for _ in range(request.text.count(f"{word}-rule"))]


async def test_a_folders_instructions_come_once_when_a_tool_first_goes_there(server, engine_for):
    server.script("small", *(Call("read_file", path="billing/tax/vat.py", line=n) for n in (1, 2)))
    await engine_for(INSTRUCTIONS, route=ALONE, gate={"checks": []}).run(Task(TASK))
    assert [rules(request) for request in server.calls()[:3]] == [["top"], *[["top", "billing", "tax"]] * 2]


@pytest.mark.parametrize("edits", ["tools", "text"])
async def test_instructions_for_a_folder_that_the_task_names_are_in_the_opening(server, engine_for, edits):
    server.configure(models={"small": {"edits": edits, "price": {"input": 0, "output": 0}}})
    await engine_for(INSTRUCTIONS, route=ALONE, gate={"checks": []}).run(Task("Round up in billing/."))
    assert rules(server.calls()[0]) == ["top", "billing", *["tax"] * (edits == "text")]  # It is shown vat.py.


async def test_the_opening_says_where_names_are_and_outlines_a_long_file(server, engine_for):
    engine = engine_for({"shop/cart.py": CART}, route=ALONE, gate={"checks": []})
    await engine.run(Task("`Cart.total` is wrong, and so is add().", files=("shop/cart.py",)))
    opening = server.calls()[0].body["messages"][-1]["content"]
    assert "shop/cart.py: Cart 6-8\nshop/cart.py: total 7-8\ncalc.py: add 1-2" in opening
    assert "other_9 317-348" in opening and "x += 1" not in opening and "shop/: cart.py" in opening
