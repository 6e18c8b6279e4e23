"""`!command` and `%magic` lines. Only a line that Python itself rejects is ever taken for one."""

import ast
import re
import subprocess
import sys

LINE = re.compile(r"(?P<indent>\s*)(?:(?P<target>[^\W\d]\w*)\s*=\s*(?=!))?(?P<text>[!%].*)")
INSTALL = re.compile(r"(?:[!%]|!python3? -m )(?:uv )?(?:pip3?|conda|mamba)\s+install\b")
PLACEHOLDER = re.compile(r"(?<!\$)\{([^\W\d]\w*)\}")
HARMLESS = ("%matplotlib", "%config", "%load_ext", "%reload_ext", "%autoreload")

INSTALL_ADVICE = (
    "Nothing was installed: a sandbox has no network. Packages come from environments: create one "
    'with PUT /environments/NAME {"packages": [...]}, then start a session with '
    '{"environment": "NAME"}.'
)


def split_lines(source: str) -> list[str]:
    return source.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def parse(source: str, name: str) -> ast.Module:
    while True:
        try:
            return ast.parse(source, name)
        except SyntaxError as error:
            lines = split_lines(source)
            index = (error.lineno or 0) - 1
            found = LINE.fullmatch(lines[index]) if 0 <= index < len(lines) else None
            if not found:
                raise
        lines[index] = found["indent"] + _as_python(found["text"], found["target"], name, index + 1)
        source = "\n".join(lines)


def _as_python(text: str, target: str | None, name: str, line: int) -> str:
    this_module = f"__import__('sys').modules[{__name__!r}]"
    command = f"{this_module}.fill({text[1:]!r})"
    if INSTALL.match(text):
        return f"{this_module}.advise()"
    if text.startswith("!") and target:
        return f"{target} = {this_module}.capture({command})"
    if text.startswith("!"):
        return f"{this_module}.run({command})"
    if text.split()[0] in HARMLESS:
        return "pass"
    message = f"{text.split()[0]} is not available; write it as Python, or as a !command"
    raise SyntaxError(message, (name, line, 1, text))


def advise() -> None:
    print(INSTALL_ADVICE, file=sys.stderr)


def fill(command: str) -> str:
    """Puts in the caller's variable for each {name}. Other braces are the shell's."""
    caller = sys._getframe(1)
    variables = caller.f_globals | dict(caller.f_locals)
    return PLACEHOLDER.sub(lambda found: str(variables.get(found[1], found[0])), command)


def run(command: str) -> None:
    sys.stdout.flush()
    subprocess.run(["bash", "-c", command], check=False)


def capture(command: str) -> list[str]:
    done = subprocess.run(["bash", "-c", command], check=False, stdout=subprocess.PIPE)
    return done.stdout.decode(errors="replace").splitlines()
