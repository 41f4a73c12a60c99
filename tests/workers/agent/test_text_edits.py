import pytest
from hypothesis import given
from hypothesis import strategies as st

from cascade_lsp.workers.agent import context, definitions, opening, text_edits
from cascade_lsp.workers.agent.fences import blocks
from tests.projects import BROKEN, CALC, FIXED

OTHERS = "".join(f"\n\ndef other_{n}(x):\n    return x + {n}\n" for n in range(10))
PAIR = "<<<<<<< SEARCH\n    return a - b\n=======\n    return a + b\n>>>>>>> REPLACE\n"


def is_test(path):
    return "test_" in path


def reply(draft, text, places=(("calc.py", None), ("test_calc.py", None)), whole_tokens=1000):
    files = context.fit(places, draft, is_test, tokens=2000, whole_tokens=whole_tokens)
    opening.mark_seen(files, draft)
    faults = text_edits.apply(text, files, draft)
    return {change.path: change.after.decode() for change in draft.changes}, faults


@pytest.mark.parametrize(
    "text",
    [
        f"calc.py\n```python\n{FIXED}```",
        f"**calc.py**\n\n```\n{FIXED}```\n",
        f"### File: `calc.py`\n~~~py\n{FIXED}~~~",
        f"Here is the corrected `calc.py`:\n```python\n{FIXED}```",
        f"```python calc.py\n{FIXED}```",
        f"```\ncalc.py\n{FIXED}```",
        f"calc.py\r\n```\r\n{FIXED}```\r\n",
        f"Sure!\n```python\n{FIXED}```\nUse it so:\n```python\nprint(add(1, 2))\n```",
        f"Before:\n```python\n{BROKEN}```\nAfter:\n```python\n{FIXED}```",
        f"test_calc.py\n```python\n{CALC['test_calc.py']}```\ncalc.py\n```python\n{FIXED}```",
        f"calc.py\n```\n{PAIR}```",
        f"```python\ncalc.py\n{PAIR}```",
        f"```\n{PAIR}```",
    ],
)
async def test_the_ways_that_models_write_an_edit(draft_of, text):
    assert reply(await draft_of(CALC), text) == ({"calc.py": FIXED}, [])


async def test_a_fence_inside_a_file_does_not_end_it(draft_of):
    page = "# Use\n```sh\nrun\n```\nDone.\n"
    assert reply(await draft_of(CALC), f"docs/use.md\n```markdown\n{page}```")[0] == {"docs/use.md": page}


@pytest.mark.parametrize("text", [f"calc.py\n```python\n{FIXED}", f"calc.py\n```\n{PAIR[:-17]}```"])
async def test_an_unfinished_block_writes_nothing(draft_of, text):
    assert reply(await draft_of(CALC), text) == ({}, ["calc.py: the block is not finished"])


@pytest.mark.parametrize("label", ["", "calc.py\n"])
async def test_one_function_replaces_its_twin_and_not_the_whole_file(draft_of, label):
    draft = await draft_of({**CALC, "calc.py": BROKEN + OTHERS})
    assert reply(draft, f"{label}```python\n{FIXED}```") == ({"calc.py": FIXED + OTHERS}, [])


async def test_a_file_shown_in_part_is_never_rewritten_from_that_part(draft_of):
    source = "function add(a, b) {\n  return a - b;\n}\n" + "const pad = 1;\n" * 300
    draft = await draft_of({"calc.js": source})
    text = "calc.js\n```js\nfunction add(a, b) {\n  return a + b;\n}\n```"
    changes, faults = reply(draft, text, [("calc.js", 2)], whole_tokens=100)
    assert not changes and "only a part" in faults[0]


SUB = "\n\ndef sub(a, b): return a - b\n"
PAGE = "# Use\n\nRun it so:\n\n```\nrun\n```\nDone.\n"


@pytest.mark.parametrize(
    ("path", "before", "block"),
    [
        ("calc.js", "function add() {\n}\nfunction sub() {}\n", "function add() {\n  go();\n}\n"),
        ("calc.py", BROKEN + OTHERS, "import operator\n" + FIXED),
        ("calc.py", BROKEN, "print(add(1, 2))\n"),
        ("calc.py", BROKEN + OTHERS, FIXED + "\ndef other_1(x):\n    ...\n"),
        ("notes.txt", "a line\n" * 30, "one more line\n"),
        ("notes.txt", "a line\n", ""),
        ("use.md", PAGE, PAGE.replace("Use", "Usage")),
    ],
)
async def test_a_block_that_is_only_a_part_never_takes_the_place_of_its_file(draft_of, path, before, block):
    changes, faults = reply(await draft_of({path: before}), f"{path}\n```\n{block}```", [(path, None)])
    assert not changes and faults


@pytest.mark.parametrize(("head", "tail"), [("", SUB), ('# Licence\n"""Sums."""\n', "")])
async def test_what_stands_round_a_function_stays_in_a_short_file_too(draft_of, head, tail):
    draft = await draft_of({**CALC, "calc.py": head + BROKEN + tail})
    assert reply(draft, f"calc.py\n```\n{FIXED}```") == ({"calc.py": head + FIXED + tail}, [])


async def test_a_rewrite_drops_a_function_when_the_task_asks_for_that(draft_of):
    draft = await draft_of({**CALC, "calc.py": FIXED + SUB}, task="Remove sub")
    assert reply(draft, f"calc.py\n```\n{FIXED}```") == ({"calc.py": FIXED}, [])


async def test_a_longer_fence_holds_a_file_with_bare_fences(draft_of):
    page = PAGE.replace("Use", "Usage")
    assert reply(await draft_of({"u.md": PAGE}), f"u.md\n````\n{page}````", [("u.md", None)])[0] == {
        "u.md": page
    }


@pytest.mark.parametrize(("title", "is_clear"), [("Usage", True), ("Install", False)])
async def test_an_underlined_title_is_not_taken_for_the_divider(draft_of, title, is_clear):
    old, new = (f"{title}\n{'=' * len(title)}\n{word}\n" for word in ("old", "new"))
    text = f"a.rst\n```\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n```"
    changes, faults = reply(await draft_of({"a.rst": old}), text, [("a.rst", None)])
    assert (changes, not faults) == ({"a.rst": new} if is_clear else {}, is_clear)


async def test_a_refused_block_leaves_none_of_its_edits_to_be_made_twice(draft_of):
    changes, faults = reply(await draft_of(CALC), f"calc.py\n```\n{PAIR}{PAIR.replace('a - b', 'absent')}```")
    assert not changes and faults


@pytest.mark.parametrize(
    ("text", "fragment"),
    [
        ("class A:\n    size = 1\n    def f(self): pass\n", "class A:\n    def f(self): return 2\n"),
        ("def f():\n    def g(): pass\nx = 1\n", "def f(): pass\ndef g():\n    a()\n    b()\n"),
        ("# one\r# two\n" + BROKEN + OTHERS, FIXED),
        ("LIMIT = 10\n" + BROKEN, "LIMIT = 1\n" + FIXED),
    ],
)
def test_nothing_is_spliced_where_a_line_would_be_lost(text, fragment):
    assert definitions.splice(text, fragment) is None


async def test_a_file_that_was_not_shown_is_not_rewritten(draft_of):
    changes, faults = reply(await draft_of({**CALC, "big.py": OTHERS}), "big.py\n```\nx = 1\n```")
    assert not changes and "not shown" in faults[0]


def test_a_method_is_spliced_at_its_own_depth_and_keeps_its_decorator():
    text = "class A:\n    @property\n    def f(self):\n        return 1\n\n    def g(self):\n        pass\n"
    assert definitions.splice(text, "def f(self):\n    return 2\n") == text.replace("1", "2")
    assert definitions.splice(text, "class A:\n    def f(self):\n        return 2\n") is None


async def test_files_are_found_from_the_task_and_from_a_failing_test(draft_of):
    noise = {f"pkg/m{n}.py": f"def unrelated_{n}():\n    pass\n" for n in range(30)}
    draft = await draft_of({**noise, "pkg/maths.py": OTHERS + BROKEN, "test_calc.py": CALC["test_calc.py"]})
    assert context.named_in("see m3.py:2, and pkg/m4.py.", draft.paths()) == [
        ("pkg/m3.py", 2),
        ("pkg/m4.py", None),
    ]
    assert context.related("fix it", [("test_calc.py", 4)], draft, is_test) == [("pkg/maths.py", 41)]
    assert context.related("mend unrelated_7", [], draft, is_test) == [("pkg/m7.py", 1)]


async def test_a_file_too_long_for_the_room_is_shown_around_its_line(draft_of):
    draft = await draft_of({"calc.py": OTHERS * 20 + BROKEN + OTHERS})
    (file,) = context.fit([("calc.py", 802)], draft, is_test, tokens=300, whole_tokens=300)
    assert file.is_part and file.text.strip() == BROKEN.strip()


PIECES = [
    "```",
    "~~~",
    "\n",
    "calc.py",
    "<<<<<<< SEARCH",
    "=======",
    ">>>>>>> REPLACE",
    " ",
    "def f():",
    "\r",
]


REPLIES = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=40).map("".join)


@given(REPLIES, REPLIES)
def test_any_reply_can_be_read(before, after):
    text = f"{before}\n```\n{after}"
    found = list(blocks(text, ["calc.py"]))
    assert found and all(block.body.count("\n") <= text.count("\n") for block in found)
    spliced = definitions.splice(BROKEN + OTHERS, before)
    assert spliced is None or "other_9" in spliced


@given(st.integers(0, 9), REPLIES, st.sampled_from(["", "  ", "\t"]), st.sampled_from(["", "\n", "\n\n"]))
def test_a_spliced_function_replaces_only_its_namesake(number, value, indent, end):
    [block] = blocks(f"```\n{indent}def other_{number}(x):\n{indent}    return {value!r}{end}\n```", [])
    wanted = (BROKEN + OTHERS).replace(f"x + {number}", repr(value))
    assert definitions.splice(BROKEN + OTHERS, block.body) == wanted
