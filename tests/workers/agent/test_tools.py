import pytest

from cascade_lsp.errors import Refused
from cascade_lsp.models.messages import Message, ToolCall
from cascade_lsp.workers.agent import conversation, prompts, reading
from cascade_lsp.workers.agent.tools import Toolbox


def use(draft, name, *, commands=False, **arguments):
    return Toolbox(draft, None, commands=commands, max_chars=2000).run(ToolCall("1", name, arguments))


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
    monkeypatch.setattr(reading, "SEARCH_SECONDS", 0.2)
    with pytest.raises(Refused, match="too long"):
        await use(await draft_of({"a.txt": "a" * 80 + "!"}), "search", pattern=r"^(a|aa)+\1$")


async def test_a_long_file_is_read_in_parts_that_join_up(draft_of):
    text = "".join(f"line {n}\n" for n in range(300))
    draft = await draft_of({"a.txt": text})
    first, _, more = (await use(draft, "read_file", path="a.txt")).partition("\n[The file has 300 lines")
    assert first + await use(draft, "read_file", path="a.txt", line=more.split("=")[1].rstrip(".]")) == text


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
