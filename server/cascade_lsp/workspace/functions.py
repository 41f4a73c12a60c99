"""Where each function of a source file starts and ends, in any language that Cascade can outline."""

from functools import lru_cache

from cascade_lsp.workspace.languages import language
from cascade_lsp.workspace.outline import braces, indented, python
from cascade_lsp.workspace.outline.parts import Function, Outline
from cascade_lsp.workspace.text_form import plain

__all__ = ["Function", "functions", "outline"]


def functions(path: str, content: bytes | str) -> list[Function]:
    """In the order of their first lines, so a function comes before those inside it."""
    return list(outline(path, content).functions)


@lru_cache(maxsize=32)
def outline(path: str, content: bytes | str) -> Outline:
    text = plain(content, "replace")
    name = language(path)
    if name == "python" and (parsed := python.outline(text)):
        return parsed
    if name in ("python", "ruby", "elixir", "lua") or path.endswith(".jl"):
        return indented.outline(text, name)
    return braces.outline(text, name)
