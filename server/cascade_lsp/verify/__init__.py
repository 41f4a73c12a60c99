"""The gate for a change that is already in the working tree, whoever wrote it."""
