"""What a file is for, mostly as far as its name tells. Letter case never matters."""

import re
from collections.abc import Callable

from cascade_lsp.workspace.text_form import plain

_JS = r"[cm]?[jt]sx?"
_TEST_FOLDER = (
    r"(tests?|^spec|__tests__|__mocks__|__snapshots__|__fixtures__|testdata)/.*"
    r"|spec/(?!.*\.(py|rs|go)\Z).*"  # in these languages, an inner `spec` is a package like any other
)
_TEST_FILE = (
    rf"test_[^/]*\.py|[^/]*_tests?\.(py|go|rs|exs)|tests?\.(py|rs|{_JS})|[^/]*[._-](test|spec)\.({_JS}|rb)"
    rf"|test-[^/]*\.{_JS}|[^/]*\.(snap|ambr|golden|bats)"
)
_CHECK_SETTINGS = (
    r"cascade\.toml|conftest\.py|(site|user)customize(\.py|/.*)|[^/]*\.(pth|pyc)|[^/]*\.(dist|egg)-info/.*"
    r"|\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|\.coveragerc|\.?ruff\.toml|\.?mypy\.ini|\.flake8"
    r"|\.?pylintrc|pyrightconfig\.json|\.sqlfluff(ignore)?|\.shellcheckrc"
    r"|(jest|vitest|playwright|karma|ava)\.(config|conf|setup|workspace)\.[^/]*|setuptests\.[^/]*"
    r"|\.mocharc[^/]*|eslint\.config\.[^/]*|\.eslint(rc[^/]*|ignore)|eslint-suppressions\.json|biome\.jsonc?"
    r"|\.prettier(rc[^/]*|ignore)|tsconfig[^/]*\.json|\.npmrc|babel\.config\.[^/]*|\.babelrc[^/]*"
    r"|\.cargo/config(\.toml)?|\.?(clippy|rustfmt)\.toml|rust-toolchain(\.toml)?|nextest\.toml|\.golangci\.[^/]*"
)
_DOCS = (
    r"[^/]*\.(md|markdown|rst|adoc)|docs?/.*\.(txt|png|svg|jpe?g|gif)"
    r"|(readme|licen[cs]e|changelog|changes|notice|authors|todo|notes)(\.txt)?"
)
_BUILD_FILES = (
    r"pom\.xml|build\.xml|[^/]*\.(gradle(\.kts)?|sbt|cmake|mk|bazel|bzl|cabal|(cs|fs|vb)proj|sln|props)"
    r"|gradle\.properties|cmakelists\.txt|meson\.build|(gnu)?makefile|rakefile|mix\.exs|project\.clj"
    r"|phpunit\.xml(\.dist)?|package\.swift|build\.zig|\.rspec|\.bazelrc"
)
_SETTINGS = r"[^/]*\.(xml|properties|ini|cfg|conf|config|toml|ya?ml|json|env|opts)|\.[^/]*"
_COMPANIONS = (
    rf"{_DOCS}|[^/]*\.(lock|pyi|d\.ts)|py\.typed"
    r"|(requirements/?|constraints)[^/]*\.(txt|in)|pyproject\.toml|setup\.cfg|pipfile"
    r"|package(-lock)?\.json|pnpm-lock\.yaml|cargo\.toml|go\.(mod|sum)|gemfile|manifest\.in"
    r"|\.(gitignore|gitattributes|gitkeep|editorconfig)|\.env\.(example|sample)"
)
_TEST_METHOD = re.compile(r"^[ \t]+(async )?def test\w*\(self\b", re.M)
_JS_SUITE = re.compile(r"""^(describe|suite|test|it)(\.\w+)?\(\s*["'`]""", re.M)


def _is(pattern: str, path: str) -> bool:
    return re.search(rf"(?:^|/)(?:{pattern})\Z", path.lower(), re.S) is not None


def is_test(path: str) -> bool:
    """A test, or a fixture or snapshot of one."""
    return _is(f"{_TEST_FOLDER}|{_TEST_FILE}", path)


def is_test_module(path: str) -> bool:
    return _is(_TEST_FILE, path)


def reads_like_tests(path: str, original: Callable[[str], bytes | None]) -> bool:
    """Tests under a name that only their runner knows, such as `testcalc.py` or `calc.e2e.js`."""
    if language(path) == "js":
        return _JS_SUITE.search(text(original(path))) is not None
    source = text(original(path)) if _is(r"[^/]*test[^/]*\.py", path) else ""
    return "TestCase" in source and _TEST_METHOD.search(source) is not None


def is_check_setting(path: str) -> bool:
    """Read by a test runner or a linter without being asked for, so that a new one counts too."""
    return _is(_CHECK_SETTINGS, path)


def is_fixtures(path: str) -> bool:
    """It holds the tests' shared fixtures, beside settings of their runner."""
    return path.rpartition("/")[2] == "conftest.py"


def is_companion(path: str) -> bool:
    """Docs, type stubs and dependency lists: they go with a change, and no test is expected to read them."""
    return _is(_COMPANIONS, path)


def is_doc(path: str) -> bool:
    return _is(_DOCS, path)


def is_build_file(path: str) -> bool:
    """It tells a build tool what to run, tests included."""
    return _is(_BUILD_FILES, path)


def is_settings(path: str) -> bool:
    """Some test runner could read it as its settings."""
    return is_build_file(path) or (_is(_SETTINGS, path) and not is_companion(path))


def suffix(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[2].lower()


def language(path: str) -> str:
    """The suffix, with JavaScript's and TypeScript's many as one: `js`."""
    return "js" if re.fullmatch(rf"{_JS}|vue|svelte", suffix(path)) else suffix(path)


def text(content: bytes | None) -> str:
    return plain(content or b"", "replace")
