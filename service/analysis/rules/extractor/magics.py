"""IPython's commands and magics, followed as the shell commands and the Python that they run."""

import re
import shlex

import notebook
from calls import MAX_EXEC_DEPTH, PARSING_COST, Calls
from expressions import named
from facts import TooComplex
from values import HOLE, UNKNOWN, Arguments, Value, text_of
from walker import Located

# Each of these runs the rest of its line as Python, after its options.
PYTHON_MAGICS = {"time", "timeit", "prun", "debug", "config", "memit", "lprun"}
OPTIONS = re.compile(r"(?:\s*(?:-[nrpslTDbf] *[^\s-]\S*|--?[a-zA-Z][\w-]*)(?=\s|$))*\s*")
# Each of these runs its line as a command, after the part that matches. An unlisted line magic is
# taken for the command of its name, which covers `%pip`, `%rm` and every other alias.
COMMAND_MAGICS = {
    "sx": re.compile(""),
    "system": re.compile(""),
    "!": re.compile(""),
    "sc": re.compile(r"(?:[^=]*=)?"),
    "alias": re.compile(r"\s*\S*"),
}
# These only work on IPython itself, so no command is run, though their placeholders are filled in.
OWN_MAGICS = {
    *("matplotlib", "precision", "load_ext", "reload_ext", "autoreload", "aimport"),
    *("who", "whos", "who_ls", "reset", "reset_selective", "xdel", "xmode", "tb", "lsmagic"),
    *("pwd", "pinfo", "pinfo2", "pdoc", "pdef", "psource", "pprint", "autoawait", "pylab", "pdb"),
}
RUN_OPTIONS = re.compile(r"(?:\s*-[indetpG]\b)*")

SHELL_CELLS = {"bash", "sh", "sx", "system", "!"}
SCRIPT_CELLS = {"script", "perl", "ruby"}
FILE_CELLS = {"writefile", "file"}
TEXT_CELLS = {"html", "HTML", "markdown", "latex", "svg", "SVG", "javascript", "js"}

# IPython puts a variable in place of `$name`, and any expression in place of `{...}`.
PLACEHOLDER = re.compile(r"\$([^\W\d][\w.]*)|\{((?:[^{}]|\{[^{}]*\})+)\}")


class Magics(Calls):
    def reflect(self, node: Located, callee: Value, arguments: Arguments) -> Value | None:
        owner, _, method = callee.name.rpartition(".")
        if not owner.endswith("get_ipython()"):
            return super().reflect(node, callee, arguments)
        given = arguments.all()
        first, line, body = (given[at] if at < len(given) else Value("") for at in range(3))
        if method in ("system", "system_raw", "system_piped", "getoutput"):
            return self.run_command(node, first)
        if method in ("run_cell", "ex", "ev"):
            return self.follow_cell(node, text_of(first), node.lineno)
        if method == "magic":
            name, _, rest = text_of(first).lstrip("%").partition(" ")
            return self.line_magic(node, name, Value(rest, first.origins))
        if method == "run_line_magic":
            return self.line_magic(node, text_of(first), line)
        if method == "run_cell_magic":
            return self.cell_magic(node, text_of(first), text_of(line), body)
        return None

    def line_magic(self, node: Located, name: str, line: Value) -> Value:
        text = text_of(line)
        if name in PYTHON_MAGICS:
            self.expand(node, text)
            return self.follow_cell(node, _after(OPTIONS, text), node.lineno)
        if name in OWN_MAGICS:
            self.expand(node, text)
            return UNKNOWN
        if name in COMMAND_MAGICS:
            command = _after(COMMAND_MAGICS[name], text)
        elif name == "run":
            command = f"python3 {_after(RUN_OPTIONS, text)}"
        else:
            command = f"{name} {text}"
        return self.run_command(node, Value(command, line.origins))

    def cell_magic(self, node: Located, name: str, line: str, body: Value) -> Value:
        if name in PYTHON_MAGICS or name in COMMAND_MAGICS:
            self.line_magic(node, name, Value(line))
        last_word = text_of(self.expand(node, line)).rstrip().rpartition(" ")[2].strip("'\"")
        if name in SHELL_CELLS:
            return self.run_command(node, body)
        if name in SCRIPT_CELLS:
            program = _script_program(line) if name == "script" else name
            command = f"printf %s {shlex.quote(text_of(body))} | {program}"
            return self.call(node, named("os.system"), Arguments([Value(command, body.origins)]))
        if name in FILE_CELLS:
            file = self.call(node, named("open"), Arguments([Value(last_word), Value("w")]))
            return self.call(node, self.attribute(file, "write"), Arguments([body]))
        if name in TEXT_CELLS:
            return UNKNOWN
        return self.follow_cell(node, text_of(body), node.lineno + 1)

    def run_command(self, node: Located, command: Value) -> Value:
        """Both forms are judged, since IPython fills in nothing if one placeholder fails."""
        runner, text = named("subprocess.getoutput"), text_of(command)
        output = self.call(node, runner, Arguments([command]))
        if text_of(filled := self.expand(node, text)) != text:
            output = self.call(node, runner, Arguments([filled]))
        return output

    def expand(self, node: Located, text: str) -> Value:
        """A placeholder that names no variable of the program is the shell's, and stays."""
        self.folder.spend(len(text))
        filled, origins, start = "", 0, 0
        for found in PLACEHOLDER.finditer(text):
            expression = found[1] or found[2]
            first_name = re.split(r"\W", expression.strip())[0]
            if "(" not in expression and self.scope.find(first_name) is None:
                continue
            value = self.evaluate(node, named("eval"), Value(expression))
            filled += text[start : found.start()] + text_of(value)
            origins, start = origins | value.origins, found.end()
        return Value(filled + text[start:], origins)

    def follow_cell(self, node: Located, cell: str, first_line: int) -> Value:
        self.folder.spend(len(cell) * PARSING_COST + first_line)
        if self.exec_depth == MAX_EXEC_DEPTH:
            raise TooComplex
        try:
            tree = notebook.parse("\n" * (first_line - 1) + cell.replace(HOLE, "_unknown_"))
        except (SyntaxError, ValueError):
            return UNKNOWN
        self.exec_depth += 1
        results = [self.visit(statement) for statement in tree.body]
        self.exec_depth -= 1
        return results[-1] if results else UNKNOWN


def _after(start: re.Pattern[str], text: str) -> str:
    found = start.match(text)
    return text[found.end() :] if found else text


def _script_program(line: str) -> str:
    """Leaves out the options that are `%%script`'s own."""
    return re.sub(r"--(?:out|err|proc)[ =]\S+|--(?:bg|no-raise-error)", "", line)
