"""The side bar in real VS Code. Each test leaves screenshots in its temporary folder."""

import re
import subprocess

import pytest

from tests.e2e.shop import DISCOUNT, MENDED, PRICES, TESTS, THRESHOLD
from tests.e2e.vscode import NAMED_SERVER, until, vscode
from tests.projects import PAIR, PYTEST, write
from tests.scripted.turns import Call, Calls, Hang, Say

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

SETTINGS = {**NAMED_SERVER, "cascade.gateOnSave": False, "cascade.adaptive": False}
FIX = Calls(THRESHOLD, DISCOUNT)


def shop(root, **route):
    gate = {"existing_failures": "fix", "checks": [PYTEST]}
    config = {"route": {**PAIR, **route}, "gate": gate}
    return write(root, {"prices.py": PRICES, "test_prices.py": TESTS, "cascade.toml": config})


def test_a_reload_at_each_phase_shows_the_same_runs_and_the_same_waiting_change(
    browser, package, server, tmp_path
):
    root = shop(tmp_path / "shop")
    stuck, notes = Hang(), Call("write_file", path="docs/notes.md", content="Ten or more.\n")
    server.script(
        "small", Calls(THRESHOLD, DISCOUNT, notes), Say(), Call("read_file", path="prices.py"), stuck
    )

    with vscode(browser, package, tmp_path / "vscode", root, settings=SETTINGS) as window:
        page, diff = window.page, window.page.locator(".multiDiffEditor")

        def reload_shows(*runs):
            window.reload()
            for run in runs:
                window.side_row(run).wait_for()
            assert window.side_bar.locator('[aria-level="1"]').count() == len(runs)

        window.sees(window.status, "box/small → box/large")
        window.open("prices.py")
        window.command("Cascade: Write a Task")
        window.sees(page.locator(".tab.active"), "Cascade Task.md")
        window.editor.click()
        page.keyboard.insert_text("Fix the bulk discount\nAnd say in the docs when it starts.")
        window.side_row("prices.py").wait_for()
        page.screenshot(path=tmp_path / "task.png")
        window.press("prices.py", "Leave Out")
        window.side_row("prices.py").wait_for(state="hidden")
        window.side_row("Send").click()
        window.sees(diff, "total *= 1 - BULK_DISCOUNT")
        assert "And say in the docs when it starts" in server.calls("small")[0].text

        reload_shows("to review · r1")
        window.sees(window.status, re.compile(r"verified.* · review"))

        window.press("to review · r1", "Follow Up")
        window.answer("Follow Up on r1", "Round half up")
        window.side_row("read_file prices.py").wait_for()
        page.screenshot(path=tmp_path / "working.png")
        reload_shows("cut short · r2", "to review · r1")
        window.sees(window.status, "review")
        page.screenshot(path=tmp_path / "reloaded.png")
        window.side_row("2 files").click()
        window.sees(diff, "total *= 1 - BULK_DISCOUNT")
        page.locator(".editor-actions").get_by_label("Apply Change").click()
        until(lambda: (root / "prices.py").read_text() == MENDED)
        window.notice('applied r1 "Fix the bulk discount"')

        reload_shows("cut short · r2", "applied · r1")
        window.press("applied · r1", "Undo Change")
        until(lambda: (root / "prices.py").read_text() == PRICES and not (root / "docs").exists())

        reload_shows("cut short · r2", "undone · r1")
        window.command("Cascade: Apply Change")
        window.notice("no change awaits review")
        assert (root / "prices.py").read_text() == PRICES


def test_each_run_opens_into_its_route(browser, package, server, tmp_path):
    root = shop(tmp_path / "shop")
    guard = Call(
        "edit_file",
        path="prices.py",
        old="    total = unit",
        new="    if quantity < 0:\n        raise ValueError(quantity)\n    total = unit",
    )
    only_ten = Call("edit_file", path="prices.py", old="quantity > BULK", new="quantity == BULK")
    challenge = Call(
        "submit_test", path="test_prices_challenge.py", content=TESTS.replace("10) == 17.00", "20) == 34.00")
    )
    flat = Call("edit_file", path="prices.py", old="-= BULK_DISCOUNT", new="-= 10 * BULK_DISCOUNT")

    with vscode(browser, package, tmp_path / "vscode", root, settings=SETTINGS) as window:
        page, diff = window.page, window.page.locator(".monaco-diff-editor .editor.modified")

        def run(task, state):
            window.command("Cascade: Run Task")
            window.answer("Run Task", task)
            window.side_row(state).wait_for()

        window.sees(window.status, "box/small → box/large")
        window.command("Cascade: Show Runs")
        window.sees(window.side_bar, "Run Task")

        # A pass, while the user types in the terminal.
        server.script("small", typing := Hang(FIX), Say("Ten of a kind now get 15% off."))
        run("Fix the discount in line_total", "running · r1")
        window.command("Terminal: Create New Terminal")
        page.locator(".xterm.focus").wait_for()
        typing.release()
        window.sees(diff, "total *= 1 - BULK_DISCOUNT")
        window.side_row("Verified: proven").wait_for()
        assert page.locator(".xterm.focus").count() == 1
        window.command("Terminal: Kill All Terminals")
        window.pictures(tmp_path / "pass")
        window.press("to review · r1", "Discard Change")
        window.side_row("discarded · r1").wait_for()

        # A double failure.
        server.script("small", THRESHOLD, Say())
        server.script("large", Calls(THRESHOLD, flat), Say("The discount is now 1.50."))
        run("Fix the failing test", "failed · r2")
        window.notice(re.compile(r'r2 "Fix the failing test".*test_ten_of_a_kind.*assert 18\.5 == 17\.0'))
        window.side_row("assert 19.85 == 17.0").click()
        window.sees(page.locator(".tab.active"), "test_prices.py")
        window.sees(page.locator('[id="status.editor.selection"]'), "Ln 9")
        window.side_row("Diff").click()
        window.sees(page.locator(".tab.active"), "Cascade r2, attempt 1")
        assert page.locator(".editor-actions").get_by_label("Apply Change").count() == 0
        window.pictures(tmp_path / "double-failure")

        # An escalation, with a line that no test runs.
        server.script("small", THRESHOLD, Say("The threshold was off by one."))
        server.script(
            "large", Calls(THRESHOLD, DISCOUNT, guard), Say("The discount is a rate, not an amount.")
        )
        run("Fix line_total for bulk orders", "to review · r3")
        window.side_row("1 line that no test ran").wait_for()
        window.sees(diff, "raise ValueError")
        until(lambda: window.marks() == ["no test ran this line"])
        window.pictures(tmp_path / "escalation")
        window.press("to review · r3", "Discard Change")
        window.side_row("discarded · r3").wait_for()

        # A change that the challenger refutes.
        shop(root, challenge="always")
        server.script("small", Calls(only_ten, DISCOUNT), Say())
        server.script("large", challenge, Say(), FIX, Say())
        run("Make line_total give 15% off from ten", "to review · r4")
        window.side_row("Challenge: refuted").wait_for()
        window.side_row(re.compile(r"^\s*test_prices_challenge\.py")).click()
        window.sees(window.editor, "line_total(2.00, 20) == 34.00")
        window.pictures(tmp_path / "refuted")

        server.script("small", Say("In line_total, to two places."))
        window.command("Cascade: Ask")
        window.answer("Ask", "Where is a total rounded?")
        window.sees(page.locator(".editor-group-container").last, "In line_total, to two places.")


def test_a_redone_change_to_a_test_takes_its_own_yes_and_the_tree_is_verified(
    browser, package, server, tmp_path
):
    root = shop(tmp_path / "shop")
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run([*git, *words], cwd=root, check=True)
    smaller = Call("edit_file", path="test_prices.py", old="2.50, 4) == 10.00", new="2.50, 2) == 5.00")
    server.script("small", FIX, Say())
    server.script("large", Calls(THRESHOLD, DISCOUNT, smaller), Say())

    with vscode(browser, package, tmp_path / "vscode", root, settings=SETTINGS) as window:
        dialog = window.page.get_by_role("dialog").filter(has_text="existing tests")
        window.sees(window.status, "box/small → box/large")
        window.command("Cascade: Run Task")
        window.answer("Run Task", "Fix line_total")
        window.notice('r1 "Fix line_total"').get_by_role("button", name="Show Run").click()
        window.press("to review · r1", "Reject and Redo with Frontier")
        window.answer("Reject and Redo r1", "Use a smaller order in the first test")
        window.side_row("Changes to existing tests").wait_for()
        window.press("to review · r2", "Apply Change")
        dialog.wait_for()
        window.page.screenshot(path=tmp_path / "test-edits.png")
        dialog.get_by_role("button", name="Apply without Them").click()
        window.side_row("partly applied · r2").wait_for()
        until(lambda: (root / "prices.py").read_text() == MENDED)
        assert (root / "test_prices.py").read_text() == TESTS

        window.notice("applied r2")
        window.command("Cascade: Verify Working Tree")
        window.sees(window.side_row(re.compile("Working tree")), "Passed")
