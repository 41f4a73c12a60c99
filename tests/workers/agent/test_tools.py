import re

import pytest

from cascade_lsp.errors import Refused
from cascade_lsp.models.messages import Message, ToolCall
from cascade_lsp.workers.agent import conversation, prompts, reading, search
from cascade_lsp.workers.agent.overview import overview
from cascade_lsp.workers.agent.tools import Toolbox


def use(draft, name, *, commands=False, **arguments):
    return Toolbox(draft, None, commands=commands, max_chars=2000).run(ToolCall("1", name, arguments))


def unnumbered(result):
    return "".join(f"{line}\n" for line in re.findall(r"^\d+\t(.*)", result, re.M))


async def test_search_and_listing_see_the_draft_and_no_private_file(draft_of):
    draft = await draft_of(
        {".env": "TOKEN=hunter2\n", "a.py": "TOKEN = 1\n", "gone.py": "TOKEN\n", "b.bin": b"\0"}
    )
    draft.write("src/new.py", "\nTOKEN(\n")
    draft.delete("gone.py")
    assert await use(draft, "search", pattern="TOKEN") == "a.py:1: TOKEN = 1\nsrc/new.py:2: TOKEN("
    assert await use(draft, "search", pattern="TOKEN(", path="src") == "src/new.py:2: TOKEN("
    assert await use(draft, "list_files") == "a.py\nb.bin\nsrc/new.py"


async def test_a_search_that_backtracks_without_end_is_stopped(draft_of, monkeypatch):
    monkeypatch.setattr(search, "SEARCH_SECONDS", 0.2)
    with pytest.raises(Refused, match="too long"):
        await use(await draft_of({"a.txt": "a" * 80 + "!"}), "search", pattern=r"^(a|aa)+\1$")


async def test_a_long_file_is_read_in_parts_that_join_up(draft_of):
    text = "".join(f"line {n}\n" for n in range(300))
    draft = await draft_of({"a.txt": text})
    parts = [await use(draft, "read_file", path="a.txt")]
    assert parts[0].startswith("1\tline 0\n") and parts[0].count("\n") == reading.USUAL_LINES
    while more := re.search(r"The file has 300 lines. Continue with line=(\d+)", parts[-1]):
        parts.append(await use(draft, "read_file", path="a.txt", line=more[1]))
    assert "".join(map(unnumbered, parts)) == text


CART = "import os\n\nRATE = 2\n\n\nclass Cart:\n    def total(self):\n        return 1\n\n" + "".join(
    f"\ndef other_{n}(x):\n" + "    x += 1\n" * 30 + "    return x\n\n" for n in range(10)
)


async def test_a_range_gives_exactly_those_lines_with_their_numbers(draft_of):
    draft = await draft_of({"a.py": "\ufeff" + CART.replace("\n", "\r\n")})
    found = await use(draft, "read_file", path="a.py", line=7, end_line=8)
    assert found == "7\t    def total(self):\n8\t        return 1"
    assert await use(draft, "read_file", path="a.py", end_line=1) == "1\timport os"
    assert "has 349 lines" in await use(draft, "read_file", path="a.py", line=400)
    with pytest.raises(Refused, match="before line 7"):
        await use(draft, "read_file", path="a.py", line=7, end_line=3)


async def test_a_long_file_of_code_gives_its_top_and_an_outline(draft_of):
    found = await use(await draft_of({"a.py": CART}), "read_file", path="a.py")
    assert found.startswith("1\timport os\n") and len(found) < len(CART) / 4
    assert "\nRATE 3\nCart 6-8: total 7-8\nother_0 11-42\n" in found and found.endswith("other_9 317-348")


async def test_an_outline_too_long_to_send_says_how_much_is_left_out(draft_of):
    draft = await draft_of({"a.py": "".join(f"def test_number_{n}():\n    pass\n" for n in range(2000))})
    found = await reading.Reader(draft, 60_000).run("read_file", {"path": "a.py"})
    assert len(found) < 4000 and found.endswith("more; search for a name]")


async def test_a_match_names_its_definition_and_context_is_shown_once(draft_of):
    draft = await draft_of({"a.py": CART})
    assert await use(draft, "search", pattern="return 1") == "a.py:8: return 1  [in total 7-8]"
    assert (await use(draft, "search", pattern="^import|^RATE|return 1", context=1)).split("\n") == [
        "-- a.py", "1:\timport os", "2\t", "3:\tRATE = 2", "4\t",
        "-- a.py", "7\t    def total(self):", "8:\t        return 1  [in total 7-8]", "9\t",
    ]  # fmt: skip


async def test_a_search_with_many_matches_says_where_the_rest_are(draft_of):
    draft = await draft_of({"a.txt": "x\n" * 50, "b.txt": "x\n" * 3})
    *rows, last = (await use(draft, "search", pattern="x")).split("\n")
    assert len(rows) == search.MAX_MATCHES and "a.txt (10), b.txt (3)" in last
    with pytest.raises(Refused, match="not a glob"):
        await use(draft, "search", pattern="x", path="*.txt")


async def test_replace_all_changes_every_place_and_only_when_asked(draft_of):
    draft = await draft_of({"a.py": "n = 1\r\nprint(n, n)\r\n"})
    edit = {"path": "a.py", "old": "n,", "new": "n + 1,"}
    assert await use(draft, "edit_file", **edit, replace_all=True) == "Edited a.py."
    edit = {"path": "a.py", "old": "1", "new": "2"}
    with pytest.raises(Refused, match="more than once"):
        await use(draft, "edit_file", **edit, replace_all=False)
    assert await use(draft, "edit_file", **edit, replace_all="true") == "Edited a.py in 2 places."
    assert draft.read("a.py").content == b"n = 2\r\nprint(n + 2, n)\r\n"


async def test_line_numbers_from_a_read_never_get_into_a_file(draft_of):
    draft = await draft_of({"a.txt": "one\ntwo\n"})
    read = await use(draft, "read_file", path="a.txt")
    for name, arguments in [
        ("write_file", {"path": "a.txt", "content": read}),
        ("write_file", {"path": "b.txt", "content": read}),
        ("edit_file", {"path": "a.txt", "old": read, "new": "three"}),
        ("edit_file", {"path": "a.txt", "old": "one\ntwo", "new": read.replace("two", "2")}),
    ]:
        with pytest.raises(Refused, match="line numbers"):
            await use(draft, name, **arguments)
    await use(draft, "write_file", path="ids.tsv", content="1\tAda\n2\tBob\n")
    assert draft.changes.paths == ("ids.tsv",)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("edit_file", {"path": "a.py", "old": "x"}, "needs `new`"),
        ("read_file", {"path": 3}, "needs `path`"),
        ("run", {}, "no tool run"),
        ("run_command", {"command": "true"}, "no tool run_command"),
    ],
)
async def test_a_call_that_does_not_fit_is_explained(draft_of, name, arguments, message):
    with pytest.raises(Refused, match=message):
        await use(await draft_of({"a.py": "x"}), name, **arguments)


async def test_a_command_sees_the_draft_and_its_edits_join_it(draft_of):
    draft = await draft_of({"a.txt": "one\n"})
    draft.edit("a.txt", "one", "two")
    result = await use(draft, "run_command", commands=True, command="cp a.txt b.txt; echo K=1 > .env; exit 3")
    assert "Exit status 3" in result
    assert {change.path: change.after for change in draft.changes} == {"a.txt": b"two\n", "b.txt": b"two\n"}
    assert not (draft.scratch.workspace / "b.txt").exists()


def test_a_large_project_is_listed_by_folder():
    paths = ["README.md", *(f"src/{folder}/{n}.py" for folder in "ab" for n in range(400))]
    assert reading.listing(tuple(paths)) == "README.md\nsrc/a/ (400 files)\nsrc/b/ (400 files)"


def test_the_opening_lists_source_before_tests_and_only_counts_the_rest():
    paths = ["README.md", ".ci/run", "tests/test_a.py", "src/shop/cart.py", "src/shop/tax.py"]
    paths += [f"{folder}/{n}.py" for folder in ("docs", "src/shop/rules") for n in range(400)]
    assert overview(tuple(sorted(paths))).split("\n") == [
        "docs/ (400), src/ (402), tests/ (1), README.md",
        "src/shop/: cart.py, tax.py",
        "src/shop/rules/ (400)",
        "tests/: test_a.py",
    ]
    assert len(overview(tuple(f"{n}/{n}.py" for n in range(5000)))) < 900 and overview(()) == ""


def test_old_tool_output_goes_first_then_old_turns_and_the_task_stays():
    messages = [Message("user", "the task")]
    for n in range(10):
        call = ToolCall(str(n), "read_file", {"path": f"{n}.py"})
        messages += [Message("assistant", "", (call,)), Message("tool", "x" * 900, answers=call)]
    roomy = conversation.fitted(messages, 2000)
    assert len(roomy) == len(messages) and roomy[2].text == prompts.DROPPED
    tight = conversation.fitted(messages, 400)
    assert tight == [messages[0], *messages[-2:]]


async def test_a_search_gives_each_line_once_however_many_matches_it_holds(draft_of):
    draft = await draft_of({"min.js": "x\n" + "a;" * 1_000_000 + "\n\nb\na"})
    found = await reading.Reader(draft, 1000).search("a|^b$")
    assert [line[:12] for line in found.split("\n")] == ["min.js:2: a;", "min.js:4: b", "min.js:5: a"]


async def test_an_unknown_argument_is_refused_and_the_known_ones_are_named(draft_of):
    tools = Toolbox(await draft_of({"a.txt": "a\n"}), None, commands=False, max_chars=1000)
    with pytest.raises(Refused, match=r"no argument `offset`.*it takes path, line"):
        await tools.run(ToolCall("1", "read_file", {"path": "a.txt", "offset": 3}))
