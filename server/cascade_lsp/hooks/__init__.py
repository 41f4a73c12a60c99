"""The gate inside another coding agent, through that agent's hooks."""
