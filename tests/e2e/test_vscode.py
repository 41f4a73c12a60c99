import json
import re
import sys

import pytest

from tests.e2e.shop import DISCOUNT, MENDED, PRICES, TESTS, THRESHOLD
from tests.e2e.vscode import NAMED_SERVER, PATIENCE_MS, until, vscode
from tests.projects import BROKEN, CALC, FIXED, PYTEST, calc_project, write
from tests.scripted.turns import Call, Calls, Hang, Say

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def test_a_task_goes_from_the_palette_to_an_applied_change_and_a_squiggle_to_its_fix(
    browser, package, server, tmp_path
):
    files = {"prices.py": PRICES, "test_prices.py": TESTS, "cascade.toml": {"gate": {"checks": [PYTEST]}}}
    root = write(tmp_path / "shop", files)
    source = root / "prices.py"
    primary, frontier = Hang(THRESHOLD), Hang(Calls(THRESHOLD, DISCOUNT))
    server.script("small", primary, Say())
    more = TESTS.replace("10) == 17.00", "20) == 34.00")
    server.script(
        "large", frontier, Say(), Call("submit_test", path="test_prices_challenge.py", content=more)
    )

    with vscode(browser, package, tmp_path / "vscode", root) as window:
        page, status = window.page, window.status
        window.sees(status, "choose models", patience_ms=5 * PATIENCE_MS)
        assert list(window.storage.glob("server-*/lib/*/site-packages/cascade_lsp/engine.py"))

        window.command("Cascade: Choose Models")
        window.asks("Primary Model")
        window.sees(window.row("box/large"), "$10 in, $20 out")
        window.pick("box/small")
        window.asks("Escalation Model")
        window.pick("box/large")
        window.sees(status, "box/small → box/large")
        saved = json.loads((root / ".vscode/settings.json").read_text())
        assert saved == {"cascade.primary": "box/small", "cascade.escalation": "box/large"}

        window.open("prices.py")
        window.command("Cascade: Run Task")
        window.answer("Run Task", "Fix the bulk discount")
        window.sees(status, "primary: box/small")
        primary.release()
        window.sees(status, "needs your answer")
        window.notice("failed before the task").get_by_role("button", name="Fix them").click()
        window.sees(status, "primary → frontier: box/large")
        window.notice("escalating from box/small to box/large")
        window.command("Notifications: Clear All Notifications")
        frontier.release()
        window.sees(status, re.compile(r"\bverified · primary → frontier · \$0\.\d+"))

        window.sees(page.locator(".monaco-diff-editor .editor.modified"), "total *= 1 - BULK_DISCOUNT")
        window.sees(
            window.tooltip(), re.compile(r"primary box/small: failed.*frontier box/large: passed", re.S)
        )
        page.screenshot(path=tmp_path / "review.png")
        assert source.read_text() == PRICES
        page.locator(".editor-actions").get_by_label("Apply Change").click()
        until(lambda: source.read_text() == MENDED)

        # One undo takes back both of its lines. Saving that is an edit which breaks the test.
        page.locator(".monaco-diff-editor").wait_for(state="hidden")
        window.sees(window.editor, "quantity >= BULK_FROM")
        no_errors = page.locator('[id="status.problems"]', has_text=re.compile(r"^\D*0\D"))
        no_errors.wait_for()
        window.editor.click()
        page.keyboard.press("ControlOrMeta+z")
        window.sees(window.editor, "quantity > BULK_FROM")
        page.keyboard.press("ControlOrMeta+s")
        until(lambda: source.read_text() == PRICES)
        calls = len(server.calls())
        window.open("test_prices.py")
        page.locator(".squiggly-error").first.wait_for(state="attached")
        assert len(server.calls()) == calls

        server.script("small", Calls(THRESHOLD, DISCOUNT), Say())
        window.command("Go to Next Problem (Error, Warning, Info)")
        window.sees(page.locator(".marker-widget"), "assert 20.0 == 17.0")
        page.keyboard.press("ControlOrMeta+.")
        page.locator(".action-widget .monaco-list-row", has_text="Fix with Cascade").wait_for()
        page.keyboard.press("Enter")
        window.sees(status, re.compile(r"\bverified · primary · \$.* · review"))
        window.notice(re.compile("Verified.*passes\\) · box/small · "))
        window.command("Cascade: Apply Change")
        until(lambda: source.read_text() == MENDED)
        window.sees(window.editor, "quantity >= BULK_FROM")
        no_errors.wait_for()

        window.command("Cascade: Show Report")
        report = page.frame_locator("iframe.webview").frame_locator("#active-frame")
        window.sees(report.locator("body"), re.compile(r"Cascade report.*2 runs.*box/small", re.S))


def test_a_stored_key_reaches_the_model_and_a_run_is_steered_from_the_status_bar(
    browser, package, server, tmp_path
):
    server.configure(api_key_env="BOX_KEY")
    server.key = "a-key-that-only-secret-storage-holds"
    root = calc_project(tmp_path / "my projé")
    fix = Call("edit_file", path="calc.py", old="a - b", new="a + b")
    stuck, again = Hang(), Hang()
    server.script("small", stuck, again)
    server.script("large", Calls(fix, Call("write_file", path="notes.md", content="It adds.\n")), Say())

    with vscode(browser, package, tmp_path / "vscode", root, settings=NAMED_SERVER) as window:
        page, status = window.page, window.status
        window.sees(status, "box/small → box/large")
        assert not list(window.storage.glob("server-*"))
        window.command("Cascade: Run Task")
        window.answer("Run Task", "Fix add")
        window.notice("BOX_KEY is not set").get_by_role("button", name="Set API Key").click()
        window.asks("Set API Key")
        window.pick("box")
        window.answer("Key for box", server.key)
        window.notice("the key for box is stored")

        window.command("Cascade: Run Task")
        window.answer("Run Task", "Fix add")
        until(stuck.reached.is_set)
        window.sees(status, "primary: box/small")
        status.click()
        window.pick("Escalate Now")
        window.sees(status, re.compile(r"\bverified · primary → frontier"))
        window.sees(page.locator(".multiDiffEditor"), re.compile(r"calc\.py.*notes\.md", re.S))
        page.screenshot(path=tmp_path / "several.png")
        page.locator(".editor-actions").get_by_label("Apply Change").click()
        until(lambda: (root / "calc.py").read_text() == FIXED)
        until(lambda: (root / "notes.md").read_text() == "It adds.\n")
        page.locator(".multiDiffEditor").wait_for(state="hidden")
        window.notice("applied r1")
        window.sees(page.locator(".tab.active"), "calc.py")

        window.command("Cascade: Follow Up on the Last Change")
        window.answer("Follow Up", "Also add a docstring")
        until(again.reached.is_set)
        assert "Fix add" in server.calls("small")[-1].text
        window.sees(status, "primary: box/small")
        window.command("Cascade: Cancel")
        window.sees(status, "cancelled")

        # The latest run applied nothing, so Undo asks before it takes back an earlier one.
        window.command("Cascade: Undo Change")
        window.asks("Which Run?")
        assert (root / "calc.py").read_text() == FIXED
        window.pick("Fix add")
        until(lambda: (root / "calc.py").read_text() == BROKEN and not (root / "notes.md").exists())
        assert server.key not in window.log()


def test_a_new_workspace_is_set_up_and_what_a_check_prints_stays_text(
    browser, package, server, tmp_path, monkeypatch
):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    markup = "[run me](command:workbench.action.closeWindow) **bold** $(zap)"
    root = write(tmp_path / "new", CALC)
    server.always("small", Call("write_file", path="calc.py", content="def add(a, b):\n    return 0\n"))
    settings = {**NAMED_SERVER, "cascade.primary": "box/small", "cascade.mode": "primary"}

    with vscode(browser, package, tmp_path / "vscode", root, settings=settings) as window:
        page = window.page
        window.open("calc.py")
        window.command("Cascade: Set Up This Workspace")
        window.sees(page.locator(".tab.active"), "cascade.toml")
        config = root / "cascade.toml"
        config.write_text(config.read_text().replace('name = "pytest"', f'name = "{markup}"'))
        window.command("Cascade: Restart Server")
        until(lambda: window.log().count("named by cascade.server.path") == 2)

        window.command("Cascade: Run Task")
        window.answer("Run Task", "Fix the rounding")
        window.sees(window.status, "needs your answer")
        window.status.click()
        window.pick("Fix them")
        window.sees(window.status, "failed · primary")
        tooltip = window.tooltip()
        window.sees(tooltip, re.compile(r"\[run me\]\(command:.*\*\*bold\*\* \$.?\(zap\)"))
        assert tooltip.locator("a, .codicon-zap").count() == 0
        assert window.notice("Failed").locator(".notification-list-item-message a").count() == 0
        window.command("Cascade: Run Gate")
        assert window.notice("gate failed").locator(".notification-list-item-message a").count() == 0

        window.command("Cascade: Show Routing Memory")
        window.asks("Routing Memory")
        window.sees(window.row("fix/python/small"), "box/small tries first")
        page.keyboard.press("Escape")
        window.command("Cascade: Reset Routing Memory")
        page.get_by_role("dialog").get_by_role("button", name="Forget").click()
        window.notice("forgotten")
        window.command("Cascade: Show Routing Memory")
        window.notice("the routing memory is empty")
        assert (root / "calc.py").read_text() == BROKEN


def test_nothing_runs_in_an_untrusted_workspace(browser, package, server, tmp_path):
    ran = tmp_path / "ran"
    gate = {"checks": [{"name": "tests", "run": "./mark"}]}
    root = calc_project(tmp_path / "cloned", gate=gate, workspace={"isolation": "copy"})
    named = json.dumps({"cascade.server.path": "${workspaceFolder}/mark"})
    write(root, {"mark": f"#!/bin/sh\ntouch '{ran}'\n", ".vscode/settings.json": named})
    (root / "mark").chmod(0o755)

    with vscode(browser, package, tmp_path / "vscode", root, trusted=False) as window:
        window.sees(window.status, "Cascade: restricted")
        window.command("Cascade: Run Gate")
        window.notice("starts nothing until you trust the workspace")
        assert not ran.exists()
        assert "Server:" not in window.log()

        window.status.click()
        window.page.get_by_role("button", name="Trust", exact=True).click()
        until(ran.exists)


def test_the_walkthrough_leads_to_a_change_that_is_discarded_or_applied_in_part(
    browser, package, server, tmp_path
):
    root = calc_project(tmp_path / "parts")
    fix = Call("edit_file", path="calc.py", old=CALC["calc.py"], new="from sums import add\n")
    moved = Calls(fix, Call("write_file", path="sums.py", content=FIXED))
    server.script("small", moved, Say(), moved, Say())

    with vscode(browser, package, tmp_path / "vscode", root, settings=NAMED_SERVER) as window:
        page, status = window.page, window.status
        review = page.locator(".multiDiffEditor")
        window.sees(status, "box/small → box/large")
        window.command("Welcome: Open Walkthrough...")
        window.pick("Get Started with Cascade")
        page.locator(".getting-started-step", has_text="Run a task").click()
        page.screenshot(path=tmp_path / "walkthrough.png")
        page.locator(".getting-started-step.expanded").get_by_role("button", name="Run Task").click()
        window.answer("Run Task", "Fix add")
        window.sees(review, "sums.py")
        page.locator(".editor-actions").get_by_label("Discard Change").click()
        review.wait_for(state="hidden")
        window.sees(status, "box/small → box/large")
        assert (root / "calc.py").read_text() == BROKEN

        window.command("Cascade: Run Task")
        window.answer("Run Task", "Fix add")
        window.sees(review, "sums.py")
        window.command("Cascade: Apply Some Files")
        window.asks("Apply Some Files")
        window.row("sums.py").click()
        window.picker.get_by_role("button", name="OK").click()
        refusal = window.notice("not applied")
        assert (root / "calc.py").read_text() == BROKEN
        refusal.get_by_role("button", name="Apply Anyway").click()
        until(lambda: (root / "calc.py").read_text() == "from sums import add\n")
        assert not (root / "sums.py").exists()
