"""Tells additions from alterations in tests written with braces: JavaScript, Go, Rust, Java and the like."""

import re

from cascade_lsp.gate.edits.reading import Name, Reading
from cascade_lsp.gate.edits.statements import Group, Item, Statement, head, parse, rows, statements, tokens

_ATTRIBUTES = r"(?:# \[\] |@ \w+ (?:\(\) )?)*"
_TEST_CALL = re.compile(
    r"(await )?(\w+ \. )?(test|it|specify|bench|Run|(?P<suite>describe|suite|context))( \. \w+)* (\(\)|`)"
)
_DEFINITION = re.compile(
    rf"{_ATTRIBUTES}(?:(?:\w+|pub \(\)) )*?(?:(?P<suite>class|mod|namespace)"
    r"|func \(\)|func|function(?: \*)?|fn|fun|void|struct|enum|interface|type|trait|macro_rules !)"
    r" (?P<name>[\w$]+|`.*?`)"
)
_DECLARATION = re.compile(
    r"(?:\w+ )*?(?:const|let|var|val|static) (?:mut )?(?=\S)|(?=[\w ,]+ := )|(?=(?:[\w<>,.\[\]]+ ){2,9}= )"
)
_IMPORT = re.compile(r"(pub )?(import|use|using) |(const|let|var) \S+ = require \(\)( \. \w+)*$")
_ASSERTION = re.compile(
    r"(await )?(\w*(assert|expect|should|check|verify)\w* [.(!]|require \.|assert |(s*t|tt|t\d) [.\[])", re.I
)
_END = re.compile(r"(\w+ \. end|done) \(\)$")
_LOOP = re.compile(r"for |.*\. (forEach|each|map) \(\)")
_PATCH = re.compile(r"[^=]* \. [\w$]+ = ")
_FOCUS = re.compile(
    r"\b(test|it|describe|suite|context) (\. \w+ )*\. only\b|\bonly : true|\bf(it|describe) \("
)
_LEAVES = re.compile(r"\b([sS]kip(f|Now)?|todo|[eE]xit|assume\w+) \(")
_RUNS_UNASKED = re.compile(
    r"@ (Before|After)\w*|\bfunc (init|TestMain) \(|\b(jest|vi|mock) \. (spyOn|\w*[mM]ock|method)"
)
_WORD = re.compile(r"[A-Za-z_$][\w$]*")
_KEYWORDS = {"const", "let", "var", "val", "static", "mut", "final", "export", "pub", "private", "_", "err"}
_IMPORT_WORDS = {"import", "use", "using", "from", "as", "type", "require", "super", "crate", "self"}


def read(before: str, after: str, language: str) -> Reading:
    old, new = parse(before, language), parse(after, language)
    if old is None or new is None:
        return Reading([()])
    file = _BlockEdits(old)
    if len(_FOCUS.findall(_text(new.items))) > len(_FOCUS.findall(_text(old.items))):
        file.reading.altered.append(())
    file.compare(old, new, ())
    return file.reading


class _BlockEdits:
    def __init__(self, old: Group) -> None:
        self.reading = Reading()
        looped = (
            r"(?:\b(?:of|in|range) (?:& )?|\. each \( |\. (?:entries|keys) \( )(\w+)|(\w+) \. (?:forEach|map)"
        )
        self._tables = {one or other for one, other in re.findall(looped, _text(old.items))}

    def compare(self, before: Group, after: Group, around: Name) -> None:
        """The file, or the body of a suite, a class or a module."""
        old, added = statements(before), statements(after)
        taken, changed = _used(before.items), []
        for statement in old:
            if statement in added:
                added.remove(statement)
            else:
                changed.append(statement)
        for statement in changed:
            name, is_suite = _name(statement)
            place = (*around, name) if name else around
            if name:
                now = next((other for other in added if _name(other)[0] == name), None)
            else:
                now = next((other for other in added if self._keeps(statement, other, around)), None)
            if now:
                added.remove(now)
            if not now or (name and not self._keeps(statement, now, place if is_suite else None)):
                self.reading.altered.append(place)
        if not all(_is_passive(statement, taken) for statement in added):
            self.reading.altered.append(around)

    def _keeps(self, old: Statement, new: Statement, suite: Name | None) -> bool:
        """Whether `new` does all that `old` did. With `suite`, its blocks hold tests and not steps."""
        shape = head(old)
        if old == new:
            return True
        if _IMPORT.match(shape):
            was, now = set(tokens(old)), set(tokens(new))
            return bool(_IMPORT.match(head(new))) and was <= now and "*" not in now - was
        if _ASSERTION.match(shape) and not _TEST_CALL.match(shape):
            return False
        if not _name(old)[0] and not _LOOP.match(shape):
            return bool(_declared(old) & self._tables) and self._keeps_items(old, new, None, has_rows=True)
        return self._keeps_items(old, new, suite, has_rows=bool(_LOOP.match(shape)))

    def _keeps_items(self, old: Statement, new: Statement, suite: Name | None, *, has_rows: bool) -> bool:
        if head(old) != head(new):
            return False
        for index, (was, now) in enumerate(zip(old, new, strict=True)):
            if was == now or not isinstance(was, Group) or not isinstance(now, Group):
                continue
            if was.bracket == "(":
                is_kept = self._keeps_items(was.items, now.items, suite, has_rows=has_rows)
            elif was.bracket == "[" or (has_rows and not _is_block(old, index)):
                is_kept = has_rows and set(rows(was)) <= set(rows(now))
                self.reading.is_extended |= is_kept
            elif suite is not None and _is_block(old, index):
                self.compare(was, now, suite)
                is_kept = True
            else:
                is_kept = _is_block(old, index) and self._keeps_steps(was, now)
            if not is_kept:
                return False
        return True

    def _keeps_steps(self, old: Group, new: Group) -> bool:
        """Assertions may go anywhere, and other steps may follow the last of the old ones."""
        taken, waiting = _used(old.items), statements(old)
        for step in statements(new):
            if waiting and self._keeps(waiting[0], step, None):
                waiting.pop(0)
                continue
            is_last = all(_END.match(head(later)) for later in waiting)
            is_jump = step[0] in ("return", "break", "continue") or _PATCH.match(head(step))
            if is_jump or _LEAVES.search(_text(step)) or not (is_last or _is_passive(step, taken)):
                return False
            self.reading.is_extended = True
        return not waiting


def _is_block(items: Statement, index: int) -> bool:
    before = head(items[:index])
    is_last = index == len(items) - 1
    return before.endswith(("()", "=>")) or (
        is_last and bool(_DEFINITION.match(before) or _LOOP.match(before))
    )


def _name(statement: Statement) -> tuple[str, bool]:
    """The title of a test or the name of a definition, and whether it holds other tests."""
    shape = head(statement)
    if call := _TEST_CALL.match(shape):
        last = statement[-1]
        title = last.items[0] if isinstance(last, Group) and last.items else ""
        return (title.strip('"`') if isinstance(title, str) else ""), bool(call["suite"]) or _has_subtests(
            last
        )
    defined = None if _IMPORT.match(shape) else _DEFINITION.match(shape)
    return (defined["name"].strip("`"), bool(defined["suite"])) if defined else ("", False)


def _has_subtests(arguments: Item) -> bool:
    body = arguments.items[-1] if isinstance(arguments, Group) and arguments.items else ""
    return isinstance(body, Group) and any(_TEST_CALL.match(head(step)) for step in statements(body))


def _is_passive(statement: Statement, taken: set[str]) -> bool:
    """A new test, an assertion, or a definition whose name the old tests do not use."""
    shape, text = head(statement), _text(statement)
    if _TEST_CALL.match(shape) or _ASSERTION.match(shape):
        return not _PATCH.match(shape) and not re.match(r"\w+ \. (mock|before|after|plan|end)", shape)
    if _LOOP.match(shape) or shape == "{}":
        body = statement[-1]
        if isinstance(body, Group) and body.bracket == "{":
            return all(_is_passive(step, taken) for step in statements(body))
        return bool(re.search(r"\b(test|it|describe|Run|assert\w*|expect) [(.!]", text))
    if use := re.match(r"([\w$]+) (?:[-+*] )?= ", shape):
        return use[1] not in taken
    if re.match(r"func \(\) \w+ \(\)", shape):  # a method in Go, which cannot replace another
        return True
    if _IMPORT.match(shape):
        return not _imported(statement) & taken
    if name := _name(statement)[0]:
        return name not in taken and not _RUNS_UNASKED.search(" ".join(text.split(" { ")[:1]))
    declared = _declared(statement)
    return bool(declared) and not declared & taken and not _RUNS_UNASKED.search(text)


def _declared(statement: Statement) -> set[str]:
    if not _DECLARATION.match(head(statement)):
        return set()
    end = next((n for n, item in enumerate(statement) if item in ("=", ":=", ":")), len(statement))
    return set(filter(_WORD.fullmatch, tokens(statement[:end]))) - _KEYWORDS


def _imported(statement: Statement) -> set[str]:
    """Of a path such as `std::fmt::Debug`, only the last name is bound."""
    names = re.findall(r"(?<!\S)([\w$]+)(?= [,}=]| from |$)", _text(statement))
    return set(names) - _KEYWORDS - _IMPORT_WORDS


def _used(items: tuple[Item, ...]) -> set[str]:
    """Less the names that only follow a dot, which no definition can shadow."""
    words = list(tokens(items))
    return {word for last, word in zip(["", *words], words, strict=False) if last != "."}


def _text(items: tuple[Item, ...]) -> str:
    """With every string empty, so that no word in one is taken for code."""
    return " ".join('""' if token[0] in '"`' else token for token in tokens(items))
