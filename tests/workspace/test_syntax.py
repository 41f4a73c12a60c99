import pytest

from cascade_lsp.workspace.changes import Change
from cascade_lsp.workspace.syntax import broken


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
@pytest.mark.parametrize(
    ("path", "before", "after", "name"),
    [
        ("report.ipynb", '{"source": ["a"]}\n', '{"source": ["say "a""]}\n', "JSON"),
        ("PACKAGE.JSON", '{"a": 1}', '{"a": 1,}', "JSON"),
        (".prettierrc", '{"a": 1}', '{"a": 1', "JSON"),
        ("map.unheard_of", '{"a": 1}', '{"a" 1}', "JSON"),
        ("tsconfig.json", '{\n// why\n"a": 1,\n}', '{\n// why\n"a": 1 "b": 2}', "JSON"),
        ("other.json", '{/* why */ "a": 1}', '{/* why */ "a": }', "JSON"),
        ("rows.jsonl", "{}\n{}\n", "{}\n{\n", "JSON Lines"),
        ("pyproject.toml", "a = 1\n", "a = 1\na = 2\n", "TOML"),
        ("Pipfile", "[packages]\n", "[packages\n", "TOML"),
        ("ci.yml", "run: ${{ a }}\n", "run: ${{ a }}\n b: c\n", "YAML"),
        ("stack.yaml", "a: !Ref b\n---\nc: &c 1\nd: *c\n", "a: !Ref b\n---\nd: *c\n", "YAML"),
        ("schema.yml", "a: \"{{ ref('b') }}\"\n", "a: \"{{ ref('b') }}\n", "YAML"),
        ("pom.xml", "<a>b</a>\n", "<a>b & c</a>\n", "XML"),
        ("view.ui", '<?xml version="1.0"?>\n<a/>', '<?xml version="1.0"?>\n<a>', "XML"),
        ("setup.cfg", "[a]\nb = 1\n", "[a\nb = 1\n", "INI"),
        ("seed.csv", "a,b\n1,2\n", "a,b\n1,Smith, J\n", "CSV"),
        ("seed.csv", "a;b\n1,5;2\n", 'a;b\n"1,5;2\n', "CSV"),
        ("a.py", "a = 1\n", "a = (1\n", "Python"),
        ("a.pyi", "", "def f(\n", "Python"),
    ],
)
def test_a_file_that_parsed_and_does_not_now_is_named(saved, path, before, after, name):
    assert broken(Change(path, saved(before), saved(after))).startswith(f"{path} is no longer valid {name}: ")
    assert broken(Change(path, saved(after), saved(before))) is None
    assert broken(Change(path, saved(after), saved(after + "\n"))) is None


def test_a_python_script_is_known_by_its_first_line():
    assert broken(Change("bin/run", b"#!/usr/bin/env python3\n", b"#!/usr/bin/env python3\nif\n"))


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("tsconfig.base.json", '{"a": 1}', '{\n  // why\n  "a": "http://x/*", /* b */\n}'),
        (".vscode/settings.json", '{"a": 1}', '{"a": [1,],}'),
        ("other.json", '{// why\n"a": 1}', '{// why\n"a": 2,}'),
        ("chart/templates/a.yaml", "a: 1\n", "{{- if .Values.a }}\na: {{ .Values.a }}-b\n{{- end }}\n"),
        ("play.yml", 'a: "{{ b }}"\n', '{% if c %}\na: "{{ b }}"\n{% endif %}\n'),
        ("page.html", "<p>a</p>", "<p>a<br></p>"),
        ("page.vue", "<template></template>", "<template><a @b /></template>"),
        ("a.js", "[1]", "[1].map(f)"),
        ("notes.md", "[1]", "[1] See this."),
        ("names.csv", "name\nAda\n", "name\nAda\nBo\n\n"),
        ("seed.csv", "a,b\n1,2\n", 'a,b,c\n1,"x,\ny",3\n'),
        ("empty.json", "", "// to do"),
        ("fixture.json", None, "{"),
    ],
)
def test_there_is_no_false_alarm(path, before, after):
    assert broken(Change(path, None if before is None else before.encode(), after.encode())) is None
