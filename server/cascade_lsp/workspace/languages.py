"""Which files are code, and in which language, by their suffix."""

_SUFFIXES = {
    "python": "py pyi",
    "typescript": "ts tsx mts cts",
    "javascript": "js jsx mjs cjs vue svelte",
    "rust": "rs",
    "go": "go",
    "sql": "sql",
    "java": "java",
    "kotlin": "kt kts",
    "scala": "scala",
    "c": "c h",
    "cpp": "cc cpp cxx hpp",
    "csharp": "cs",
    "swift": "swift",
    "ruby": "rb",
    "php": "php",
    "elixir": "ex exs",
    "lua": "lua",
    "shell": "sh bash",
}
_LANGUAGES = {suffix: language for language, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
# A language's name is part of the task classes in users' memories. To name one of these would reset those.
_OTHER_CODE = frozenset({"pl", "hs", "ml", "zig", "dart", "r", "jl"})


def suffix(path: str) -> str:
    """In lower case, without the dot. Empty if the name has no dot."""
    _, dot, end = path.rpartition("/")[2].rpartition(".")
    return end.lower() if dot else ""


def language(path: str) -> str | None:
    return _LANGUAGES.get(suffix(path))


def is_code(path: str) -> bool:
    """Whether the file is a program's source. A type stub is not, since nothing runs it."""
    end = suffix(path)
    return (end in _LANGUAGES or end in _OTHER_CODE) and end != "pyi"
