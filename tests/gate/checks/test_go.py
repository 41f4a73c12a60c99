import pytest

from tests.gate.checks.collecting import collect, expected, unreached
from tests.gate.checks.running import WIDE, check, place_of, places

MODULE = {
    "go.mod": "module example.test/calc\n\ngo 1.22\n",
    "sum/sum.go": "package sum\n\nfunc Add(a, b int) int { return a - b }\n",
    "sum/sum_test.go": """package sum

import "testing"

func TestAdd(t *testing.T) {
	t.Run("zero", func(t *testing.T) {})
	t.Run("one", func(t *testing.T) {
		if Add(1, 2) != 3 { t.Errorf("got %d", Add(1, 2)) }
	})
}
func TestLater(t *testing.T) { t.Skip("slow") }
""",
}
SUM = "example.test/calc/sum::"
pytestmark = pytest.mark.usefixtures("go")


@pytest.mark.parametrize("run", [None, "go vet ./... && go test ./sum", ["go", "test", "-v", "./..."]])
async def test_tests_and_subtests_are_listed_with_their_skips(root, run):
    result = await check(root, "go", MODULE, run=run)
    outcomes = {
        "TestAdd": "failed",
        "TestAdd/zero": "passed",
        "TestAdd/one": "failed",
        "TestLater": "skipped",
    }
    assert result.tests == {SUM + name: outcome for name, outcome in outcomes.items()}
    assert places(result) == [("sum/sum_test.go", 8, None)]
    assert (result.findings[0].id, result.findings[0].message) == (f"{SUM}TestAdd/one", "got -1")


async def test_a_fix_passes_and_a_panic_is_placed_in_the_project(root):
    fixed = MODULE["sum/sum.go"].replace("a - b", "a + b")
    assert (await check(root, "go", {**MODULE, "sum/sum.go": fixed})).status == "passed"
    result = await check(root, "go", {"sum/sum.go": fixed.replace("a + b", "a / (b - b)")})
    assert ("sum/sum.go", 3, None) in places(result)
    assert any("divide by zero" in finding.message for finding in result.findings)


@pytest.mark.parametrize("run", ["go build ./...", "go vet ./...", None])
async def test_a_compiler_error_has_its_column_in_characters(root, run):
    source = f"package sum\n\nfunc Add(a, b int) int {{ _ = {WIDE}; return nope }}\n"
    result = await check(root, "go", {**MODULE, "sum/sum.go": source}, run=run)
    assert (result.status, places(result)) == ("failed", [place_of("nope", "sum/sum.go", source)])


async def test_a_package_that_exits_before_its_tests_is_no_pass(root):
    source = MODULE["sum/sum.go"].replace("func", 'import "os"\nfunc init() { os.Exit(0) }\nfunc')
    assert (await check(root, "go", {**MODULE, "sum/sum.go": source})).status != "passed"


async def test_a_broken_module_fails_and_an_empty_selection_checks_nothing(root):
    assert (await check(root, "go", MODULE, run="go test -run Nothing ./...")).idle
    assert (await check(root, "go", {"go.mod": "modul x\n"})).status == "failed"


SIGN = """package sum

func Sign(a int) int {
	// A comment.
	if a < 0 { // ran
		return -1 // missed
	}
	return 1 // ran
}

func Zero() int { return 0 } // missed
"""


async def test_lines_come_from_the_tests_of_any_package(root):
    test = 'package use\nimport ("testing"; "example.test/calc/sum")\n'
    test += "func TestIt(t *testing.T) { sum.Sign(1) }\n"
    files = {"go.mod": MODULE["go.mod"], "sum/sign.go": SIGN, "use/use_test.go": test}
    result = await collect(root, "go", files, ("sum/sign.go",))
    assert (result.status, result.lines) == ("passed", {"sum/sign.go": expected(SIGN)}), result.output
    assert unreached(result, "sum/sign.go", SIGN) == ["Zero"]
