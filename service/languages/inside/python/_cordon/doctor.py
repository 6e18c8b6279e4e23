"""The checks of `cordon doctor` that run in a sandbox. Each prints only what is missing."""

import sys
from importlib.util import find_spec

# The libraries that docs/languages.md lists. Any one of the names in a group will do.
LIBRARIES = (  # noqa: SIM905
    "numpy pandas matplotlib scipy sympy sklearn statsmodels seaborn plotly nbformat PIL openpyxl "
    "docx reportlab pypdf|PyPDF2 requests bs4 lxml jinja2 yaml tabulate pytest tqdm"
).split()


def check_libraries() -> None:
    groups = (group.split("|") for group in LIBRARIES)
    if missing := " ".join(names[0] for names in groups if not any(map(find_spec, names))):
        print(f"{missing}. Install them for {sys.argv[1]}, or use an environment.", end="")


def check_sessions() -> None:
    """Loads both as a session does, since a copy that can be found may still not work."""
    from . import session

    try:
        session.load_notebook()
    except Exception as error:
        print(f"Python sessions need IPython 8 or later: {error}. {session.ADVICE}", end="")
        return
    try:
        import cloudpickle  # noqa: F401
    except Exception as error:
        print(
            f"Sessions need cloudpickle to copy their variables: {error}. Install it on "
            "the host: on Debian and Ubuntu, the package is python3-cloudpickle.",
            end="",
        )
