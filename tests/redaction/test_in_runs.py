"""What a provider is sent, and what is stored, in whole runs."""

import re

import pytest

from cascade_lsp.engine import Engine
from cascade_lsp.record.runs import Task
from tests.moves import FIX, SPOIL, TASK
from tests.projects import PAIR, calc_project, write
from tests.redaction import made_up
from tests.redaction.made_up import encoded, secret
from tests.scripted.turns import Call, Calls

PRINTS_SECRETS = """\
import base64, os
from pathlib import Path
import local_settings
from calc import add

def check(value):
    assert add(1, 2) == 3, f"<{value}>"

def test_file(): check(Path("copied.txt").read_text())
def test_url(): check(os.environ["DATABASE_URL"])
def test_pass(): check(os.environ["DB_PASS"])
def test_pat(): assert add(1, 2) == 3 or os.environ["GH_PAT"] == "x"
def test_header(): check({"Authorization": "Basic " + base64.b64encode(b"robot:tulip").decode()})
def test_setting(): check(local_settings.DB["PASSWORD"])
"""


@pytest.fixture
def project(tmp_path):
    return tmp_path / "project"


def sent(server):
    return "\n".join(call.text for call in server.calls())


def found(values, text):
    return [value for value in values if value[:8] in text or value[-8:] in text]


async def test_keys_in_a_failing_tests_output_are_not_sent_or_stored(server, project, home, monkeypatch):
    cloud, pat = f"{secret('aws', 20)}/{secret('aws2', 19)}", secret("pat", 90)
    user = write(
        project.parent / "user", {".aws/credentials": f"[default]\naws_secret_access_key = {cloud}\n"}
    )
    url = "postgres://app:copperkettle@db/app"
    for name, value in {"HOME": user, "DATABASE_URL": url, "DB_PASS": "lanternfish", "GH_PAT": pat}.items():
        monkeypatch.setenv(name, str(value))
    # A check may be unable to open the credentials themselves, so this one prints a bare copy.
    files = {"test_keys.py": PRINTS_SECRETS, "copied.txt": cloud}
    write(
        calc_project(project, route=PAIR),
        {**files, "local_settings.py": "DB = {'PASSWORD': 'marmaladeskies'}"},
    )
    server.script("small", SPOIL[0], Call("run_checks"), SPOIL[1], *[SPOIL[1]] * 3)
    server.script("large", *FIX)
    run = await Engine(project).run(Task(TASK))
    assert run.outcome == "verified" and "postgres://app:[hidden]@db/app" in sent(server)
    assert all(f"test_{name}" in sent(server) for name in ("file", "pass", "pat", "header", "setting"))
    stored = [file for file in home.rglob("*.json*") if file.is_file()]
    values = [cloud, pat, "copperkettle", "lanternfish", encoded("robot:tulip"), "marmaladeskies"]
    assert stored and not found(values, "".join(file.read_text() for file in stored))
    assert not found(values, sent(server) + repr(run))


async def test_a_model_that_searches_and_reads_is_sent_no_secret(server, project):
    files = made_up.files()
    write(calc_project(project, route=PAIR), {path: text for path, (text, _) in files.items()})
    reads = [Call("read_file", path=path) for path in files]
    looks = [Call("search", pattern="(?i)token"), Call("read_file", path="deploy_key", line=5), *reads]
    looks += [Call("search", pattern=".", path=path, context=1) for path in files]
    server.script("small", Calls(*looks), *FIX)
    pasted = f"ghp_{secret('pasted')}"
    run = await Engine(project).run(Task(f"{TASK}; it fails with {pasted}", files=("profiles.yml",)))
    assert run.outcome == "verified" and re.search(
        r"profiles.yml:4: +pass: \[hidden:\w+\]  # token", sent(server)
    )
    assert not found([pasted, *(value for _, values in files.values() for value in values)], sent(server))
