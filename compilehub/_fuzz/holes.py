"""Filling the holes of a step of operators.toml with operands and arguments that are likely to fit."""

import math
import random
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .values import evaluate, layout_source, random_source

_HOLE = re.compile(r"\{([a-z_]+)\d?(?::([^}]*))?\}")  # a digit asks for a second draw of the same kind
_SIZES = (1, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 7, 8, 9, 17)
_LONG_SIZES = (17, 31, 33, 33, 63, 65, 65, 65, 129, 129)
_RANKS = (0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4)
_LAYOUTS = ("contiguous",) * 8 + ("transposed", "sliced", "channels_last")

Kind = Callable[[torch.dtype], bool]
_FLOAT: Kind = lambda dtype: dtype.is_floating_point  # noqa: E731
_NUMBER: Kind = lambda dtype: dtype != torch.bool  # noqa: E731
# The hole for a step's main operand, which the other holes are made to fit: its dtypes, and its ranks.
_OPERANDS: dict[str, tuple[Kind, Sequence[int]]] = {
    "x": (lambda dtype: True, _RANKS),
    "n": (_NUMBER, _RANKS),
    "f": (_FLOAT, _RANKS),
    "i": (lambda dtype: _NUMBER(dtype) and not _FLOAT(dtype), _RANKS),
    "narrow": (lambda dtype: dtype in (torch.int8, torch.uint8), _RANKS),
    "b": (lambda dtype: dtype == torch.bool, _RANKS),
    "m": (_FLOAT, (2, 3, 4)),
    "matrix": (_FLOAT, (2,)),
    "seq": (_FLOAT, (3,)),
    "image": (_FLOAT, (4,)),
    "p": (_FLOAT, _RANKS),  # positive
    "distinct": (_FLOAT, _RANKS[1:]),  # without ties
    "own": (_NUMBER, _RANKS),  # no input, so it may be changed in place
}


class Holes:
    """One attempt at a step. Each public method gives the source text for the hole of its name.

    Args:
        values: The program's inputs and results so far, by name, in the order in which operands are preferred.
        dtypes: Those that new inputs may have, the commonest several times.
        inputs: How many inputs the program has so far.
        is_long: One size of a new operand lies next to a usual size of tiles and vectors.
    """

    def __init__(
        self,
        rng: random.Random,
        values: Mapping[str, torch.Tensor],
        dtypes: Sequence[torch.dtype],
        inputs: int,
        is_long: bool,
    ) -> None:
        self._is_long = is_long
        self._rng, self._values, self._dtypes = rng, dict(values), dtypes
        self._filled: dict[str, str] = {}
        self._inputs = inputs
        self._k = rng.randint(1, 4)
        self.new_inputs: dict[str, str] = {}  # their source text, by name
        self.operand = ""

    def fill(self, template: str, may_reuse: bool) -> str:
        """The step's source text. Where nothing fits a hole, this raises whatever comes of that."""
        hole = next(found for found in _HOLE.finditer(template) if found[1] in _OPERANDS)
        self.operand = self._filled[hole[0]] = self._choose_operand(hole[1], may_reuse)
        self._main = self._values[self.operand]
        self._shape, self._rank = list(self._main.shape), self._main.dim()
        self._dim = self._rng.randrange(-self._rank, self._rank) if self._rank else 0
        for found in _HOLE.finditer(template):
            if found[0] not in self._filled:
                self._filled[found[0]] = str(getattr(self, found[1])(*filter(None, [found[2]])))
        return _HOLE.sub(lambda found: self._filled[found[0]], template)

    def _choose_operand(self, hole: str, may_reuse: bool) -> str:
        kind, ranks = _OPERANDS[hole]
        for name, value in self._values.items() if may_reuse and hole != "distinct" else ():
            is_fit = {"p": bool((value > 0).all()), "own": name.startswith("v")}.get(hole, True)
            if is_fit and kind(value.dtype) and value.dim() in ranks:
                return name
        shape = [self._rng.choice(_SIZES) for _ in range(self._rng.choice(ranks))]
        if self._rng.random() < 0.25:  # where sizes are equal, a wrong axis gives no error
            shape = [min(shape[0], 5) for _ in shape]
        if self._is_long and shape:
            shape = [min(size, 4) for size in shape]
            shape[self._rng.choice((-1, -1, -1, -2, 1, 0)) % len(shape)] = self._rng.choice(_LONG_SIZES)
        dtype = self._rng.choice([dtype for dtype in self._dtypes if kind(dtype)])
        name = self._new(shape, dtype, (0.25, 4) if hole == "p" else None)
        if hole == "own":  # with nothing to change yet, change a copy
            self._values[f"{name}.clone()"] = self._values[name]
            return f"{name}.clone()"
        return name

    def _new(self, shape: Sequence[int], dtype: torch.dtype, bounds: Any = None) -> str:
        if dtype not in self._dtypes or math.prod(shape) > 4096:
            raise ValueError("no such input is allowed")
        if bounds is None and dtype == torch.bool:
            bounds = 0, 2
        elif bounds is None and dtype.is_floating_point:
            bounds = self._rng.choice((None, None, None, None, (-8, 8)))
        elif bounds is None:  # narrow types overflow, at the wider range
            reach = self._rng.choice((4, 10, 120))
            bounds = (-reach, reach) if dtype.is_signed else (0, 2 * reach)
        name = f"x{self._inputs + len(self.new_inputs)}"
        source = random_source(shape, dtype, bounds, self._rng.randrange(1000))
        self.new_inputs[name] = layout_source(source, shape, self._rng.choice(_LAYOUTS))
        self._values[name] = evaluate(self.new_inputs[name])
        return name

    def _partner(self, dtype: torch.dtype | None, fits: Callable[[list[int]], bool], shape: Sequence[int]) -> str:
        """Often an earlier value whose shape `fits`, and otherwise a new input of `shape`."""
        found = [name for name, v in self._values.items() if dtype in (None, v.dtype) and fits(list(v.shape))]
        found = [name for name in found if name.isidentifier() and (name != self.operand or self._rng.random() < 0.2)]
        if found and self._rng.random() < 0.6:
            return self._rng.choice(found)
        return self._new(shape, dtype or self._rng.choice((self._main.dtype, *self._rng.sample(self._dtypes, 1))))

    def _smaller(self) -> list[int]:
        """A shape that broadcasts to the main operand's, on any axis."""
        shape = [size if self._rng.random() < 0.7 else 1 for size in self._shape]
        return shape[self._rng.choice((0, 0, 0, 1, self._rank)) :]

    def _broadcasts(self, shape: list[int]) -> bool:
        return all(a == b or 1 in (a, b) for a, b in zip(shape[::-1], self._shape[::-1], strict=False))

    def y(self, dtype: torch.dtype | None = None) -> str:
        """A tensor of any dtype that broadcasts with the main operand."""
        shape = [size if size > 1 else self._k for size in self._shape] if self._rng.random() < 0.2 else self._smaller()
        return self._partner(dtype, self._broadcasts, shape)

    def like(self) -> str:
        """The same, of the main operand's dtype."""
        return self.y(self._main.dtype)

    def into(self) -> str:
        """The same, and no larger than the main operand."""
        return self._partner(self._main.dtype, self._shape.__eq__, self._smaller())

    def same(self) -> str:
        """A tensor of the main operand's shape and dtype."""
        return self._partner(self._main.dtype, self._shape.__eq__, self._shape)

    def mask(self) -> str:
        return self._partner(torch.bool, self._shape.__eq__, self._smaller())

    def divisor(self) -> str:
        is_negative = self._main.dtype.is_signed and self._rng.random() < 0.4
        return self._new(self._smaller(), self._main.dtype, (-6, -1) if is_negative else (1, 6))

    def w(self, sizes: str) -> str:
        """A new weight. Of the main operand's sizes, b is the first, c the second, r the last but one, n the last."""
        axes = {"b": 0, "c": 1, "r": -2, "n": -1}
        shape = [self._shape[axes[s]] if s in axes else self._k + 1 if s == "k" else int(s) for s in sizes.split()]
        return self._new(shape, self._main.dtype)

    def index(self) -> str:
        """A vector of positions along `dim`, with repeats."""
        return self._new([self._k + 2], torch.int64, (0, self.size()))

    def places(self) -> str:
        """The same, in the main operand's shape."""
        return self._new(self._shape, torch.int64, (0, self.size()))

    def rows(self, axis: str) -> str:
        """The same, as a vector along the given axis."""
        return self._new([self._k + 2], torch.int64, (0, self._values[self.operand].shape[int(axis)]))

    def labels(self) -> str:
        return self._new(self._shape[:1], torch.int64, (0, self._shape[1]))

    def one(self, choices: str) -> str:
        """One of the choices, which have bars between them."""
        return self._rng.choice(choices.split("|"))

    def s(self) -> float:
        """A Python scalar."""
        return self._rng.choice((0, 1, 2, 2, 3, -1, -2, 0.5, -0.5, 1.5, 2.0, 0.1, 0.7, -1.3, -2.5))

    def k(self) -> int:
        """A whole number from 1 to 4."""
        return self._k

    def flag(self) -> bool:
        return self._rng.random() < 0.5

    def dtype(self) -> torch.dtype:
        """A type to cast to. From a float, one that is too narrow for the value would be undefined."""
        wide = [d for d in self._dtypes if d.is_floating_point or d.itemsize > 2 or d == torch.bool]
        return self._rng.choice(list(dict.fromkeys(wide if self._main.is_floating_point() else self._dtypes)))

    def own_dtype(self) -> torch.dtype:
        return self._main.dtype

    def dim(self) -> int:
        """A dimension, often a negative one. `size`, `position`, `count` and `index` are along it."""
        return self._dim

    def other_dim(self) -> int:
        return self._rng.choice([dim for dim in range(-self._rank, self._rank) if (dim - self._dim) % self._rank])

    def dims(self) -> tuple[int, ...]:
        return (self._dim, self.other_dim()) if self._rank > 1 and self._rng.random() < 0.7 else (self._dim,)

    def order(self) -> list[int]:
        return self._rng.sample(range(self._rank), self._rank)

    def size(self) -> int:
        return self._shape[self._dim]

    def position(self) -> int:
        return self._rng.randrange(-self.size(), self.size())

    def count(self) -> int:
        return self._rng.randint(1, self.size())

    def repeats(self) -> list[int]:
        return [self._rng.choice((1, 2, 2, 3)) for _ in range(self._rank + self._rng.randrange(2))]

    def shape(self) -> list[int]:
        """Another shape with as many elements."""
        left, shape = self._main.numel(), []
        for _ in range(self._rng.randrange(3)):
            shape.append(self._rng.choice([size for size in range(1, left + 1) if left % size == 0]))
            left //= shape[-1]
        return self._rng.choice(([*shape, -1], [left, *shape], self._shape[::-1]))

    def slice(self) -> str:
        """A subscript along `dim`, with an offset and a step."""
        start, stop, step = self.one("|1|1|2|-2|-3|-99"), self.one("||-1|3|99"), self.one("||:2|:2|:3")
        before = ["..."] if self._dim == -1 else [":"] * (self._dim % self._rank)
        return f"[{', '.join([*before, f'{start}:{stop}{step}'])}]"
