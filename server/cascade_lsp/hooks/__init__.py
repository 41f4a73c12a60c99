"""The gate inside another coding agent, through that agent's start and Stop hooks."""
