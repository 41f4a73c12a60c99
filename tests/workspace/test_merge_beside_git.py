"""Apply and undo on files full of repeated blocks, beside `git merge-file`."""

import random

import pytest

from tests.workspace.merge_cases import by_cascade, by_git, repeated_blocks


@pytest.mark.parametrize("direction", ["apply", "undo"])
def test_we_give_no_result_that_git_does_not_except_for_neighbouring_edits(tmp_path, direction):
    rng = random.Random(direction)
    merged = merged_by_git = 0
    for _ in range(400):
        case = repeated_blocks(rng)
        sides, intended = getattr(case, direction)
        ours, gits = by_cascade(*sides), by_git(tmp_path, *sides)
        if ours is not None and ours != gits:
            assert gits is None and case.are_neighbours and ours == intended, sides
        merged += ours is not None
        merged_by_git += gits is not None
    assert merged > 0.8 * merged_by_git > 200


@pytest.mark.parametrize("copy_is_below", [True, False])
def test_undo_never_takes_the_guard_out_of_the_users_copy_of_a_function(copy_is_below):
    guard = b"    if not user.confirmed:\n        raise PermissionError\n"
    body = b"    db.delete(user)\n    db.commit()\n    return True\n"
    before, after = (b"def delete_account(user):\n" + lines + body for lines in (b"", guard))
    copy = b"def wipe_all(user):\n" + guard + body

    def with_copy(function):
        return b"import db\n\n\n" + b"\n\n".join([function, copy] if copy_is_below else [copy, function])

    undone = by_cascade(b"import db\n\n\n" + after, with_copy(after), b"import db\n\n\n" + before)
    assert undone in (None, with_copy(before))
