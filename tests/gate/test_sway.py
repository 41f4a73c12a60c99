"""In a long suite, what is added beside old tests may take the place of something that they use."""

import pytest

from cascade_lsp.gate import nearby, tester
from tests.gate.judging import judge
from tests.projects import write

SHOP = {
    "shop.py": "def vat():\n    return 20\n",
    "conftest.py": "import pytest\n\n@pytest.fixture\ndef expected():\n    return 20\n\n"
    "@pytest.fixture\ndef is_right(expected):\n    return lambda rate: rate == expected\n",
    "base.py": "class Rates:\n    expected = 20\n\n"
    "    def is_right(self, rate):\n        return rate == self.expected\n",
    "fixtures.py": "import pytest\n\n@pytest.fixture\ndef expected():\n    return 21\n",
    "test_a.py": "import shop\n\ndef test_runs():\n    assert shop.vat()\n",
}


@pytest.mark.parametrize(
    ("old", "added"),
    [
        (
            "import pytest, shop\n\ndef test_rate(is_right):\n    assert is_right(shop.vat())\n",
            "\n@pytest.fixture\ndef expected():\n    return 21\n",
        ),
        (
            "import base, shop\n\nclass TestRates(base.Rates):\n"
            "    def test_rate(self):\n        assert self.is_right(shop.vat())\n",
            "\n    expected = 21\n",
        ),
        (
            "import shop\n\ndef test_rate(is_right):\n    assert is_right(shop.vat())\n",
            "\nfrom fixtures import expected\n",
        ),
    ],
    ids=["a fixture that another asks for", "an attribute that a base class reads", "an imported fixture"],
)
async def test_an_override_cannot_hide_a_break(tmp_path, monkeypatch, old, added):
    monkeypatch.setattr(tester, "SMALL_SUITE_SECONDS", 0)
    monkeypatch.setattr(nearby, "likely_to_fail", lambda *_, **__: ["test_a.py::test_runs"])
    root = write(tmp_path, {**SHOP, "test_z.py": old})
    verdict = await judge(root, {"shop.py": ("20", "21"), "test_z.py": old + added})
    assert verdict.status == "failed" and "test_rate" in verdict.brief
