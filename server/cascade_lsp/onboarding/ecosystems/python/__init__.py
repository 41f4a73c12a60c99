"""Python: ruff, mypy, and pytest, unittest or Django's runner.

The commands are plain, whether the environment is venv's, uv's or Poetry's: checks find it by themselves,
and `uv run` or `poetry run` would only add their own start-up to every save.
"""

from cascade_lsp.onboarding.ecosystems.python.layout import MARKERS
from cascade_lsp.onboarding.ecosystems.python.tools import checks

__all__ = ["MARKERS", "checks"]
