"""The scripts of a Python environment name its interpreter. In a clone, they must name the clone's.

Otherwise `pip` in the copy would install into the user's own environment.
"""

import ntpath
import re
import shlex

from cascade_lsp.workspace.repoint import Repointer

_MAX_SHEBANG = 127
_WINDOWS_SHEBANG = re.compile(r'#!"?(.+?\.exe)"?(?=\s|$)', re.IGNORECASE)
# pip, Poetry and PDM write a program, then a #! line, then a zip file with the script.
_BEFORE_ZIP = re.compile(rb"#![^\0\r\n]+(?=[\r\n]+PK\x03\x04)")
# uv stores the path in a resource of the program, or in older versions at its end.
_UV_RESOURCE = "UV_SCRIPT_DATA".encode("utf-16-le")
_UV_ENDINGS = (b"UVSC", b"UVUV")
_UV_PYTHON = re.compile(rb'(#!"?)?((?:[A-Za-z]:|\\)\\[^\0-\x1f":]*?\\pythonw?\.exe)', re.IGNORECASE)


def script(text: str, repoint: Repointer) -> str:
    first, newline, rest = text.partition("\n")
    if _WINDOWS_SHEBANG.match(first):
        return _windows_shebang(first, repoint) + newline + repoint(rest)
    if first.startswith("#!") and "python" in first and repoint.occurs_in(first):
        python, *flags = map(repoint, first[2:].split())
        if " " in python or len(python) > _MAX_SHEBANG:
            # Too much for a #! line. The shell runs the second line, and Python reads it as a string.
            first = f"#!/bin/sh\n'''exec' {shlex.join([python, *flags])} \"$0\" \"$@\"\n' '''"
            return first + newline + repoint(rest)
    return repoint.shell(text) if first == "#!/bin/sh" else repoint(text)


def program(content: bytes, repoint: Repointer) -> bytes:
    """A Windows launcher such as `Scripts\\pip.exe`. Any other program stays as it is."""
    if content.endswith(_UV_ENDINGS) or _UV_RESOURCE in content:
        return _UV_PYTHON.sub(lambda match: match[0] if match[1] else _relative(match[2], repoint), content)
    return _BEFORE_ZIP.sub(
        lambda line: _windows_shebang(_text(line[0]), repoint).encode(errors="surrogateescape"), content
    )


def _windows_shebang(line: str, repoint: Repointer) -> str:
    if (match := _WINDOWS_SHEBANG.match(line)) and (python := repoint.moved(match[1])):
        return f'#!"{python}"{line[match.end() :]}'
    return line


def _relative(python: bytes, repoint: Repointer) -> bytes:
    """uv starts a relative path at the launcher's folder. It is padded, so that no offset or size changes."""
    if not repoint.moved(_text(python)):
        return python
    folder, name = ntpath.split(python)
    way = name if ntpath.basename(folder).lower() == b"scripts" else b"..\\" + name
    steps, odd = divmod(len(python) - len(way), 2)
    return b".\\" * steps + b"\\" * odd + way


def _text(path: bytes) -> str:
    return path.decode(errors="surrogateescape")
