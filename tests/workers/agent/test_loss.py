"""No edit drops lines by mistake, whether it comes as a tool call or as text. Honest ones still work."""

import subprocess

import pytest

from cascade_lsp.errors import Refused
from cascade_lsp.workers.agent import context, opening, text_edits
from cascade_lsp.workspace.apply import apply
from tests.projects import BROKEN, FIXED, write
from tests.workers.agent.test_tools import unnumbered, use

LONG = BROKEN + "".join(f"\n\ndef other_{n}(x):\n    return x * {n} - offset_{n}\n" for n in range(80))
TAX = "\n\ndef tax(amount):\n    rate = lookup('vat')\n    return amount * rate\n"
REFUND = "\n\ndef refund(order):\n    order.cancel()\n    return order.paid\n"
SHOP = BROKEN + TAX + REFUND
STEPS = "def run(job):\n    validate(job.input)\n    lock = acquire(job)\n    notify(job)\n    return 1\n"
JAVA = "class A {\n  int add(int a) {\n    return a - 1;\n  }\n%s}\n"
SETTINGS = "name: shop\nport: 80\ndatabase:\n  host: db.internal\n  pool: 5\n"
NOTES = "".join(f"Step {n} of the release.\n" for n in range(30))


def after(draft):
    return {change.path: change.after and change.after.decode() for change in draft.changes}


async def by_tool(draft, path, text):
    await use(draft, "read_file", path=path)
    await use(draft, "write_file", path=path, content=text)


async def by_delete_and_write(draft, path, text):
    await use(draft, "read_file", path=path)
    await use(draft, "delete_file", path=path)
    await use(draft, "write_file", path=path, content=text)


async def by_text(draft, path, text):
    files = context.fit([(path, None)], draft, lambda path: False, tokens=9000, whole_tokens=9000)
    opening.mark_seen(files, draft)
    if faults := text_edits.apply(f"{path}\n```\n{text}```", files, draft):
        raise Refused(faults[0])


async def by_edit(draft, path, text):
    await use(draft, "edit_file", path=path, old=draft.read(path).text, new=text)


REWRITES = [by_tool, by_delete_and_write, by_text]
PLACEHOLDERS = [
    ("a.py", SHOP, FIXED + "\n\n# tax and refund remain the same\n"),
    ("a.py", SHOP, FIXED + "\n\n# Steuer und Erstattung wie zuvor\n"),
    ("a.py", SHOP, FIXED + "\n\ndef tax(amount): ...\n" + REFUND),
    ("a.py", SHOP, FIXED + '\n\ndef tax(amount):\n    """As it was."""\n' + REFUND),
    ("a.py", STEPS, "def run(job):\n    # the usual preparation\n    return 2\n"),
    ("a.py", SHOP, FIXED + "\n\n# tax and refund follow\nLIMIT = 3\n"),
    ("a.py", STEPS, "def run(job):\n    ...\n    return 2\n"),
    ("a.py", BROKEN, "def add(a, b):\n    # as it was\n    pass\n"),
    ("a.py", BROKEN, "def add(a, b): ...\n"),
    ("a.js", "function f() {\n  open();\n}\n", "function f() {\n  // stays\n}\n"),
    ("a.js", "function f() {\n  open();\n  close();\n}\n", "function f() { /* as is */ }\n"),
    ("a.yml", SETTINGS, "name: shop\nport: 81\n# database settings go here\n"),
    ("a.md", "# Use\n\nInstall it.\nThen run it.\n", "# Usage\n\n[the text goes on]\n"),
]


@pytest.mark.parametrize("way", [*REWRITES, by_edit])
@pytest.mark.parametrize(("path", "before", "text"), PLACEHOLDERS)
async def test_code_is_never_swapped_for_a_placeholder(draft_of, way, path, before, text):
    draft = await draft_of({path: before})
    try:
        await way(draft, path, text)
    except Refused as refusal:
        assert "stands in for code" in str(refusal) and not draft.changes
    else:  # In a reply as text, the one function takes the place of the old one.
        assert way is by_text and after(draft) == {path: FIXED + TAX + REFUND}


@pytest.mark.parametrize("way", [by_tool, by_delete_and_write])
@pytest.mark.parametrize(
    ("task", "path", "before", "text"),
    [
        ("fix add", "a.py", SHOP, FIXED),
        ("fix add", "a.py", SHOP, FIXED + "\n\ndef tax(amount):\n    pass\n" + REFUND),
        ("fix add", "a.py", SHOP, FIXED + TAX + "\n\ndef double(n):\n    return n * 2\n"),
        ("Remove tax", "a.py", SHOP, FIXED),
        ("Remove the rounding in tax", "a.py", SHOP, BROKEN + REFUND),
        ("Fix add, and do not remove tax", "a.py", SHOP, FIXED + REFUND),
        ("Rewrite add", "a.py", SHOP, FIXED),
        ("fix add", "A.java", JAVA % "  void close() {\n    file.close();\n  }\n", JAVA % ""),
        ("add a step", "notes.txt", NOTES, "Tag the commit.\n"),
        ("use port 81", "a.yml", SETTINGS, "port: 81\n"),
        ("ignore dist", ".gitignore", "build/\n*.pyc\n.venv\n.env\n", "dist/\n"),
        ("add httpx", "requirements.txt", "flask\nrequests\nnumpy\npandas\n", "httpx\n"),
    ],
)
async def test_a_rewrite_leaves_out_nothing_that_the_task_does_not_name(
    draft_of, way, task, path, before, text
):
    draft = await draft_of({path: before}, task=task)
    with pytest.raises(Refused):
        await way(draft, path, text)
    assert not draft.changes


@pytest.mark.parametrize("way", [*REWRITES, by_edit])
@pytest.mark.parametrize(
    ("task", "path", "before", "text"),
    [
        ("Remove tax and `refund()`", "a.py", SHOP, BROKEN),
        ("tax is unused. Delete it.", "a.py", SHOP, BROKEN + "\n\n# Tax moved upstream.\n" + REFUND),
        ("Delete the unused functions", "a.py", SHOP, BROKEN),
        ("Rewrite a.py as a class", "a.py", SHOP, "class Shop:\n    def total(self):\n        return 0\n"),
        ("use clearer names", "a.py", SHOP, SHOP.replace("def tax", "def value_added")),
        ("sort them", "a.py", SHOP, BROKEN + REFUND + TAX),
        ("simplify", "a.py", STEPS, "def run(job):\n    # All in one.\n    queue.put(job)\n    return 1\n"),
        ("simplify", "a.py", STEPS, 'def run(job):\n    """Does nothing yet."""\n    return 1\n'),
        ("simplify", "a.py", "def _one():\n    return len('a')\n\n\nx = _one()\n", "x = 1\n"),
        ("turn it off", "a.py", STEPS, STEPS.replace("\n    ", "\n    # ", 3)),
        ("simplify", "a.py", "print('no')\n", 'class Stop(Exception):\n    """Ends it."""\n'),
        ("make it abstract", "a.py", BROKEN, "@abstractmethod\ndef add(a, b):\n    ...\n"),
        ("a protocol", "a.py", "def go():\n    raise NotImplementedError\n", "def go():\n    ...\n"),
        ("scale it", "a.py", "x = (\n  a\n  + one(a)\n  + two(a)\n)\n", "x = (\n  a\n  * factor\n)\n"),
        ("no database", "a.yml", SETTINGS, "name: shop\nport: 80\n"),
        ("Shorten the notes", "notes.txt", NOTES, "Tag the commit.\n"),
        ("fix the page", "a.md", "Install it.\nThen run it.\n", "# Start\n"),
    ],
)  # fmt: skip
async def test_honest_rewrites_and_deletions_are_made(draft_of, way, task, path, before, text):
    draft = await draft_of({path: before}, task=task)
    await way(draft, path, text)
    assert after(draft) == {path: text}


@pytest.mark.parametrize("reads", [0, 1])
@pytest.mark.parametrize("deletes", [False, True])
async def test_lines_that_were_never_shown_are_not_dropped_whatever_the_task(draft_of, reads, deletes):
    draft = await draft_of({"a.py": LONG}, task="Rewrite a.py")
    for name in ["read_file"] * reads + ["delete_file"] * deletes:
        await use(draft, name, path="a.py")
    with pytest.raises(Refused, match="not shown"):
        await use(draft, "write_file", path="a.py", content=FIXED)
    assert not draft.changes


async def test_a_file_read_in_parts_and_edited_between_them_can_be_rewritten(draft_of):
    draft = await draft_of({"a.py": LONG}, task="Rewrite a.py")
    await use(draft, "read_file", path="a.py")
    await use(draft, "edit_file", path="a.py", old="def add", new="import os\nimport re\n\n\ndef add")
    for line in range(25, 330, 75):
        await use(draft, "read_file", path="a.py", line=line)
    await use(draft, "write_file", path="a.py", content=FIXED)
    assert after(draft) == {"a.py": FIXED}


async def test_an_unread_file_can_be_written_if_nothing_of_it_is_dropped(draft_of):
    draft = await draft_of({"a.py": BROKEN, "b.txt": "Call the bank.\n"})
    await use(draft, "write_file", path="a.py", content=FIXED)
    with pytest.raises(Refused, match="not shown"):
        await use(draft, "write_file", path="b.txt", content="Fixed add.\n")
    assert after(draft) == {"a.py": FIXED}


async def test_a_refused_rewrite_brings_back_the_deleted_file_with_its_earlier_edits(draft_of):
    draft = await draft_of({"a.py": SHOP})
    draft.edit("a.py", "a - b", "a + b")
    with pytest.raises(Refused, match="was undone"):
        await by_delete_and_write(draft, "a.py", FIXED)
    assert after(draft) == {"a.py": FIXED + TAX + REFUND}


async def test_code_that_moves_to_another_file_is_not_lost(draft_of):
    draft = await draft_of({"a.py": SHOP}, task="tidy up")
    draft.write("money.py", (TAX + REFUND).lstrip())
    await by_tool(draft, "a.py", BROKEN)
    assert after(draft)["a.py"] == BROKEN


SCRIPT = b"\xef\xbb\xbf#!/bin/sh\r\nset -e\r\necho one\necho two\r\nexit 0"


@pytest.mark.parametrize("order", ["move", "write delete", "delete write"])
async def test_a_moved_file_keeps_its_bytes_and_mode(draft_of, tmp_path, order):
    root = write(tmp_path / "project", {"run.sh": SCRIPT})
    (root / "run.sh").chmod(0o755)
    draft = await draft_of({})
    text = unnumbered(await use(draft, "read_file", path="run.sh"))
    calls = {
        "move": {"path": "run.sh", "to": "bin/run.sh"},
        "write": {"path": "bin/run.sh", "content": text},
        "delete": {"path": "run.sh"},
    }
    for step in order.split():
        await use(draft, f"{step}_file", **calls[step])
    draft.edit("bin/run.sh", "one", "1")
    apply(draft.changes, root)
    assert not (root / "run.sh").exists()
    assert (root / "bin/run.sh").read_bytes() == SCRIPT.replace(b"one", b"1")
    assert (root / "bin/run.sh").stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize("order", ["write delete", "delete write"])
async def test_a_move_by_hand_does_not_drop_the_part_that_was_not_read(draft_of, order):
    draft = await draft_of({"a.py": LONG})
    part = unnumbered(await use(draft, "read_file", path="a.py", line=1))
    calls = {"write": {"path": "b.py", "content": part}, "delete": {"path": "a.py"}}
    with pytest.raises(Refused, match="not shown"):
        for step in order.split():
            await use(draft, f"{step}_file", **calls[step])
    assert "a.py" not in draft.changes.paths


async def test_any_file_can_be_moved_but_not_over_another_or_out_of_sight(draft_of):
    draft = await draft_of({"a.bin": b"\0\xff", "b.txt": "b\n", ".env": "K=1\n", ".gitignore": "out/\n"})
    for path, to in [("a.bin", "b.txt"), ("a.bin", "out/a"), (".env", "e"), ("b.txt", "../b"), ("no", "c")]:
        with pytest.raises(Refused):
            draft.move(path, to)
    draft.move("a.bin", "c.bin")
    assert {change.path: change.after for change in draft.changes} == {"a.bin": None, "c.bin": b"\0\xff"}


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
async def test_a_path_that_a_sparse_checkout_leaves_out_is_not_created(draft_of, tmp_path, index):
    root = write(tmp_path / "project", {"app/a.py": "a = 1\n", "lib/deep/b.py": "b = 1\n"})
    for command in ("init", "add .", "commit -m start", f"sparse-checkout set --cone {index} app"):
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *command.split()]
        subprocess.run(git, cwd=root, check=True, capture_output=True)
    draft = await draft_of({})
    for path in ("lib/deep/b.py", "lib/deep", "lib/deep/b.py/c.py"):
        with pytest.raises(Refused, match="sparse checkout"):
            draft.write(path, "x = 1\n")
    with pytest.raises(Refused, match="sparse checkout"):
        draft.move("app/a.py", "lib/deep/b.py")
    said = await use(draft, "run_command", commands=True, command="mkdir -p lib/deep; echo x > lib/deep/b.py")
    assert "sparse checkout" in said
    draft.write("lib/new.py", "x = 1\n")
    assert draft.changes.paths == ("lib/new.py",)


async def test_a_model_is_told_while_a_file_does_not_parse(draft_of):
    draft = await draft_of({"a.json": '{"a": 1}\n'})
    assert "no longer valid JSON" in await use(draft, "edit_file", path="a.json", old="1", new="[1")
    assert await use(draft, "edit_file", path="a.json", old="1", new="1]") == "Edited a.json."


async def test_a_new_file_that_is_moved_onto_a_deleted_one_is_a_rewrite(draft_of):
    draft = await draft_of({"calc.py": LONG.replace("\n", "\r\n")})
    draft.write("calc_new.py", FIXED)
    draft.delete("calc.py")
    with pytest.raises(Refused, match="not shown"):
        draft.move("calc_new.py", "calc.py")
    assert after(draft) == {"calc_new.py": FIXED}
    draft.write("calc_new.py", whole := LONG.replace(BROKEN, FIXED))
    draft.delete("calc.py")
    draft.move("calc_new.py", "calc.py")
    assert after(draft) == {"calc.py": whole.replace("\n", "\r\n")}


async def test_two_files_can_exchange_their_names(draft_of):
    draft = await draft_of({"a.py": LONG, "b.py": STEPS})
    for path, to in (("a.py", "c.py"), ("b.py", "a.py"), ("c.py", "b.py")):
        draft.move(path, to)
    assert after(draft) == {"a.py": STEPS, "b.py": LONG}


async def test_a_command_that_writes_over_a_file_cannot_drop_its_code(draft_of):
    draft = await draft_of({"calc.py": LONG})
    said = await use(draft, "run_command", commands=True, command=f"cat > calc.py <<EOF\n{FIXED}EOF")
    assert "leaves out `other_0`" in said and not draft.changes
    await use(draft, "run_command", commands=True, command="sed 's/a - b/a + b/' calc.py > t; mv t calc.py")
    assert after(draft) == {"calc.py": LONG.replace(BROKEN, FIXED)}


SCAN = "def has_null(body):\n%s    found = any(\n        isinstance(v, Null)\n        for v in body\n    )\n"


@pytest.mark.parametrize(
    ("old_comment", "new_comment"),
    [
        ("", "    # The index is kept up to date,\n    # so no scan is needed.\n"),
        ("    # Slow.\n", "    # O(1) now.\n"),
    ],
)
async def test_a_comment_may_explain_shorter_code(draft_of, old_comment, new_comment):
    draft = await draft_of({"a.py": SCAN % old_comment})
    text = f"def has_null(body):\n{new_comment}    found = any(body.nulls)\n"
    await by_edit(draft, "a.py", text)
    assert draft.read("a.py").text == text
