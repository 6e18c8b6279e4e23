"""Calls: of the program's own functions, which are followed, and of libraries, which are facts."""

import ast

from expressions import ENVIRONMENTS, MAX_NAME_SIZE, Expressions, named
from facts import Facts, TooComplex
from folding import Folder, any_item, items_of
from values import (
    HOLE,
    UNKNOWN,
    Arguments,
    Function,
    Partial,
    Scope,
    Value,
    derived,
    list_of,
    origins_of,
    text_of,
)
from walker import Located

MAX_CALL_DEPTH = 24
MAX_EXEC_DEPTH = 40
MAX_GROWN_SIZE = 512  # Each added item copies a list or dictionary, so a longer one is unknown.
PARSING_COST = 128  # Parsing one character costs this much of the constant folder's budget.

# A loop that calls one of these can end or wait, so it is not a fork bomb.
WAITS = {
    *("exit", "_exit", "quit", "wait", "waitpid", "join", "communicate", "sleep", "accept"),
    *("input", "get", "acquire", "poll", "select", "recv", "recvfrom", "read", "readline", "next"),
    *("kill", "terminate"),
}
# What these modules' functions return holds what they were given. Another library's result, such
# as a client made with a key, is taken to hold nothing of it.
TAINT_PROPAGATORS = {
    *("ast", "base64", "binascii", "bz2", "codecs", "collections", "copy", "email", "gzip", "io"),
    *("itertools", "json", "lzma", "marshal", "os", "pickle", "pprint", "re", "shlex", "ssl"),
    *("struct", "types", "urllib", "yaml", "zlib", "bytes", "str"),
}
SUMMARIES = {"len", "bool", "isinstance", "hasattr", "type", "any", "all", "print", "float", "hash"}
# These take from a mapping only the entries that their template names.
TEMPLATE_FILLERS = {"format_map", "substitute", "safe_substitute"}
MUTATORS = {"append", "extend", "add", "update", "insert", "setdefault", "write", "attach"}
# These call their first argument with the rest.
DEFERRERS = ("atexit.register", ".submit", "asyncio.to_thread")
STDIN = (0, "/dev/stdin")
INPUT_READERS = {"input", "getpass.getpass", "fileinput.input", "argparse.ArgumentParser"}
# These turn a text into a name or into code, so prefilter.py must know them all.
REFLECTIVE_WORDS = (
    *("exec", "eval", "getattr", "__import__", "import_module", "attrgetter", "methodcaller"),
)
REFLECTORS = (
    *REFLECTIVE_WORDS,
    *("vars", "partial", "map", "attrgetter()", "methodcaller()", "getenv", ".get", ".__getitem__"),
)


class Calls(Expressions):
    def __init__(self, facts: Facts, folder: Folder) -> None:
        super().__init__(facts, folder)
        self.exec_depth = 0
        # The functions being followed, each with the count of branches at its start.
        self.active: dict[ast.AST, int] = {}
        self.always_recurse: set[ast.AST] = set()

    def on_call(self, node: ast.Call) -> Value:
        callee = self.visit(node.func)
        arguments = Arguments(self.spread(node.args))
        for keyword in node.keywords:
            value = self.visit(keyword.value)
            if keyword.arg is None and isinstance(value.data, dict):
                self.folder.spend(len(value.data) * 8)
                arguments.keywords.update((str(key), item) for key, item in value.data.items())
            else:
                arguments.keywords[keyword.arg or "**"] = value
        result = self.call(node, callee, arguments)
        if isinstance(node.func, ast.Attribute) and node.func.attr in MUTATORS and callee.receiver:
            self.mutate(node.func, callee.receiver, arguments)
        return result

    def mutate(self, method: ast.Attribute, old: Value, arguments: Arguments) -> None:
        is_short = isinstance(old.data, list) and len(old.data) < MAX_GROWN_SIZE
        if is_short and method.attr in ("append", "extend"):
            added = list_of(arguments.positional) if method.attr == "append" else arguments.at(0)
            new = self.folder.binary(ast.Add(), old, added)
        else:
            data = None if isinstance(old.data, list | dict) else old.data
            new = Value(data, old.origins | origins_of(arguments.all()), old.name, old.result)
        self.replace(method.value, new)

    def replace(self, holder: ast.expr, value: Value) -> None:
        """Changes a variable's object in place, wherever the variable belongs."""
        if isinstance(holder, ast.Name):
            self.scope.owner(holder.id).variables[holder.id] = value
        elif isinstance(holder, ast.Attribute) and isinstance(holder.value, ast.Name):
            self.assign(holder, value)

    def call(self, node: Located, callee: Value, arguments: Arguments) -> Value:
        target = callee.data
        if isinstance(target, Function):
            return self.invoke(target, arguments)
        if isinstance(target, Partial):
            positional = target.arguments.positional + arguments.positional
            keywords = target.arguments.keywords | arguments.keywords
            self.folder.spend(len(positional) * 8)
            return self.call(node, target.callee, Arguments(positional, keywords))
        if isinstance(target, Scope):
            if constructor := target.find("__init__"):
                self.call(node, constructor, arguments)
            elif target.find("__post_init__"):
                # Only the close reading gives a dataclass its fields.
                self.facts.reads_inputs = True
                self.facts.note("<open>")
            return callee
        return self.reflect(node, callee, arguments) or self.call_library(node, callee, arguments)

    def call_library(self, node: Located, callee: Value, arguments: Arguments) -> Value:
        name, receiver = callee.name, callee.receiver
        owner, _, function = name.rpartition(".")
        is_constant = receiver is not None and receiver.data is not None
        self.waits += function in WAITS and not is_constant
        is_nameless = name.startswith("?")
        if name in INPUT_READERS or (name in ("open", "os.read") and arguments.at(0).data in STDIN):
            self.facts.reads_inputs = True
        elif "mock.patch" in name or name.endswith(".setattr"):
            # What it replaces need not warn, and only the close reading can tell.
            self.facts.reads_inputs = True
            self.facts.note("<open>")
        if receiver and is_constant:
            folded = self.folder.method(receiver, function, arguments)
        else:
            folded = None if is_nameless else self.folder.function(name, arguments)
        self.call_back(node, name, arguments)

        given = origins_of(arguments.all())
        result_name = "" if is_nameless or not name else name + "()"
        # A method of a constant has no effect, nor has one of an object that nothing is known of.
        is_inert = is_nameless and (is_constant or not (given or callee.origins))
        if not is_inert and self.facts.watched.has(owner, function):
            position = self.add_fact(node, callee, arguments)
            return Value(folded and folded.data, 1 << position, result_name, position)
        if folded:
            return folded
        if name in SUMMARIES or function in TEMPLATE_FILLERS:
            return UNKNOWN
        module, _, rest = name.partition(".")
        carries = is_nameless or not rest or module in TAINT_PROPAGATORS or function == "encrypt"
        return Value(None, callee.origins | (given if carries else 0), result_name)

    def add_fact(self, node: Located, callee: Value, arguments: Arguments) -> int:
        """Records the call once for each value that its first argument may have."""
        line, other = self.fixed_line or node.lineno, arguments.at(0).otherwise
        while other:
            if other.data is not None:
                variant = Arguments([other, *arguments.positional[1:]], arguments.keywords)
                self.facts.add(line, self.code_origins, callee, variant)
            other = other.otherwise
        return self.facts.add(line, self.code_origins, callee, arguments)

    def call_back(self, node: Located, name: str, arguments: Arguments) -> None:
        """Follows a function that a library is asked to call."""
        if target := arguments.keywords.get("target"):
            given = items_of(arguments.keywords.get("args", UNKNOWN))
            self.call(node, target, Arguments(given or []))
        elif name == "print" and (file := arguments.keywords.get("file", UNKNOWN)).origins:
            self.call(node, self.attribute(file, "write"), Arguments(arguments.positional))
        elif name.endswith(DEFERRERS) and arguments.positional:
            self.call(node, arguments.at(0), Arguments(arguments.positional[1:]))

    def reflect(self, node: Located, callee: Value, arguments: Arguments) -> Value | None:
        """Handles the calls that reach code or objects by name."""
        name = callee.name
        if not name.endswith(REFLECTORS):
            return None
        first = arguments.at(0)
        if name in ("exec", "eval"):
            return self.evaluate(node, callee, first)
        if name == "getattr" and HOLE not in (member := text_of(arguments.at(1))):
            return self.loaded(node, self.attribute(first, member))
        if name == "getattr" and first.name:
            self.facts.note("<open>")
        if name in ("__import__", "importlib.__import__", "importlib.import_module"):
            module = text_of(first)[:MAX_NAME_SIZE]
            whole = name.endswith("import_module") or len(arguments.all()) > 1
            if HOLE in module:
                self.facts.note("<open>")
            return self.import_module(module, whole)
        if name == "operator.attrgetter":
            return Value(Partial(named("operator.attrgetter()"), arguments))
        if name == "operator.attrgetter()":
            return self.call(node, named("getattr"), Arguments([arguments.at(1), first]))
        if name == "operator.methodcaller":
            return Value(Partial(named("operator.methodcaller()"), arguments))
        if name == "operator.methodcaller()" and len(arguments.positional) > 1:
            _, *given, owner = arguments.positional
            method = self.call(node, named("getattr"), Arguments([owner, first]))
            return self.call(node, method, Arguments(given, arguments.keywords))
        if name == "vars" and first.name:
            return self.attribute(first, "__dict__")
        if name == "functools.partial":
            return Value(Partial(first, Arguments(arguments.positional[1:], arguments.keywords)))
        # A pool's map() may be given a library's function as well as one of the program's own.
        is_mapped = isinstance(first.data, Function) or (
            len(arguments.positional) == 2
            and self.facts.watched.has(*first.name.rpartition(".")[::2])
        )
        if name == "map" or (name.endswith((".map", ".imap")) and is_mapped):
            return self.map(node, first, arguments.at(1))
        if name == "os.getenv" or name.rpartition(".")[0] in ENVIRONMENTS:
            return Value("~") if first.data == "HOME" else None
        if name.endswith((".get", ".__getitem__")) and callee.receiver:
            return self.namespace_item(callee.receiver, text_of(first))
        return None

    def import_module(self, name: str, whole: bool) -> Value:
        """Returns the module, or else only its top package."""
        return UNKNOWN if HOLE in name else named(name if whole else name.partition(".")[0])

    def map(self, node: Located, function: Value, source: Value) -> Value:
        items, results = items_of(source), list[Value]()
        for position, item in enumerate(items or [any_item(source)]):
            if position and not self.may_enter(node):
                return derived(source.origins | origins_of(results))
            with self.entering(node):
                results.append(self.call(node, function, Arguments([item])))
        return list_of(results) if items else derived(origins_of(results))

    def evaluate(self, node: Located, callee: Value, code: Value) -> Value:
        """Follows code in a string, in the current scope."""
        text = text_of(code)
        if text.lstrip().startswith(HOLE):
            self.add_fact(node, callee, Arguments([code]))
            return UNKNOWN
        if code.origins:
            self.add_fact(node, callee, Arguments([Value("", code.origins)]))
        self.folder.spend(len(text) * PARSING_COST)
        if self.exec_depth == MAX_EXEC_DEPTH:
            raise TooComplex
        source = code.data if isinstance(code.data, bytes) else text.replace(HOLE, "_unknown_")
        try:
            body = ast.parse(source.lstrip()).body
        except (SyntaxError, ValueError):
            return UNKNOWN

        outer = self.fixed_line, self.code_origins
        self.fixed_line = self.fixed_line or node.lineno
        self.code_origins |= code.origins
        self.exec_depth += 1
        first_function = len(self.functions)
        results = [self.visit(statement) for statement in body]
        self.follow_uncalled(first_function)
        self.exec_depth -= 1
        self.fixed_line, self.code_origins = outer
        return results[0] if results else UNKNOWN

    def follow_uncalled(self, first: int) -> None:
        """Follows each function with no visible caller, since it may still be called somehow."""
        while first < len(self.functions):
            if self.functions[first].node not in self.has_facts:
                self.invoke(self.functions[first], Arguments([]), use_defaults=False)
            first += 1

    def invoke(self, function: Function, arguments: Arguments, use_defaults: bool = True) -> Value:
        node = function.node
        if self.active.get(node) == self.branches:
            self.always_recurse.add(node)
        if node in self.active or len(self.active) > MAX_CALL_DEPTH or not self.may_enter(node):
            return derived(origins_of(arguments.all()))

        outer = self.scope, self.returned, self.exits, self.facts.file
        self.facts.file = function.file
        first_fact, waits = len(self.facts.found), self.waits
        self.scope = Scope(function.scope, bind(function, arguments, use_defaults))
        if self.folder.has_wildcards:
            self.scope.wildcards.update(self.scope.variables)
        self.returned = UNKNOWN
        self.active[node] = self.branches
        with self.entering(node):
            if isinstance(node, ast.Lambda):
                self.returned = self.visit(node.body)
            else:
                self.visit_all(node.body)
        del self.active[node]
        self.follow_reduction(function)
        if node in self.always_recurse and self.waits == waits:
            self.facts.mark_endless(first_fact)
        result = self.returned
        self.scope, self.returned, self.exits, self.facts.file = outer
        return result

    def follow_reduction(self, function: Function) -> None:
        """Unpickling an object makes the call that its __reduce__ returned."""
        parts = self.returned.data
        is_reduction = getattr(function.node, "name", "") in ("__reduce__", "__reduce_ex__")
        if is_reduction and isinstance(parts, list) and len(parts) > 1:
            self.call(function.node, parts[0], Arguments(items_of(parts[1]) or []))


def bind(function: Function, arguments: Arguments, use_defaults: bool) -> dict[str, Value]:
    spec = function.node.args
    names = [parameter.arg for parameter in spec.posonlyargs + spec.args]
    given = [function.instance] * function.takes_self + arguments.positional
    variables = dict.fromkeys(names + [parameter.arg for parameter in spec.kwonlyargs], UNKNOWN)
    if use_defaults:
        variables.update(function.defaults)
    variables.update(zip(names, given, strict=False))
    others: dict[str, Value] = {}
    for name, value in arguments.keywords.items():
        (variables if name in variables else others)[name] = value
    if spec.vararg:
        variables[spec.vararg.arg] = list_of(given[len(names) :])
    if spec.kwarg:
        variables[spec.kwarg.arg] = Value(others, origins_of(others.values()))
    return variables
