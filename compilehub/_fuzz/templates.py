"""Filling the holes of a template of operators.toml with operands and arguments that are likely to fit.

A seed must keep giving the same program, so the order of the draws here is not free to change.
"""

import math
import random
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch

from .values import Bounds, eval_source, layout_source, random_source

MOST_ELEMENTS = 4096  # of any tensor in a program
_HOLE = re.compile(r"\{(?P<name>[a-z_]+)\d?(?::(?P<argument>[^}]*))?\}")  # a digit asks for a second draw
_SIZES = (1, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 7, 8, 9, 17)
_LONG_SIZES = (17, 31, 33, 33, 63, 65, 65, 65, 129, 129)
_RANKS = (0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4)
_LAYOUTS = ("contiguous",) * 8 + ("transposed", "sliced", "channels_last")
_WEIGHT_AXES = {"b": 0, "c": 1, "r": -2, "n": -1}


def _is_float(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point


def _is_number(dtype: torch.dtype) -> bool:
    return dtype != torch.bool


class _OperandKind(NamedTuple):
    takes: Callable[[torch.dtype], bool]
    ranks: Sequence[int] = _RANKS


# The holes for a step's main operand, which the other holes are made to fit.
_OPERANDS = {
    "x": _OperandKind(lambda dtype: True),
    "n": _OperandKind(_is_number),
    "f": _OperandKind(_is_float),
    "i": _OperandKind(lambda dtype: _is_number(dtype) and not _is_float(dtype)),
    "narrow": _OperandKind(lambda dtype: dtype in (torch.int8, torch.uint8)),
    "b": _OperandKind(lambda dtype: dtype == torch.bool),
    "m": _OperandKind(_is_float, (2, 3, 4)),
    "matrix": _OperandKind(_is_float, (2,)),
    "seq": _OperandKind(_is_float, (3,)),
    "image": _OperandKind(_is_float, (4,)),
    "p": _OperandKind(_is_float),  # positive
    "distinct": _OperandKind(_is_float, _RANKS[1:]),  # without ties
    "own": _OperandKind(_is_number),  # no input, so it may be changed in place
}


class TemplateFiller:
    """Chooses a template's operands and arguments, once. Each public method but `fill` fills the hole of its name.

    Args:
        values: The program's inputs and results so far, by name, in the order in which operands are preferred.
        dtypes: Those that new inputs may have, the commonest several times.
        input_count: How many inputs the program has so far.
        is_long: One size of a new operand lies next to a usual size of tiles and vectors.

    Attributes:
        new_inputs: The source text of each input that the step adds, by name.
        operand: The source text of the main operand.
    """

    def __init__(
        self,
        rng: random.Random,
        values: Mapping[str, torch.Tensor],
        dtypes: Sequence[torch.dtype],
        input_count: int,
        is_long: bool,
    ) -> None:
        self._rng = rng
        self._values = dict(values)
        self._dtypes = dtypes
        self._input_count = input_count
        self._is_long = is_long
        self._k = rng.randint(1, 4)
        self.new_inputs: dict[str, str] = {}
        self.operand = ""

    def fill(self, template: str, may_reuse: bool) -> str:
        """The step's source text. Where nothing fits a hole, this raises whatever comes of that."""
        holes = list(_HOLE.finditer(template))
        main_hole = next(hole for hole in holes if hole["name"] in _OPERANDS)
        self.operand = self._choose_operand(main_hole["name"], may_reuse)
        self._main = self._values[self.operand]
        self._shape = list(self._main.shape)
        self._rank = self._main.dim()
        self._dim = self._rng.randrange(-self._rank, self._rank) if self._rank else 0

        filled = {main_hole.group(): self.operand}
        for hole in holes:
            if hole.group() not in filled:
                method = getattr(self, hole["name"])
                value = method(hole["argument"]) if hole["argument"] else method()
                filled[hole.group()] = str(value)
        return _HOLE.sub(lambda hole: filled[hole.group()], template)

    def _choose_operand(self, hole: str, may_reuse: bool) -> str:
        if may_reuse:
            for name, value in self._values.items():
                if _can_be_operand(hole, name, value):
                    return name
        kind = _OPERANDS[hole]
        shape = self._draw_shape(kind.ranks)
        dtype = self._rng.choice([dtype for dtype in self._dtypes if kind.takes(dtype)])
        name = self._new_input(shape, dtype, (0.25, 4) if hole == "p" else None)
        if hole == "own":  # with nothing to change yet, change a copy
            self._values[f"{name}.clone()"] = self._values[name]
            return f"{name}.clone()"
        return name

    def _draw_shape(self, ranks: Sequence[int]) -> list[int]:
        rank = self._rng.choice(ranks)
        shape = [self._rng.choice(_SIZES) for _ in range(rank)]
        if self._rng.random() < 0.25:  # where sizes are equal, a wrong axis gives no error
            shape = [min(shape[0], 5) for _ in shape]
        if self._is_long and shape:
            shape = [min(size, 4) for size in shape]
            long_size = self._rng.choice(_LONG_SIZES)
            long_axis = self._rng.choice((-1, -1, -1, -2, 1, 0)) % rank
            shape[long_axis] = long_size
        return shape

    def _draw_bounds(self, dtype: torch.dtype) -> Bounds | None:
        if dtype == torch.bool:
            return 0, 2
        if dtype.is_floating_point:
            return self._rng.choice((None, None, None, None, (-8, 8)))
        reach = self._rng.choice((4, 10, 120))  # narrow types overflow, at the wider range
        return (-reach, reach) if dtype.is_signed else (0, 2 * reach)

    def _new_input(self, shape: Sequence[int], dtype: torch.dtype, bounds: Bounds | None = None) -> str:
        """Add an input to the program, and return its name."""
        if dtype not in self._dtypes or math.prod(shape) > MOST_ELEMENTS:
            raise ValueError("no such input is allowed")
        bounds = bounds or self._draw_bounds(dtype)
        name = f"x{self._input_count + len(self.new_inputs)}"
        source = random_source(shape, dtype, bounds, self._rng.randrange(1000))
        self.new_inputs[name] = layout_source(source, shape, self._rng.choice(_LAYOUTS))
        self._values[name] = eval_source(self.new_inputs[name])
        return name

    def _other_operand(self, dtype: torch.dtype | None, fits: Callable[[list[int]], bool], shape: Sequence[int]) -> str:
        """Often an earlier value whose shape `fits`, and otherwise a new input of `shape`."""
        earlier = []
        for name, value in self._values.items():
            is_fit = name.isidentifier() and dtype in (None, value.dtype) and fits(list(value.shape))
            if is_fit and (name != self.operand or self._rng.random() < 0.2):
                earlier.append(name)
        if earlier and self._rng.random() < 0.6:
            return self._rng.choice(earlier)
        if dtype is None:
            (other_dtype,) = self._rng.sample(self._dtypes, 1)
            dtype = self._rng.choice((self._main.dtype, other_dtype))
        return self._new_input(shape, dtype)

    def _smaller_shape(self) -> list[int]:
        """A shape that broadcasts to the main operand's, on any axis."""
        shape = [size if self._rng.random() < 0.7 else 1 for size in self._shape]
        dropped_dims = self._rng.choice((0, 0, 0, 1, self._rank))
        return shape[dropped_dims:]

    def _broadcasts(self, shape: list[int]) -> bool:
        pairs = zip(reversed(shape), reversed(self._shape), strict=False)
        return all(size == main_size or 1 in (size, main_size) for size, main_size in pairs)

    def _is_main_shape(self, shape: list[int]) -> bool:
        return shape == self._shape

    def y(self, dtype: torch.dtype | None = None) -> str:
        """A tensor of any dtype that broadcasts with the main operand."""
        if self._rng.random() < 0.2:
            shape = [size if size > 1 else self._k for size in self._shape]
        else:
            shape = self._smaller_shape()
        return self._other_operand(dtype, self._broadcasts, shape)

    def like(self) -> str:
        """A tensor of the main operand's dtype that broadcasts with it."""
        return self.y(self._main.dtype)

    def into(self) -> str:
        """A tensor of the main operand's dtype that broadcasts to its shape."""
        return self._other_operand(self._main.dtype, self._is_main_shape, self._smaller_shape())

    def same(self) -> str:
        """A tensor of the main operand's shape and dtype."""
        return self._other_operand(self._main.dtype, self._is_main_shape, self._shape)

    def mask(self) -> str:
        """A boolean tensor that broadcasts to the main operand's shape."""
        return self._other_operand(torch.bool, self._is_main_shape, self._smaller_shape())

    def divisor(self) -> str:
        """A new tensor whose values are far from zero."""
        is_negative = self._main.dtype.is_signed and self._rng.random() < 0.4
        return self._new_input(self._smaller_shape(), self._main.dtype, (-6, -1) if is_negative else (1, 6))

    def w(self, sizes: str) -> str:
        """A new weight. Of the main operand's sizes, b is the first, c the second, r the last but one, n the last."""
        return self._new_input([self._weight_size(word) for word in sizes.split()], self._main.dtype)

    def _weight_size(self, word: str) -> int:
        if word in _WEIGHT_AXES:
            return self._shape[_WEIGHT_AXES[word]]
        return self._k + 1 if word == "k" else int(word)

    def index(self) -> str:
        """A vector of positions along `dim`, with repeats."""
        return self._new_input([self._k + 2], torch.int64, (0, self.size()))

    def places(self) -> str:
        """Positions along `dim`, in the main operand's shape."""
        return self._new_input(self._shape, torch.int64, (0, self.size()))

    def rows(self, axis: str) -> str:
        """A vector of positions along the given axis."""
        return self._new_input([self._k + 2], torch.int64, (0, self._shape[int(axis)]))

    def labels(self) -> str:
        """A class for each row of the main operand."""
        return self._new_input(self._shape[:1], torch.int64, (0, self._shape[1]))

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
        dtypes = list(dict.fromkeys(self._dtypes))
        if self._main.is_floating_point():
            dtypes = [dtype for dtype in dtypes if dtype.is_floating_point or dtype.itemsize > 2 or dtype == torch.bool]
        return self._rng.choice(dtypes)

    def own_dtype(self) -> torch.dtype:
        return self._main.dtype

    def dim(self) -> int:
        """A dimension, often a negative one. `size`, `position`, `count` and `index` are along it."""
        return self._dim

    def other_dim(self) -> int:
        dims = range(-self._rank, self._rank)
        return self._rng.choice([dim for dim in dims if dim % self._rank != self._dim % self._rank])

    def dims(self) -> tuple[int, ...]:
        if self._rank > 1 and self._rng.random() < 0.7:
            return self._dim, self.other_dim()
        return (self._dim,)

    def order(self) -> list[int]:
        """A permutation of the dimensions."""
        return self._rng.sample(range(self._rank), self._rank)

    def size(self) -> int:
        return self._shape[self._dim]

    def position(self) -> int:
        return self._rng.randrange(-self.size(), self.size())

    def count(self) -> int:
        return self._rng.randint(1, self.size())

    def repeats(self) -> list[int]:
        rank = self._rank + self._rng.randrange(2)
        return [self._rng.choice((1, 2, 2, 3)) for _ in range(rank)]

    def shape(self) -> list[int]:
        """Another shape with as many elements."""
        remaining = self._main.numel()
        sizes = []
        for _ in range(self._rng.randrange(3)):
            divisors = [size for size in range(1, remaining + 1) if remaining % size == 0]
            sizes.append(self._rng.choice(divisors))
            remaining //= sizes[-1]
        return self._rng.choice(([*sizes, -1], [remaining, *sizes], self._shape[::-1]))

    def slice(self) -> str:
        """A subscript along `dim`, with an offset and a step."""
        start = self.one("|1|1|2|-2|-3|-99")
        stop = self.one("||-1|3|99")
        step = self.one("||:2|:2|:3")
        subscripts = ["..."] if self._dim == -1 else [":"] * (self._dim % self._rank)
        subscripts.append(f"{start}:{stop}{step}")
        return f"[{', '.join(subscripts)}]"


def _can_be_operand(hole: str, name: str, value: torch.Tensor) -> bool:
    """Whether an earlier value of the program can fill a main operand's hole."""
    kind = _OPERANDS[hole]
    if hole == "distinct" or not kind.takes(value.dtype) or value.dim() not in kind.ranks:
        return False
    if hole == "p":
        return bool((value > 0).all())
    if hole == "own":
        return name.startswith("v")  # a result, and no input
    return True
