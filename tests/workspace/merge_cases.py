"""Random pairs of edits whose right merge is known, and git's answer to them."""

import subprocess
from dataclasses import dataclass
from itertools import pairwise

from cascade_lsp.workspace.merge import Collision, merge

BODY = [b"    check(x)\n", b"    x = load(x)\n", b"    save(x)\n", b"    log(x)\n", b"    return x\n"]


@dataclass
class Case:
    base: list[bytes]
    user: list[tuple[int, int, list[bytes]]]
    model: list[tuple[int, int, list[bytes]]]

    def text(self, edits):
        lines = list(self.base)
        for start, end, new in sorted(edits, reverse=True):
            lines[start:end] = new
        return b"".join(lines)

    @property
    def apply(self):
        """Base, ours and theirs; then the intended result."""
        return (self.text([]), self.text(self.user), self.text(self.model)), self.text(self.user + self.model)

    @property
    def undo(self):
        return (self.text(self.model), self.text(self.user + self.model), self.text([])), self.text(self.user)

    @property
    def are_neighbours(self):
        """Whether two edits touch, or would if one were moved along equal lines, which changes no text."""
        return any(
            low <= other_high and other_low <= high
            for low, high in map(self._reach, self.user)
            for other_low, other_high in map(self._reach, self.model)
        )

    def _reach(self, edit):
        start, end, new = edit
        moving = set(new + self.base[start:end]) if start == end or not new else ()
        while start and self.base[start - 1] in moving:
            start -= 1
        while end < len(self.base) and self.base[end] in moving:
            end += 1
        return start, end


def repeated_blocks(rng):
    bodies = [rng.sample(BODY, rng.randint(2, 4)) for _ in range(2)]
    blocks = [[b"def f%d(x):\n" % n, *rng.choice(bodies), b"\n"] for n in range(rng.randint(3, 7))]
    return edited(rng, blocks, copies=True)


def edited(rng, blocks, *, copies):
    """Each side changes, adds or deletes a few lines or blocks. No two edits overlap."""
    base = [line for block in blocks for line in block]

    def edit(author):
        index = rng.randrange(len(blocks))
        block, start = blocks[index], sum(map(len, blocks[:index]))
        line, end = start + rng.randrange(len(block)), start + len(block)
        new = b"    %b_%d(x)\n" % (author, rng.randrange(10**6))
        body = block[1:] if copies else [b"  " + new, b"\n"]
        return rng.choice(
            [
                (line, line + 1, [new]),
                (line, line, [new]),
                (line, line, [rng.choice(base) if copies else new]),
                (line, line + 1, []),
                (start, end, []),
                (end, end, [b"def" + new, *body]),
            ]
        )

    while True:
        user, model = ([edit(author) for _ in range(rng.randint(1, 2))] for author in (b"user", b"model"))
        edits = sorted(user + model)
        if all(a[1] <= b[0] and a[:2] != b[:2] for a, b in pairwise(edits)):
            return Case(base, user, model)


def by_cascade(base, ours, theirs):
    try:
        return merge(base, ours, theirs)
    except Collision:
        return None


def by_git(folder, base, ours, theirs):
    for name, content in (("base", base), ("ours", ours), ("theirs", theirs)):
        (folder / name).write_bytes(content)
    done = subprocess.run(
        ["git", "merge-file", "-p", "ours", "base", "theirs"], cwd=folder, capture_output=True
    )
    assert 0 <= done.returncode < 128, done.stderr
    return None if done.returncode else done.stdout
