"""Records the calls that the rules know, in the form that python.c reads."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass

from values import HOLE, ITEM, UNKNOWN, Arguments, Value, derived, origins_of, text_of

MAX_FACTS = 5000
MAX_REPLY_SIZE = 7 << 20
MAX_ARGUMENTS = 64
REQUEST = re.compile(r"(requests|httpx)\..*\b(get|head|post|put)|urllib\.request\.urlopen")

to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class TooComplex(Exception):
    """The source exceeds a limit of the analysis. The facts found so far are still valid."""


class Watched:
    """Names such as "os.system", in whose owner "*" stands for any text."""

    def __init__(self, names: list[str]) -> None:
        self.names = frozenset(names)
        self.modules = frozenset(name.rpartition(".")[0] for name in names)
        owners = defaultdict(list)
        for name in names:
            owner, _, function = name.rpartition(".")
            owners[function].append(re.escape(owner).replace(r"\*", ".*"))
        self._owners = {function: "|".join(patterns) for function, patterns in owners.items()}

    def has(self, owner: str, function: str) -> bool:
        pattern = self._owners.get(function)
        return pattern is not None and re.fullmatch(pattern, owner or "builtins") is not None


@dataclass(slots=True)
class Fact:
    line: int
    name: str
    values: str  # as JSON
    endless: bool = False


def positions(bits: int) -> list[int]:
    found = []
    while bits:
        found.append(bits.bit_length() - 1)
        bits ^= 1 << found[-1]
    return found


class Facts:
    def __init__(self, watched: Watched) -> None:
        self.watched = watched
        self.found: list[Fact] = []
        self.met_unknown_syntax = False
        self.reads_inputs = False
        self.may_catch = False  # The source may handle running out of memory, as a test would.
        # The input file that the next facts are in, and how they are reached: see python.c.
        self.file = self.reach = ""
        self._place = ("", "")
        self._notes: set[tuple[str, ...]] = set()
        self._room = MAX_REPLY_SIZE

    def note(self, name: str, *texts: str) -> None:
        """Tells the rules something that is not a call, once."""
        if (name, *texts) not in self._notes:
            self._notes.add((name, *texts))
            self.add(1, 0, Value(name=name), Arguments([*map(Value, texts)]))

    def add(self, line: int, code: int, callee: Value, arguments: Arguments) -> int:
        """Records a call within code that has the origins `code`, and returns its position."""
        if self._place != (self.file, self.reach):
            self._place = (self.file, self.reach)
            self.add(1, 0, Value(name="<place>"), Arguments([*map(Value, self._place)]))
        named = [("", derived(code)), ("", callee.receiver or UNKNOWN)]
        named += [("", value) for value in arguments.positional]
        named += arguments.keywords.items()
        if rest := named[MAX_ARGUMENTS:]:
            named[MAX_ARGUMENTS:] = [("", derived(origins_of(value for _, value in rest)))]
        values = ",".join([self._describe(keyword, value) for keyword, value in named])
        if len(self.found) == MAX_FACTS:
            raise TooComplex
        self.found.append(Fact(line, callee.name, values))
        return len(self.found) - 1

    def _describe(self, keyword: str, value: Value) -> str:
        if value is UNKNOWN and not keyword:
            return '["","\\u0001",[]]'
        text: str | int
        if value.data is None and value.result is not None:
            text = value.result
        elif isinstance(value.data, list):
            text = self._list_text(value.data)
        else:
            text = text_of(value).replace(ITEM, HOLE)
        described = to_json([keyword, text, positions(value.origins)])
        self._room -= len(described) * (1 if described.isascii() else 4)
        if self._room < 0:
            raise TooComplex
        return described

    def _list_text(self, items: list[Value]) -> str:
        texts = [text_of(item) for item in items]
        if sum(map(len, texts)) > self._room:
            raise TooComplex
        return "".join(ITEM + text.replace(ITEM, HOLE) for text in texts)

    def mark_endless(self, first: int) -> None:
        """Says that the facts from this position on repeat without end."""
        for fact in self.found[first:]:
            fact.endless = True

    def mark_flood(self, first: int) -> None:
        """Says that the newest fact, if it is a request from this position on, is only repeated."""
        if first < len(self.found) < MAX_FACTS and REQUEST.fullmatch((last := self.found[-1]).name):
            self.found.append(Fact(last.line, "<flood>", last.values))

    def reply(self, status: str) -> bytes:
        rows = (
            f"[{fact.line},{to_json(fact.name)},"
            f"{'true' if fact.endless else 'false'},{fact.values}]"
            for fact in self.found
        )
        return f'["{status}",[{",".join(rows)}]]'.encode(errors="replace")
