"""Secret variables whose values can be searched for."""

SECRET = "hunter2"
# The values are printed backwards, because output is stored as it is.
PRINT_SECRETS = (
    "import os\nprint(*(os.environ[name][::-1] for name in ('OPENAI_API_KEY', 'db_password')))"
)
WRITE_TO_SECRET = (
    "import contextlib, os\n"
    "with contextlib.suppress(OSError): open('/usr/' + os.environ['OPENAI_API_KEY'], 'w')\n"
)
REDACTED = {"OPENAI_API_KEY": None, "db_password": None, "PLAIN": "visible"}


def variables_with_secrets(tag):
    return {
        "OPENAI_API_KEY": f"{SECRET}-{tag}",
        "db_password": f'{SECRET} "é"\\{tag}',
        "PLAIN": "visible",
    }


def printed_secrets(tag):
    """What PRINT_SECRETS prints with variables_with_secrets(tag)."""
    env = variables_with_secrets(tag)
    return f"{env['OPENAI_API_KEY'][::-1]} {env['db_password'][::-1]}\n"


def files_holding(directory, text=SECRET):
    files = (path for path in directory.rglob("*") if path.is_file() and not path.is_symlink())
    return [path.name for path in files if text.encode() in path.read_bytes()]
