"""Which cascade.toml judges a change that may itself edit that file."""

from pathlib import Path

from cascade_lsp.config import layers
from cascade_lsp.config.layers import Overrides
from cascade_lsp.config.paths import PROJECT_FILE
from cascade_lsp.config.settings import Config
from cascade_lsp.errors import ConfigError
from cascade_lsp.gate import roles, runner
from cascade_lsp.run import permissions
from cascade_lsp.verify.base import Base


def config_for(
    root: Path, base: Base, overrides: Overrides | None = None, *, with_model: bool = False
) -> Config:
    """The base's checks, unless it has none. Models and limits are today's, and both name private files."""
    before = _before(root, base)
    if not (before and before.gate.checks):
        return _load(root, overrides)
    try:
        now = _load(root, overrides)
    except ConfigError:
        if with_model:  # Nobody can tell which files it means to keep private.
            raise
        now = layers.load(None, overrides)
    before = permissions.without_withdrawn(root, before, now)
    lists = {
        key: (*getattr(before.workspace, key), *getattr(now.workspace, key)) for key in ("include", "private")
    }
    return now.model_copy(
        update={"gate": before.gate, "workspace": before.workspace.model_copy(update=lists)}
    )


def fault_in_config(root: Path, base: Base) -> str | None:
    """What is wrong with a cascade.toml that the change has edited."""
    try:
        if PROJECT_FILE in base.files:
            _load(root, None)
    except ConfigError as error:
        return f"{PROJECT_FILE} no longer loads ({error.without_hint})"
    return None


def _before(root: Path, base: Base) -> Config | None:
    if not (old := base.files.get(PROJECT_FILE)):
        return None
    try:
        before = layers.load(root, project_text=roles.text(old.content))
        runner.validate(before.gate.checks)
    except ConfigError:  # The change may be the one that repairs it.
        return None
    return before


def _load(root: Path, overrides: Overrides | None) -> Config:
    config = layers.load(root, overrides)
    runner.validate(config.gate.checks)
    return config
