"""Which new Go tests are seen to leave nothing behind, so that their package need not run again."""

import pytest

from cascade_lsp.gate.edits.go_effects import GoModule
from cascade_lsp.workspace.changes import Change

SHOP = """package shop

import (
	"errors"
	"os"
	"strings"

	"example.test/shop/v2/tax"
)

var (
	ErrEmpty   = errors.New("empty")
	low, rates = 1, map[string]int{}
)

type Till[T any] struct{ log *Log }
type Log struct{}

var _ error = nil
type Name string
type Level int

const (
	Quiet Level = iota
	Loud
)

func (l Level) Set() { low = int(l) }

func (l *Log) String() string { rates["log"]++; return "" }
func (n Name) Save()          {}
func (n Name) Upper() string  { return strings.ToUpper(string(n)) }

func Half(x int) (int, error) {
	if x == 0 {
		return 0, ErrEmpty
	}
	return tax.Plain(x) / 2, nil
}

func Remember(x int) { keep(x) }
func keep(x int)     { low = x }
func Save()          { os.WriteFile("a", nil, 0o600) }
func Taxed() int     { return tax.Counted() }
func All(logs ...Log) {}
"""
TAX = """package tax

var Calls int

func Plain(x int) int { return x }
func Counted() int    { Calls++; return 1 }
"""
OLD = """package shop

import "testing"

func helper() {}

func TestOld(t *testing.T) {
	Half(2)
}
"""


def harmless(after, before=OLD, ask=GoModule.harmless_tests):
    files = {
        "go.mod": "module example.test/shop/v2\n",
        "shop.go": SHOP,
        "tax/tax.go": TAX,
        "shop_test.go": after,
    }
    module = GoModule(list(files), lambda path: files[path].encode())
    return ask(module, Change("shop_test.go", before and before.encode(), after.encode()))


def new(step, imports=""):
    return (
        OLD.replace('"testing"', f'"testing"\n{imports}') + f"\nfunc TestNew(t *testing.T) {{\n{step}\n}}\n"
    )


@pytest.mark.parametrize(
    "after",
    [
        new("if _, err := Half(0); err != ErrEmpty || ErrEmpty == nil { t.Fail() }"),
        new('t.Log(Name("a").Upper(), "rates") // low'),
        new("_ = &bytes.Buffer{}", 'import "bytes"'),
        new("t.Log(row{}.ok())") + "type row struct{}\nfunc (row) ok() bool { return true }\n",
    ],
)
def test_a_test_that_reaches_no_variable_and_no_file_is_harmless(after):
    assert harmless(after) == {"TestNew"}


def test_an_extended_test_is_named_and_a_test_from_outside_is_followed_in():
    assert harmless(OLD.replace("Half(2)", "Half(2)\n\tHalf(4)")) == {"TestOld"}
    outside = 'package shop_test\nimport "example.test/shop/v2"\nfunc TestNew() { shop.%s(1) }\n'
    assert harmless(outside % "Half", None) == {"TestNew"}
    assert harmless(outside % "Remember", None) is None


HARMFUL = {
    "a variable": new('rates["vat"] = 20'),
    "one that the code sets": new("Remember(1)"),
    "one in another package": new("Taxed()"),
    "a method that fmt may call": new("t.Log(Till[int]{})"),
    "a type after dots": new("All()"),
    "a constant's method": new("Loud.Set()"),
    "a file": new("Save()"),
    "an error replaced": new("ErrEmpty = nil"),
    "an error replaced, among others": new("var n int\nErrEmpty, n = nil, 1"),
    "an error's address": new("t.Log(&ErrEmpty)"),
    "a library's variable": new("time.Local = time.UTC", 'import "time"'),
    "a library's register": new('http.Handle("/", nil)', 'import "net/http"'),
    "an alias": new('strings.Setenv("A", "1")', 'import strings "os"'),
    "a dot import": new('Setenv("A", "1")', 'import . "os"'),
    "an import for its effect": new("", 'import _ "image/png"'),
    "a package of unknown name": new("other.Do()", 'import "example.test/thing"'),
    "init": OLD + "func init() {}\n",
    "TestMain": OLD + "func TestMain(m *testing.M) {}\n",
    "a new variable": OLD + "var _, _ = Half(1)\n",
    "a built-in replaced": OLD + "func max(a, b int) int { return a }\n",
    "a method on an old type": OLD + 'func (Name) String() string { return "" }\n',
    "an edited helper": OLD.replace("helper() {}", "helper() { Half(1) }"),
    "broken syntax": OLD + "func TestNew( {\n",
}


@pytest.mark.parametrize("name", HARMFUL)
def test_anything_that_may_outlive_a_test_is_a_doubt(name):
    assert harmless(HARMFUL[name]) is None


@pytest.mark.parametrize(
    ("after", "stays"),
    [
        (new("Remember(Taxed())"), True),
        (new('os.Setenv("A", "1"); os.ReadFile("a")', 'import "os"'), True),
        (new("Save()"), False),
        (OLD + "var save = Save\n", False),
        (new('os.OpenFile("a", 1, 0)', 'import "os"'), False),
        (new('bolt.Open("a")', 'import "go.example.test/bolt"'), False),
    ],
)
def test_a_test_that_may_write_a_file_may_sway_any_package(after, stays):
    assert harmless(after, ask=GoModule.stays_in_its_package) == stays
