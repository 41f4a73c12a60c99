"""Set-up asks the real runner what it collects, and the gate that it writes then runs every test."""

import subprocess
import sys

import pytest

from cascade_lsp.engine import Engine
from cascade_lsp.onboarding.init import set_up
from scripts import tools
from tests.projects import tree, write

CASE = "import unittest\n\nclass Sums(unittest.TestCase):\n    def test_sum(self):\n        pass\n"
TEST = "def test_it(name):\n    assert name\n"
CONFTEST = "import pytest\n\n@pytest.fixture\ndef name():\n    return 'x'\n"


async def gated(root, files):
    """How many tests each written check runs. All must pass."""
    before = tree(write(root, files))
    file = await set_up(root, print)
    assert tree(root) == {**before, file.name: file.read_bytes()}
    results = (await Engine(root).gate()).checks
    assert [result.output for result in results if result.status != "passed"] == []
    return {result.name: len(result.tests) or result.tally for result in results}


@pytest.fixture
def with_pytest(monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.mark.parametrize(
    ("files", "counts"),
    [
        (
            {"tests/unit/test_a.py": CASE, "tests/integration/test_a.py": CASE},
            {"unittest tests/integration": 1, "unittest tests/unit": 1},
        ),
        (
            {"tests/test_a.py": CASE, "tests/unit/__init__.py": "", "tests/unit/test_b.py": CASE},
            {"unittest": 2},
        ),
        (
            {"test_a.py": CASE, "my tests/b_test.py": CASE, "scripts/test_speed.py": "print(1)\n"},
            {"unittest": 1, "unittest my tests *_test.py": 1},
        ),
        (
            {"test_a.py": CASE, "libs/b/setup.py": "", "libs/b/tests/test_b.py": CASE},
            {"unittest": 1, "libs/b unittest": 1},
        ),
    ],
)
async def test_unittest_is_started_in_every_folder_that_has_tests(tmp_path, monkeypatch, files, counts):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
    assert await gated(tmp_path / "shop", files) == counts


def uv_workspace(*members, init, **settings):
    tool = {"uv": {"workspace": {"members": ["python/*"]}}, "pytest": {"ini_options": settings}}
    files = {"pyproject.toml": {"tool": tool}}
    for member in members:
        folder = "" if member == "." else f"python/{member}/"
        files.setdefault(f"{folder}pyproject.toml", "")
        files |= {f"{folder}tests/conftest.py": CONFTEST, f"{folder}tests/test_api.py": TEST}
        files |= {f"{folder}tests/__init__.py": ""} if init else {}
    return files


EACH = {"python/a pytest": 1, "python/b pytest": 1}


@pytest.mark.parametrize(
    ("files", "counts"),
    [
        (uv_workspace("a", "b", init=True), EACH),
        (uv_workspace(".", "a", "b", init=False, testpaths=["tests", "python"]), {"pytest": 1, **EACH}),
        (uv_workspace(".", "a", init=True, testpaths=["tests"]), {"pytest": 1, "python/a pytest": 1}),
        (uv_workspace("a", "b", init=False, addopts="-v --import-mode=importlib"), {"pytest": 2}),
        (
            uv_workspace("a", "b", init=True) | {"python/b/tests/conftest.py": "import absent"},
            {"python/a pytest": 1},
        ),
        ({"tests/a/test_x.py": CASE, "tests/b/test_x.py": CASE}, {"pytest": 2}),
        ({"setup.py": "", "test_a.py": CASE, "lib/shop/tests.py": CASE}, {"pytest": 2}),
    ],
)
async def test_pytest_runs_as_one_check_only_where_that_reaches_every_test(
    tmp_path, with_pytest, files, counts
):
    assert await gated(tmp_path / "shop", files) == counts


async def test_tests_that_cannot_load_are_kept_and_the_cause_is_told(tmp_path, with_pytest):
    told = []
    file = await set_up(write(tmp_path / "shop", {"test_a.py": "import absent\n"}), told.append)
    assert told == [
        "pytest finds 0 tests. It needs a fix, because its tests do not load "
        "(ModuleNotFoundError: No module named 'absent')."
    ]
    assert '\nname = "pytest"' in file.read_text()


async def test_no_message_of_the_projects_is_written_to_the_config(tmp_path, with_pytest):
    files = {"test_a.py": "raise ValueError('cannot reach db://me:hunter2@host')\n"}
    text = (await set_up(write(tmp_path / "shop", files), print)).read_text()
    assert ("(ValueError)" in text, "hunter2" in text) == (True, False)


MANAGE = """import os, sys
from django.core.management import execute_from_command_line
os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
execute_from_command_line(sys.argv)
"""
MODELS = "from django.db import models\n\nclass Order(models.Model):\n    pass\n"
DJANGO_CASE = """from django.test import TestCase
from .models import Order

class Orders(TestCase):
    def test_none(self):
        self.assertEqual(Order.objects.count(), 0)
"""


def settings(*apps):
    database = {"default": {"ENGINE": "django.db.backends.sqlite3"}}
    return f"SECRET_KEY = 'x'\nINSTALLED_APPS = {list(apps)}\nDATABASES = {database}\n"


def app(folder):
    return {f"{folder}/__init__.py": "", f"{folder}/models.py": MODELS, f"{folder}/tests.py": DJANGO_CASE}


SITE = {"manage.py": MANAGE, **app("blog"), **app("apps/shop")}


@pytest.mark.slow
@pytest.mark.parametrize(
    "files",
    [
        {**SITE, "settings.py": settings("blog", "apps.shop"), "apps/__init__.py": ""},
        {**SITE, "settings.py": settings("blog", "apps.shop")},
        {**SITE, "settings.py": "import sys; sys.path.append('apps')\n" + settings("blog", "shop")},
        {"setup.py": "", **app("blog"), "tests/test_a.py": CASE, "tests/settings.py": settings("blog")},
    ],
    ids=["package", "namespace", "on the path", "reusable app"],
)
async def test_django_runs_the_tests_of_every_app(tmp_path, monkeypatch, files):
    monkeypatch.setenv("VIRTUAL_ENV", str(tools.folder("django")))
    assert await gated(tmp_path / "shop", files) == {"django tests": 2}
