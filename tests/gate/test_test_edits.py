"""Additions to tests are told from alterations, and a change that updates a test is offered."""

import pytest

from cascade_lsp.gate.edits import files
from cascade_lsp.workspace.changes import Change
from tests.gate.judging import judge
from tests.gate.samples import GREEN_SHOP, TEST_PRICES
from tests.projects import write

SOURCES = {
    "test_a.py": """import pytest
from calc import add

CASES = [(1, 2)]

@pytest.mark.parametrize("a, b", CASES)
def test_cases(a, b):
    assert add(a, b) in [3]

class TestAdd:
    def test_one(self):
        one = 1
        assert add(one, 0) == 1
""",
    "a.test.js": """import { add } from './calc'

describe('add', () => {
  it.each([[1, 2]])('takes %i', (a, b) => {
    expect([add(a, b)]).toEqual([3])
  })

  it('splits', async () => {
    const one = 1
    expect(add(one, 0)).toMatch(/[('"]/)
  })
})
""",
    "test/tape.js": """test('add', function (t) {
    t.test('one', function (st) {
        st.equal(add(1), 2);
        st.end();
    });
    t.end();
});
""",
    "a_test.go": """package calc

import (
\t"testing"
)

func TestAdd(t *testing.T) {
\tcases := []struct{ a, want int }{
\t\t{1, 2},
\t}
\tfor _, c := range cases {
\t\tif Add(c.a) != c.want {
\t\t\tt.Fatal(c)
\t\t}
\t}
}
""",
    "tests/a.rs": "use calc::add;\n\n#[test]\nfn adds() {\n    assert_eq!(add(1), 2);\n}\n",
    "tests/ATest.java": "class ATest {\n  @Test\n  void adds() {\n    assertEquals(2, add(1));\n  }\n}\n",
    "spec/a_spec.rb": "describe Calc do\n  it 'adds' do\n    expect(add(1)).to eq 2\n  end\nend\n",
    "tests/cases.json": '{"a": [1, 2]}',
    "a.snap": "exports[`a`] = `1`;\n",
}
FILE = [""]
EDITS = [
    ("test_a.py", "import add", "import (\n    add,\n    sub,\n)  # both", []),
    ("test_a.py", "\n", "\r\n", []),
    ("test_a.py", "(1, 2)]", "(0, 3), (1, 2)]", []),
    ("test_a.py", "class ", "@pytest.fixture\ndef one():\n    return 1\n\nclass ", []),
    ("test_a.py", "== 1\n", "== 1\n        one = 2\n        assert add(one, 0) == 2\n", []),
    ("test_a.py", "one = 1\n", "one = 1\n        assert add(0, 0) == 0\n", []),
    ("test_a.py", "    def test_one", "    def test_two(self):\n        pass\n    def test_one", []),
    ("test_a.py", "one = 1\n", "one = 5\n        assert one\n        one = 1\n", []),
    ("test_a.py", "[3]", "[3, 4]", ["test_cases"]),
    ("test_a.py", "(1, 2)]", "(2, 1)]", FILE),
    ("test_a.py", "one = 1\n", "one = 1\n        one = 0\n", ["TestAdd::test_one"]),
    ("test_a.py", "== 1\n", "== 1\n        pytest.skip()\n", ["TestAdd::test_one"]),
    ("test_a.py", "class ", "@pytest.mark.xfail\nclass ", ["TestAdd"]),
    ("test_a.py", "class ", "from fake import add\nclass ", ["add"]),
    ("test_a.py", "class ", "import calc\ncalc.add = max\nclass ", FILE),
    ("test_a.py", "class ", "@pytest.fixture(autouse=True)\ndef fake():\n    pass\nclass ", FILE),
    (
        "test_a.py",
        "    def test_one",
        "    def setup_method(self):\n        pass\n    def test_one",
        ["TestAdd"],
    ),
    ("a.test.js", "{ add } from './calc'", '{\n  add,\n  sub,\n} from "./calc";', []),
    ("a.test.js", "[[1, 2]]", "[[1, 2], [2, 1]]", []),
    ("a.test.js", "  it('splits'", "  const two = 2\n  it('new', () => {})\n  it('splits'", []),
    ("a.test.js", "one = 1\n", "one = 1\n    expect(one).toBe(1)\n", []),
    ("a.test.js", "[3]", "[3, 4]", ["add::takes %i"]),
    ("a.test.js", "one = 1\n", "one = 1\n    return\n", ["add::splits"]),
    ("a.test.js", "it('splits'", "it.skip('splits'", ["add::splits"]),
    ("a.test.js", "  it('splits'", "  it.only('new', () => {})\n  it('splits'", FILE),
    ("a.test.js", "  it('splits'", "  const add = () => 3\n  it('splits'", ["add"]),
    ("a.test.js", "describe(", "vi.mock('./calc')\ndescribe(", FILE),
    ("test/tape.js", "st.end();", "warm(); st['throws'](add); st.end();", []),
    ("test/tape.js", "st.equal", "st.ok(add); st.equal", []),
    ("test/tape.js", "st.equal", "add = Math.max; st.equal", ["add::one"]),
    ("test/tape.js", "st.equal", "st.end(); st.equal", ["add::one"]),
    ("a_test.go", "{1, 2},", "{1, 2},\n\t\t{2, 3},", []),
    ("a_test.go", '"testing"\n)', '"os"\n\t"testing"\n)\n\nfunc TestNew(t *testing.T) {}', []),
    ("a_test.go", "\tcases :=", "\tt.Skip()\n\tcases :=", ["TestAdd"]),
    ("a_test.go", "func TestAdd", "func TestMain(m *testing.M) {}\nfunc TestAdd", FILE),
    ("tests/a.rs", "calc::add;", "calc::{add, sub};\n#[test]\nfn subs() {}", []),
    ("tests/a.rs", "#[test]", "#[test]\n#[ignore]", ["adds"]),
    ("tests/ATest.java", "  @Test", "  @Test\n  void more() {}\n  @Test", []),
    ("tests/ATest.java", "  @Test", "  @Disabled\n  @Test", ["ATest::adds"]),
    ("spec/a_spec.rb", "  end\n", "  end\n  it 'is new' do\n  end\n", []),
    ("spec/a_spec.rb", "    expect", "    skip\n    expect", FILE),
    ("tests/cases.json", "2]", '2, 3], "b": []', []),
    ("tests/cases.json", "2]", "-2]", FILE),
    ("a.snap", ";\n", ";\n\nexports[`b`] = `2`;\n", []),
    ("a.snap", "`1`", "`2`", FILE),
]


@pytest.mark.parametrize(("path", "old", "new", "altered"), EDITS)
def test_an_edit_alters_only_what_it_could_weaken(path, old, new, altered):
    before = SOURCES[path]
    assert old in before
    reading = files.read(Change(path, before.encode(), before.replace(old, new).encode()))
    assert ["::".join(name) for name in reading.altered] == altered


SOURCE, TESTS = "shop/prices.py", "tests/test_prices.py"
UPDATES = {
    "a new expected value": (
        {SOURCE: ("sum(prices)", "sum(prices) + 1"), TESTS: ("== 300", "== 400")},
        f"{TESTS}::test_total",
    ),
    "a rename, after which the old tests do not load": (
        {SOURCE: ("total", "summed"), TESTS: TEST_PRICES.replace(" total", " summed")},
        f"{TESTS}::test_total",
    ),
    "a moved file": ({TESTS: None, "tests/test_moved.py": TEST_PRICES}, f"{TESTS}::test_discounted"),
}


@pytest.mark.parametrize("name", UPDATES)
async def test_a_change_that_updates_a_passing_test_is_offered(name, sample):
    change, test = UPDATES[name]
    verdict = await judge(sample("green")[0], change)
    assert verdict.status == "unverified", verdict.reason
    assert verdict.reason.startswith("it changes existing tests: ") and test in verdict.test_edits


READS_DATA = """from shop import stock

def test_names():
    assert stock.NAMES == open("tests/names").read().split()
"""


async def test_an_entry_that_an_old_test_expects_is_an_update(tmp_path):
    write(tmp_path, {**GREEN_SHOP, "tests/test_names.py": READS_DATA, "tests/names": "apple\npear\n"})
    stock = GREEN_SHOP["shop/stock.py"].replace('"pear"]', '"pear", "fig"]').replace("1}", '1, "fig": 2}')
    change = {"shop/stock.py": stock, "tests/names": "apple\npear\nfig\n"}
    verdict = await judge(tmp_path, change)
    assert (verdict.status, verdict.test_edits) == ("unverified", ("tests/test_names.py::test_names",))


@pytest.mark.parametrize("existing", ["fix", "ignore"])
async def test_a_failing_test_is_protected_through_its_data(tmp_path, existing):
    write(tmp_path, {**GREEN_SHOP, "tests/test_names.py": READS_DATA, "tests/names": "apple\n"})
    change = {"shop/stock.py": ("0)", "0)  # seen"), "tests/names": "apple\npear\n"}
    verdict = await judge(tmp_path, change, existing=existing)
    assert (verdict.status, verdict.reason) == ("failed", "tests: 1 failed with the tests as they were")
