"""The places outside a workspace that confinement treats specially."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from cascade_lsp.config.paths import cache_home, state_home, user_config

_CREDENTIALS = """
    .ssh .gnupg .aws .azure .kube .oci .docker/config.json .netrc .git-credentials .pypirc .vault-token
    .password-store .pki .boto .s3cfg .databrickscfg .snowflake .snowsql .kaggle .fly .pulumi/credentials.json
    .terraform.d/credentials.tfrc.json .terraformrc .cargo/credentials .cargo/credentials.toml
    .cache/huggingface/token .cache/huggingface/stored_tokens .local/share/keyrings .local/share/kwalletd
    .claude .claude.json .codex .gemini .local/share/opencode/auth.json .mozilla .thunderbird
    .gem/credentials .bash_history .zsh_history .psql_history .mysql_history
    Library/Keychains Library/Cookies Library/Safari
""".split()  # noqa: SIM905
_CREDENTIALS_IN_CONFIG = """
    gcloud gh hub glab-cli git/credentials op doctl rclone sops github-copilot containers/auth.json
    pypoetry/auth.toml configstore stripe google-chrome chromium
""".split()  # noqa: SIM905
_CREDENTIAL_VARIABLES = (
    *("AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG", "AZURE_CONFIG_DIR"),
    *("KUBECONFIG", "GH_CONFIG_DIR", "GNUPGHOME", "NETRC", "CLAUDE_CONFIG_DIR", "CODEX_HOME"),
)
# A check that may use the network cannot find its package registry or its database without these.
_LOGINS = (".npmrc", ".pgpass", ".my.cnf")
CACHE_VARIABLES = ("XDG_CACHE_HOME", "UV_CACHE_DIR", "PIP_CACHE_DIR", "npm_config_cache", "GOCACHE")


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home()).resolve()


def hidden(env: Mapping[str, str], workspace: Path, network: bool) -> list[Path]:
    """What no check may read. Cascade's cache is among them, as it holds other workspaces' files."""
    homes = {home(env), Path.home()}
    configs = {*(folder / ".config" for folder in homes), *named(env, ["XDG_CONFIG_HOME"])}
    paths = [folder / name for folder in homes for name in (*_CREDENTIALS, *(() if network else _LOGINS))]
    paths += [folder / name for folder in configs for name in _CREDENTIALS_IN_CONFIG]
    paths += [*named(env, _CREDENTIAL_VARIABLES), user_config(), state_home(), cache_home()]
    real = {path.resolve() for path in paths if os.path.isdir(path) or os.path.isfile(path)}
    return sorted(
        path for path in real if not (path.is_relative_to(workspace) or workspace.is_relative_to(path))
    )


def temporary(env: Mapping[str, str]) -> list[Path]:
    return [Path("/tmp").resolve(), Path("/var/tmp").resolve(), *named(env, ["TMPDIR"])]


def caches(env: Mapping[str, str]) -> list[Path]:
    names = (".cache", ".npm", ".cargo", ".rustup", ".gradle", ".m2", "go/pkg", ".config/go/telemetry")
    return [*((home(env) / name).resolve() for name in names), *named(env, CACHE_VARIABLES)]


def named(env: Mapping[str, str], variables: Iterable[str]) -> list[Path]:
    values = (value for name in variables for value in env.get(name, "").split(os.pathsep))
    return [Path(value).resolve() for value in values if os.path.isabs(value)]
