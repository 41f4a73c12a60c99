import pytest
from hypothesis import given
from hypothesis import strategies as st

from cascade_lsp.errors import Refused
from cascade_lsp.workers.agent import edits
from cascade_lsp.workers.agent.loss import LossCheck
from cascade_lsp.workers.agent.source import Source

BOM = b"\xef\xbb\xbf"


def only(draft):
    (change,) = draft.changes
    return change.after


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a=1\r\nb=2\r\n", "a=1\nb=2", "a=1\nc=3\nb=2", b"a=1\r\nc=3\r\nb=2\r\n"),
        (b"a=1\nb=2\n", "a=1\r\nb=2", "a=5\r\nb=2", b"a=5\nb=2\n"),
        (b"a=1\r\nb=2\nc=3\r\nd=4\r\n", "c=3", "c=4\ne=5", b"a=1\r\nb=2\nc=4\r\ne=5\r\nd=4\r\n"),
        (BOM + b"a=1\n", "a=1", "a=2", BOM + b"a=2\n"),
        (b"a=1\nb=2", "b=2\n", "b=3\n", b"a=1\nb=3"),
        (b"# caf\xe9\nx=1\n", "x=1", "x=2", b"# caf\xe9\nx=2\n"),
        (b"a\x0cb\nx=1\n", "x=1", "x=2", b"a\x0cb\nx=2\n"),
        (b"if a:\n\tif b:\n\t\tx()\n", "    if b:\n        x()", "    if c:\n        if d:\n            x()",
         b"if a:\n\tif c:\n\t\tif d:\n\t\t\tx()\n"),
        (b"f {\n\tx()\n}\n", "  x()", "  if y {\n    x()\n  }", b"f {\n\tif y {\n\t\tx()\n\t}\n}\n"),
        (b"def f():\n    x()\n", "x()", "y()\nx()", b"def f():\n    y()\n    x()\n"),
        (b"def f():\n    x()\n", "x()", "y()\n    x()", b"def f():\n    y()\n    x()\n"),
        (b"class A:\n    def f():\n        x()\n", "def f():\n    x()", "def f():\n    y()",
         b"class A:\n    def f():\n        y()\n"),
    ],
)  # fmt: skip
async def test_an_edit_keeps_the_files_own_form(draft_of, before, old, new, after):
    draft = await draft_of({"f.py": before})
    draft.edit("f.py", old, new)
    assert only(draft) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [(b"a=1\r\nb=2\r\n", b"c=3\r\nd=4\r\n"), (BOM + b"a\n", BOM + b"c=3\nd=4\n"), (b"a", b"c=3\nd=4")],
)
async def test_a_rewrite_keeps_the_files_own_form(draft_of, before, after):
    draft = await draft_of({"f.py": before})
    draft.seen.mark("f.py", draft.read("f.py").text, range(2))
    draft.delete("f.py")
    draft.write("f.py", "c=3\nd=4\n")
    assert only(draft) == after


async def test_what_would_damage_a_file_that_is_not_utf8_is_refused(draft_of):
    draft = await draft_of({"f.py": b"# caf\xe9\nx=1\n", "wide.txt": "x".encode("utf-16")})
    with pytest.raises(Refused, match="not in UTF-8"):
        draft.write("f.py", "# caf\ufffd\nx=2\n")
    with pytest.raises(Refused, match="only ASCII"):
        draft.edit("f.py", "x=1", "x='é'")
    with pytest.raises(Refused, match="binary"):
        draft.write("wide.txt", "y")
    assert not draft.changes


@pytest.mark.parametrize("old", ["x = 1", "\tx = 1"])
def test_text_that_occurs_twice_is_refused_with_both_lines(old):
    with pytest.raises(Refused, match="line 1 and line 3"):
        edits.replace("x = 1\ny = 2\nx = 1\n", old, "x = 3")


def test_absent_text_is_refused_with_the_nearest_real_lines():
    text = "".join(f"other_{n} = {n}\n" for n in range(50)) + "total = price * count\n"
    with pytest.raises(Refused, match=r"51: total = price \* count"):
        edits.replace(text, "total = price + count", "total = 0")


@pytest.mark.parametrize(
    "comment", ["# ... rest unchanged", "// ... existing code ...", "/* other methods omitted */", "# ..."]
)
def test_a_comment_that_stands_in_for_code_is_refused_unless_it_was_there(comment):
    long = "".join(f"x{n} = {n}\n" for n in range(60))
    short = f"x0 = 5\n{comment}\n"
    with pytest.raises(Refused, match="stands in for code"):
        LossCheck("f.py", long, short, "").check_edit()
    LossCheck("f.py", f"{long}{comment}\n", short, "").check_edit()


@pytest.mark.parametrize(
    "path", ["../x", "a/../../x", "/etc/hosts", ".git/config", "out/x", ".env", "secrets/k"]
)
async def test_paths_outside_or_private_are_refused_for_reads_too(draft_of, tmp_path, path):
    (tmp_path / "project").mkdir()
    (tmp_path / "x").write_text("outside")
    (tmp_path / "project/out").symlink_to(tmp_path)
    draft = await draft_of({".env": "KEY=1", "secrets/k": "2", "a/b": ""}, private=["secrets/**"])
    for act in (draft.read, draft.delete, lambda path: draft.write(path, "x")):
        with pytest.raises(Refused):
            act(path)
    assert not draft.changes


async def test_an_edit_through_a_link_changes_its_target(draft_of, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/alias.py").symlink_to("real.py")
    draft = await draft_of({"real.py": "x = 1\n"})
    draft.edit("alias.py", "1", "2")
    assert draft.changes.paths == ("real.py",)
    with pytest.raises(Refused, match="link"):
        draft.delete("alias.py")


@pytest.mark.parametrize("path", ["pkg", "pkg/a.py/b.py", "PKG/A.py", "build/out.py"])
async def test_a_file_that_could_not_be_delivered_is_not_created(draft_of, path):
    draft = await draft_of({"pkg/a.py": "", ".gitignore": "build/\n"})
    with pytest.raises(Refused):
        draft.write(path, "x")


async def test_an_edit_and_its_reverse_are_no_change(draft_of):
    draft = await draft_of({"f.py": b"a\r\nb\nc"})
    draft.edit("f.py", "a", "z")
    draft.edit("f.py", "z", "a")
    assert not draft.changes


@given(st.lists(st.sampled_from([b"a", b"\n", b"\r\n", b"\r", b"\xe9", b"\x0c", BOM, b" "])).map(b"".join))
def test_any_file_survives_being_read_and_written_back(content):
    source = Source("f", content)
    assert source.rewritten(source.text) == content


@given(*[st.text(" \t\nab#.", max_size=30)] * 3)
def test_any_edit_is_made_or_refused(text, old, new):
    try:
        result = edits.replace(text, old, new)
    except Refused:
        return
    assert "".join(new.split()) in "".join(result.split())


def test_a_stand_in_for_lost_code_is_refused_even_if_the_file_grows():
    old, new = ("".join(f"{name}{n} = 1\n" for n in range(size)) for name, size in (("a", 9), ("b", 20)))
    with pytest.raises(Refused, match="stands in"):
        LossCheck("f.py", old, new + "# ... existing code ...\n", "").check_edit()
