"""Rust: `cargo test`, which reports what does not compile too, and Clippy where the project has set it up."""

from collections.abc import Iterator

from cascade_lsp.onboarding.project import Pace, ProjectFolder, Proposal

MARKERS = ("Cargo.toml",)
_PATHS = ["**/*.rs", "**/Cargo.toml"]


def checks(project: ProjectFolder) -> Iterator[Proposal]:
    if not project.first(*MARKERS):
        return
    members = " --workspace" if project.value("Cargo.toml", "workspace") is not None else ""
    lints = project.value("Cargo.toml", *(["workspace"] if members else []), "lints", "clippy")
    if why := project.first("clippy.toml", ".clippy.toml") or (lints and "Clippy's lints in Cargo.toml"):
        lacks = None if project.has_program("cargo-clippy") else "`rustup component add clippy`"
        keys = {"kind": "cargo", "run": f"cargo clippy{members}", "paths": _PATHS}
        yield Proposal("clippy", Pace.COMPILE, why, keys, lacks)
    lacks = None if project.has_program("cargo") else "cargo on PATH"
    keys = {"kind": "cargo", "run": f"cargo test{members}", "paths": _PATHS}
    yield Proposal("cargo test", Pace.TEST, "Cargo.toml", keys, lacks)
