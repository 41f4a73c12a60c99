import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cascade_lsp.redaction import hide
from cascade_lsp.redaction.files import HiddenFile
from cascade_lsp.redaction.output import Secrets
from cascade_lsp.routing.judge import transcript
from tests.projects import write
from tests.redaction.made_up import encoded, pem, secret

KEY = secret("text")


def plain(text):
    return re.sub(r"\[hidden:\w+\]", "#", text)


@pytest.mark.parametrize(
    ("form", "value"),
    [
        ("postgres://app:%s@db:5432/app", "copperkettle"),
        ("redis://:%s@cache", "p@ssw0rd"),
        ("amqp://app:%s@mq/", "a/b+c9xyz"),
        ("https://%s@github.com/a/b", KEY),
        ("app:%s@tcp(db:3306)/app", "copperkettle"),
        ("Authorization: Basic %s", encoded("me:pw")),
        ("{'Authorization': 'Bearer %s'}", KEY),
        ("authorization: token %s", KEY),
        ("X-Api-Key: %s", KEY),
        ("GET /items?access_token=%s&page=2", KEY),
        ("mysql --password=%s", "hunter22"),
        ("host=db password=%s user=me", "hunter22"),
        ("docker run -e DB_PASSWORD=%s app", "hunter22"),
        ("DB_PASS=%s", "lanternfish"),
        ("  password: %s", "hunter22"),
        ("  password: &shared %s", "hunter22"),
        ("  password: !!str '%s'", "hunter22"),
        ('password: "%s"', "p@ss{word}99"),
        ('password: "%s"', "x<y>9fooBar"),
        *(("DB_PASSWORD=%s", f"{mark}Lantern99") for mark in "!*&#"),
        ('password: str = "%s"', "hunter22"),
        ('os.getenv("DB_PASSWORD", "%s")', "hunter22"),
        ('"{\\"client_secret\\": \\"%s\\"}"', KEY),
        ("aws_secret_access_key = %s", f"{KEY}/a+B"),
        ("İİİ STRIPE_KEY = '%s'", KEY),
        ('API_KEY = (\n    "%s"\n)', KEY),
        ('const apiKey =\n  "%s";', KEY),
        ("const apiKey = `%s`;", KEY),
        ('var apiKey string = "%s"', KEY),
        ('#define API_KEY "%s"', KEY),
        ("ENV API_KEY %s", KEY),
        ("API_KEY ?= %s", KEY),
        ('API_KEY_OPENAI = "%s"', KEY),
        ("api_keys:\n  - %s", KEY),
        ("Cookie: session=%s; theme=dark", KEY),
        ('ds.setPassword("%s");', "hunter22"),
        ('props.put("password", "%s");', "hunter22"),
        ("CREATE USER app WITH PASSWORD '%s';", "hunter22"),
        ("CREATE USER app IDENTIFIED BY '%s';", "hunter22"),
        ("curl -s -u me:%s https://example.com", "hunter22"),
        ("mysql -u root -p%s shop", "hunter22"),
        ('get(url, auth=("me", "%s"))', "hunter22"),
        ("id %s.", "AKIA" + secret(1, 16, "ABCDEFGH234567")),
        ("got %s!", f"ghp_{KEY}"),
        ("assert '%s' == ''", f"ghp_{KEY[:8]}...{KEY[-13:]}"),
        ("got %s!", f"sk-ant-api03-{KEY}"),
        ("got %s!", f"eyJ{KEY}.eyJ{KEY}.{KEY}"),
        ("--- a/p.yml\n+++ b/p.yml\n@@ -1 +1 @@\n password: %s\n+port: 1\n", "orchardgate"),
    ],
)
def test_a_secret_is_hidden_and_nothing_beside_it(form, value):
    hidden = hide(form % value)
    assert plain(hidden) == form % "#" and hide(hidden) == hidden


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("a.py", "password = request.form['password']\ntoken = tokens[0]\nself.api_key = api_key2"),
        ("a.py", "login(password=password1, token=sha256_digest)\nTOKEN=re.compile('a')"),
        ("a.py", 'PASSWORD = "auth.password"\ntoken = "identifier"\ntoken_type = "Bearer"'),
        ("a.py", 'url = f"postgres://{user}:{password}@{host}"\nf("password", "credit_card2")'),
        ("a.py", 'if key.startswith("-----BEGIN PRIVATE KEY-----"):\n    load_private_key_from_pem(key)'),
        ("a.ts", "interface A {\n  password: Base64String\n  apiKey: string;\n}\nnpm_config_user_agent"),
        ("a.py", "private_key: ed25519.Ed25519PrivateKey\nHEX_PAT = '[0-9A-Fa-f]{1,4}'"),
        ("config.py", "GRANT_REFRESH_TOKEN = 'refresh_token'  # redis://[[user]:[password]]@host"),
        ("a.py", f'API_KEY_ID = "{KEY}"\nTOKEN_CHARS = "{KEY}"\nkeys = ["{KEY}"]'),
        ("a.sh", 'curl -u "$USER:$TOKEN" x\nmysql -u root -p$PASSWORD\nmysql -p shop2024'),
        ("schema.yml", "password: varchar(255)\napi_key: text\nsecret: boolean"),
        ("a.php", "'password' => 'required|min:8',"),
        ("a.md", "CredentialError:\n  BetaAPIKeyScopeMissingError\n/reset-password-form-a11bb5f863b3"),
        ("a.css", ".task-list-item-checkbox, .sk-fading-circle [hidden] {}"),
        ("settings.py", f'SECRET_KEY = os.environ["SECRET_KEY"]\nPUBLIC_KEY = "{KEY}"'),
        ("ci.yml", "id-token: write\npassword: ${{ secrets.PW }}\nkey: deps-v2\npersist-credentials: false"),
        ("profiles.yml", "password: \"{{ env_var('PW') }}\"\nprivate_key: /run/key.p8\npass: postgres"),
        ("a.yml", "password: *db_password2\nsecret: !Ref Secret1\napi_key: # none2\npass: &pw1\n  a: b"),
        ("a.yml", 'password: "app-{env}"\nsecret: "<secret-2>"\napi_key: !vault |'),
        ("model.yml", "eos_token: <|endoftext|>\nmax_token: 10000000"),
        ("locales/nl.json", '{"password": "Wachtwoord"}'),
        ("package.json", '{"js-token": "^4.0.0-beta1", "url": "http://localhost:8080/a@b"}'),
        ("tests/test_a.py", 'login(password="test123")\nlogin(password="correct-horse")'),
        ("README.md", "Basic authentication and Bearer tokens: https://user:password@host"),
    ],
)
def test_ordinary_code_is_left_alone(path, line):
    assert hide(HiddenFile(path, line).text) == line


@pytest.mark.parametrize(
    "printed",
    [
        str,
        json.dumps,
        lambda key: json.dumps(json.dumps(key)),
        lambda key: key.replace("\n", "\r\n"),
        lambda key: "".join(f"E       + {line}\n" for line in key.split("\n")),
        lambda key: key[:400],
        lambda key: key[-420:],
        lambda key: key.replace("-\n", "-\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A1B\n\n", 1),
    ],
)
def test_a_private_key_is_hidden_however_it_is_printed_or_cut(printed):
    key, lines = pem("printed")
    hidden = hide(text := printed(key))
    assert hidden.count("\n") == text.count("\n")
    assert not [line for line in lines if line[:10] in hidden or line[-10:] in hidden]


def test_values_from_the_environment_and_credential_files_are_hidden_anywhere(tmp_path, monkeypatch):
    values = [secret(f"known{n}") for n in range(4)]
    files = {".netrc": f"machine a login b password {values[0]}", ".pgpass": f"db:5432:*:me:{values[1]}\r\n"}
    monkeypatch.setenv("HOME", str(write(tmp_path, files)))
    monkeypatch.setenv("GH_PAT", values[2])
    monkeypatch.setenv("TOKEN_FOR_CI", values[3])
    monkeypatch.setenv("DB_PASSWORD", "development")
    monkeypatch.setenv("TOKEN_FILE", "/run/ci/token1")
    assert (
        plain(hide(f"{' '.join(values)} development /run/ci/token1")) == "# # # # development /run/ci/token1"
    )


def test_a_piece_of_a_secret_is_hidden_in_a_finding_that_was_cut():
    texts = [f"api_key = '{KEY}'", f"long line {KEY[:9]}", f"'{KEY[:5]}...{KEY[-5:]}'", KEY[-20:]]
    expected = ["api_key = '[hidden]'", "long line [hidden]", "'[hidden]...[hidden]'", "[hidden]"]
    assert Secrets().hide_all(texts) == expected


def test_a_judge_sees_no_part_of_a_secret_wherever_a_message_is_cut():
    for padding in range(0, 120, 3):
        text = f"{' ' * padding}password='{KEY}'{' ' * (120 - padding)}"
        record = transcript(" " * 870 + text, text, [("tool", text)], chars=100)
        assert not any(KEY[n : n + 5] in record for n in range(len(KEY) - 5))


@pytest.mark.parametrize(
    "unit",
    [
        "password=", "password:'", 'token="\\', "://a:", "://a:b@", "sk-", "eyJ", "Basic ", "a@tcp(:",
        "-----BEGIN PRIVATE KEY-----", "--- a\n+++ b\n", "\n  password:  ", "A_KEY=aB1", "curl ", "mysql ",
    ],
)  # fmt: skip
def test_a_long_repetitive_text_is_scanned_to_its_end(unit):
    """A pattern that backtracks would take hours here."""
    assert KEY not in hide(f"{unit * (100_000 // len(unit))}\n\nghp_{KEY}")


PARTS = [
    "password",
    "DB_PASS",
    "=",
    ": ",
    '"',
    "'",
    "\n",
    " ",
    "://a:",
    "@h",
    "\\",
    KEY,
    "hunter22",
    "\udce9",
]


@given(st.lists(st.sampled_from(PARTS), max_size=25).map("".join), st.sampled_from(["a.py", "a.yml"]))
def test_a_hidden_file_keeps_its_lines_and_comes_back_whole(text, path):
    file = HiddenFile(path, text)
    assert file.text.count("\n") == text.count("\n") and file.restored(file.text) == text
