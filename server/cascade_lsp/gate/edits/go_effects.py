"""Whether the tests that a change adds to a Go file can leave anything behind for other tests.

State outlives a test only in a package's variable or outside the process. So this follows every name from the
new code, through the module's own packages, and looks for either. Any doubt costs only time.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

from cascade_lsp.gate import roles
from cascade_lsp.gate.checks.go_tests import module_name
from cascade_lsp.gate.checks.kind import Original
from cascade_lsp.gate.edits.statements import Group, Statement, parse, statements, tokens
from cascade_lsp.workspace.changes import Change

MAX_BYTES = 2 << 20
"""Of source to read. More would take as long as the tests."""
_STATELESS = re.compile(
    r"(bufio|bytes|cmp|context|errors|fmt|io|iter|maps|math(/big|/bits)?|net/(netip|url)|path|reflect|regexp"
    r"|slices|sort|strconv|strings|sync(/atomic)?|testing|time|unicode(/utf8|/utf16)?"
    r"|encoding/(base32|base64|binary|csv|hex|json|xml)"
    r"|github\.com/stretchr/testify/(assert|require)|github\.com/google/go-cmp/cmp) \w*"
    r"|net/http (|(Status|Method|NewRequest)\w*|Handler(Func)?|Header|Request|Response(Writer)?|Cookie|Error)"
    r"|net/http/httptest (|NewRecorder|NewRequest|ResponseRecorder)"
)
"""A package and, if any, its member."""
_MAY_WRITE = re.compile(
    r"(?!github\.com/(stretchr/testify|google/go-cmp)/)[^/ ]*\..*|(C|database/sql|net|os/exec|syscall) .*"
    r"|(os|io/ioutil) (?!Read|L?[Ss]tat|Open\Z|\w*[Ee]nv|Is|Err|Std|Args|File|Getwd|Exit|Discard|NopCloser).*"
)
"""Where another process could see it. Any package from outside the standard library may."""
_UNCHANGING = re.compile(r"\w+ = (errors \. New|regexp \. MustCompile) \(")
_ASSIGNED = re.compile(r"& (\w+(?: \. \w+)?) (?![{.])|((?:\w+ [.,] )*\w+) = (?!=)")
"""`&T{}` only makes a value."""
_TEST = re.compile(r"(?!TestMain\Z)(Test|Example|Benchmark|Fuzz)\w*")
_NOT_FREE = re.compile(
    r"init|TestMain|any|append|bool|byte|cap|clear|close|comparable|complex\d*|copy|delete|error|false|float\d+"
    r"|imag|u?int(\d*|ptr)|iota|len|make|max|min|new|nil|panic|print(ln)?|real|recover|rune|string|true"
)
"""These run unasked, or take the place of something built in."""


class _Doubt(Exception):
    pass


@dataclass(frozen=True)
class _Declaration:
    keyword: str
    """`method` for a method, which goes by the name of its type."""
    name: str
    words: tuple[str, ...]
    imports: Mapping[str, str] = field(compare=False, default_factory=dict)
    """Those of its file, by the name that it uses for each."""


class GoModule:
    def __init__(self, files: list[str], read: Original) -> None:
        """The tree with the change."""
        self._read, self._bytes = read, 0
        self._files: defaultdict[str, list[str]] = defaultdict(list)
        for path in files:
            self._files[posixpath.dirname(path)] += [path] if path.endswith(".go") else []
        modules = (path for path in files if posixpath.basename(path) == "go.mod")
        self._modules = {module_name(read(path) or b""): posixpath.dirname(path) for path in modules}
        self._packages: dict[tuple[str, bool], dict[str, list[_Declaration]]] = {}
        self._declared = cache(lambda content: list(_declarations(content)))

    def harmless_tests(self, change: Change) -> set[str] | None:
        """The names of the tests that it adds or extends. None if they, or the rest of it, may do harm."""
        folder = posixpath.dirname(change.path)
        try:
            old, added = self._declared(change.before), self._added(change)
            types = {each.name for each in added if each.keyword == "type"}
            was_there = {each.name for each in old if each.keyword != "import"}
            for each in added:
                if each.keyword == "import":
                    is_inert = self._is_loaded_anyway(each.name, change)
                elif each.keyword == "method":  # On an old type, it could satisfy another interface.
                    is_inert = each.name in types and each.name not in was_there
                else:
                    is_new = each.name not in was_there and not _NOT_FREE.fullmatch(each.name)
                    is_inert = each.keyword != "var" and bool(is_new or _TEST.fullmatch(each.name))
                if not is_inert:
                    return None
            self._follow(folder, added)
        except _Doubt:
            return None
        return {each.name for each in added if each.keyword == "func"}

    def stays_in_its_package(self, change: Change) -> bool:
        """Whether what it adds can write no file, which is all that the tests of other packages could see."""
        try:
            self._follow(posixpath.dirname(change.path), self._added(change), only_writes=True)
        except _Doubt:
            return False
        return True

    def _added(self, change: Change) -> list[_Declaration]:
        old = self._declared(change.before)
        return [each for each in self._declared(change.after) if each not in old]

    def _is_loaded_anyway(self, package: str, change: Change) -> bool:
        """Or else has nothing to do on import."""
        folder = posixpath.dirname(change.path)
        code = (path for path in self._files[folder] if not path.endswith("_test.go"))
        return (
            _STATELESS.fullmatch(f"{package} ") is not None
            or self._folder_of(package) == folder
            or any(f'"{package}"'.encode() in (self._read(path) or b"") for path in code)
        )

    def _follow(self, home: str, added: list[_Declaration], *, only_writes: bool = False) -> None:
        pending = [(home, each) for each in added if each.keyword != "import"]
        seen: set[tuple[str, str]] = set()
        while pending:
            folder, declaration = pending.pop()
            for package, name, is_assigned in _names(declaration):
                place = self._folder_of(package) if package else folder
                if place is None:
                    member = f"{package} {name}"
                    if (
                        _MAY_WRITE.fullmatch(member)
                        if only_writes
                        else is_assigned or not _STATELESS.fullmatch(member)
                    ):
                        raise _Doubt
                    continue
                for each in self._package(place, with_tests=place == home).get(name, ()):
                    is_state = each.keyword == "var" and not only_writes
                    if is_state and (is_assigned or not _UNCHANGING.match(" ".join(each.words))):
                        raise _Doubt
                    pending += [] if (place, name) in seen or is_state else [(place, each)]
                seen.add((place, name))

    def _package(self, folder: str, *, with_tests: bool) -> dict[str, list[_Declaration]]:
        if (folder, with_tests) not in self._packages:
            found: dict[str, list[_Declaration]] = defaultdict(list)
            paths = [path for path in self._files[folder] if with_tests or not path.endswith("_test.go")]
            for content in map(self._read, paths):
                self._bytes += len(content or b"")
                if self._bytes > MAX_BYTES:
                    raise _Doubt
                for each in self._declared(content):
                    found[each.name] += [] if each.keyword == "import" else [each]
            self._packages[folder, with_tests] = found
        return self._packages[folder, with_tests]

    def _folder_of(self, package: str) -> str | None:
        for name, top in self._modules.items():
            if name and f"{package}/".startswith(f"{name}/"):
                folder = posixpath.join(top, package[len(name) + 1 :]).rstrip("/")
                if self._files.get(folder):
                    return folder
        return None


def _names(declaration: _Declaration) -> Iterator[tuple[str, str, bool]]:
    """Each name that it uses: any package of it, the name, and whether it may be assigned to."""
    words, text = declaration.words, " ".join(declaration.words) + " "
    assigned = {name for sides in _ASSIGNED.findall(text) for name in "".join(sides).split(" , ")}
    for at, word in enumerate(words):
        # After the dots of `...T` comes a type. After one dot comes a member, which goes with its type.
        is_member = words[max(at - 1, 0)] == "." and words[max(at - 2, 0)] != "."
        if word.isidentifier() and word != "_" and not is_member:
            yield "", word, word in assigned
            if word in declaration.imports and words[at + 1 : at + 2] == (".",):
                yield declaration.imports[word], words[at + 2], f"{word} . {words[at + 2]}" in assigned


def _declarations(content: bytes | None) -> Iterator[_Declaration]:
    file = parse(roles.text(content), "go")
    if file is None:
        raise _Doubt
    imports: dict[str, str] = {}
    words = list(tokens(file.items))
    qualifiers = {word for word, after in pairwise(words) if after == "."}
    for keyword, *rest in (statement for statement in statements(file) if statement[1:]):
        if keyword == "func":
            yield _function(tuple(rest), imports)
        elif keyword in ("import", "const", "type", "var"):
            for entry in statements(rest[0]) if isinstance(rest[0], Group) else [tuple(rest)]:
                flat = tuple(tokens(entry))
                if keyword == "import":
                    imports |= _imported(flat, qualifiers)
                    yield _Declaration("import", flat[-1].strip('"`'), flat)
                    continue
                names = re.match(r"\w+( , \w+)*", " ".join(flat))
                # A constant may take its type from the one above it.
                flat = tuple(tokens(rest)) if keyword == "const" else flat
                for name in names[0].split(" , ") if names else ():
                    yield _Declaration(str(keyword), name, flat, imports)


def _function(rest: Statement, imports: Mapping[str, str]) -> _Declaration:
    if not isinstance(rest[0], Group):
        return _Declaration("func", rest[0], tuple(tokens(rest)), imports)
    receiver = [item for item in rest[0].items if isinstance(item, str) and item.isidentifier()]
    if not receiver:
        raise _Doubt
    # With a dot, its own name is not taken for a function of the package.
    return _Declaration("method", receiver[-1], tuple(tokens((rest[0], ".", *rest[1:]))), imports)


def _imported(words: tuple[str, ...], qualifiers: set[str]) -> dict[str, str]:
    """A package's name is not in the import, but is nearly always a word of its path's last part."""
    package = words[-1].strip('"`')
    last = re.sub(r"/v\d+\Z", "", package).rpartition("/")[2]
    names = words[:-1] or qualifiers.intersection(re.findall(r"\w+", last))
    if not names or "." in names:
        raise _Doubt
    return dict.fromkeys(names, package)
