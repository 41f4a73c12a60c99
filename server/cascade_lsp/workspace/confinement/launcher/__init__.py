"""The program that stands between Cascade and a command on Linux.

It starts for every command, so it imports nothing but the lightest parts of the standard library.
It does not choose which files are safe: it carries out a plan that Cascade has written.
"""

TYPE_CHECKING = False
"""In place of the one in `typing`, which takes as long to import as all the rest."""

FAILURE = "cascade launcher: "
"""Starts its output if it could not confine the command, and so did not run it."""
FOR_COMMAND = "FOR_COMMAND_"
"""Starts the name of each variable that is the command's, and not the launcher's."""
MARK = "CASCADE_COMMAND_"
"""Starts the name of the variable by which a command's processes are found. The command gets it too."""
