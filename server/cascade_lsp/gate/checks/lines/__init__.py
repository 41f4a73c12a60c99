"""Finds out which lines of the changed files a check ran."""
