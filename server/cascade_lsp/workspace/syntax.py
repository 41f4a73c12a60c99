"""Tells whether a change breaks a file's syntax. A file is held only to a format that it met before."""

import io
import json
import re
import warnings
from collections.abc import Callable

from cascade_lsp.workspace import languages
from cascade_lsp.workspace.changes import Change
from cascade_lsp.workspace.text_form import plain

_Parser = Callable[[bytes], str | None]
"""Returns the first error, or None."""

_ALLOWS_COMMENTS = re.compile(
    r"(^|/)([tj]sconfig[^/]*|\.vscode/[^/]*|\.?devcontainer|deno|\.eslintrc|tslint|turbo|pyrightconfig"
    r"|appsettings[^/]*|language-configuration)\.json$|(^|/)\.(eslintrc|babelrc|swcrc|jshintrc)$"
    r"|\.(jsonc|code-workspace|code-snippets)$"
)
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_TEMPLATE_TAG = re.compile(rb"(?<!\$)\{\{.*?\}\}|\{%.*?%\}|<%.*?%>")
_YAML_NAMES = (".clang-format", ".clang-tidy", ".yamllint", "citation.cff")


def broken(change: Change) -> str | None:
    """For a file that parsed before and does not now, the format and the error."""
    before, after = change.before, change.after
    if before is None or after is None:
        return None
    for name, parse in _formats(change.path.lower(), before):
        if (error := parse(after)) is None:
            return None
        if parse(before) is None:
            is_template = "template" in change.path.lower() or _TEMPLATE_TAG.search(before)
            if is_template and name != "Python" and not parse(_without_tags(after)):
                return None
            return f"{change.path} is no longer valid {name}: {error}"
    return None


def is_python(path: str, content: bytes) -> bool:
    is_script = not languages.suffix(path) and re.match(rb"#![^\n]*\bpython", content)
    return languages.language(path) == "python" or bool(is_script)


def _formats(path: str, before: bytes) -> list[tuple[str, _Parser]]:
    """What the file may be, strictest first. Without a known suffix, its first characters decide."""
    suffix, name = languages.suffix(path), path.rpartition("/")[2]
    start = plain(before[:4096], "replace").lstrip()
    if is_python(path, before):
        return [("Python", _python)]
    if not start or languages.is_code(path) or suffix in ("md", "rst", "adoc", "html", "json5", "log"):
        return []
    if _ALLOWS_COMMENTS.search(path):
        return [("JSON", _json_with_comments)]
    if suffix in ("yaml", "yml") or name in _YAML_NAMES:
        return [("YAML", _yaml)]
    if suffix == "toml" or name in ("pipfile", "cargo.lock", "poetry.lock", "uv.lock", "pdm.lock"):
        return [("TOML", _toml)]
    if suffix in ("ini", "cfg", "flake8", "coveragerc", "pylintrc"):
        return [("INI", _ini)]
    if suffix in ("csv", "tsv"):
        delimiter = max("\t" if suffix == "tsv" else ",;\t|", key=start.partition("\n")[0].count)
        return [(suffix.upper(), lambda content: _table(content, delimiter))]
    if suffix in ("jsonl", "ndjson"):
        return [("JSON Lines", _json_lines)]
    if suffix == "json" or start.startswith(("{", "[")):
        return [("JSON", _json), ("JSON", _json_with_comments)]
    return [("XML", _xml)] if start.startswith("<") and _is_xml(suffix, start) else []


def _is_xml(suffix: str, start: str) -> bool:
    """HTML and its templates may be well formed by chance, and need not stay so."""
    named = suffix in ("xml", "svg", "xaml", "resx", "props", "targets", "config") or suffix.endswith("proj")
    return named or start.startswith("<?xml")


def _without_tags(content: bytes) -> bytes:
    """A line of nothing but template tags is dropped. Elsewhere a tag stands for a value."""
    lines = content.splitlines(keepends=True)
    return b"".join(_TEMPLATE_TAG.sub(b"0", line) for line in lines if _TEMPLATE_TAG.sub(b"", line).strip())


def _error(parse: Callable[[], object], *errors: type[Exception]) -> str | None:
    errors += (ValueError, RecursionError, MemoryError)
    try:
        parse()
    except errors as error:
        return " ".join(str(error).split())[:200] or "it is nested too deeply"
    return None


def _python(content: bytes) -> str | None:
    with warnings.catch_warnings(action="ignore"):
        return _error(lambda: compile(content, "", "exec", dont_inherit=True), SyntaxError)


def _json(content: bytes) -> str | None:
    return _error(lambda: json.loads(content))


def _json_with_comments(content: bytes) -> str | None:
    text = plain(content, "replace")
    for extra in (r"//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)", r",(?=\s*[\]}])"):
        # Blanks of the same size keep the error's line and column true.
        text = re.sub(f"({_STRING})|{extra}", lambda found: found[1] or re.sub(".", " ", found[0]), text)
    return _error(lambda: json.loads(text))


def _json_lines(content: bytes) -> str | None:
    errors = ((number, _json(line)) for number, line in enumerate(content.splitlines(), 1) if line.strip())
    return next((f"line {number} is not a JSON value" for number, error in errors if error), None)


def _toml(content: bytes) -> str | None:
    import tomllib

    return _error(lambda: tomllib.loads(plain(content, "strict")))


def _yaml(content: bytes) -> str | None:
    import yaml

    def parse() -> None:
        # Only events are read: a tag such as `!Ref` needs no constructor, and aliases are not expanded.
        # Given a stream, the parser does not quote the line, which may hold a secret.
        anchors = set()
        for event in yaml.parse(io.BytesIO(content), getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if isinstance(event, yaml.AliasEvent) and event.anchor not in anchors:
                raise ValueError(f"the alias *{event.anchor} has no anchor")
            anchors.add(getattr(event, "anchor", None))

    error = _error(parse, yaml.YAMLError)
    return error and error.replace(' in "<file>",', " at")


def _xml(content: bytes) -> str | None:
    from xml.parsers import expat

    return _error(lambda: expat.ParserCreate().Parse(content, True), expat.ExpatError, LookupError)


def _ini(content: bytes) -> str | None:
    import configparser

    # Some programs allow a key to be repeated.
    parser = configparser.RawConfigParser(strict=False, comment_prefixes=("#", ";", "!"))
    try:
        parser.read_string(plain(content))
    except configparser.MissingSectionHeaderError as error:  # Its own words quote the line, and any secret.
        return f"line {error.lineno} is in no section"
    except configparser.ParsingError as error:
        return f"line {error.errors[0][0]} is not a setting"
    return None


def _table(content: bytes, delimiter: str) -> str | None:
    import csv

    def parse() -> None:
        quote = None if delimiter == "\t" else '"'  # In TSV, a quote is text.
        rows = csv.reader(io.StringIO(plain(content)), delimiter=delimiter, quotechar=quote, strict=True)
        header = next(filter(None, rows), [])
        for row in filter(None, rows):
            if len(row) != len(header):
                raise ValueError(
                    f"line {rows.line_num} has {len(row)} fields, and the first has {len(header)}"
                )

    return _error(parse, csv.Error)
