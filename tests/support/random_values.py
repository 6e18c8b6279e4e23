"""Builds a random graph of values from a seed, and describes one. It runs as a session's call."""

import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import random
import types

import numpy as np
import pandas as pd


@dataclasses.dataclass(eq=False)
class Record:
    content: object


class Slotted:
    __slots__ = ("content",)


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


Pair = collections.namedtuple("Pair", "left right")


def random_atom(rng):
    return rng.choice(
        [
            None,
            rng.random() < 0.5,
            rng.getrandbits(rng.randrange(1, 200)) - 5,
            rng.choice([rng.random(), float("inf"), -0.0]),
            "".join(chr(rng.randrange(0x11000)) for _ in range(rng.randrange(9))),
            rng.randbytes(rng.choice([0, 3, 70000])),
            decimal.Decimal(rng.randrange(999)) / 7,
            fractions.Fraction(rng.randrange(99), 13),
            datetime.datetime.fromtimestamp(rng.randrange(2**31), datetime.timezone.utc),
            rng.choice(list(Colour)),
        ]
    )


def random_array(rng):
    kind = rng.choice(["i1", "u8", ">f4", "c16", "?", "U3", "M8[s]", "O"])
    array = np.arange(rng.choice([0, 6, 30000])).astype(kind).reshape(2, -1)
    return rng.choice([array, array.T, array[:, ::2]]).copy(rng.choice("CF"))


def random_value(rng, made, depth):
    """`made` collects what can be shared, so that later values have aliases and cycles."""

    def child():
        return random_value(rng, made, depth - 1)

    def children():
        return [child() for _ in range(rng.randrange(4))]

    def keep(value):
        made.append(value)
        return value

    match rng.randrange(12) if depth else rng.randrange(2):
        case 1 if made:
            return rng.choice(made)
        case 2 | 3:
            items = keep(rng.choice([list, collections.deque])())
            items.extend(children())
            return items
        case 4:
            mapping = keep(rng.choice([dict, collections.OrderedDict])())
            mapping.update((random_atom(rng), value) for value in children())
            return mapping
        case 5:
            return rng.choice([tuple(children()), Pair(child(), 1)])
        case 6:
            return keep({random_atom(rng) for _ in range(3)})
        case 7 | 8:
            instance = keep(rng.choice([Record(None), Slotted()]))
            instance.content = child()
            return instance
        case 9:
            closure = keep(lambda: content)
            content = child()
            return closure
        case 10:
            return keep(random_array(rng))
        case 11:
            columns = {"n": [rng.random(), None], "s": pd.Categorical(["a", "b"])}
            return keep(pd.DataFrame(columns, index=pd.to_datetime([0, rng.randrange(2**40)])))
    return random_atom(rng)


def describe(value, seen):
    """Two graphs get the same description if they have the same types, contents and aliases."""
    kind = type(value)
    assert kind.__module__ != "__main__" or globals()[kind.__name__] is kind
    if isinstance(value, tuple):
        return kind.__name__, [describe(item, seen) for item in value]
    if kind.__hash__ and not isinstance(value, Record | Slotted | types.FunctionType):
        return repr(value)
    if id(value) in seen:
        return seen[id(value)]
    seen[id(value)] = len(seen)
    match value:
        case dict():
            parts = list(value.items())
        case set():
            parts = sorted(map(repr, value))
        case Record() | Slotted():
            parts = [value.content]
        case types.FunctionType():
            parts = [value()]
        case np.ndarray():
            parts = [value.dtype.name, value.shape, value.flags.writeable, repr(value.tolist())]
        case pd.DataFrame():
            parts = [value.to_csv(), str(value.dtypes)]
        case _:
            parts = value
    return kind.__name__, [describe(part, seen) for part in parts]


def build(seed, count):
    rng, made = random.Random(seed), []
    return {f"v{number}": random_value(rng, made, 4) for number in range(count)}
