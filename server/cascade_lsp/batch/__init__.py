"""Unattended tasks from a file."""
