"""Runs the recipes of docs/e2b.md as they are printed."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/e2b.md"


def run_recipe(heading, model):
    """Returns the recipe's variables."""
    code = re.search(rf"### {heading}\n.*?```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    variables = {"model": model}
    exec(code, variables)
    return variables
