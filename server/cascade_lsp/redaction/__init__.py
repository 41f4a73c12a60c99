"""Keeps secrets out of what is sent to a model and what is stored."""

from cascade_lsp.redaction.text import hide

__all__ = ["hide"]
