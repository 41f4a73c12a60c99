"""Lets a test make git commits for a user who signs them, although the user's keys are hidden."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from cascade_lsp.workspace.confinement import places

_SETTINGS = ("commit.gpgSign", "tag.gpgSign", "tag.forceSignAnnotated")


def turned_off(env: Mapping[str, str]) -> dict[str, str]:
    """The variables to add. None for other users, as they would also overrule a test's own settings."""
    given = env.get("GIT_CONFIG_COUNT") or "0"
    if not given.isdecimal() or not _may_sign(env):
        return {}
    added = {"GIT_CONFIG_COUNT": str(int(given) + len(_SETTINGS))}
    for number, setting in enumerate(_SETTINGS, int(given)):
        added |= {f"GIT_CONFIG_KEY_{number}": setting, f"GIT_CONFIG_VALUE_{number}": "false"}
    return added


def _may_sign(env: Mapping[str, str]) -> bool:
    """Asking git would start one more process for every check. So the usual files are searched."""
    home = places.home(env)
    folder = Path(env.get("XDG_CONFIG_HOME") or home / ".config", "git")
    for file in (
        *places.named(env, ["GIT_CONFIG_GLOBAL"]),
        *home.glob(".gitconfig*"),
        *folder.glob("config*"),
    ):
        with suppress(OSError):
            text = file.read_bytes().lower()
            if b"gpgsign" in text or b"forcesignannotated" in text:
                return True
    return False
