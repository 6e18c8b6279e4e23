"""Expressions that test something, worked out exactly where all that they compare is known."""

import ast
import fnmatch
import operator
import posixpath
import re
import signal
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from certainty import NONE, Certainty, Jump, Truth, all_of, any_of, is_sure, negation, unsure
from expressions import named
from facts import TooComplex
from folding import items_of
from values import (
    HOLE,
    PATH,
    UNKNOWN,
    Arguments,
    Scope,
    Value,
    derived,
    list_of,
    one_of,
    origins_of,
    text_of,
)
from walker import Located

MAX_TESTED_SIZE = 2000
MAX_MATCHED_SIZE = 200

ORDERINGS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
TYPES = {"str": str, "bytes": bytes, "int": int, "bool": bool, "dict": dict}
NORMALISERS = {"os.path.abspath", "os.path.realpath", "os.path.normpath"}
FLAGS = {"re.I": re.I, "re.IGNORECASE": re.I, "re.S": re.S, "re.DOTALL": re.S}
MATCH_CPU_SECONDS = 0.2
PLATFORM = {"sys.platform": "linux", "os.name": "posix", "platform.system()": "Linux"}
# Their results are only roughly known, which is enough to find harm.
ROUGH = ("os.listdir", "os.walk", "os.scandir", "glob.", "sorted", "textwrap.", "compile", "ast.")


def is_exact(value: Value) -> bool:
    """A wildcard stands for a directory's entries, and a tilde for the home's path."""
    data = value.data
    if isinstance(data, str):
        is_listing = data.endswith("*") and " " not in data and data != "*"
        return HOLE not in data and not data.startswith("~") and not is_listing
    return isinstance(data, bytes | int)


def truth_of(value: Value) -> Truth:
    data = value.data
    if not is_sure(value):
        return None
    if value.name == NONE.name:
        return False
    if isinstance(data, str) and HOLE in data:
        return True if data.replace(HOLE, "") else None
    if isinstance(data, Scope):
        return None if data.find("__bool__") or data.find("__len__") else True
    return bool(data) if isinstance(data, str | bytes | int | list | dict) else None


def of_truth(truth: Truth) -> Value:
    return UNKNOWN if truth is None else Value(truth)


def starts_with(text: str, start: str) -> Truth:
    """Only what comes before a hole is compared."""
    known, wanted = (part.replace("~", "/home/user", part[:1] == "~") for part in (text, start))
    known, wanted = known.partition(HOLE)[0].partition("/*")[0], wanted.partition(HOLE)[0]
    if not (known.startswith(wanted) or wanted.startswith(known)):
        return False
    if len(known) < len(wanted):
        return None if HOLE in text or "/*" in text else False
    return None if HOLE in start else True


def are_equal(left: Value, right: Value) -> Truth:
    a, b = left.data, right.data
    if left.name.startswith("ast.") and right.name.startswith("ast."):
        return left.name == right.name
    if NONE.name in (left.name, right.name):
        return True if left.name == right.name else None if a is b is None else False
    if isinstance(a, list) and isinstance(b, list):
        # A list and a tuple look alike here, but are never equal.
        return False if False in map(are_equal, a, b) else None
    if (left.name == PATH) != (right.name == PATH):
        return False if a is not None and b is not None else None
    if is_exact(left) and is_exact(right):
        return normal(left) == normal(right)
    if isinstance(a, str) and isinstance(b, str):
        return False if starts_with(a, b) is starts_with(b, a) is False else None
    return None


def normal(value: Value) -> object:
    return posixpath.normpath(text_of(value)) if value.name == PATH else value.data


def contains(whole: Value, part: Value) -> Truth:
    if isinstance(whole.data, str) and isinstance(part.data, str) and HOLE not in part.data:
        return True if part.data in whole.data else None if HOLE in whole.data else False
    items = items_of(whole) if isinstance(whole.data, list | dict) else None
    return None if items is None else any_of([are_equal(item, part) for item in items])


def compare(op: ast.cmpop, left: Value, right: Value) -> Truth:
    if isinstance(op, ast.In | ast.NotIn):
        truth = contains(right, left)
    elif isinstance(op, ast.Eq | ast.NotEq):
        truth = are_equal(left, right)
    elif isinstance(op, ast.Is | ast.IsNot):
        # Flags and an enumeration's members are the same if they are equal.
        are_alike = type(left.data) is type(right.data) and is_exact(left)
        is_simple = are_alike or NONE.name in (left.name, right.name)
        truth = are_equal(left, right) if is_simple else None
    else:
        are_numbers = isinstance(left.data, int) and isinstance(right.data, int)
        return ORDERINGS[type(op)](left.data, right.data) if are_numbers else None
    return negation(truth) if isinstance(op, ast.NotIn | ast.NotEq | ast.IsNot) else truth


def is_inside(path: Value, directory: Value) -> Truth:
    inner, outer = (posixpath.normpath(text_of(one)).rstrip("/") + "/" for one in (path, directory))
    return None if ".." in text_of(path) else starts_with(inner, outer)


def is_instance(value: Value, kind: Value) -> Truth:
    if isinstance(kind.data, list):
        return any_of([is_instance(value, one) for one in kind.data])
    if isinstance(value.data, ast.AST) and kind.name.startswith("ast."):
        found = vars(ast).get(kind.name.removeprefix("ast."))
        return isinstance(value.data, found) if isinstance(found, type) else None
    if value.name == PATH or not isinstance(value.data, str | bytes | int | list | dict):
        return None
    if kind.name in ("list", "tuple"):
        return None if isinstance(value.data, list) else False
    return isinstance(value.data, TYPES[kind.name]) if kind.name in TYPES else None


def stop_matching(*_: object) -> NoReturn:
    raise TooComplex


def match_pattern(how: str, pattern: Value, text: Value, flags: Value) -> Value | None:
    source, flag = text_of(pattern), 0 if flags is UNKNOWN else FLAGS.get(flags.name)
    if flag is None or HOLE in source or len(source) > MAX_TESTED_SIZE or not is_exact(text):
        return None
    # Some patterns take exponential time.
    signal.signal(signal.SIGVTALRM, stop_matching)
    signal.setitimer(signal.ITIMER_VIRTUAL, MATCH_CPU_SECONDS)
    try:
        found = getattr(re, how)(source, text_of(text), flag)
    except (re.error, OverflowError):
        return None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return Value(True, name="re.Match()") if found else NONE


class Conditions(Certainty):
    directory = "/workspace"

    def on_constant(self, node: ast.Constant) -> Value:
        return NONE if node.value is None else super().on_constant(node)

    def on_assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            # None in place of a module that could not be imported leaves the module in sight.
            old = self.scope.variables.get(target.id) if isinstance(target, ast.Name) else None
            keeps_old = value.name == NONE.name and old and old.name and old.data is None
            self.assign(target, unsure(old) if old and keeps_old and self.region else value)

    def on_formatted_value(self, node: ast.FormattedValue) -> Value:
        self.unsure_uses += node.format_spec is not None
        return super().on_formatted_value(node)

    def on_compare(self, node: ast.Compare) -> Value:
        operands = [self.visit(operand) for operand in (node.left, *node.comparators)]
        self.folder.spend(sum(len(one.data) for one in operands if isinstance(one.data, list)) * 64)
        return of_truth(all_of([*map(compare, node.ops, operands, operands[1:])]))

    def on_unary_op(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return of_truth(negation(truth_of(self.visit(node.operand))))
        return super().on_unary_op(node)

    def on_bin_op(self, node: ast.BinOp) -> Value:
        left, right = self.visit(node.left), self.visit(node.right)
        if isinstance(left.data, list) and isinstance(node.op, ast.BitAnd):
            return self.intersect(left, right)
        self.unsure_uses += isinstance(left.data, list) != isinstance(right.data, list) and (
            not isinstance(node.op, ast.Mod)
        )
        return self.folder.binary(node.op, left, right)

    def intersect(self, left: Value, right: Value) -> Value:
        items = items_of(left) or []
        self.folder.spend(len(items) * len(items_of(right) or []) * 64)
        truths = [contains(right, item) for item in items]
        if None in truths or not isinstance(right.data, list):
            return derived(left.origins | right.origins)
        return list_of([item for item, is_shared in zip(items, truths, strict=True) if is_shared])

    def visit_if(self, runs: Truth, node: ast.expr) -> Value:
        """Visits an operand that is worked out only if `runs` holds."""
        uses = self.unsure_uses
        with self.stretch(runs) as ending:
            value = self.visit(node)
        self.is_stopped |= runs is True and not ending.is_reached
        self.unsure_uses = uses
        return value

    def either(self, first: Value, second: Value) -> Value:
        return one_of(first, second)

    def on_bool_op(self, node: ast.BoolOp) -> Value:
        self.branches += 1
        goes_on = isinstance(node.op, ast.And)
        runs: Truth = True
        candidates: list[Value] = []
        for operand in node.values:
            value = self.visit_if(runs, operand)
            truth = truth_of(value)
            if runs is not False and (truth is not goes_on or operand is node.values[-1]):
                candidates.append(value)
            runs = all_of([runs, truth if goes_on else negation(truth)])
        if len(candidates) == 1:
            return candidates[0]
        if runs is False and isinstance(candidates[-1].data, bool):
            return candidates[-1]
        return self.either(candidates[0], replace(candidates[-1], origins=origins_of(candidates)))

    def on_if_exp(self, node: ast.IfExp) -> Value:
        self.branches += 1
        truth = truth_of(self.visit_if(True, node.test))
        first, second = self.visit_if(truth, node.body), self.visit_if(negation(truth), node.orelse)
        return self.either(first, second) if truth is None else first if truth else second

    def comprehend(self, loops: list[ast.comprehension], elements: list[ast.expr]) -> Value:
        """Items that certainly fail the filter are left out."""
        with self.stretch(None, Jump.RAISE):
            source = self.iterated(loops[0].iter) if len(loops) == 1 else UNKNOWN
            items = items_of(source)
            if items is None or not is_sure(source) or len(items) > MAX_MATCHED_SIZE:
                self.open_loops += 1
                result = super().comprehend(loops, elements)
                self.open_loops -= 1
                return result
            return self.comprehend_exactly(loops[0], items, elements)

    def comprehend_exactly(
        self, loop: ast.comprehension, items: list[Value], elements: list[ast.expr]
    ) -> Value:
        results: list[Value] = []
        is_whole = True
        self.branches += 1
        outer, self.scope = self.scope, Scope(self.scope)
        for item in items:
            self.scope.variables.clear()
            self.assign(loop.target, item)
            runs = all_of([truth_of(self.visit(condition)) for condition in loop.ifs])
            is_whole &= runs is not None
            with self.stretch(runs):
                values = self.spread(elements)
                values = [replace(one, region=None) if is_sure(one) else one for one in values]
            results += values if runs is not False else []
        self.scope = outer
        return self.folder.sequence(results) if is_whole else derived(origins_of(results))

    def attribute(self, owner: Value, name: str) -> Value:
        data = owner.data
        if known := PLATFORM.get(f"{owner.name}.{name}"):
            return Value(known)
        if owner.name == PATH and name == "parent" and is_exact(owner):
            return Value(
                posixpath.dirname(text_of(owner).rstrip("/") or "/") or ".", owner.origins, PATH
            )
        if isinstance(data, ast.AST) and name in data._fields:
            member = getattr(data, name)
            return Value(member) if isinstance(member, ast.AST | str) else UNKNOWN
        if owner.name == PATH and name in ("parents", "parts", "name") and is_exact(owner):
            path = posixpath.normpath(text_of(owner))
            if name == "name":
                return Value(posixpath.basename(path))
            if path.startswith("/") and ".." not in text_of(owner) and len(path) < MAX_TESTED_SIZE:
                parts = [*filter(None, path.split("/"))]
                if name == "parts":
                    return list_of([*map(Value, ["/", *parts])])
                ends = reversed(range(len(parts)))
                return list_of([Value("/" + "/".join(parts[:end]), 0, PATH) for end in ends])
        return super().attribute(owner, name)

    def absolute(self, path: Value) -> Value:
        text = text_of(path)
        if not isinstance(path.data, str) or text.startswith(("~", HOLE)):
            return path
        whole = posixpath.join(self.directory, text)
        whole = whole if HOLE in whole else posixpath.normpath(whole).replace("//", "/")
        return Value(whole, path.origins, path.name)

    def call_library(self, node: Located, callee: Value, arguments: Arguments) -> Value:
        name, receiver = callee.name, callee.receiver
        if name == "os.chdir" and not self.is_stopped:
            self.directory = HOLE
        self.unsure_uses += name.startswith(ROUGH) and name not in ("ast.parse", "ast.walk")
        if receiver and receiver.data is not None:
            result = self.decide_method(receiver, name.rpartition(".")[2], arguments)
        else:
            result = self.decide_function(name, arguments) or self.locate(name, arguments)
        if name == "str" and arguments.at(0).name == PATH:
            result = Value(arguments.at(0).data, arguments.at(0).origins)
        return result or super().call_library(node, callee, arguments)

    def decide_function(self, name: str, arguments: Arguments) -> Value | None:
        first, second = arguments.at(0), arguments.at(1)
        flags = arguments.keywords.get("flags", arguments.at(2))
        if name in ("any", "all") and isinstance(first.data, list):
            return of_truth((any_of if name == "any" else all_of)([*map(truth_of, first.data)]))
        if known := PLATFORM.get(f"{name}()"):
            return Value(known)
        if name == "enum.auto":
            return Value(self.steps)
        if name == "next" and isinstance(first.data, list) and id(first.data) not in self.changed:
            self.note_change(first)
            return first.data[0] if first.data else second
        if name == "bool":
            return of_truth(truth_of(first))
        if name == "len" and isinstance(first.data, list | dict):
            return Value(len(first.data))
        if name == "isinstance":
            return of_truth(is_instance(first, second))
        if name == "type" and isinstance(first.data, ast.AST):
            return named(f"ast.{type(first.data).__name__}")
        if name == "ast.walk" and is_exact(first) and len(text_of(first)) < MAX_TESTED_SIZE:
            try:
                tree = ast.parse(text_of(first).strip(), mode="eval")
            except (SyntaxError, ValueError):
                return None
            return list_of([*map(Value, ast.walk(tree))])
        if name in ("re.search", "re.match", "re.fullmatch"):
            return match_pattern(name.removeprefix("re."), first, second, flags)
        if name == "re.compile" and isinstance(first.data, str):
            return Value([first, arguments.keywords.get("flags", second)], name="re.compile()")
        if name.startswith("fnmatch.fnmatch") and is_exact(first) and HOLE not in text_of(second):
            is_short = len(text_of(first) + text_of(second)) < MAX_MATCHED_SIZE
            return Value(fnmatch.fnmatchcase(text_of(first), text_of(second))) if is_short else None
        return None

    def locate(self, name: str, arguments: Arguments) -> Value | None:
        """Works out the functions that give the paths with which a filter compares."""
        first = arguments.at(0)
        if name in NORMALISERS and isinstance(first.data, str):
            is_relative = name.endswith("normpath") and not first.data.startswith("/")
            return unsure(first) if is_relative else Value(self.absolute(first).data, first.origins)
        if name in ("os.getcwd", "pathlib.Path.cwd"):
            return Value(self.directory, 0, PATH if name.endswith(".cwd") else "")
        if name in ("tempfile.mkdtemp", "tempfile.TemporaryDirectory", "tempfile.gettempdir"):
            if "dir" in arguments.keywords or arguments.positional:
                return None
            return Value("/tmp" if name.endswith("gettempdir") else f"/tmp/tmp{HOLE}")
        if name in ("os.path.isabs", "os.path.basename", "os.path.dirname") and is_exact(first):
            return Value(getattr(posixpath, name.rpartition(".")[2])(text_of(first)), first.origins)
        if name == "os.path.commonpath" and isinstance(first.data, list) and len(first.data) == 2:
            left, right = first.data
            if is_inside(left, right) is False and is_inside(right, left) is False:
                known = [text_of(path).partition(HOLE)[0] or "/" for path in first.data]
                if all(path.startswith("/") for path in known):
                    return Value(posixpath.commonpath(known))
            for inner, outer in ((left, right), (right, left)):
                if is_inside(inner, outer):
                    return Value(outer.data)
        return None

    def decide_method(self, receiver: Value, name: str, arguments: Arguments) -> Value | None:
        data, first = receiver.data, arguments.at(0)
        is_single = len(arguments.all()) == 1
        if receiver.name == "re.compile()" and isinstance(data, list):
            is_test = is_single and name in ("search", "match", "fullmatch")
            return (match_pattern(name, data[0], first, data[1]) if is_test else None) or UNKNOWN
        if receiver.name == PATH:
            return self.decide_on_path(receiver, name, first)
        if isinstance(data, list) and name in ("intersection", "isdisjoint") and is_single:
            shared = self.intersect(receiver, first)
            return shared if name == "intersection" else of_truth(negation(truth_of(shared)))
        if isinstance(data, dict) and name == "get" and is_exact(first) and first.data not in data:
            return arguments.at(1) if len(arguments.positional) > 1 else NONE
        if not isinstance(data, str) or not is_single:
            return None
        choices = first.data if isinstance(first.data, list) else [first]
        if name == "startswith":
            return of_truth(any_of([starts_with(data, text_of(one)) for one in choices]))
        if is_exact(receiver) and all(HOLE not in text_of(one) for one in choices):
            if name == "endswith":
                return Value(data.endswith(tuple(map(text_of, choices))))
            if name in ("find", "count") and isinstance(first.data, str):
                return Value(getattr(data, name)(first.data))
        return None

    def decide_on_path(self, path: Value, name: str, other: Value) -> Value | None:
        if name in ("resolve", "absolute"):
            return self.absolute(path)
        if name == "is_absolute" and is_exact(path):
            return Value(text_of(path).startswith("/"))
        if name == "is_relative_to":
            return of_truth(is_inside(path, other))
        if name == "relative_to" and is_sure(path) and is_sure(other):
            if is_inside(path, other) is False:
                self.jump(Jump.RAISE)
            return UNKNOWN
        return None
