"""Giving eager's gradients where a compiled graph, which is one node to autograd, would give others or none.

- An input that only unused outputs depend on gets None, and their zeros spread no NaN.
- A gradient of a gradient works.
- The gradient of one output reaches another that it was computed from.

The compiled backward runs whenever it can. For the rest, eager runs the forward again, from the call's inputs.
"""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from .. import _torch
from .._errors import CompilehubError
from .._graphs.gradient_paths import input_edges
from .._graphs.graph import Graph
from .._graphs.tensors import size_in_bytes
from .output_links import link_outputs

_MOST_BYTES_COPIED = 4 << 20  # on each call, of the inputs that the graph changes, such as BatchNorm's statistics


class EagerGradients:
    """A build whose backward is looked after.

    Args:
        tell: It is given the reason whenever eager computes a gradient.
    """

    def __init__(self, graph: Graph, run: Callable[..., Any], tell: Callable[[str], None]) -> None:
        self.graph = graph
        self.tell = tell
        self.autocast: dict[str, torch.dtype] = {}
        self._run = run
        self._node_type: Any = None
        self._has_looked = False
        self.input_of_slot: dict[int, int] = {}  # for each gradient that the node gives, the graph's input
        self.slot_of_output: dict[int, int] = {}  # for each output, the gradient that the node takes
        self.views: set[int] = set()  # the outputs that are only views of the node's results
        self._finds_node_at: int | None = None

    def __call__(self, *args: Any) -> Any:
        if not self._has_looked:
            return self._first_call(args)
        if self._finds_node_at is None or _torch.uses_compiled_autograd() or _torch.is_transformed():
            return self._run(*args)
        call = _Call(self, args)
        return self._attach(call, self._run(*args))

    def _first_call(self, args: Sequence[Any]) -> Any:
        """Find AOTAutograd's node, if the backend has made one, and how its gradients map to the graph's."""
        if any(map(_torch.is_fake, args)) or _torch.uses_compiled_autograd() or _torch.is_transformed():
            return self._run(*args)
        call = _Call(self, args)
        edges = input_edges(args)
        since = _torch.next_node_number()
        outputs = self._run(*args)
        nodes = _torch.compiled_nodes([*outputs, *args], since)
        with _first_calls:
            if not self._has_looked:
                for node in {type(node): node for node in nodes}.values():
                    _torch.intercept_backward(node, _backward)
                if len(nodes) == 1 and self.graph.gradient_paths:
                    self._map(nodes[0], edges, outputs)
                self._has_looked = True
        return outputs if self._finds_node_at is None else self._attach(call, outputs)

    def _map(self, node: Any, edges: Mapping[Any, int], outputs: Sequence[Any]) -> None:
        slots = [slot for slot, is_needed in enumerate(node.needs_input_grad) if is_needed]
        inputs = [edges.get(edge) for edge in node.next_functions if edge[0] is not None]
        results = {index: _result_of(node, outputs[index]) for index in self.graph.gradient_paths}
        self.slot_of_output = {index: each.output_nr for index, each in results.items() if each is not None}
        self.views = {index for index, each in results.items() if each is not outputs[index]}
        changes_differentiable_input = not self.graph.mutated.isdisjoint(edges.values())
        if len(slots) != len(inputs) or None in inputs or changes_differentiable_input or not self.slot_of_output:
            return
        self.input_of_slot = dict(zip(slots, inputs, strict=True))  # type: ignore[arg-type]
        devices = [name for name in {"cpu", self.graph.device.type} if torch.amp.is_autocast_available(name)]
        self.autocast = {name: torch.get_autocast_dtype(name) for name in devices if torch.is_autocast_enabled(name)}
        self._node_type = type(node)
        self._finds_node_at = next(iter(self.slot_of_output))

    def _attach(self, call: "_Call", outputs: Any) -> Any:
        assert self._finds_node_at is not None
        node: Any = outputs[self._finds_node_at].grad_fn
        if type(node) is not self._node_type:
            node = _torch.base_of(outputs[self._finds_node_at]).grad_fn
        if type(node) is not self._node_type:  # eager has answered this call
            return outputs
        node.compilehub_call = call
        if len(self.slot_of_output) == 1:
            return outputs
        node.set_materialize_grads(False)
        return link_outputs(self.graph, outputs, call.gradients_between)


_first_calls = threading.Lock()


def _result_of(node: Any, output: torch.Tensor) -> torch.Tensor | None:
    """The node's result that an output is, or is a view of."""
    return next((each for each in (output, _torch.base_of(output)) if each.grad_fn is node), None)


class _Call:
    """What eager needs to run one call again."""

    def __init__(self, build: EagerGradients, args: Sequence[Any]) -> None:
        self.build = build
        self._args = list(args)
        self._obstacle = "it draws random numbers" if build.graph.facts.random else None
        if build.graph.facts.opaque:
            self._obstacle = "it has a custom op, which must run only once"
        changed = build.graph.mutated
        if size_in_bytes(args[index] for index in changed) > _MOST_BYTES_COPIED:
            self._obstacle = "it changes large tensors in place"
        elif not self._obstacle:
            for index in changed:
                self._args[index] = args[index].detach().clone()
        self._versions = _torch.versions_of(self._args)
        if _torch.has_saved_tensor_hooks():  # they are there to free such tensors
            self._args = [
                weakref.ref(a) if torch.is_tensor(a) and a is args[i] else a for i, a in enumerate(self._args)
            ]

    def release(self) -> None:
        self._args = []
        self._obstacle = "its backward has run already, without retain_graph=True"

    def why_not_again(self) -> str | None:
        args = self._arguments()
        if self._obstacle is None and any(value is None for value in args):
            return "a saved-tensor hook has freed one of its inputs"
        if self._obstacle is None and _torch.versions_of(args) != self._versions:
            return "one of its inputs has been changed in place since"
        return self._obstacle

    def _arguments(self) -> list[Any]:
        return [value() if type(value) is weakref.ref else value for value in self._args]

    def _again(self, purpose: str) -> tuple[list[Any], Sequence[Any]]:
        """The inputs and the outputs of the call in eager."""
        graph = self.build.graph
        obstacle = self.why_not_again()
        if obstacle:
            problem = f"{purpose} needs eager to run {graph.frame} again, which it cannot, as {obstacle}"
            raise CompilehubError(f'{problem}; compile that part with backend="eager"')
        self.build.tell(purpose)
        with _as_in_forward(graph.device.type, self.build.autocast):
            # Views, since one input may have been computed from another.
            inputs = [
                value.view_as(value) if getattr(value, "requires_grad", 0) else value for value in self._arguments()
            ]
            for index in graph.mutated:
                inputs[index] = inputs[index].clone()
            return inputs, graph.reference.forward(*inputs)

    def gradients_of_inputs(self, node: Any, gradients: Sequence[Any], purpose: str) -> tuple[Any, ...]:
        """What the node's backward is to return, by eager."""
        inputs, outputs = self._again(purpose)
        results = {}
        for index, slot in self.build.slot_of_output.items():
            if gradients[slot] is not None:
                results[slot] = _torch.base_of(outputs[index]) if index in self.build.views else outputs[index]
        wanted = self.build.input_of_slot
        found = _gradients(
            list(results.values()), [inputs[i] for i in wanted.values()], [gradients[s] for s in results]
        )
        by_slot = dict(zip(wanted, found, strict=True))
        return tuple(map(by_slot.get, range(len(node.needs_input_grad))))

    def gradients_between(self, source: int, gradient: torch.Tensor, targets: Sequence[int]) -> Sequence[Any]:
        """What the gradient of one output gives each of some others."""
        _, outputs = self._again("a gradient from one output to another")
        return _gradients([outputs[source]], [outputs[index] for index in targets], [gradient])


def _gradients(outputs: list[torch.Tensor], inputs: list[torch.Tensor], given: list[Any]) -> Sequence[Any]:
    return torch.autograd.grad(outputs, inputs, given, create_graph=torch.is_grad_enabled(), allow_unused=True)


@contextlib.contextmanager
def _as_in_forward(device_type: str, autocast: Mapping[str, torch.dtype]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.callback(_torch.thread_modes(device_type))
        stack.enter_context(_torch.no_saved_tensor_hooks())
        for name, dtype in autocast.items():
            stack.enter_context(torch.autocast(name, dtype, cache_enabled=False))
        torch.set_grad_enabled(True)
        yield


def _backward(node: Any, gradients: list[Any], compiled: Callable[[list[Any]], tuple[Any, ...]]) -> tuple[Any, ...]:
    call: _Call | None = getattr(node, "compilehub_call", None)
    if call is None:
        return compiled(gradients)
    slots = call.build.slot_of_output
    unused = [index for index, slot in slots.items() if gradients[slot] is None]
    try:
        if len(unused) == len(slots):
            return (None,) * len(node.needs_input_grad)
        if torch.is_grad_enabled() and call.why_not_again() is None:
            return call.gradients_of_inputs(node, gradients, "a gradient that can be differentiated")
        if unused:
            return _with_unused_outputs(call, node, gradients, unused, compiled)
        if not _torch.keeps_graph():
            call.release()  # before the backward, which frees each input after its last use
        return compiled(gradients)
    finally:
        if not _torch.keeps_graph():
            call.release()


def _with_unused_outputs(
    call: _Call, node: Any, gradients: list[Any], unused: list[int], compiled: Callable[[list[Any]], tuple[Any, ...]]
) -> tuple[Any, ...]:
    """The compiled backward, given zeros for the outputs that have no gradient."""
    build = call.build
    paths = build.graph.gradient_paths
    used = [paths[index] for index in build.slot_of_output if index not in unused]
    reached = frozenset().union(*(path.inputs for path in used))
    nodes_used = frozenset().union(*(path.nonlinear_nodes for path in used))
    at_risk = reached & frozenset().union(*(paths[i].inputs for i in unused if paths[i].nonlinear_nodes - nodes_used))

    given = list(gradients) if at_risk else []
    for index in unused:
        gradients[build.slot_of_output[index]] = _torch.zero_gradient(node, build.slot_of_output[index])
    found = list(compiled(gradients))
    for slot, index in build.input_of_slot.items():
        if index not in reached:
            found[slot] = None

    sums = [
        found[slot].sum() for slot, index in build.input_of_slot.items() if index in at_risk and found[slot] is not None
    ]
    if not sums or not torch.stack([each.to(sums[0].device) for each in sums]).isnan().any():
        return tuple(found)
    if call.why_not_again() and "float16" in build.graph.facts.dtypes:  # a loss scaler counts on seeing overflows
        return tuple(found)
    return call.gradients_of_inputs(node, given, "a NaN gradient that may come from an unused output")
