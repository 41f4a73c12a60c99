"""Installs for the scratch copy when a change alters a dependency list, if the user agrees."""

import hashlib
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from cascade_lsp.config.paths import PROJECT_FILE, state_dir
from cascade_lsp.config.settings import WorkspaceSettings
from cascade_lsp.config.storage import write_atomically
from cascade_lsp.events import Activity, Emit, Stepped
from cascade_lsp.gate import requirements
from cascade_lsp.gate.checks.job import last_line
from cascade_lsp.run.questions import Ask, Question
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.installation import lists_in
from cascade_lsp.workspace.scratch import Scratch

INSTALL, DECLINE = "Install", "Do not install"
INSTALL_SECONDS = 900
_MAX_OUTPUT_CHARS = 1500
_OUT_OF_REACH = re.compile(
    r"connection (refused|reset|error|timed out)|failed to establish|name resolution|could not resolve host"
    r"|dns error|network is unreachable|error sending request|ECONN|ENOTFOUND|EAI_AGAIN|ETIMEDOUT"
    r"|no such host|unknown ?host|dial tcp|proxyconnect|failed to connect|name or service not known"
    r"|certificate verify|\bE?40[137]\b.{0,20}(unauthori|forbidden|proxy)|no space left|read-only file system"
    r"|permission denied|activated virtualenv|externally.managed",
    re.I,
)


@dataclass(frozen=True)
class Install:
    """What became of one change's dependencies. All is empty if it changes none."""

    locks: ChangeSet = field(default_factory=ChangeSet)
    """The lock files, as the install left them."""
    note: str = ""
    """For the user, beside a change that they may take."""
    withheld: str = ""
    """Why nothing was installed, and how to get past that."""
    failure: str = ""
    output: str = ""
    is_outage: bool = False
    """The machine made it fail, and not the list."""


class Installs:
    def __init__(
        self,
        settings: WorkspaceSettings,
        scratch: Scratch,
        ask: Ask | None,
        emit: Emit,
        *,
        allowed: bool = False,
    ) -> None:
        self._command, self._scratch, self._ask, self._emit = settings.install, scratch, ask, emit
        self.command = shlex.join(self._command) if isinstance(self._command, tuple) else self._command or ""
        self._allowed = allowed
        self._answers: dict[str, bool] = {}
        self._done: dict[str, Install] = {}

    async def settle(self, changes: ChangeSet) -> Install:
        """From now on, every check of a change with these lists meets what was installed."""
        lists = lists_in(changes)
        if lists.digest not in self._done:
            self._done[lists.digest] = await self._install(lists)
        return self._done[lists.digest]

    async def _install(self, lists: ChangeSet) -> Install:
        if not (
            what := self._scratch.secrets.hide(", and ".join(chain(*map(requirements.described, lists))))
        ):
            return Install()
        how = f"run `{self.command}`" if self.command else "install that"
        note = f"The change {what}. Your own environment is as it was, so {how} once the change is applied."
        if not self._command:
            way = f"Set `install` under [workspace] in {PROJECT_FILE}, or install it yourself."
            return Install(note=note, withheld=f"The change {what}, and the checks ran without that. {way}")
        if not await self._is_allowed(what, lists):
            why = "you declined the install" if self._ask else "there is nobody to ask about an install"
            way = f"Add --allow-install to run `{self.command}` for the scratch copy, or install it yourself."
            return Install(note=note, withheld=f"The change {what}, and {why}. {way}")

        self._emit(Stepped("run", f"{self.command}, for the scratch copy"))
        self._emit(Activity("installing"))
        done, locks = await self._scratch.install(lists, self._command, INSTALL_SECONDS)
        if done.status == 0:
            return Install(locks, note)
        output = self._scratch.secrets.hide(done.output)
        said = (
            f"timed out after {INSTALL_SECONDS} s" if done.status is None else f"failed: {last_line(output)}"
        )
        failed = Install(failure=f"`{self.command}` {said}", output=output[-_MAX_OUTPUT_CHARS:])
        return replace(
            failed, is_outage=done.missing or done.status is None or bool(_OUT_OF_REACH.search(output))
        )

    async def _is_allowed(self, what: str, lists: ChangeSet) -> bool:
        """A yes is kept for these very lists, so that a follow-up or a later apply can check them again."""
        record = self._record(lists)
        if record.exists():
            return True
        if (
            not self._allowed and self._ask and self._answers.get(what) is not False
        ):  # A no holds for the run.
            text = (
                f"The change {what}. Run `{self.command}` for the scratch copy? It downloads and runs "
                "code with the network on, so check the names. Your own environment stays as it is."
            )
            self._answers[what] = await self._ask(Question(text, (DECLINE, INSTALL))) == INSTALL
        if is_allowed := self._allowed or self._answers.get(what, False):
            with suppress(OSError):  # Then the user is only asked again.
                write_atomically(record, b"")
        return is_allowed

    def _record(self, lists: ChangeSet) -> Path:
        name = hashlib.sha256(f"{lists.digest} {self.command}".encode()).hexdigest()[:32]
        return state_dir(self._scratch.workspace) / "installs" / name
