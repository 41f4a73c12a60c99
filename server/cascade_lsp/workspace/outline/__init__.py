"""Reads the structure of source code: its functions, and the lines of its statements."""
