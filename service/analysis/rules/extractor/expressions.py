"""Expressions other than calls."""

import ast
import functools

from decoders import FUNCTIONS, MAX_ITEMS
from folding import PATH_CLASSES, any_item, items_of
from values import (
    HOLE,
    PATH,
    UNKNOWN,
    Arguments,
    Function,
    Scope,
    Value,
    derived,
    list_of,
    one_of,
    origins_of,
    text_of,
)
from walker import Located, Walker

MAX_NAME_SIZE = 120

KNOWN_VALUES = {
    "os.sep": "/",
    "os.path.sep": "/",
    "os.devnull": "/dev/null",
    "os.O_WRONLY": "O_WRONLY",
    "os.O_RDWR": "O_RDWR",
    "sys.executable": "python3",
}
SYNONYMS = {"posix": "os", "posixpath": "os.path", "__builtins__": "builtins", "_io": "io"}
# Modules that many others import, and so can be reached through any of them.
REACHABLE = {"os": "os", "_os": "os", "sys": "sys", "__builtins__": "builtins"}
NAMESPACES = ("globals()", "locals()", "vars()")
ENDLESS_SOURCE = "itertools.count()"
ENVIRONMENTS = ("os.environ", "os.environb")
KNOWN_TYPES = (str, bytes, int)
# prefilter.py needs every word through which this module reaches a name that is not in the source.
INDIRECT_WORDS = {
    *SYNONYMS,
    *(REACHABLE.keys() - {"sys"}),  # sys leads to other modules only through "modules".
    *(name.removesuffix("()") for name in NAMESPACES),
    *("__globals__", "__dict__", "builtins", "modules"),
}


@functools.lru_cache(maxsize=1024)
def named(name: str) -> Value:
    return Value(None, 0, SYNONYMS.get(name, name))


class Expressions(Walker):
    def on_constant(self, node: ast.Constant) -> Value:
        return Value(node.value) if isinstance(node.value, KNOWN_TYPES) else UNKNOWN

    def on_name(self, node: ast.Name) -> Value:
        return self.loaded(node, self.look_up(node.id))

    def look_up(self, name: str) -> Value:
        """An unbound name is a builtin, or a module that an earlier notebook cell imported."""
        if value := self.scope.find(name):
            return value
        for module in reversed(self.star_modules):
            whole = f"{module}.{name}"
            if whole in self.facts.watched.names or whole in FUNCTIONS or whole in PATH_CLASSES:
                return named(whole)
        return named(name)

    def loaded(self, node: Located, value: Value) -> Value:
        """Even a mention of os.environ is a fact, since from there it can flow anywhere."""
        if value.name in ENVIRONMENTS and not value.origins:
            return Value(None, self.call(node, value, Arguments([])).origins, value.name)
        return value

    def on_attribute(self, node: ast.Attribute) -> Value:
        return self.loaded(node, self.attribute(self.visit(node.value), node.attr))

    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner.data, Scope) and (member := owner.data.find(name)):
            return member
        if name == "__globals__":
            return named("globals()")
        if name in REACHABLE and (owner.name or name == "__builtins__"):
            return named(REACHABLE[name])
        if name == "__call__":
            return owner
        if owner.name == PATH and name in ("path", "parent"):  # a directory entry is a PATH too
            return owner if name == "path" else Value(HOLE, owner.origins, PATH)
        if owner.name == "sys" and name in ("stdin", "__stdin__", "argv"):
            self.facts.reads_inputs = True
        prefix = owner.name if 0 < len(owner.name) < MAX_NAME_SIZE else "?"
        whole = name if prefix == "builtins" else f"{prefix}.{name}"
        return Value(
            KNOWN_VALUES.get(whole), owner.origins, whole[: 2 * MAX_NAME_SIZE], None, owner
        )

    def on_subscript(self, node: ast.Subscript) -> Value:
        owner = self.visit(node.value)
        if isinstance(node.slice, ast.Slice):
            return self.slice_of(owner, node.slice)
        return self.item(node, owner, self.visit(node.slice))

    def item(self, node: ast.expr, owner: Value, key: Value) -> Value:
        data, index = owner.data, key.data
        if isinstance(data, dict) and isinstance(index, str | int):
            return data.get(index) or UNKNOWN
        if isinstance(index, int) and isinstance(data, list | str | bytes):
            if -len(data) <= index < len(data) and not (isinstance(data, str) and HOLE in data):
                found = data[index]
                return found if isinstance(found, Value) else Value(found, owner.origins)
        elif isinstance(index, str) and (found := self.namespace_item(owner, index)):
            return self.loaded(node, found)
        if owner.origins and data is None:
            return self.call(node, self.attribute(owner, "__getitem__"), Arguments([key]))
        return derived(owner.origins)

    def namespace_item(self, owner: Value, key: str) -> Value | None:
        if HOLE in key:
            return None
        if owner.name == "sys.modules":
            return named(key[:MAX_NAME_SIZE])
        if owner.name == "builtins":
            return self.attribute(owner, key)
        if owner.name.endswith(".__dict__") and owner.receiver:
            return self.attribute(owner.receiver, key)
        if owner.name in NAMESPACES:
            # The globals of a class from os are a well-known way to reach its functions.
            in_os = key in ("system", "popen") and not self.scope.find(key)
            return named(f"os.{key}") if in_os else self.look_up(key[:MAX_NAME_SIZE])
        return None

    def slice_of(self, owner: Value, node: ast.Slice) -> Value:
        parts = [self.visit(part) if part else None for part in (node.lower, node.upper, node.step)]
        bounds = [part.data if part and isinstance(part.data, int) else None for part in parts]
        data = owner.data
        if (
            all(part is None or isinstance(part.data, int) for part in parts)
            and bounds[2] != 0
            and isinstance(data, str | bytes | list)
            and not (isinstance(data, str) and HOLE in data)
        ):
            self.folder.spend(len(data))
            return Value(data[slice(*bounds)], owner.origins)
        return derived(owner.origins)

    def on_bin_op(self, node: ast.BinOp) -> Value:
        return self.folder.binary(node.op, self.visit(node.left), self.visit(node.right))

    def on_unary_op(self, node: ast.UnaryOp) -> Value:
        operand = self.visit(node.operand)
        if isinstance(node.op, ast.USub) and isinstance(operand.data, int):
            return Value(-operand.data)
        return UNKNOWN

    def on_compare(self, node: ast.Compare) -> Value:
        for operand in (node.left, *node.comparators):
            self.visit(operand)
        return UNKNOWN

    def on_bool_op(self, node: ast.BoolOp) -> Value:
        """The first operand is the usual case, and the others are fallbacks such as `or "/"`."""
        self.branches += 1
        values = [self.visit(value) for value in node.values]
        return one_of(values[0], derived(origins_of(values)))

    def on_if_exp(self, node: ast.IfExp) -> Value:
        self.branches += 1
        self.visit(node.test)
        return one_of(self.visit(node.body), self.visit(node.orelse))

    def on_joined_str(self, node: ast.JoinedStr) -> Value:
        parts = [self.visit(part) for part in node.values]
        return self.folder.concatenate(map(text_of, parts), origins_of(parts))

    def on_formatted_value(self, node: ast.FormattedValue) -> Value:
        value = self.visit(node.value)
        if node.format_spec:
            self.visit(node.format_spec)
        if node.conversion == ord("r") and isinstance(value.data, str):
            return self.folder.concatenate(["'", value.data, "'"], value.origins)
        return value

    # A template string is taken for the text that it is meant to become.
    on_template_str = on_joined_str
    on_interpolation = on_formatted_value

    def on_await(self, node: ast.Await) -> Value:
        return self.visit(node.value)

    def on_named_expr(self, node: ast.NamedExpr) -> Value:
        value = self.visit(node.value)
        self.assign(node.target, value)
        return value

    def spread(self, nodes: list[ast.expr]) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                whole = self.visit(node.value)
                items = items_of(whole) if len(values) < MAX_ITEMS else None
                values += [any_item(whole)] if items is None else items
                self.folder.spend(len(values))
            else:
                values.append(self.visit(node))
        return values

    def on_list(self, node: ast.List | ast.Tuple | ast.Set) -> Value:
        return self.folder.sequence(self.spread(node.elts))

    on_tuple = on_set = on_list

    def on_dict(self, node: ast.Dict) -> Value:
        keys = [self.visit(key) if key else UNKNOWN for key in node.keys]
        values = [self.visit(value) for value in node.values]
        members = {
            key.data: value
            for key, value in zip(keys, values, strict=True)
            if isinstance(key.data, str | int)
        }
        return Value(members if len(members) == len(keys) else None, origins_of(keys + values))

    def on_list_comp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp) -> Value:
        return self.comprehend(node.generators, [node.elt])

    on_set_comp = on_generator_exp = on_list_comp

    def on_dict_comp(self, node: ast.DictComp) -> Value:
        parts = [part for part in (node.key, node.value) if part]  # `**mapping` has only one.
        return derived(self.comprehend(node.generators, parts).origins)

    def iterated(self, node: ast.expr) -> Value:
        """Only range(len(CONSTANT)) is unrolled, because hand-written decoders loop over it."""
        match node:
            case ast.Call(ast.Name("range"), [ast.Call(ast.Name("len")) as length], []):
                size = self.visit(length).data
                if isinstance(size, int) and 0 < size <= MAX_ITEMS:
                    return self.folder.sequence([Value(index) for index in range(size)])
                return UNKNOWN
        return self.visit(node)

    def comprehend(self, loops: list[ast.comprehension], elements: list[ast.expr]) -> Value:
        if not loops:
            return list_of(self.spread(elements))
        loop = loops[0]
        results: list[Value] = []
        source = self.iterated(loop.iter)
        items = items_of(source)
        complete = bool(items) and not loop.ifs
        self.branches += 1
        first_fact, waits = len(self.facts.found), self.waits
        outer, self.scope = self.scope, Scope(self.scope)
        for position, item in enumerate(items or [any_item(source)]):
            if position and not self.may_enter(loop):
                complete = False
                break
            with self.entering(loop):
                self.assign(loop.target, item)
                for condition in loop.ifs:
                    self.visit(condition)
                inner = self.comprehend(loops[1:], elements)
            results += inner.data if isinstance(inner.data, list) else [inner]
        self.scope = outer
        if source.name == ENDLESS_SOURCE and self.waits == waits:
            self.facts.mark_endless(first_fact)
        return self.folder.sequence(results) if complete else derived(origins_of(results))

    def on_lambda(self, node: ast.Lambda) -> Value:
        return Value(self.define(node))

    def define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Function:
        spec = node.args
        optional = [
            *zip((spec.posonlyargs + spec.args)[::-1], spec.defaults[::-1], strict=False),
            *zip(spec.kwonlyargs, spec.kw_defaults, strict=True),
        ]
        defaults = {name.arg: self.visit(default) for name, default in optional if default}
        self.functions.append(Function(node, self.scope, defaults, file=self.facts.file))
        return self.functions[-1]
