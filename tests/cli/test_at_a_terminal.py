import re
import signal

import pytest

from cascade_lsp.config.layers import load
from tests.cli.command import Terminal, cascade
from tests.moves import FIX, TASK, edit
from tests.projects import CALC, FIXED, PAIR, calc_project, write
from tests.scripted.turns import Hang, Say


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_the_live_line_shows_the_lane_the_model_and_its_work(server, project, no_colour):
    server.script("small", hang := Hang(FIX[0]))
    with Terminal(project, "run", TASK, NO_COLOR=no_colour) as screen:
        screen.expect("primary box/small · thinking")
        hang.release()
        screen.expect("✓ tests: 1 passed")
        assert screen.status() == 0
    assert bool(re.search(rb"\x1b\[\d+m", screen.seen)) != bool(no_colour)


def test_a_report_breaks_no_word_or_figure_on_a_narrow_terminal(server, project):
    server.script("large", *FIX)
    cascade(project, "run", TASK)
    with Terminal(project, "report", COLUMNS="60", LINES="24", NO_COLOR="1") as screen:
        assert screen.status() == 0
    shown = re.sub(r"\x1b\[[\d;]*m", "", screen.seen.decode())
    assert set(cascade(project, "report").stdout.replace("─", "").split()) == set(
        shown.replace("─", "").split()
    )


def test_with_no_models_chosen_they_are_offered_and_the_choice_is_saved(server, project):
    server.script("small", *FIX)
    with Terminal(calc_project(project, route={}), "run", TASK) as screen:
        for lane, answer in (("primary", "2"), ("escalation", "box/l")):
            screen.expect(f"Choose the {lane} model")
            screen.expect("Choose 1-2")
            screen.type(answer)
        assert screen.status() == 0
    route = load(None).route
    assert (route.primary, route.escalation) == (("box/small",), "box/large")


def test_a_run_with_no_config_offers_to_write_one(server, tmp_path):
    server.configure(tables={"route": PAIR})
    server.script("small", *FIX)
    write(tmp_path, {**CALC, "Makefile": "test:\n\tpython3 -c 'import test_calc; test_calc.test_add()'\n"})
    with Terminal(tmp_path, "run", TASK) as screen:
        screen.expect("Choose 1-2")
        screen.type("y")
        assert screen.status() == 0
    assert load(tmp_path).gate.checks and (tmp_path / "calc.py").read_text() == FIXED


@pytest.mark.parametrize(("answer", "status"), [("1", 0), ("2", 1), (None, 130)])
def test_an_escalation_is_confirmed_declined_or_interrupted(server, project, answer, status):
    server.script("large", *FIX)
    with Terminal(calc_project(project, route={**PAIR, "confirm_escalation": True}), "run", TASK) as screen:
        screen.expect("Send the task and code to box/large?")
        screen.expect("Choose 1-2")
        screen.type(answer) if answer else screen.process.send_signal(signal.SIGINT)
        assert screen.status() == status


@pytest.mark.parametrize(("answer", "applied"), [("y", True), ("n", False)])
def test_an_unverified_change_is_shown_and_the_user_is_asked(server, project, answer, applied):
    write(project, {"calc.py": FIXED})
    server.script("small", edit("b + a", "a + b"), Say())
    with Terminal(project, "run", "swap the operands") as screen:
        screen.expect("+    return b + a")
        screen.expect("nothing shows that the task is done")
        screen.expect("Apply it?")
        screen.type(answer)
        assert screen.status() == 3
    assert ("b + a" in (project / "calc.py").read_text()) == applied
