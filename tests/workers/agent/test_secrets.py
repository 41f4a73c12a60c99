import re

import pytest
import regex
from hypothesis import assume, given
from hypothesis import strategies as st

from cascade_lsp.errors import Refused
from cascade_lsp.models.messages import ToolCall
from cascade_lsp.workers.agent import search_words
from cascade_lsp.workers.agent.source import Source
from cascade_lsp.workers.agent.tools import Toolbox
from tests.redaction import made_up

FILES = made_up.files()
PROFILE = "a:\n  password: firstword\nb:\n  password: otherword\n"


def tags(text):
    return re.findall(r"\[hidden:\w+\]", text)


@pytest.mark.parametrize("path", FILES)
@pytest.mark.parametrize(("bom", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_files_secrets_are_hidden_and_a_rewrite_keeps_them(path, bom, end):
    text, values = FILES[path]
    text = text.removesuffix("\n") + "\n"
    source = Source(path, (bom + text.replace("\n", end)).encode())
    assert not [value for value in values if value in source.text]
    assert source.text.count("\n") == text.count("\n")
    assert source.rewritten(f"\n{source.text}") == (bom + f"\n{text}".replace("\n", end)).encode()


async def test_an_edit_moves_each_secret_with_its_placeholder(draft_of):
    draft = await draft_of({"profiles.yml": PROFILE})
    first, other = tags(draft.read("profiles.yml").text)
    draft.edit("profiles.yml", f"a:\n  password: {first}\n", "")
    draft.edit("profiles.yml", other, f"{other}\nc:\n  password: {other}")
    (change,) = draft.changes
    assert change.after == b"b:\n  password: otherword\nc:\n  password: otherword\n"


@pytest.mark.parametrize(
    ("path", "new", "why"),
    [
        ("new.yml", "password: {}", "new.yml does not hold"),
        ("profiles.yml", "password: [hidden:00000000]", "does not hold"),
        ("profiles.yml", "password: [hidden:]", "does not hold"),
        ("new.py", 'URL = "postgres://app:[hidden]@db/app"', "does not hold"),
        ("profiles.yml", "note: {}", "no longer be recognised"),
        ("profiles.yml", "password: ********", "would be lost"),
    ],
)
async def test_a_placeholder_that_would_lose_or_spread_a_secret_is_refused(draft_of, path, new, why):
    draft = await draft_of({"profiles.yml": PROFILE})
    first, _ = tags(draft.read("profiles.yml").text)
    with pytest.raises(Refused, match=why):
        if path == "profiles.yml":
            draft.edit(path, f"password: {first}", new.format(first))
        else:
            draft.write(path, new.format(first))
    assert not draft.changes


def test_a_secret_can_be_removed_and_hidden_is_still_a_css_selector():
    assert Source("p.yml", PROFILE.encode()).rewritten("password: ${PW}\n") == b"password: ${PW}\n"
    assert Source("a.js", b"").rewritten('$("[hidden]")') == b'$("[hidden]")'


async def use(draft, name, **arguments):
    toolbox = Toolbox(draft, None, commands=True, max_chars=9000)
    return await toolbox.run(ToolCall("1", name, arguments))


async def test_a_search_cannot_tell_a_right_guess_from_a_wrong_one(draft_of):
    draft = await draft_of({"profiles.yml": PROFILE})
    for form in ("{}", "password: {}", "password: (?!{})", "hidden|{}", r"password: \[|{}"):
        right, wrong = [
            await use(draft, "search", pattern=form.format(guess)) for guess in ("first", "wrong")
        ]
        assert right == wrong


async def test_a_command_neither_shows_a_secret_nor_writes_a_placeholder(draft_of):
    draft = await draft_of({".env": "NAME=quietvalley\n", "profiles.yml": PROFILE})
    said = await use(draft, "run_command", command="cat .env")
    assert "NAME=[hidden]" in said
    with pytest.raises(Refused, match="stands for a secret"):
        await use(draft, "run_command", command=f"echo {tags(draft.read('profiles.yml').text)[0]} > a")


@pytest.mark.parametrize(
    ("path", "text", "old", "new"),
    [("a.ini", "[a]\npassword = firstword\n", "[a]\n", ""), ("a.yml", PROFILE, "a:\n", "a: b\n")],
)
async def test_a_syntax_error_does_not_quote_a_secret(draft_of, path, text, old, new):
    said = await use(await draft_of({path: text}), "edit_file", path=path, old=old, new=new)
    assert "no longer valid" in said and "firstword" not in said


async def test_a_file_keeps_its_secrets_when_moved_and_cannot_be_moved_into_view(draft_of):
    draft = await draft_of({"profiles.yml": PROFILE})
    with pytest.raises(Refused, match="no longer be recognised"):
        draft.move("profiles.yml", "notes.txt")
    draft.move("profiles.yml", "dbt/profiles.yml")
    assert draft.read("dbt/profiles.yml").content == PROFILE.encode()


HOLDERS = {
    ".env": "NAME=quietvalley\n",
    ".env.example": "NAME=your-name-here\n",
    "deploy/values.yaml": PROFILE,
    "client.py": f"API_KEY = '{made_up.secret('client')}'\n",
}


@pytest.mark.parametrize(
    "command",
    [
        "cp .env notes.txt",
        "mv .env notes.txt",
        "cat deploy/* > notes.txt",
        "mv deploy/values.yaml notes.txt",
        "cp client.py client_old.py",
        "cut -d= -f2 client.py > notes.txt",
        "tar cf backup.tar client.py",
    ],
)
async def test_a_command_cannot_copy_a_secret_into_the_change(draft_of, command):
    draft = await draft_of(HOLDERS)
    assert "would hold a secret" in await use(draft, "run_command", command=command)
    assert not draft.changes


async def test_a_command_can_edit_and_move_a_file_with_secrets_and_does_not_print_them(draft_of):
    draft = await draft_of(HOLDERS)
    for command in (
        "echo 'c: 1' >> deploy/values.yaml",
        "mv deploy ops",
        "mv ops infra",
        "cp .env.example a",
    ):
        assert "Undone" not in await use(draft, "run_command", command=command)
    assert draft.read("infra/values.yaml").content == f"{PROFILE}c: 1\n".encode()
    said = await use(draft, "run_command", command="grep -r password infra")
    assert "password: [hidden]" in said and "firstword" not in said


SYNTAX = [
    "x",
    "y",
    "xy",
    "|",
    "(",
    ")",
    "(?:",
    "?",
    "*",
    "+",
    "[",
    "]",
    "^",
    r"\b",
    r"\w",
    "\\",
    "{0,1}",
    "{",
    ".",
]


@given(st.lists(st.sampled_from(SYNTAX), max_size=7).map("".join), st.text("xy[]{|(", max_size=6))
def test_a_file_that_a_search_skips_has_no_match(pattern, text):
    try:
        matches = regex.search(pattern, text)
    except regex.error:
        assume(False)
    assert not matches or any(word in text for word in search_words.required(pattern))
