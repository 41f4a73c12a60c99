"""Made-up secrets. They are generated, so that no scanner takes this repository for a leak."""

import base64
import json
import random
import string

LETTERS = string.ascii_letters + string.digits


def secret(seed, size=32, letters=LETTERS):
    return "".join(random.Random(seed).choices(letters, k=size))


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def pem(seed, kind="RSA PRIVATE KEY"):
    lines = [secret(f"{seed}{n}", 64, LETTERS + "+/") for n in range(12)] + [secret(seed, 10) + "=="]
    return "\n".join([f"-----BEGIN {kind}-----", *lines, f"-----END {kind}-----\n"]), lines


def files():
    """Files that are not private by name. Each has its text, and the secrets in it."""
    a, b, c, d, e, f, g, h = (secret(n) for n in range(8))
    key, key_lines = pem("deploy")
    client_key, login = encoded(pem("kube")[0]), encoded("robot:tulip-engine")
    django = "django-insecure-k#v(2=w&r!x^p$7m_q)z+e@n-4u%j*h8b5c"
    github, slack = f"ghp_{secret('gh', 36)}", f"xoxb-1234567890-{secret('slack', 24)}"
    server = {"env": {"GITHUB_PERSONAL_ACCESS_TOKEN": github}, "args": ["--token", c]}
    return {
        "local_settings.py": (
            f"# token\nSECRET_KEY = '{django}'\nAPI_TOKEN = '{a}'\nDB = {{'PASSWORD': 'marmaladeskies'}}\n",
            [django, a, "marmaladeskies"],
        ),
        "token.json": (json.dumps({"token": f"ya29.{b}", "refresh_token": f"1//0{h}"}), [b, h]),
        "kubeconfig": (
            f"users:\n- user:\n    token: {d}\n    client-key-data: {client_key}\n",
            [d, client_key[100:140]],
        ),
        ".mcp.json": (json.dumps({"mcpServers": {"github": server}}, indent=2), [github[4:], c]),
        "deploy_key": (key, key_lines),
        "profiles.yml": (
            f"shop:\n  outputs:\n    dev:\n      pass: orchardgate  # token\n      token: dapi{e}\n"
            "      password: quiet river stone\n",
            ["orchardgate", e, "river stone"],
        ),
        "docker-compose.yml": (
            "services:\n  web:\n    environment:\n      - DB_PASSWORD=lanternfish\n"
            f"      - SLACK={slack}\n      - URL=postgres://app:copperkettle@db/app\n",
            ["lanternfish", slack[16:], "copperkettle"],
        ),
        "deploy.sh": (
            f'export CI_TOKEN={f}\ncurl -H "Authorization: Basic {login}" https://example.com\n',
            [f, login],
        ),
        "src/main/resources/application.properties": ("db.password=velvetanchor\n", ["velvetanchor"]),
        "settings.xml": ("<server><password>pebble-harbour</password></server>\n", ["pebble-harbour"]),
        "appsettings.json": ('{"Db": "Server=db;User Id=sa;Password=Walnut!92;"}\n', ["Walnut!92"]),
        "config/test.yml": ("db: {user: me, password: saffronfield}\n", ["saffronfield"]),
        "pod.yaml": ("env:\n  - name: DB_PASSWORD\n    value: ivorytower\n", ["ivorytower"]),
        "client.js": (f'const apiKey = process.env.API_KEY || "{g}"; // token\n', [g]),
    }
