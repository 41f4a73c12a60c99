"""Opening a cloned repository must not run its commands until the user has agreed to them."""

import asyncio
import hashlib
import json
import logging
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cascade_lsp.config import files, paths
from cascade_lsp.config.settings import Check, Config
from cascade_lsp.errors import ConfigError
from cascade_lsp.lsp.editor import Editor
from cascade_lsp.run import permissions
from cascade_lsp.workspace.identity import created_after, identity

log = logging.getLogger(__name__)
ALLOW, NOT_NOW = "Allow", "Not now"
ACTION = "Allow Cascade to run this workspace's checks"
SHOWN_CHARACTERS = 1500
# Every other key of a check is part of what the user allows, so a key that is added later is covered too.
_HARMLESS_KEYS = {"name", "timeout"}
# Format 1 stored a bare hash of six keys. These are all the keys that existed with it.
_FORMAT_1_HASHED = {"kind", "run", "cwd", "env", "report", "options"}
_FORMAT_1_CHECK_KEYS = {*_FORMAT_1_HASHED, "paths", "on", "compare"}
_FORMAT_1_WORKSPACE_KEYS = {"isolation", "include", "private", "keep"}


class Trust:
    def __init__(self, root: Path, editor: Editor) -> None:
        self._root, self._editor = root, editor
        self._file = paths.state_dir(root) / "trusted"
        self._allowed: str | None = None
        self._declined: str | None = None
        self._answered: asyncio.Event | None = None
        """There is one while a question is open."""

    def covers(self, config: Config) -> bool:
        if not config.gate.checks:
            return True
        if permissions.missing(self._root, config):  # An editor's trust was given without seeing these.
            return False
        if self._editor.trusts:
            return True
        fingerprint = self._fingerprint(config)
        if fingerprint == self._allowed:
            return True
        try:
            stored = files.read_text(self._file)
            if stored == _format_1_fingerprint(config) and self._is_older_than_its_trust():
                self.grant(config)
                return True
        except (ConfigError, OSError):
            return False
        return stored == fingerprint

    def grant(self, config: Config) -> None:
        permissions.grant(self._root, permissions.missing(self._root, config))
        self._allowed, self._declined = self._fingerprint(config), None
        self._end_waiting()
        try:
            files.write_text(self._file, self._allowed)
        except ConfigError as error:
            log.warning("trust lasts only until the server stops: %s", error)

    def action(self, config: Config) -> str:
        """The title of the code action that grants. It may be all that the user reads."""
        lacking = permissions.missing(self._root, config)
        return ", and to ".join([ACTION, *(permission.words for permission in lacking)])

    async def ask(self, current: Callable[[], Config], *, again: bool) -> bool:
        """A refusal holds for later saves. A command asks `again`, even if a question is open out of sight.

        The commands can change before the answer comes, so they are read again after it.
        """
        if again:
            self._declined = None
        while not self.covers(config := current()):
            if self._declined == self._fingerprint(config):
                return False
            if again or not self._answered:
                self._editor.spawn(self._put(config))
            self._answered = self._answered or asyncio.Event()
            await self._answered.wait()
        return True

    async def _put(self, config: Config) -> None:
        wish = f"{paths.PROJECT_FILE} in {self._root} wants to run {_described(config)}."
        if lacking := permissions.missing(self._root, config):  # First, since a notice shows only its start.
            wish = f"{permissions.wish(lacking)}. {wish}"
        otherwise = f'To allow its checks, choose the code action "{ACTION}". {wish}'
        try:
            if await self._editor.ask(f"{wish} Allow it?", (ALLOW, NOT_NOW), otherwise) == ALLOW:
                self.grant(config)
        finally:
            if not self.covers(config):
                self._declined = self._fingerprint(config)
            self._end_waiting()

    def _end_waiting(self) -> None:
        if self._answered:
            self._answered.set()
        self._answered = None

    def _fingerprint(self, config: Config) -> str:
        checks = sorted(_json(_given(check)) for check in config.gate.checks)
        return f"2:{_hash(_json([identity(self._root), checks, _workspace(config)]))}"

    def _is_older_than_its_trust(self) -> bool:
        return not created_after(self._root, self._file.stat().st_ctime)


def _format_1_fingerprint(config: Config) -> str | None:
    """None if the settings use a key that the user cannot have been asked about then."""
    checks = config.gate.checks
    new_keys = {key for check in checks for key in _given(check)} - _FORMAT_1_CHECK_KEYS
    if new_keys or _workspace(config).keys() - _FORMAT_1_WORKSPACE_KEYS:
        return None
    return _hash("\n".join(sorted(_json(check.model_dump(include=_FORMAT_1_HASHED)) for check in checks)))


def _given(check: Check) -> dict[str, Any]:
    """Defaults are left out, so that a release that adds a key does not ask everyone again."""
    return check.model_dump(exclude=_HARMLESS_KEYS, exclude_defaults=True)


def _workspace(config: Config) -> dict[str, Any]:
    return config.workspace.model_dump(exclude_defaults=True)


def _json(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _described(config: Config) -> str:
    described = "; ".join(_command(check) for check in config.gate.checks)
    if workspace := _workspace(config):
        described += f"; [workspace] sets {_listed(workspace)}"
    if len(described) > SHOWN_CHARACTERS:
        described = described[:SHOWN_CHARACTERS] + "… and more than fits here: read the file first"
    # A control character must not hide part of a command.
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in described)


def _command(check: Check) -> str:
    run = shlex.join(check.run) if isinstance(check.run, tuple) else check.run or check.kind
    words = [*(f"{name}={shlex.quote(value)}" for name, value in check.env.items()), run]
    place = "" if check.cwd == "." else f" in {check.cwd}"
    others = {key: value for key, value in _given(check).items() if key not in ("kind", "run", "env", "cwd")}
    return f"`{' '.join(words)}`{place}" + (f" with {_listed(others)}" if others else "")


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {_json(value)}" for key, value in settings.items())
