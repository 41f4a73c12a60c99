"""A cascade.toml comes with its repository. What it does to lift a protection needs the user's own yes."""

import hashlib
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cascade_lsp.config import layers
from cascade_lsp.config.paths import PROJECT_FILE, state_dir
from cascade_lsp.config.settings import Check, Config
from cascade_lsp.config.storage import write_atomically
from cascade_lsp.errors import ConfigError, WorkspaceError
from cascade_lsp.workspace.identity import identity

VARIABLE = "CASCADE_TRUST"


@dataclass(frozen=True)
class Permission:
    key: str
    """What a yes is stored under."""
    words: str


UNCONFINED = Permission("unconfined", 'run a model\'s code with all your rights (isolation = "copy")')


def wanted(config: Config) -> list[Permission]:
    found = [UNCONFINED] if config.workspace.isolation == "copy" and not _user_never_confines() else []
    for check in config.gate.checks:
        name = repr(check.name)
        if check.network:
            words = f"let a model's code in {name} reach every service that you can (network = true)"
            found.append(Permission(_key("network", check), words))
        if check.options.get("show_rows"):
            words = f"show models the values in the database of {name} (show_rows = true)"
            found.append(Permission(_key("show_rows", check), words))
    return found


def missing(root: Path, config: Config) -> list[Permission]:
    if os.environ.get(VARIABLE) == "1":
        return []
    return [permission for permission in wanted(config) if not is_granted(root, permission)]


def require(root: Path, config: Config) -> None:
    if lacking := missing(root, config):
        raise ConfigError(
            f"{wish(lacking)}, so nothing was run",
            code="not_trusted",
            hint=f"if you agree, run `cascade trust` in {root}; in CI, set {VARIABLE}=1",
        )


def without_withdrawn(root: Path, old: Config, now: Config) -> Config:
    """`old`, less what has no yes and is no longer asked for. `cascade trust` could not grant that."""
    withdrawn = {each.key for each in missing(root, old)} - {each.key for each in wanted(now)}
    checks = []
    for check in old.gate.checks:
        keys = check.model_dump(exclude_unset=True)
        for table, key in ((keys, "network"), (keys.get("options", {}), "show_rows")):
            if _key(key, check) in withdrawn:
                del table[key]
        checks.append(Check.model_validate(keys))
    isolation = (now if UNCONFINED.key in withdrawn else old).workspace.isolation
    workspace = old.workspace.model_copy(update={"isolation": isolation})
    gate = old.gate.model_copy(update={"checks": tuple(checks)})
    return old.model_copy(update={"gate": gate, "workspace": workspace})


def wish(permissions: Iterable[Permission]) -> str:
    return f"{PROJECT_FILE} asks to {', and to '.join(permission.words for permission in permissions)}"


def is_granted(root: Path, permission: Permission) -> bool:
    return os.path.exists(_file(root, permission))


def grant(root: Path, permissions: Iterable[Permission]) -> None:
    for file in (_file(root, permission) for permission in permissions):
        try:
            write_atomically(file, b"")
        except OSError as error:
            raise WorkspaceError(f"cannot write {file}: {error.strerror}", code="state_unwritable") from error


def revoke(root: Path) -> None:
    if (folder := _folder(root)).exists():
        shutil.rmtree(folder)


def _key(setting: str, check: Check) -> str:
    return f"{setting} {check.name!r}"


def _user_never_confines() -> bool:
    try:
        return layers.load(None).workspace.isolation == "copy"
    except ConfigError:  # An editor goes on with the last good config while this one is broken.
        return False


def _folder(root: Path) -> Path:
    return state_dir(root) / "permissions"


def _file(root: Path, permission: Permission) -> Path:
    """Another repository that takes this path inherits nothing."""
    return _folder(root) / hashlib.sha256(f"{identity(root)} {permission.key}".encode()).hexdigest()[:32]
