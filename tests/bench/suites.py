"""Real projects with long test suites, and the changes that the benchmarks make to them."""

import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cascade_lsp.gate.results import ChallengeTest
from scripts import tools
from tests.bench import mutants
from tests.bench.sdists import fetch

NETWORKX = "3.4.2"
_GO_OPPOSITES = {" == ": " != ", " != ": " == ", " && ": " || ", " || ": " && "}


@dataclass(frozen=True)
class Fix:
    """The project is right as it is published, so the benchmark first puts the bug in."""

    path: str
    right: str
    wrong: str
    test_file: str
    test: str
    challenge: ChallengeTest
    challenge_command: list


@dataclass(frozen=True)
class Suite:
    source: Path
    check: dict
    fix: Fix
    mutants: object
    """A function of the root and a count, to a list of paths with their broken content."""


def networkx():
    parts = ("classes", "readwrite", "utils", "algorithms/tests", "algorithms/operators")
    command = [sys.executable, "-m", "pytest", *(f"networkx/{part}" for part in parts)]
    check = {
        "name": "tests",
        "kind": "pytest",
        "run": command,
        "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
    }
    fix = Fix(
        "networkx/algorithms/reciprocity.py",
        "/ n_all_edge",
        "/ min(n_all_edge, 9)",
        "networkx/algorithms/tests/test_reciprocity.py",
        "\n\ndef test_many_edges():\n"
        "    assert nx.overall_reciprocity(nx.complete_graph(5, nx.DiGraph)) == 1\n",
        ChallengeTest(
            "networkx/algorithms/tests/test_challenge.py",
            "import networkx as nx\n\ndef test_cycle():\n"
            "    assert nx.overall_reciprocity(nx.cycle_graph(9).to_directed()) == 1\n",
        ),
        [sys.executable, "-m", "pytest", "networkx/algorithms/tests/test_challenge.py"],
    )

    def broken(root, count):
        folders = [root / "networkx" / part.removesuffix("/tests") for part in parts]
        files = [file for folder in folders for file in sorted(folder.glob("*.py"))]
        return [(change.path, change.after) for _, change in mutants.mutants(root, files, count, 0)]

    return Suite(fetch("networkx", NETWORKX), check, fix, broken)


def chi():
    if (go := str(tools.programs("go"))) not in os.environ["PATH"].split(os.pathsep):
        os.environ["PATH"] = go + os.pathsep + os.environ["PATH"]
    env = {"GOTOOLCHAIN": "local", "GOPROXY": "off", "GOCACHE": str(tools.CACHE / "go-build")}
    test = """
func Test%s(t *testing.T) {
	x := NewRouteContext()
	for i := 0; i < 20; i++ {
		x.RoutePatterns = append(x.RoutePatterns, "/*")
	}
	x.RoutePatterns = append(x.RoutePatterns, "/%s")
	if x.RoutePattern() != "/%s" {
		t.Error(x.RoutePattern())
	}
}
"""
    fix = Fix(
        "context.go",
        'return replaceWildcards(strings.Replace(p, "/*/", "/", -1))',
        "return " + "strings.Replace(" * 3 + "p" + ', "/*/", "/", -1)' * 3,
        "context_test.go",
        test % ("ManyWildcards", "c", "c"),
        ChallengeTest(
            "challenge_test.go", 'package chi\n\nimport "testing"\n' + test % ("Challenge", "d", "d")
        ),
        ["go", "test", "-count=1", "-run=TestChallenge", "."],
    )
    check = {"name": "tests", "kind": "go", "run": ["go", "test", "-count=1", "./..."], "env": env}
    return Suite(_from_debian("golang-github-go-chi-chi-dev"), check, fix, _go_mutants)


def _go_mutants(root, count):
    found = []
    for file in sorted([*root.glob("*.go"), *root.glob("middleware/*.go")]):
        text = "" if file.name.endswith("_test.go") else file.read_text(encoding="utf-8")
        for match in re.finditer(r"^\s*if [^\n]*?( == | != | && | \|\| )", text, re.M):
            after = text[: match.start(1)] + _GO_OPPOSITES[match[1]] + text[match.end(1) :]
            found.append((file.relative_to(root).as_posix(), after.encode()))
    return random.Random(0).sample(found, count)


def _from_debian(package):
    """A Go module's source with its tests, as Debian packages it."""
    target = tools.CACHE / "sdists" / package
    if not target.exists():
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["apt-get", "download", "--quiet", package], cwd=folder, check=True)
            subprocess.run(["dpkg-deb", "--extract", *Path(folder).glob("*.deb"), folder], check=True)
            shutil.copytree(
                min(Path(folder).rglob("go.mod"), key=lambda path: len(path.parts)).parent, target
            )
    return target


SUITES = {"networkx": networkx, "chi": chi}
