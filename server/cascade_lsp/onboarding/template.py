"""The text of a new cascade.toml."""

from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit

from cascade_lsp.config.settings import Limits
from cascade_lsp.onboarding.project import Proposal

_PAGE = """\
# Cascade's settings for this project.

[route]{route}
# Each is provider/name. If unset, your user config decides.
{primary}
{escalation}
# confirm_escalation = true  # ask before code goes to the escalation model

[limits]{limits}
# cost_usd = {cost:.2f}  # a project can only lower your spending cap

[workspace]{workspace}
{install}  # for the copy, if you agree, when a change alters a dependency list
# include = [".env.test"]  # ignored files that the checks need
# private = ["secrets/**"]  # never shown to a model, in addition to .env and key files

[gate]{gate}
# on_save = false  # keep the editor from running checks when you save
# protect = ["fixtures/**"]  # no model may change these, in addition to the checks' settings

# Every change must pass these. They run in order and stop at the first failure.
# `paths` says which saves start a check; on = ["completion"] stops a slow check from running on save.

{checks}"""
_NONE_FOUND = """\
# No checks were found, so no change can be verified yet. Name the command that tests this project:
# [[gate.checks]]
# name = "tests"
# run = "./run-tests.sh"
"""


def render(
    proposals: Sequence[Proposal],
    primary: str | None,
    escalation: str | None,
    install: str | None = None,
    kept: Mapping[str, Mapping[str, Any]] | None = None,
) -> str:
    """`kept` holds further settings, by table."""
    settings = dict.fromkeys(("route", "limits", "workspace", "gate"), "")
    for table, keys in (kept or {}).items():
        settings[table] = "".join(f"\n{line}" for line in _lines(keys))
    return _PAGE.format(
        **settings,
        install=_lines({"install": install})[0] if install else '# install = "make deps"',
        primary=_lane("primary", primary, "tries first: cheap or local"),
        escalation=_lane("escalation", escalation, "tests its change, and takes over if that fails"),
        cost=Limits().cost_usd,
        checks="\n".join(map(_check, proposals)) or _NONE_FOUND,
    )


def _lane(lane: str, model: str | None, role: str) -> str:
    line = f"{_lines({lane: model or 'provider/name'})[0]}  # {role}"
    return line if model else f"# {line}"


def _check(proposal: Proposal) -> str:
    table = ["[[gate.checks]]", *_lines({"name": proposal.name, **proposal.keys})]
    remark = f"Found {proposal.why}." + (f" It needs {proposal.lacks}." if proposal.lacks else "")
    printable = "".join(letter if letter.isprintable() else " " for letter in remark)
    return "".join([f"# {printable}\n", *(f"{'' if proposal.enabled else '# '}{line}\n" for line in table)])


def _lines(keys: Mapping[str, Any]) -> list[str]:
    lines = []
    for key, value in keys.items():
        item = tomlkit.inline_table() if isinstance(value, dict) else tomlkit.item(value)
        if isinstance(item, dict):
            item.update(value)
        lines.append(f"{key} = {item.as_string()}")
    return lines
