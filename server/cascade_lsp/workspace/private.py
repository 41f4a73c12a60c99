"""Files that checks may use but that no model is shown."""

import re

_NAMES = re.compile(
    r"""
        \.env[^/]* | [^/]*\.env | \.dev\.vars
      | [^/]*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate|tfstate\.backup)
      | id_(rsa|dsa|ecdsa|ed25519)(_[^/.]*)?
      | [._]netrc | \.npmrc | \.pypirc | \.pgpass | \.htpasswd | \.git-credentials
      | (secrets?|credentials)\.(json|ya?ml|toml) | (client_secret|service[-_]account)[^/]*\.json
    """,
    re.VERBOSE | re.IGNORECASE,
)
_FOLDERS = re.compile(r"/\.(ssh|aws|gnupg|kube)/", re.IGNORECASE)


def holds_secrets(path: str) -> bool:
    return bool(_NAMES.fullmatch(path, path.rfind("/") + 1) or _FOLDERS.search(f"/{path}"))
