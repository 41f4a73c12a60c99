"""Tries the models, the checks and the scratch copy, and says how to fix each fault."""
