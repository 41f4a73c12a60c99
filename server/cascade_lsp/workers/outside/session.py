"""One run of an agent's program: from a prompt and a copy to its edits, its words and its cost."""

import asyncio
import os
import re
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event as Stop

from cascade_lsp.config.providers import ModelRef
from cascade_lsp.config.settings import Limits
from cascade_lsp.events import Activity, Emit, Event, Notice, Stepped
from cascade_lsp.models.cap import CapReached
from cascade_lsp.redaction import hide, known
from cascade_lsp.redaction.placeholders import TAGGED
from cascade_lsp.workers.outside import bill, faults, home
from cascade_lsp.workers.outside.masks import Masks
from cascade_lsp.workers.outside.presets import command_for
from cascade_lsp.workers.outside.transcript import Transcript
from cascade_lsp.workspace import guest
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.guest import Edits, GuestCopy
from cascade_lsp.workspace.isolation import Visit
from cascade_lsp.workspace.output import plain
from cascade_lsp.workspace.process import Completed, Talk
from cascade_lsp.workspace.scratch import Scratch
from cascade_lsp.workspace.threads import off_loop

_MAX_WORDS_CHARS, _MAX_STEP_CHARS, _MAX_FAULT_CHARS = 8000, 120, 300
_LOGIN_SECONDS = 0.25
_LEAST_USD = 1e-6
# These lead to the user's keys, or to an agent's session in which Cascade itself may be running.
_WAYS_OUT = re.compile(
    r"SSH_AUTH_SOCK|DBUS_SESSION_BUS_ADDRESS|(GIT|SSH)_ASKPASS|VSCODE_\w*IPC\w*|CLAUDECODE"
    r"|CLAUDE_CODE_(ENTRYPOINT|SSE_PORT|SESSION_\w+|MESSAGING_\w+)|CODEX_(SANDBOX\w*|THREAD_ID)"
)


@dataclass
class OutsideAgent:
    """Stands where a `Model` does, for a provider of the kind `command`."""

    ref: ModelRef
    account: bill.Account
    has_warned: bool = False
    """The user has been told, in this run, that its cost is unknown."""


class AgentSession:
    """Its results are true at any moment, so a cancelled one still counts."""

    def __init__(self, agent: OutsideAgent, scratch: Scratch, start: ChangeSet, emit: Emit) -> None:
        self.edits, self.transcript = Edits(start), Transcript(self._show)
        self._ref, self._account, self._command = agent.ref, agent.account, command_for(agent.ref)
        self._agent, self._scratch, self._emit = agent, scratch, emit
        self._is_subscription = self._command.is_subscription()
        self._folders = [scratch.workspace]
        self._login: home.Login | None = None
        self._cost: float | None = 0.0
        self._must_stop = asyncio.Event()

    @property
    def words(self) -> str:
        return self._shown(self.transcript.words)[:_MAX_WORDS_CHARS]

    async def run(self, prompt: str, limits: Limits) -> str | None:
        """Returns why it was stopped, or None if it finished. Raises ModelError."""
        if not (program := self._ref.provider.program()):
            raise faults.missing(self._ref)
        if self._is_past_cap:
            raise CapReached("reached the spending cap, so the agent was not started", hint=CapReached.hint)
        self._emit(Activity(f"starting {self._ref.provider_name}"))
        masks = await off_loop(partial(Masks, self._scratch, self.edits.changes))
        async with guest.beside(self._scratch, masks.start, self._command.withholds) as copy:
            self._folders.insert(0, copy.site.files)
            with ExitStack() as stack:
                self._pay, self._steps = (
                    self._account.open_bill(list_price=self._is_subscription),
                    limits.steps,
                )
                argv, env = await off_loop(partial(self._prepare, stack, copy, program, hide(prompt)))
                try:
                    done = await self._follow(copy, argv, env, limits.attempt_seconds)
                finally:
                    self.transcript.add(b"\n")
                    self._charge(has_ended=True)
                    stack.close()
                    keys = {*known.in_environment(env), *(self._login.secrets if self._login else ())}
                    self.edits = _without_secrets(masks.lifted(await copy.edits()), keys)
        return self._ending(done, limits)

    def _prepare(
        self, stack: ExitStack, copy: GuestCopy, program: str, prompt: str, stop: Stop
    ) -> tuple[list[str], dict[str, str]]:
        site, command, is_confined = copy.site, self._command, bool(copy.mechanism.name)
        own = {name: value for name, value in os.environ.items() if command.owns(name)}
        own["CASCADE_NO_HOOKS"] = "1"  # The run has its own gate.
        site.secrets = {*site.secrets, *filter(_is_withheld, os.environ)}
        (task := site.tmp / "task").write_text(prompt, "utf-8", "replace")
        site.visit = Visit(Talk(task, self._heard))
        if is_confined:
            folder, login, settings = site.tmp / "home", command.login(), command.settings()
            home.make(folder, login, settings)
            self._login = home.Login(stack, folder, login)
            places = {"HOME": ".", "XDG_STATE_HOME": ".local/state", **command.folders()}
            for name, usual in (("XDG_DATA_HOME", ".local/share"), ("XDG_CONFIG_HOME", ".config")):
                if os.environ.get(name) == str(Path.home() / usual):
                    places[name] = usual
            moved = {name: str(folder / place) for name, place in places.items()}
            if copy.mechanism.name != "namespaces":  # The user's cache is read-only there.
                moved["XDG_CACHE_HOME"] = str(site.cache / "agent")
            needed = [source.resolve() for source in settings.values() if isinstance(source, Path)]
            hidden = copy.out_of_reach([*needed, *_installation(program)])
            site.visit = replace(site.visit, hidden=hidden, env=moved)
        # With a price of the user's, the agent's own figure is not the one that counts.
        budget = None if self._ref.settings.price else self._left_usd
        return [program, *command.argv(site.workspace, confined=is_confined, budget_usd=budget)[1:]], own

    async def _follow(
        self, copy: GuestCopy, argv: list[str], env: dict[str, str], seconds: float
    ) -> Completed | None:
        """None if we stopped it. Either way, all of its processes have ended."""
        if not copy.mechanism.name:
            text = f"{self._ref.id} cannot be confined ({copy.mechanism.refused})"
            self._emit(Notice(f"{text}, so only its own safeguards keep it from your files.", warning=True))
        running = asyncio.create_task(copy.site.run(argv, env=env, timeout=seconds, network=True))
        stopping = asyncio.create_task(self._must_stop.wait())
        try:
            while not (running.done() or stopping.done()):
                await asyncio.wait(
                    [running, stopping], timeout=_LOGIN_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                if self._login:
                    self._login.exchange()
            return running.result() if running.done() else None
        finally:
            running.cancel()
            stopping.cancel()
            await asyncio.gather(running, stopping, return_exceptions=True)

    def _heard(self, data: bytes) -> None:
        transcript, before = self.transcript, (self.transcript.usage, self.transcript.cost_usd)
        transcript.add(data)
        if (transcript.usage, transcript.cost_usd) != before:
            self._charge()
        is_over = transcript.steps > self._steps or self._is_past_cap
        if (is_over or transcript.is_hopeless) and not transcript.is_final:
            self._must_stop.set()

    def _charge(self, *, has_ended: bool = False) -> None:
        transcript = self.transcript
        did_nothing = transcript.fault and not (transcript.calls or transcript.steps or transcript.words)
        cost = 0.0 if has_ended and did_nothing else bill.cost(self._ref, transcript)
        if cost != self._cost:
            self._cost = cost
            self._pay(cost)
        is_uncounted = cost is None and self._left_usd is not None
        if has_ended and is_uncounted and not self._agent.has_warned:
            self._agent.has_warned = True
            advice = f" Set its `price` under {self._ref.table} in your user config." * bool(transcript.calls)
            text = f"The cost of {self._ref.id} is unknown, so the spending cap cannot count it.{advice}"
            self._emit(Notice(text))

    @property
    def _left_usd(self) -> float | None:
        """None if the spending cap does not hold for this agent."""
        price = self._ref.settings.price
        return None if self._is_subscription or (price and price.is_free) else self._account.left_usd

    @property
    def _is_past_cap(self) -> bool:
        return self._left_usd is not None and self._left_usd < _LEAST_USD

    def _ending(self, done: Completed | None, limits: Limits) -> str | None:
        transcript = self.transcript
        if transcript.is_over_budget or (not done and self._is_past_cap):
            raise CapReached("reached the spending cap, so the agent was stopped", hint=CapReached.hint)
        if not done and transcript.steps > limits.steps:
            return f"reached the step limit of {limits.steps}"
        if done and done.status is None and not transcript.fault:
            return f"reached the limit of {limits.attempt_seconds:g} seconds"
        if done and done.status == 0 and not transcript.fault:
            return None
        last_lines = self._shown(transcript.fault or (done.output if done else "")).strip().split("\n")[-3:]
        said = " ".join(" ".join(last_lines).split())[-_MAX_FAULT_CHARS:]
        raise faults.explained(said, done.status if done else None, self._command.how_to_log_in)

    def _show(self, event: Event) -> None:
        if isinstance(event, Stepped) and event.action == "say":
            self._emit(replace(event, text=self._shown(event.text).strip()[:_MAX_WORDS_CHARS]))
        elif isinstance(event, Stepped | Activity):
            self._emit(replace(event, text=" ".join(self._shown(event.text).split())[:_MAX_STEP_CHARS]))

    def _shown(self, text: str) -> str:
        text = plain(text[: 8 * _MAX_WORDS_CHARS])
        for folder in self._folders:
            text = text.replace(f"{folder}{os.sep}", "")
        return hide(text.encode(errors="replace").decode())


def _without_secrets(edits: Edits, keys: Collection[str]) -> Edits:
    """Neither its own login nor a placeholder from its prompt may end up in the user's code."""
    kept, refused, keys = [], list(edits.refused), list(filter(known.is_telling, keys))
    for change in edits.changes:
        before, after = ((side or b"").decode(errors="replace") for side in (change.before, change.after))
        if any(key in after and key not in before for key in keys):
            refused.append(f"{change.path} would hold the agent's login")
        elif set(TAGGED.findall(after)) - set(TAGGED.findall(before)):
            refused.append(f"{change.path} would hold the placeholder of a hidden secret")
        else:
            kept.append(change)
    return replace(edits, changes=ChangeSet(tuple(kept)), refused=tuple(refused))


def _is_withheld(name: str) -> bool:
    is_secret = any(known.in_environment({name: os.environ[name]})) and not name.lower().endswith("_proxy")
    return is_secret or bool(_WAYS_OUT.fullmatch(name))


def _installation(program: str) -> list[Path]:
    """Some installers put the program inside the agent's own folder, which is hidden."""
    real = Path(program).resolve()
    tops = (Path.home().resolve() / name for name in (".claude/local", ".codex/packages"))
    return [top for top in tops if real.is_relative_to(top)]
