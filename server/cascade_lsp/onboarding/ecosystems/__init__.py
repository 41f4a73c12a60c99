"""One module for each ecosystem, with one function: `checks(project)`."""
