"""A real fix does not excuse a file that no longer parses."""

import pytest

from tests.gate.judging import judge
from tests.projects import CALC, FIXED, PYTEST, write

NOTEBOOK = '{"cells": [{"source": ["print(1)"]}]}\n'


@pytest.mark.parametrize("checks", [(PYTEST,), ()])
@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("report.ipynb", NOTEBOOK, NOTEBOOK.replace("1", '"sum"')),
        ("pnpm-lock.yaml", "a: 1\n", "a: [1\n"),
    ],
)
async def test_the_attempt_fails_and_the_next_model_is_told_why(tmp_path, checks, path, before, after):
    root = write(tmp_path / "project", {**CALC, path: before})
    verdict = await judge(root, {"calc.py": FIXED, path: after}, checks)
    assert verdict.evidence is None
    assert f"{path} is no longer valid" in verdict.brief
    assert [finding.path for finding in verdict.failures] == [path]
