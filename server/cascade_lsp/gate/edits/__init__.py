"""What a change does to the tests: what it adds, what it alters, and what that means for its verdict."""
