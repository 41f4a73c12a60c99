"""Asks a test runner what it collects. That imports the project's code, so it happens at a `Site`."""

import json
import re
import shlex
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from cascade_lsp.onboarding.project import PATIENCE_SECONDS, Proposal
from cascade_lsp.workspace.site import Site

# The cause goes into cascade.toml, which is shared. So it leaves out a message that could hold a secret.
_ERROR = re.compile(
    r"^(?:E +)?(?:\w+\.)*(\w*(?:Error|Exception|ImproperlyConfigured)\b(?:: No module named '[\w.]+')?)", re.M
)


@dataclass(frozen=True)
class Collected:
    """What one or more checks would run."""

    checks: tuple[Proposal, ...] = ()
    files: tuple[str, ...] = ()
    """One path for each test, relative to the workspace."""
    errors: int = 0

    timed_out: bool = False

    def __add__(self, other: "Collected") -> "Collected":
        return Collected(self.checks + other.checks, self.files + other.files, self.errors + other.errors)


def best(choices: Iterable[Collected]) -> Collected:
    """The most tests, then the fewest errors, then the first."""
    return max(choices, key=lambda choice: (len(choice.files), -choice.errors))


async def collect(site: Site, check: Proposal) -> Collected:
    python, *arguments = shlex.split(check.keys["run"])
    script, answer = site.tmp / "cascade_collector.py", site.tmp / "collected.json"
    shutil.copyfile(Path(__file__).with_name("collector.py"), script)
    answer.unlink(missing_ok=True)
    command = [python, str(script), str(answer), *arguments]
    done = await site.run(command, cwd=check.keys.get("cwd", "."), timeout=PATIENCE_SECONDS)
    if done.status is None:  # a large suite, which is no fault
        return Collected((check,), timed_out=True)
    try:
        said = json.loads(answer.read_bytes())
        paths = {file: site.relative(file) or file for file in set(said["files"])}
        files, errors = tuple(paths[file] for file in said["files"]), said["errors"]
    except (OSError, ValueError):
        files, errors = (), [done.output]
    lacks = check.lacks
    if errors and not lacks:
        cause = "".join(f" ({error})" for error in _ERROR.findall(errors[0])[-1:])
        lacks = f"a fix, because {'some of ' * bool(files)}its tests do not load{cause}"
    return Collected((replace(check, collected=len(files), lacks=lacks),), files, len(errors))
