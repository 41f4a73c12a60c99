"""The certificate authorities that both the model clients and the gateway trust."""

import functools
import os
import ssl

import certifi

from cascade_lsp.errors import ConfigError


def tls_context() -> ssl.SSLContext:
    """`SSL_CERT_FILE` or `SSL_CERT_DIR` alone if one is set. Otherwise the system's store and certifi's."""
    return _load(os.environ.get("SSL_CERT_FILE") or None, os.environ.get("SSL_CERT_DIR") or None)


@functools.cache
def _load(file: str | None, folder: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=file, capath=folder)
    except OSError as error:
        problem = f"the certificate file in SSL_CERT_FILE cannot be used: {error}"
        raise ConfigError(problem, hint="point it to a PEM file, or unset it") from None
    if not (file or folder):  # Python's own store is empty on some systems, such as python.org's macOS build.
        context.load_verify_locations(certifi.where())
    return context
