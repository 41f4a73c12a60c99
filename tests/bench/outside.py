"""The arguments that name an outside project and its checks, and the tables that results are printed in."""

from pathlib import Path

import tomlkit

from tests.bench.repository import Repository


def add_arguments(parser):
    parser.add_argument("repository", type=Path, help="a clone, with its dependencies installed")
    checks = parser.add_mutually_exclusive_group(required=True)
    checks.add_argument("--config", type=Path, help="a cascade.toml in which each check has `run`")
    checks.add_argument("--check", help="the command that runs the tests")
    parser.add_argument("--kind", default="command", help="the kind of --check")
    parser.add_argument("--bin", type=Path, action="append", default=[], help="a folder to put on PATH")
    parser.add_argument("--since", default="", help="leave out commits written before this day, YYYY-MM-DD")


def register(options):
    settings = {"gate": {"checks": [{"name": "tests", "kind": options.kind, "run": options.check}]}}
    if options.config:
        settings = tomlkit.parse(options.config.read_text(encoding="utf-8-sig")).unwrap()
        settings.pop("route", None)
    return Repository.register(options.folder, options.repository, settings, options.bin)


def share(count, total):
    return f"{count} of {total} ({count / total:.0%})" if total else "-"


def print_table(head, rows):
    print()
    for row in (head, ["---", *["--:"] * (len(head) - 1)], *rows):
        print("| " + " | ".join(map(str, row)) + " |")
