"""`make bench`: every speed goal, with its ratio and whether it holds. Give it a quiet machine."""

from scripts import tools
from tests.bench import gateway, language_server, lines, merging, mutants, suite_runs, whole_runs
from tests.bench.row import show

if __name__ == "__main__":
    for peer in ("aider", "switchyard", "litellm"):
        tools.folder(peer)
    for part in (whole_runs, language_server, merging, mutants, suite_runs, lines, gateway):
        show(part.rows())
