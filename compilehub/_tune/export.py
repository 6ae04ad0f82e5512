"""Exporting a whole call, and finding out which sizes the export holds for."""

import contextlib
import itertools
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .. import _torch
from .._errors import CompilehubError, is_out_of_memory, summarize
from .._graphs.tensors import dense_order
from .._verify import observation
from . import trees
from .convention import Convention
from .examples import Example
from .sizes import Sizes, formula_of
from .tuned import Contract

WAY_ON = 'compilehub.compile(model, backend="fastest", frozen=True) takes any model'
_LIBRARIES = (Path(torch.__file__).parent, Path(__file__).parents[1])
_MOST_GROUPS, _MOST_PROBES = 4, 32


class FlatCall(nn.Module):
    """One kind of call of a model, from flat tensors to flat tensors. It changes none of its inputs."""

    def __init__(self, model: nn.Module, convention: Convention, example: Example) -> None:
        super().__init__()
        self.model, self.training = model, False
        self.convention, self._template = convention, example.template
        self._written = set(range(len(example.tensors)))
        self.templates: dict[str, Any] = {}  # of the latest call: the fields of a contract that describe its results
        self(*example.tensors)
        self._written = {index for index, _ in self.templates["writes"]}

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        slots = [tensor.clone() if index in self._written else tensor for index, tensor in enumerate(inputs)]
        named = trees.rebuild(self._template, slots)
        containers = trees.containers_in(named)
        for first, second in self.convention.equal_sizes(named):
            _torch.assume_equal(first, second)
        before, versions = list(map(trees.identity_of, containers)), list(map(_torch.version, slots))
        returned = self.convention.call(self.model.forward, named)

        def slot_of(tensor: torch.Tensor) -> int:
            if all(tensor is not known for known in slots):
                slots.append(tensor)
            return next(index for index, known in enumerate(slots) if known is tensor)

        changed = [i for i, container in enumerate(containers) if trees.identity_of(container) != before[i]]
        self.templates.update(
            returned=trees.template_of(returned, slot_of, containers),
            refills=tuple((i, trees.contents_of(containers[i], slot_of, containers)) for i in changed),
            writes=tuple(
                (i, slot_of(slots[i].clone())) for i, was in enumerate(versions) if _torch.version(slots[i]) != was
            ),
        )
        return tuple(slots[len(inputs) :])


class Export:
    """The export of one example, with the examples and the small sizes that it was found to hold for.

    Args:
        is_static: It is for the example's own sizes alone.
    """

    def __init__(self, model: nn.Module, convention: Convention, example: Example, is_static: bool) -> None:
        try:
            self.example, self.flat = example, FlatCall(model, convention, example)
            self._templates, outputs = dict(self.flat.templates), self.flat(*example.tensors)
            trees.rebuild(
                self._templates["returned"], [*example.tensors, *outputs], trees.containers_in(example.arguments())
            )
        except (trees.NotCovered, TypeError) as error:
            problem = f"the model's result cannot be put together from tensors ({error})"
            raise CompilehubError(f"{problem}; return tuples, dicts or dataclasses. {WAY_ON}") from error
        if not outputs:
            raise CompilehubError("the model's call gives no new tensor, so there is nothing to tune")
        orders = {slot: dense_order(v) for slot, v in enumerate(outputs, len(example.tensors)) if not v.is_contiguous()}
        self._orders = tuple((slot, order) for slot, order in orders.items() if order)
        dims = tuple(
            {dim: torch.export.Dim.AUTO for dim, size in enumerate(shape) if size > 1} for shape in example.shapes
        )
        try:
            with _torch.compile_lock, _torch.exporting(model):
                shapes = None if is_static else {"inputs": dims}
                self.program = torch.export.export(self.flat, example.tensors, dynamic_shapes=shapes, strict=False)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise CompilehubError(
                f"the model does not export whole{_where(error)}: {summarize(error)}. {WAY_ON}"
            ) from error
        _torch.drop_guards(self.program)
        if self.flat.templates != self._templates:
            raise CompilehubError(f"the model returns other things when it is exported. {WAY_ON}")
        names = self.program.graph_signature.user_inputs
        self.fakes = [n.meta["val"] for n in self.program.graph.find_nodes(op="placeholder") if n.name in names]
        self._traced = [[_torch.expression_of(size) for size in fake.shape] for fake in self.fakes]
        self.sizes = self.read_sizes()

    def contract(self, small: Sequence[Example]) -> Contract:
        """The contract of a build that has just been made, and that agrees with eager on the `small` examples."""
        patterns = {self.sizes.pattern(example.shapes) for example in small}
        sizes = replace(self.read_sizes(), small=tuple(sorted(patterns)))
        return Contract(self.example.key, sizes, orders=self._orders, **self._templates)

    def read_sizes(self) -> Sizes:
        """What the trace has assumed so far. A backend that traces the program further adds to that."""
        places = {size: (i, dim) for i, shape in reversed([*enumerate(self._traced)]) for dim, size in enumerate(shape)}
        symbols = sorted((size for size in places if getattr(size, "is_Symbol", False)), key=places.__getitem__)
        try:
            shapes = tuple(tuple(formula_of(size, symbols) for size in shape) for shape in self._traced)
            conditions = {formula_of(each, symbols): None for each in _torch.assumptions(self.fakes, self._traced)}
        except ValueError:  # what cannot be checked must not vary
            return Sizes(tuple(map(tuple, self.example.shapes)))
        return Sizes(shapes, tuple(places[symbol] for symbol in symbols), tuple(conditions))

    def covers(self, example: Example) -> bool:
        """Whether the export holds for `example`. A trace says nothing of sizes 0 and 1, so those are run."""
        if example.key != self.example.key or not self.sizes.fit(example.shapes):
            return False
        return self.sizes.admit(example.shapes) or self.agrees(_torch.unchecked(self.program), example)

    def probes(self, examples: Sequence[Example]) -> Iterator[Example]:
        """The traced example with some of its free sizes at 1, or at 0 where one of `examples` has that."""
        traced, met = self.sizes.sizes_in(self.example.shapes), [self.sizes.sizes_in(each.shapes) for each in examples]
        # Where there are many, those that were equal in the trace change together, batches apart.
        kinds = [(size, dim == 0) for size, (_, dim) in zip(traced, self.sizes.free, strict=True)]
        groups: list[Any] = list(range(len(traced))) if len(traced) <= _MOST_GROUPS else kinds
        choices = {group: [traced[i], 1, *[0] * any(sizes[i] == 0 for sizes in met)] for i, group in enumerate(groups)}
        for number, values in enumerate(itertools.product(*list(choices.values())[::-1])):
            chosen = dict(zip(reversed(choices), values, strict=True))
            if number > _MOST_PROBES:
                return
            with contextlib.suppress(ArithmeticError, RuntimeError):
                yield self.example.with_shapes(self.sizes.shapes_at([chosen[group] for group in groups]))

    def expected(self, example: Example) -> tuple[torch.Tensor, ...]:
        """Eager's flat outputs."""
        outputs: tuple[torch.Tensor, ...] = self.flat(*example.tensors)
        if self.flat.templates != self._templates:
            raise CompilehubError("the model returns other things for this call")
        return outputs

    def difference(self, run: Callable[..., Any], example: Example, want: Sequence[torch.Tensor]) -> str | None:
        """How a build differs from eager on one example, or None. As in the trial, rounding is no difference."""
        arguments = observation.fixed_arguments(example.tensors, {})
        given, _ = arguments(lambda values: values)
        got = dict(observation.flatten(tuple(run(*given)), "output"))
        if not all(torch.equal(a.nan_to_num(), b.nan_to_num()) for a, b in zip(given, example.tensors, strict=True)):
            return "it changed one of its inputs"
        wanted = dict(observation.flatten(tuple(want), "output"))
        return observation.difference(
            observation.snapshot(got), observation.snapshot(wanted), self.flat, arguments, False
        )

    def agrees(self, run: Callable[..., Any], example: Example) -> bool:
        try:
            return self.difference(run, example, self.expected(example)) is None
        except Exception:
            return False


def _where(error: BaseException) -> str:
    """The innermost line of the model's own code in the traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if f.line and not any(map(Path(f.filename).is_relative_to, _LIBRARIES))]
    return f" (at {own[-1].filename}:{own[-1].lineno}: {own[-1].line})" if own else ""
