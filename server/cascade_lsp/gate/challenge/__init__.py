"""A challenger's test, run before and after a change. Running it decides; an opinion never does."""
