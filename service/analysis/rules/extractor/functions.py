"""The program's own functions and classes, for the close reading: which are called, and how."""

import ast
from dataclasses import replace

from branches import Branches
from calls import DEFERRERS, MAX_CALL_DEPTH, SUMMARIES
from certainty import ANY_JUMP, NONE, Jump, is_sure, unsure
from facts import Facts
from folding import Folder
from modules import Context
from values import HOLE, UNKNOWN, Arguments, Function, Partial, Scope, Value, origins_of, text_of
from walker import Located

# With these, code can reach or change a variable or a function without naming it.
REFLECTIVE = {"globals", "locals", "vars", "dir", "setattr", "delattr"}
REFLECTIVE_MODULES = (
    *("inspect.", "gc.", "ctypes.", "doctest.", "timeit.", "cProfile.", "fire.", "pickle.load"),
    *("sys._getframe", "sys.settrace", "sys.setprofile", "operator.methodcaller", "__main__."),
    *("pdb.", "bdb.", "profile.", "trace.", "code.", "pydoc.", "pkgutil.resolve_name"),
    *("importlib.reload", "logging.config."),
)
REFLECTIVE_MEMBERS = {
    *("__dict__", "__globals__", "__code__", "__defaults__", "__kwdefaults__", "__closure__"),
    *("__subclasses__", "__setattr__", "__getattribute__", "__class__", "__wrapped__", "modules"),
}
# These only read the list or dictionary that they are given, or that they belong to.
READERS = {
    *("get", "items", "keys", "values", "join", "copy", "index", "count", "format", "dumps"),
    *("append", "extend", "enumerate", "sorted", "list", "tuple", "set", "zip", "str", "repr"),
    *("run", "call", "check_call", "check_output", "Popen", "info", "debug", "warning", *SUMMARIES),
    *("startswith", "endswith", "intersection", "isdisjoint", "search", "match", "fullmatch"),
    *("frozenset", "reversed", "commonpath", "min", "max", "sum", "next"),
}
# unittest and pytest call the functions whose names start with these.
TEST_HOOKS = (
    *("setUpModule", "tearDownModule", "load_tests", "pytest_", "setup_module", "setup_function"),
    *("setup_class", "setup_method", "teardown_module", "teardown_function", "teardown_class"),
    "teardown_method",
)
PLAIN_DECORATORS = ("staticmethod", "classmethod", "functools.wraps()", "dataclasses.dataclass")


class Functions(Branches):
    def __init__(self, facts: Facts, folder: Folder, context: Context) -> None:
        super().__init__(facts, folder, context)
        self.returns: list[Value] = []  # What the current function may return.
        self.laziness: dict[ast.AST, bool] = {}
        # The functions that may be called unseen, with any arguments.
        self.escaped: dict[Function, None] = {}
        # The functions in lists and dictionaries. A call of an unknown value may be of any.
        self.stored: list[Value] = []
        self.escaped_count = 0  # How many of them have escaped.
        self.proxies: dict[Scope, Value] = {}  # What super() gave, and the object it stands for.
        self.lost_methods: set[str] = set()  # These were called on objects that are not known.
        self.fields: dict[Scope, list[str]] = {}  # Each class, with its annotated members.
        self.scope.variables["__file__"] = Value(f"/workspace/{context['path'] or 'main.py'}")
        is_library = context["shared"] and context["path"]
        self.scope.variables["__name__"] = UNKNOWN if is_library else Value("__main__")

    def escape(self, value: Value, depth: int = 0) -> None:
        """Says that the functions in a value may be called where the walk does not see it."""
        data = value.data
        if self.is_stopped or depth > 3:
            return
        if isinstance(data, Partial):
            self.escape(data.callee, depth + 1)
        elif isinstance(data, list | dict) and self.stored:
            self.folder.spend(len(data) * 8)
            for item in data if isinstance(data, list) else data.values():
                self.escape(item, depth + 1)
        elif isinstance(data, Scope):
            for scope in (data, data.parent):
                for member in list(scope.variables.values()) if scope else []:
                    self.escape(member, depth + 2)
        elif isinstance(data, Function) and data not in self.escaped:
            self.escaped[data] = None
            self.follow_deferred(data)

    def follow_deferred(self, function: Function) -> None:
        outer, self.is_deferred = self.is_deferred, True
        self.open_loops += 1
        with self.stretch(None, ANY_JUMP):
            self.has_facts.pop(function.node, None)
            self.invoke(function, Arguments([]), use_defaults=False)
        self.open_loops -= 1
        self.is_deferred = outer

    def either(self, first: Value, second: Value) -> Value:
        self.escape(first)
        self.escape(second)
        return super().either(first, second)

    def store(self, scope: Scope, name: str, value: Value) -> None:
        old = scope.variables.get(name)
        if old and self.region and old.region is not self.region and isinstance(old.data, Function):
            self.escape(old)
        super().store(scope, name, value)

    def assign_attribute(self, owner: Value, name: str, value: Value) -> None:
        if not isinstance(owner.data, Scope):
            self.escape(value)
        super().assign_attribute(owner, name, value)

    def assign_item(self, target: ast.Subscript, value: Value) -> None:
        self.escape(value)
        super().assign_item(target, value)

    def escape_items(self, items: list[Value]) -> None:
        for item in items:
            is_class = isinstance(item.data, Scope) and item.data in self.fields
            if is_class or isinstance(item.data, Function | Partial):
                self.escape(item)

    def keep_items(self, items: list[Value]) -> None:
        for item in items:
            if isinstance(item.data, Function | Partial | Scope) and not self.is_stopped:
                self.stored.append(item)

    def item(self, node: ast.expr, owner: Value, key: Value) -> Value:
        if key.data is None or not is_sure(key) or not is_sure(owner):
            self.escape(owner)
        return super().item(node, owner, key)

    def on_list(self, node: ast.List | ast.Tuple | ast.Set) -> Value:
        items = self.spread(node.elts)
        self.keep_items(items)
        return self.folder.sequence(items)

    on_tuple = on_set = on_list

    def on_dict(self, node: ast.Dict) -> Value:
        first = len(self.functions)
        result = super().on_dict(node)
        if isinstance(result.data, dict):
            self.keep_items(list(result.data.values()))
        else:
            names = [self.look_up(one.id) for one in node.values if isinstance(one, ast.Name)]
            self.escape_items(names + [Value(function) for function in self.functions[first:]])
        return result

    def attribute(self, owner: Value, name: str) -> Value:
        if name in REFLECTIVE_MEMBERS:
            self.doubt()
        value = super().attribute(owner, name)
        if isinstance(value.data, Function) and value.data.takes_self:
            return replace(value, receiver=owner)
        if not (value.data and is_sure(owner)) and not self.is_stopped:
            self.lost_methods.add(name)
        return value

    def on_function_def(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> Value:
        decorators = [self.visit(decorator) for decorator in node.decorator_list]
        for parameter in ast.walk(node.args):
            if isinstance(parameter, ast.arg) and parameter.annotation:
                self.visit(parameter.annotation)
        if node.returns:
            self.visit(node.returns)
        value = Value(self.define(node))
        for decorator in reversed(decorators):
            value = self.decorate(node, decorator, value)
        self.set_variable(node.name, value)
        return UNKNOWN

    on_async_function_def = on_function_def

    def decorate(self, node: Located, decorator: Value, function: Value) -> Value:
        if isinstance(decorator.data, Function):
            result = self.call(node, decorator, Arguments([function]))
            if isinstance(result.data, Function):
                return result
        if not decorator.name.startswith(PLAIN_DECORATORS) and isinstance(function.data, Function):
            self.escaped[function.data] = None
            return unsure(function)  # The name may now stand for something else.
        return function

    def on_class_def(self, node: ast.ClassDef) -> None:
        super().on_class_def(node)
        members = self.scope.variables.get(node.name, UNKNOWN).data
        if not isinstance(members, Scope):
            return
        targets = (part.target for part in node.body if isinstance(part, ast.AnnAssign))
        self.fields[members] = [target.id for target in targets if isinstance(target, ast.Name)]
        # A library may call any method of a class that extends one of its own.
        decorators = (ast.unparse(decorator) for decorator in node.decorator_list)
        if len(node.bases) > bool(members.parent) or any("dataclass" not in d for d in decorators):
            self.lost_methods.update(members.variables)

    def call(self, node: Located, callee: Value, arguments: Arguments) -> Value:
        target = callee.data
        if isinstance(target, Scope) and target in self.fields:
            return self.construct(node, target, arguments)
        if isinstance(target, Scope):
            method = target.find("__call__") or UNKNOWN
            return self.call(node, replace(method, receiver=callee), arguments)
        is_unknown = target is None and callee.name[-1:] in ("", ")")
        if not self.is_stopped and (
            is_unknown or (isinstance(target, Function) and not is_sure(callee))
        ):
            for value in self.stored[self.escaped_count :]:
                self.escaped_count += 1
                self.escape(value)
        if not isinstance(target, Function):
            return super().call(node, callee, arguments)
        owner = callee.receiver
        if owner and isinstance(owner.data, Scope) and owner.data not in self.fields:
            target.instance = self.proxies.get(owner.data, owner)
        with self.stretch(True if is_sure(callee) else None) as ending:
            result = self.invoke(target, arguments)
        self.is_stopped |= is_sure(callee) and not ending.is_reached
        return result if is_sure(callee) else unsure(result)

    def construct(self, node: Located, members: Scope, arguments: Arguments) -> Value:
        instance = Value(scope := Scope(members))
        if constructor := members.find("__init__"):
            self.call(node, replace(constructor, receiver=instance), arguments)
        else:  # It is a dataclass, or the like.
            scope.variables.update(zip(self.fields[members], arguments.positional, strict=False))
            scope.variables.update(arguments.keywords)
            if "**" in arguments.keywords or (members.parent and arguments.positional):
                self.doubt()
            if finisher := members.find("__post_init__"):
                self.call(node, replace(finisher, receiver=instance), Arguments([]))
        for member in members.variables.values():
            if isinstance(member.data, Function):
                member.data.instance = instance
        return instance

    def on_return(self, node: ast.Return | ast.Yield | ast.YieldFrom) -> None:
        self.exits += 1
        value = self.visit(node.value) if node.value else NONE
        if not isinstance(node, ast.Return):
            self.escape(value)
            self.returns += [Value(None, value.origins), UNKNOWN]
        elif not self.is_stopped or self.purpose == "uncalled":
            self.returns.append(replace(value, region=None) if is_sure(value) else value)
            self.returned = value
            self.jump(Jump.RETURN)

    on_yield = on_yield_from = on_return

    def invoke(self, function: Function, arguments: Arguments, use_defaults: bool = True) -> Value:
        node, uses = function.node, self.unsure_uses
        if node in self.active or len(self.active) > MAX_CALL_DEPTH or not self.may_enter(node):
            if not self.is_stopped:
                self.escaped[function] = None
            return super().invoke(function, arguments, use_defaults)
        outer, self.returns = self.returns, []
        use_defaults &= not self.has_open_spread and "**" not in arguments.keywords
        self.has_open_spread = False
        # The body of a generator or a coroutine does not run when it is called.
        is_lazy = self.is_lazy(node)
        landing = ANY_JUMP if is_lazy else Jump.RETURN
        with self.stretch(None if is_lazy else True, landing) as ending:
            result = super().invoke(function, arguments, use_defaults)
            if not self.is_stopped:
                self.returns.append(result if isinstance(node, ast.Lambda) else NONE)
        self.is_stopped |= not is_lazy and not ending.is_reached
        returns, self.returns = self.returns, outer
        self.unsure_uses = uses
        return self.merge(returns) if returns else UNKNOWN

    def is_lazy(self, node: ast.AST) -> bool:
        if node not in self.laziness:
            lazy_kinds = ast.Yield | ast.YieldFrom | ast.AsyncFunctionDef
            self.laziness[node] = any(isinstance(part, lazy_kinds) for part in ast.walk(node))
        return self.laziness[node]

    def merge(self, values: list[Value]) -> Value:
        first = values[0]
        if all(value.data is first.data and value.name == first.name for value in values):
            return first if all(map(is_sure, values)) else unsure(first)
        for value in values:
            self.escape_items([value])
        known = [value for value in values if value.name != NONE.name and value is not UNKNOWN]
        if len(known) == 1:
            return unsure(known[0])
        return Value(None, origins_of(values), known[-1].name if known else "")

    def evaluate(self, node: Located, callee: Value, code: Value) -> Value:
        if HOLE in text_of(code):
            self.doubt()
        return super().evaluate(node, callee, code)

    def map(self, node: Located, function: Value, source: Value) -> Value:
        self.open_loops += 1
        with self.stretch(None, ANY_JUMP):
            if not is_sure(source):
                self.escape(function)
            result = super().map(node, function, source)
        self.open_loops -= 1
        return result

    def call_back(self, node: Located, name: str, arguments: Arguments) -> None:
        outer, self.is_deferred = self.is_deferred, True
        with self.stretch(None, ANY_JUMP):
            super().call_back(node, name, arguments)
        self.is_deferred = outer

    def call_library(self, node: Located, callee: Value, arguments: Arguments) -> Value:
        name, method = callee.name, callee.name.rpartition(".")[2]
        if name == "super":
            return self.make_proxy()
        if name in REFLECTIVE or name.startswith(REFLECTIVE_MODULES):
            self.doubt()
        if name == "getattr" and (
            isinstance(arguments.at(0).data, Scope) or not arguments.at(0).name
        ):
            self.doubt()
        if method not in READERS:
            is_followed = name.endswith(DEFERRERS) or set(arguments.keywords) == {"target", "args"}
            for value in (callee.receiver or UNKNOWN, *arguments.all()):
                self.note_change(value)
            for value in [] if is_followed or name == "functools.wraps" else arguments.all():
                self.escape(value)
        else:
            self.escape_items([value for value in arguments.all() if name != "isinstance"])
            self.escape(arguments.keywords.get("file", UNKNOWN))  # print() calls its methods.
        return super().call_library(node, callee, arguments)

    def import_module(self, name: str, whole: bool) -> Value:
        if name in ("__main__", "main") and name not in self.paths:
            self.doubt()  # The program reaches its own variables, or runs again under another name.
        return super().import_module(name, whole)

    def make_proxy(self) -> Value:
        instance, method = self.scope.find("self") or UNKNOWN, next(reversed(self.active), None)
        owner = instance.data if isinstance(instance.data, Scope) else None
        while owner:
            member = owner.variables.get(getattr(method, "name", ""), UNKNOWN).data
            if isinstance(member, Function) and member.node is method:
                self.proxies[proxy := Scope(owner.parent)] = instance
                return Value(proxy)
            owner = owner.parent
        return UNKNOWN

    def follow_uncalled(self, first: int) -> None:
        """This waits for the end, when it is known what else calls them."""

    def may_be_called(self, function: Function) -> bool:
        name = getattr(function.node, "name", "")
        if self.context["shared"] or name in self.lost_methods or name.startswith(TEST_HOOKS):
            return True
        return name.startswith("__") and name != "__init__"

    def follow_test(self, function: Function) -> None:
        self.invoke(function, Arguments([]), use_defaults=False)

    def follow_module(self, tree: ast.Module) -> None:
        self.checks_status = any(
            getattr(node, "attr", "") == "returncode" for node in ast.walk(tree)
        )
        with self.stretch(True, ANY_JUMP):
            self.visit_all(tree.body)
        followed: set[ast.AST] = set()
        count = -1
        while count < len(followed):
            count = len(followed)
            for function in self.functions:  # The list grows as nested functions are met.
                if function.node in followed:
                    continue
                if getattr(function.node, "name", "").startswith("test"):
                    followed.add(function.node)
                    with self.stretch(None, ANY_JUMP):
                        self.follow_test(function)
                elif function in self.escaped or self.may_be_called(function):
                    followed.add(function.node)
                    self.follow_deferred(function)
        for function in self.functions:
            if function.node not in self.has_facts:
                with self.stretch(False), self.serving("uncalled"):
                    self.invoke(function, Arguments([]), use_defaults=False)
