import random

import pytest

from cascade_lsp.workspace.functions import Function, functions, outline

SOURCES = {
    "a.py": (
        "class A:\n  @property\n  def b(self):\n    def c(): pass\n    return c\nasync def d():\n  ...\n",
        [("A.b", 2, 5), ("A.b.c", 4, 4), ("d", 6, 7)],
    ),
    "broken.py": ("def a(\n  b\n):\n  return $\nx = 1\n", [("a", 1, 4)]),
    "a.go": (
        "type T struct {\n}\nfunc (t *T) Do(a int) (interface{}, error) {\n\tif t.a() {\n\t\tgo func() {}()\n"
        "\t}\n\ts := `}`\n}\nfunc Map[T any](\n\ta T,\n) interface{} { return '{' }\n",
        [("T.Do", 3, 8), ("Map", 9, 11)],
    ),
    "a.ts": (
        "class A extends b() {\n  async go<T>(a: T): Promise<{ b: T }> {\n    if (/[{]/.test(a)) {\n"
        "      c.map((d) => { e(`${d}}`) })\n    }\n  }\n}\nexport const f = async (a) => {\n}\n"
        "const g = (a) =>\n  a + 1\ntype H = () => void\napp.get('/', function (a) {\n})\n",
        [("A.go", 2, 6), ("f", 8, 9), ("g", 10, 11), ("<anonymous>", 13, 14)],
    ),
    "properties.ts": (
        "type T = {\n  a: () => void\n}\nexport const b: { c: () => void } = {\n  d: (x) => x + 1,\n"
        "  e: {\n    f: async (g: { h: () => void }) =>\n      i(1,\n        2),\n  },\n"
        "  j: (x) => ({ k: () => 1 })\n} as { l: () => void }\nexport default m({ n: () => 1 })\n",
        [("d", 5, 5), ("f", 7, 9), ("j", 11, 11), ("n", 13, 13)],
    ),
    "a.rs": (
        "impl<'a> Show for A<'a> {\n    #[inline]\n    fn show<T>(&'a self) -> Result<T, E>\n    where\n"
        "        T: Copy,\n    {\n        match x() { _ => '}' }\n    }\n    fn none();\n}\n",
        [("A.show", 2, 8)],
    ),
    "A.java": (
        "class A {\n  @Override\n  public List<B> all(int c)\n      throws D, E {\n    for (;;) {}\n"
        "    new F() {\n    };\n  }\n  A() { /* } */ }\n}\n",
        [("A.all", 2, 8), ("A.A", 9, 9)],
    ),
    "a.c": ("static int\nmain(void)\n{\n  while (x) {\n  }\n}\n", [("main", 2, 6)]),
    "a.rb": ("class A\n  def ok?\n    1\n  rescue\n    2\n  end\nend\n", [("ok?", 2, 6)]),
}


@pytest.mark.parametrize("path", SOURCES)
def test_functions_are_found_however_the_file_is_saved(path):
    text, expected = SOURCES[path]
    for content in (text, text.encode(), ("\ufeff" + text.replace("\n", "\r\n")).encode()):
        assert functions(path, content) == [Function(*each) for each in expected]


@pytest.mark.parametrize("path", SOURCES)
def test_broken_source_gives_lines_that_exist(path):
    chance, text = random.Random(1), SOURCES[path][0]
    for _ in range(50):
        broken = "".join(letter for letter in text if chance.random() > 0.1)
        found = outline(path, broken)
        for function in found.functions:
            assert 1 <= function.first <= function.last <= broken.count("\n") + 1
            assert isinstance(found.code(function), str)


def test_a_destructuring_after_a_call_is_no_function():
    assert functions("a.js", "const a = require('a')\nconst { b } = a\n") == []
