"""One kind of call of a model as a flat function of tensors, which is the form that the engine takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import nn
from torch.fx import GraphModule

from .. import _torch
from .._catalog.plan import Facts
from .._graphs import own_operators
from .._graphs.graph import Graph
from .._graphs.tensors import size_in_bytes, storage_key
from .._util.device import Device
from .._verify.host_checks import checked_on_host
from . import trees
from .arguments import code_among
from .signature import CallSignature
from .trees import Find, Tree

_LARGE_BYTES = 32 << 20  # of weights


@dataclass(frozen=True)
class ResultLayout:
    """How a flat call's outputs become the model's result. Its templates number the inputs, and then the outputs."""

    returned: Tree
    refills: tuple[tuple[int, Tree], ...] = ()  # the containers that the model changes, with their new contents
    writes: tuple[tuple[int, int], ...] = ()  # the tensors that it changes, with the slots of their new values
    properties: tuple[str, ...] = field(default=(), compare=False)  # what else of a call matters; see arguments.py
    default_dtype: str = field(default="", compare=False)  # torch's at the time, if that is known
    tf32: tuple[bool, ...] = field(default=(), compare=False)  # on a GPU, `_torch.tf32_settings` at the time

    def apply(self, slots: Sequence[torch.Tensor], containers: list[Any], find: Find) -> Any:
        """Do to a call's arguments what the model does, and return what it returns."""
        for target, source in self.writes:
            slots[target].copy_(slots[source])
        for index, contents in self.refills:
            trees.refill(containers[index], contents, slots, containers, find)
        return trees.rebuild(self.returned, slots, containers, find)

    def count_outputs(self, input_count: int) -> int:
        return max([*_slots_in(self.returned), *_slots_in(self.refills), *dict(self.writes).values()]) + 1 - input_count


def _slots_in(tree: Tree) -> list[int]:
    if not isinstance(tree, tuple):
        return []
    if len(tree) == 2 and tree[0] == "tensor" and isinstance(tree[1], int):
        return [tree[1]]
    return [slot for part in tree for slot in _slots_in(part)]


class FlatCall(nn.Module):
    """The plain model's call, from flat tensors to flat tensors. It changes none of its inputs.

    Args:
        template: The template of the call's arguments.
        layout: The layout that its results have. Until that is known, any input may be written to.
    """

    def __init__(
        self,
        model: nn.Module,
        signature: CallSignature,
        template: Tree,
        layout: ResultLayout | None = None,
        find: Find = trees.find_met,
    ) -> None:
        super().__init__()
        self.model = model
        self.training = False
        self.signature = signature
        self.layout = layout
        self._template = template
        self._find = find
        self.trace_mode: own_operators.OwnOperators | None = None

    def code_of_arguments(self) -> list[Any]:
        """The functions and classes that the arguments bring to the call."""
        return code_among(trees.named_in(self._template, self._find))

    @property
    def can_make_arguments(self) -> bool:
        """Whether this process has each function and constant among the arguments."""
        return None not in trees.named_in(self._template, self._find, with_classes=False)

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with self.trace_mode or checked_on_host(self.model, inputs):
            outputs, layout = self.describe(*inputs)
        if layout != self.layout:
            raise trees.NotCovered("results", "the model returns other things than it did for its example")
        return outputs

    def describe(self, *inputs: torch.Tensor) -> tuple[tuple[torch.Tensor, ...], ResultLayout]:
        """The flat outputs of a call, and their layout."""
        written = range(len(inputs)) if self.layout is None else dict(self.layout.writes)
        slots = [tensor.clone() if index in written else tensor for index, tensor in enumerate(inputs)]
        named = trees.rebuild(self._template, slots, find=self._find)
        containers = trees.containers_in(named)
        for first, second in self.signature.equal_sizes(named):
            _torch.assume_equal(first, second)
        contents_before = list(map(trees.identity_of, containers))
        versions_before = list(map(_torch.version, slots))
        with _torch.running_uncompiled():
            returned = self.signature.call(self.model.forward, named)

        def slot_of(tensor: torch.Tensor) -> int:
            if all(tensor is not known for known in slots):
                slots.append(tensor)
            return next(index for index, known in enumerate(slots) if known is tensor)

        refilled = [i for i, container in enumerate(containers) if trees.identity_of(container) != contents_before[i]]
        changed = [i for i, version in enumerate(versions_before) if _torch.version(slots[i]) != version]
        if any(slots[index].shape != inputs[index].shape for index in changed):
            raise trees.NotCovered("results", "the model changes the shape of an argument in place")
        if self.layout is None:
            trees.require_rebuildable(returned, containers)
        layout = ResultLayout(
            returned=trees.template_of(returned, slot_of, containers),
            refills=tuple((i, trees.contents_of(containers[i], slot_of, containers)) for i in refilled),
            writes=tuple((i, slot_of(slots[i].clone())) for i in changed),
        )
        outputs = tuple(slots[len(inputs) :])
        if changed and not {storage_key(slots[i]) for i in changed}.isdisjoint(map(storage_key, outputs)):
            raise trees.NotCovered("results", "it returns a view of an argument that it changes in place")
        return outputs, layout


def graph_of(
    flat: FlatCall | None, count: int, frame: str, inputs: Sequence[str], device: Device, **facts: Any
) -> Graph:
    """The engine's record of a flat call of `count` tensors. Without `flat`, there is no eager to compare with."""
    graph = torch.fx.Graph()
    tensors = tuple(graph.placeholder(f"tensor_{index}") for index in range(count))
    graph.output(graph.call_function(_in_eager(flat), tensors) if flat else ())
    facts.setdefault("opaque", flat is None)
    known = Facts(str(device), exported=True, has_weights=True, **facts)
    is_large = flat is not None and size_in_bytes(flat.parameters()) > _LARGE_BYTES
    whole = Graph(GraphModule({}, graph), frame, tuple(inputs), device, known, auditable=flat is not None)
    return replace(whole, rough_precision=torch.float16 if is_large else None)


def _in_eager(flat: FlatCall) -> Callable[..., Any]:
    def call_plain_model(*tensors: torch.Tensor) -> Any:
        with torch.inference_mode(False), torch.no_grad():  # a tensor made in inference mode counts no writes
            return flat.forward(*tensors)

    return call_plain_model
