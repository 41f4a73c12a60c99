"""A coding agent of the user's, such as Claude Code or Codex, at work in a confined copy."""
