"""JavaScript's runners take no common option to select tests, but each runs the files that it finds."""

import posixpath
import re
from collections.abc import Collection
from itertools import chain

from cascade_lsp.config.settings import Check
from cascade_lsp.gate import roles
from cascade_lsp.gate.checks.invocation import as_line
from cascade_lsp.gate.checks.kind import Original
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.scratch import Scratch

_TEST_FILE = re.compile(r"[._-](test|spec)\.[cm]?[jt]sx?\Z")
_IMPORTS_TESTS = re.compile(rb"""["']\.[^"'\n]*[._-](test|spec)(\.\w+)?["']""")
_ISOLATES = re.compile(r"\b(jest|vitest)\b|\bnode .*--test(?!\S)")
_SETTINGS = re.compile(r"(^|/)(package\.json|(jest|vitest|vite)\.(config|workspace)\.[^/]*)\Z")
_SHARES = re.compile(
    r"isolat(e\b|ion)|single(Fork|Thread)|globalSetup|"
    r"setupFiles|moduleNameMapper|\balias\b|--(require|import|config)\b| -[rc] |preset"
)
"""Settings under which files may share a process, or reach code that they do not import by its path."""
_MORE_SETTINGS = re.compile(r"\.|(?!vitest/|@jest/|jest-config).*(config|jest|vitest.)")
"""An import from which a file of settings may take some of them."""
_HARMLESS_PRESET = re.compile(r"""preset['"]?: ?['"]ts-jest|preset-|presets""")
_IMPORT = re.compile(
    r"""\b(?:from|import)\s*["']([^"'\n]+)["']"""
    r"""|\b(?:require|import|requireActual|importActual)\s*(?:<[^\n]*?>)?\(\s*(?:["']([^"'\n]+)["']\s*\))?"""
)
_BUILT_IN = "buffer|crypto|events|path|querystring|stream|string_decoder|timers|url|util|zlib"
_WRITES_NOTHING = re.compile(
    rf"(node:)?(assert|{_BUILT_IN})(/\w+)?"
    r"|node:test|vitest|@jest/globals|chai|sinon|date-fns|dayjs|lodash(-es)?(/\w+)?|zod"
)
_SHARED_MODULE = re.compile(rf"(node:)?({_BUILT_IN})(/\w+)?")
"""Jest gives all the files that one process runs the same copy of these, and of Node's global classes."""
_OTHER_WAYS = re.compile(
    r"getBuiltinModule|createRequire|toMatchFileSnapshot|import\.meta\.glob"
    r"|\b(fetch|WebSocket|XMLHttpRequest|BroadcastChannel|chdir|umask)\b"
    r"|\b(URL\w*|Buffer|Text(En|De)coder|Abort\w+|crypto|performance)( as \w+\))?(\.\w+)+\s*[?|]*=(?![=>])"
)
_ENDS = ("", *(f"{index}.{end}" for index in ("", "/index") for end in ("js", "ts", "jsx", "tsx", "json")))


def is_test_file(path: str) -> bool:
    return _TEST_FILE.search(path) is not None


def with_only(scratch: Scratch, changes: ChangeSet, tests: Collection[str]) -> ChangeSet:
    """The change, with every other file of tests deleted."""
    others = set(filter(is_test_file, (*scratch.files, *changes.paths))).difference(tests)
    removed = (Change(path, scratch.original(path), None) for path in sorted(others))
    kept = (change for change in changes if change.path not in others)
    return ChangeSet((*kept, *(change for change in removed if change.before is not None)))


def stand_alone(tests: ChangeSet, check: Check, scratch: Scratch) -> bool:
    """Whether these are files of tests that share no code and no process with any other such file."""
    if not all(is_test_file(change.path) and change.after for change in tests):
        return False
    others = (path for path in scratch.files if roles.is_test(path) and roles.language(path) == "js")
    contents = chain((change.after for change in tests), map(scratch.original, others))
    return _isolates_files(check, scratch) and not any(_IMPORTS_TESTS.search(c or b"") for c in contents)


def _isolates_files(check: Check, scratch: Scratch) -> bool:
    line = as_line(check.run or "")
    settings = (roles.text(scratch.original(path)) for path in scratch.files if _SETTINGS.search(path))
    text = _HARMLESS_PRESET.sub("", "\n".join([line, *check.env.values(), *settings]))
    has_more = any(_MORE_SETTINGS.match("".join(found)) for found in _IMPORT.findall(text))
    return _ISOLATES.search(line) is not None and not (has_more or _SHARES.search(text))


def stays_in_its_process(test: str, read: Original) -> bool:
    """Whether nothing that this file imports, however indirectly, can leave anything for another file."""
    paths = [test]
    for path in paths:  # It grows as imports are found.
        text = roles.text(read(path)) if roles.language(path) == "js" else ""
        if _OTHER_WAYS.search(text):
            return False
        for name in map("".join, _IMPORT.findall(text)):
            if name.startswith("."):
                target = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
                # In TypeScript, `./calc.js` names calc.ts.
                spellings = [*(target + end for end in _ENDS), re.sub(r"js(x?)\Z", r"ts\1", target)]
                found = [each for each in dict.fromkeys(spellings) if read(each) is not None]
                if not found:
                    return False
                paths += [each for each in found if each not in paths]
            elif not _WRITES_NOTHING.fullmatch(name) or (
                roles.is_test(path) and _SHARED_MODULE.fullmatch(name)
            ):
                return False
    return True
