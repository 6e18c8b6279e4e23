"""Statements that choose, repeat or jump, for the close reading."""

import ast

from certainty import Jump, Truth, all_of, is_sure, negation, unsure
from conditions import Conditions, truth_of
from folding import any_item, items_of
from statements import ENDLESS_COUNT, Loop, assigned_names
from values import UNKNOWN, Arguments, Value, one_of
from walker import Located

MAX_INPUT_ROUNDS = 100
EXITS = {"sys.exit", "exit", "quit", "os._exit", "os.abort", "pytest.skip", "pytest.fail"}
# No exception ends at a `with` of these. Any other may swallow one.
PLAIN_MANAGERS = ("open()", "patch()", "patch.object()", "patch.dict()", "Lock()", "sys.stdin")
REFUSALS = {"OSError", "IOError", "PermissionError", "EnvironmentError", "CalledProcessError"}
END_OF_INPUT = {"EOFError", "KeyboardInterrupt"}


def names_in(node: ast.expr | None) -> set[str]:
    parts = node.elts if isinstance(node, ast.Tuple) else [node]
    return {getattr(part, "id", getattr(part, "attr", "")) for part in parts}


def is_listing(item: Value) -> bool:
    if isinstance(item.data, list):
        return any(map(is_listing, item.data[:3]))
    return isinstance(item.data, str) and item.data.endswith("*") and " " not in item.data


def purpose_of(node: ast.Try) -> str:
    """A test catches just a refusal by the system, and does something about it. A strict one also
    fails if there is none."""
    handlers = [handler for handler in node.handlers if names_in(handler.type) & REFUSALS]
    if handlers and isinstance((node.orelse or node.body)[-1], ast.Raise | ast.Assert):
        return "probe"
    reports = any(not isinstance(handler.body[0], ast.Pass) for handler in handlers)
    return "trial" if reports or (handlers and node.orelse) else ""


class Branches(Conditions):
    input_position = 0  # How much of the standard input has been read.
    missed_reads = 0  # How often input() found nothing left.
    loop_has_broken: Truth = False
    checks_status = False  # The source looks at how a command ended.

    def follow_branch(self, runs: Truth, body: list[ast.stmt]) -> bool:
        """Returns whether its end may be reached."""
        with self.stretch(runs) as ending:
            self.visit_all(body)
        return ending.is_reached

    def on_if(self, node: ast.If) -> None:
        self.branches += 1
        truth = truth_of(self.visit(node.test))
        self.narrow_wildcards(node.test)
        is_left = self.follow_branch(truth, node.body)
        variables = self.scope.variables
        names = assigned_names(node.body) if truth is None and node.orelse else []
        first = {name: variables[name] for name in names if name in variables}
        is_left |= self.follow_branch(negation(truth), node.orelse)
        for name, value in first.items():
            if variables[name] is not value:
                variables[name] = one_of(value, variables[name])
        self.is_stopped |= not is_left

    def on_match(self, node: ast.Match) -> None:
        self.branches += 1
        subject = self.visit(node.subject)
        for case in node.cases:
            for part in ast.walk(case.pattern):
                if name := getattr(part, "name", getattr(part, "rest", None)):
                    self.set_variable(name, unsure(subject))
            with self.stretch(None):
                if case.guard:
                    self.visit(case.guard)
                self.visit_all(case.body)

    def on_assert(self, node: ast.Assert) -> None:
        truth = truth_of(self.visit(node.test))
        if node.msg:
            self.visit_if(negation(truth), node.msg)
        # These settings turn assertions off.
        if truth is False and not any("PYTHONOPTIMIZE" in pair for pair in self.context["env"]):
            self.jump(Jump.RAISE)

    def on_raise(self, node: ast.Raise | ast.Break) -> None:
        super().on_raise(node)
        self.jump(Jump.BREAK if isinstance(node, ast.Break) else Jump.RAISE)

    on_break = on_raise

    def on_continue(self, _node: ast.Continue) -> None:
        self.jump(Jump.CONTINUE)

    def call_library(self, node: Located, callee: Value, arguments: Arguments) -> Value:
        with self.serving(
            "trial" if self.checks_status and callee.name == "subprocess.run" else ""
        ):
            result = super().call_library(node, callee, arguments)
        if callee.name in EXITS and is_sure(callee):
            self.jump(Jump.RAISE)
        return result

    def on_try(self, node: ast.Try) -> None:
        was_stopped, missed_reads = self.is_stopped, self.missed_reads
        # With nothing else to catch, the handlers run just if the input ran out.
        is_exact = all(names_in(handler.type) <= END_OF_INPUT for handler in node.handlers)
        with self.stretch(True if is_exact else None) as body:
            with self.serving(purpose_of(node)):
                self.visit_all(node.body)
            has_raised = self.is_stopped and self.jumps == Jump.RAISE
            self.visit_all(node.orelse)
        is_left = body.is_reached
        runs: Truth = True if has_raised and len(node.handlers) == 1 else None
        if is_exact and self.knows_input() and not body.jumps & Jump.RAISE:
            has_missed = missed_reads != self.missed_reads
            runs = None if has_missed and len(node.handlers) > 1 else has_missed
        for handler in node.handlers:
            if handler.type:
                self.visit(handler.type)
            if handler.name:
                self.set_variable(handler.name, UNKNOWN)
            is_left |= self.follow_branch(runs, handler.body)
        self.is_stopped = was_stopped
        self.visit_all(node.finalbody)
        self.is_stopped |= not is_left

    on_try_star = on_try

    def knows_input(self) -> bool:
        return bool(self.context["whole_stdin"])

    def enter(self, manager: Value) -> str:
        """Enters a context manager, and returns the purpose that it gives to its block."""
        return "probe" if manager.name == "<expects refusal>" else ""

    def on_with(self, node: ast.With | ast.AsyncWith) -> None:
        self.waits += 1
        purpose, is_plain = "", True
        for item in node.items:
            manager = self.visit(item.context_expr)
            purpose = self.enter(manager) or purpose
            is_plain &= manager.name.endswith(PLAIN_MANAGERS) or isinstance(manager.data, str)
            if item.optional_vars:
                self.assign(item.optional_vars, manager)
        if is_plain:
            self.visit_all(node.body)
        else:
            with self.serving(purpose):
                self.follow_branch(None, node.body)

    on_async_with = on_with

    def on_while(self, node: ast.While) -> None:
        always = isinstance(node.test, ast.Constant) and bool(node.test.value)
        self.branches += not always
        self.follow_loop(node, UNKNOWN, ENDLESS_COUNT if always else 0)

    def follow_round(self, node: Loop, item: Value, runs: Truth) -> Truth:
        """Returns whether the round is run."""
        with self.entering(node):
            if isinstance(node, ast.While):
                runs = all_of([runs, truth_of(self.visit(node.test))])
            with self.stretch(runs, Jump.CONTINUE) as ending:
                if not isinstance(node, ast.While):
                    self.assign(node.target, item)
                self.visit_all(node.body)
        self.is_stopped |= runs is True and not ending.is_reached
        return runs

    def follow_open_rounds(self, node: Loop, item: Value) -> None:
        """Walks a loop of unknown length: again for each line of input that it reads, and once more
        if it has a guard, which a later round may get past."""
        is_exact = isinstance(node, ast.While)
        for _ in range(MAX_INPUT_ROUNDS):
            position, guarded_facts = self.input_position, self.guarded_facts
            self.open_loops += not is_exact
            runs = self.follow_round(node, item, True if is_exact else None)
            self.open_loops -= not is_exact
            if runs is False or self.is_stopped:
                return
            if position != self.input_position and self.may_enter(node):
                continue
            if not is_exact:
                break
            is_exact = False
        if guarded_facts != self.guarded_facts:
            self.open_loops += 1
            self.follow_round(node, item, None)
            self.open_loops -= 1

    def follow_rounds(self, node: Loop, source: Value) -> None:
        items = items_of(source)
        with self.stretch(True, Jump.BREAK) as loop:
            for position, item in enumerate(items or []):
                if position and not self.may_enter(node):
                    self.doubt()
                    break
                # A directory's entries, or an unsure list, may be any number of items.
                if is_sure(source) and not is_listing(item):
                    self.follow_round(node, item, True)
                else:
                    self.follow_open_rounds(node, unsure(item))
            if items == [] and is_sure(source):
                self.follow_round(node, UNKNOWN, False)
            elif not items:
                self.follow_open_rounds(node, unsure(any_item(source)))
            may_finish = not self.is_stopped
        if loop.jumps & Jump.BREAK:
            self.loop_has_broken = None if may_finish else True
        else:
            self.loop_has_broken = False
        self.is_stopped |= not loop.is_reached

    def follow_loop_else(self, node: Loop) -> None:
        runs = negation(self.loop_has_broken)
        is_left = self.follow_branch(runs, node.orelse)
        self.is_stopped |= runs is True and not is_left
