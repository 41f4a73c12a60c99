"""Small workspaces on disk, and the settings that point them at a scripted server."""

import sys

import tomlkit

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
BROKEN = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
CALC = {
    "calc.py": BROKEN,
    "test_calc.py": "from calc import add\n\ndef test_add():\n    assert add(1, 2) == 3\n",
}
PYTEST = {"name": "tests", "kind": "pytest", "run": [sys.executable, "-m", "pytest"]}
# Loading this environment's pytest plugins would triple the time of every check.
PYTEST["env"] = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
# A test that scripts no challenger must not have its escalation model asked for one.
PAIR = {"primary": "box/small", "escalation": "box/large", "challenge": "never"}


def write(root, files):
    """Writes text or bytes exactly as given; a dict is written as TOML."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = tomlkit.dumps(content) if isinstance(content, dict) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def calc_project(root, **tables):
    """One broken function, its failing test, and a cascade.toml with any tables replaced."""
    return write(root, {**CALC, "cascade.toml": {"route": PAIR, "gate": {"checks": [PYTEST]}, **tables}})


def tree(root):
    """Every file under `root`, with its bytes."""
    return {p.relative_to(root).as_posix(): p.read_bytes() for p in sorted(root.rglob("*")) if p.is_file()}
