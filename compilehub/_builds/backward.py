"""Giving eager's gradients where a compiled graph, which is one node to autograd, would give others or none.

- An input that only unused outputs depend on gets None, and their zeros spread no NaN.
- A gradient of a gradient works.
- The gradient of one output reaches another that it was computed from.
- Outputs of separate branches can each have a backward of their own.

The compiled backward runs whenever it can. For the rest, eager runs the forward again, from the call's inputs.
"""

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NoReturn

import torch
from torch.fx import GraphModule

from .. import _torch
from .._errors import CompilehubError, is_out_of_memory
from .._graphs import fx
from .._graphs.gradient_paths import Edge, input_edges, next_edges
from .._graphs.graph import Graph
from .._graphs.second_order import differentiable_twice
from .._verify.compare import is_close
from .output_links import link_outputs
from .rerun import CannotRerun, Rerun
from .saved_inputs import SavedInputs

Backward = Callable[[list[Any]], tuple[Any, ...]]
_SECOND_ORDER = "a gradient that can be differentiated"
_first_calls = threading.Lock()


class EagerGradients:
    """A wrapper of a build that intercepts its backward, and has eager compute the gradients that it cannot.

    Args:
        on_eager_gradient: Called with the reason whenever eager computes a gradient.
    """

    def __init__(self, graph: Graph, run: Callable[..., Any], on_eager_gradient: Callable[[str], None]) -> None:
        self._graph = graph
        self._on_eager_gradient = on_eager_gradient
        self._autocast: dict[str, torch.dtype | None] = {}
        self._run = run
        self._saved_inputs = SavedInputs(graph)
        self._node_type: Any = None
        self._is_inspected = False  # a call has shown what autograd node the build makes
        self._input_of_slot: dict[int, int] = {}  # for each gradient that the node gives, the graph's input
        self._slot_of_output: dict[int, int] = {}  # for each output, the gradient that the node takes
        self._slots_without_output: list[int] = []
        self._views: set[int] = set()  # the outputs that are only views of the node's results
        self._output_count = 0  # without the inputs that it changes
        self._output_with_node: int | None = None  # one that leads to the node; None if the slots cannot be mapped
        self._harmless_unused: set[tuple[int, ...]] = set()  # sets of outputs whose zeros were seen to add nothing

    def __call__(self, *args: Any) -> Any:
        if not self._is_inspected:
            return self._first_call(args)
        if self._output_with_node is None or _torch.uses_compiled_autograd() or _torch.is_transformed():
            return self._run(*args)
        call = Rerun(self._graph, args)
        try:
            outputs = self._run(*args)
        except Exception as error:
            if not (isinstance(error, _torch.CONTROL_FLOW) or is_out_of_memory(error)):
                call.change_as_eager(args)
            raise
        return self._attach(call, args, outputs)

    def _first_call(self, args: Sequence[Any]) -> Any:
        """Find AOTAutograd's node, if the backend has made one, and how its gradients map to the graph's."""
        if any(map(_torch.is_fake, args)) or _torch.uses_compiled_autograd() or _torch.is_transformed():
            return self._run(*args)
        call = Rerun(self._graph, args)
        edges = input_edges(args)
        since = _torch.next_node_number()
        outputs = self._run(*args)
        nodes = _torch.compiled_nodes([*outputs, *args], since)
        with _first_calls:
            if not self._is_inspected:
                for node in {type(node): node for node in nodes}.values():
                    _torch.intercept_backward(node, _backward)
                if len(nodes) == 1 and self._graph.gradient_paths:
                    self._map_slots(nodes[0], edges, self._with_changed(outputs, args))
                self._is_inspected = True
        return outputs if self._output_with_node is None else self._attach(call, args, outputs)

    def _with_changed(self, outputs: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        return [*outputs, *(args[index] for index in self._graph.changed)] if self._graph.changed else outputs

    def _map_slots(self, node: Any, edges: Mapping[Any, int], results: Sequence[Any]) -> None:
        """Work out which of the node's gradients belongs to which input and output of the graph."""
        slots = [slot for slot, is_needed in enumerate(node.needs_input_grad) if is_needed]
        inputs = [edges.get(edge) for edge in next_edges(node)]
        self._output_count = len(results) - len(self._graph.changed)
        for index in self._graph.gradient_paths:
            source, slot = self._edge_behind(results, index, type(node))
            if source is node:
                self._slot_of_output[index] = slot
                if index < self._output_count and results[index].grad_fn is not node:
                    self._views.add(index)
        # Inputs that share memory are one to AOTAutograd, so it has fewer results than there are changed inputs.
        has_each_change = all(index in self._slot_of_output for index in range(self._output_count, len(results)))
        if len(slots) != len(inputs) or None in inputs or not has_each_change or not self._slot_of_output:
            return
        self._input_of_slot = dict(zip(slots, inputs, strict=True))  # type: ignore[arg-type]
        devices = [name for name in {"cpu", self._graph.device.type} if torch.amp.is_autocast_available(name)]
        for name in devices:
            self._autocast[name] = torch.get_autocast_dtype(name) if torch.is_autocast_enabled(name) else None
        slots_to_fill = {*_torch.slots_of_changed_inputs(node), *self._slots_of_repeats(results)}
        self._slots_without_output = sorted(slots_to_fill - set(self._slot_of_output.values()))
        self._node_type = type(node)
        self._output_with_node = next(iter(self._slot_of_output))

    def _slots_of_repeats(self, results: Sequence[Any]) -> list[int]:
        """The slots of a tensor that is returned several times. Its gradient comes to the last one alone."""
        direct = [index for index in self._slot_of_output if index < self._output_count and index not in self._views]
        last_index = {id(results[index]): index for index in direct}
        return [self._slot_of_output[index] - (last_index[id(results[index])] - index) for index in direct]

    def _edge_behind(self, results: Sequence[Any], index: int, node_type: Any) -> Edge:
        """The edge of the node's result that an output is or is a view of, or that was copied into an input."""
        tensor = results[index]
        if index >= self._output_count:
            return next(reversed(next_edges(_torch.base_of(tensor).grad_fn)), (None, 0))
        if type(tensor.grad_fn) is not node_type:
            tensor = _torch.base_of(tensor)
        return tensor.grad_fn, tensor.output_nr

    def _attach(self, call: Rerun, args: Sequence[Any], outputs: Any) -> Any:
        """Give this call's autograd node what `backward` needs. Returns the outputs, linked to each other."""
        assert self._output_with_node is not None
        results = self._with_changed(outputs, args)
        node, _ = self._edge_behind(results, self._output_with_node, self._node_type)
        if type(node) is not self._node_type or hasattr(node, "compilehub_call"):  # eager has answered this call
            return outputs
        node.compilehub_call = self, call
        node.set_materialize_grads(False)  # even an only output may feed an unused one of the next graph
        if not call.saves_through_hooks:
            self._saved_inputs.protect(node, args)
        linked = link_outputs(self._graph, results, functools.partial(self._gradients_between, call))
        call.keep_outputs(results)
        call.observe(linked)
        return tuple(linked[: self._output_count]) if self._graph.changed else linked

    def _rerun(self, call: Rerun, purpose: str, needed: list[int], has_effects: bool) -> tuple[list[Any], Any]:
        module = self._differentiable_twice if torch.is_grad_enabled() else self._graph.reference
        if module is None:
            raise CannotRerun("the backward of an autograd.Function in it may switch gradients off")
        inputs_and_outputs = call.run(module, list(self._input_of_slot.values()), self._autocast, needed, has_effects)
        self._on_eager_gradient(purpose)
        return inputs_and_outputs

    def _refuse(self, purpose: str, obstacle: object) -> NoReturn:
        problem = f"{purpose} needs eager to run {self._graph.frame} again, which it cannot, as {obstacle}"
        raise CompilehubError(f'{problem}; compile that part with backend="eager"') from None

    def _gradients_between(self, call: Rerun, source: int, gradient: Any, targets: Sequence[int]) -> Sequence[Any]:
        """What the gradient of one output gives each of some others."""
        purpose = "a gradient from one output to another (for retain_grad, a hook or autograd.grad)"
        try:
            _, outputs = self._rerun(call, purpose, [source], has_effects=False)
        except CannotRerun as obstacle:
            self._refuse(purpose, obstacle)
        return _gradients([outputs[source]], [outputs[index] for index in targets], [gradient])

    def backward(self, call: Rerun, node: Any, gradients: list[Any], compiled: Backward) -> tuple[Any, ...]:
        """What the node's backward is to return."""
        used = self._used(gradients)
        for slot in self._slots_without_output:  # such as that of a weight which the graph changes without gradients
            if gradients[slot] is None:
                gradients[slot] = _torch.zero_gradient(node, slot)
        try:
            return self._input_gradients(call, node, gradients, compiled)
        finally:
            if not _torch.keeps_graph():
                call.spent.update(dict.fromkeys(used, self._inputs_asked_for(node, used)))
                if self._graph.facts.random or not any(self._is_unspent(call, [each]) for each in self._slot_of_output):
                    call.release()

    def _used(self, gradients: Sequence[Any]) -> list[int]:
        return [index for index, slot in self._slot_of_output.items() if gradients[slot] is not None]

    def _is_unspent(self, call: Rerun, outputs: Sequence[int]) -> bool:
        """Whether the backward of these outputs needs nothing that, in eager, an earlier one would have freed."""
        paths = self._graph.gradient_paths
        for index, (earlier, asked) in itertools.product(outputs, call.spent.items()):
            shares_nodes = not paths[index].nonlinear_nodes.isdisjoint(paths[earlier].nonlinear_nodes)
            # A backward runs, and so frees, only the nodes that lead to an input that it asks for.
            if index == earlier or (shares_nodes and not paths[index].inputs.isdisjoint(asked)):
                return False
        return True

    def _inputs_asked_for(self, node: Any, used: Sequence[int]) -> Collection[int]:
        """The inputs whose gradients the running backward wants, as by `inputs=`. It matters for unused outputs."""
        if len(used) == len(self._slot_of_output):
            return self._input_of_slot.values()
        return {index for index, following in self._nodes_of_inputs(node) if _torch.is_reached_by_backward(following)}

    def _nodes_of_inputs(self, node: Any) -> list[tuple[int, Any]]:
        """Each differentiable input's position, with the autograd node that its gradient goes to."""
        following = [each for each, _ in node.next_functions if each is not None]
        return list(zip(self._input_of_slot.values(), following, strict=True))

    def _input_gradients(self, call: Rerun, node: Any, gradients: list[Any], compiled: Backward) -> tuple[Any, ...]:
        unused = [index for index, slot in self._slot_of_output.items() if gradients[slot] is None]
        if unused:
            self._shield_unreached(node, unused)
        if len(unused) == len(self._slot_of_output):
            return (None,) * len(node.needs_input_grad)
        if self._graph.saved_outputs and not self._graph.saved_outputs.isdisjoint(call.changed_outputs()):
            with contextlib.suppress(CannotRerun):  # eager raises, if its backward comes to read that output
                return self._in_eager(call, node, gradients, "a saved output that has been changed in place")
        if torch.is_grad_enabled():
            try:
                return self._in_eager(call, node, gradients, _SECOND_ORDER)
            except CannotRerun as obstacle:
                refuse = functools.partial(self._refuse, _SECOND_ORDER, str(obstacle))
            sources = [each for each in (*call.arguments(), *gradients) if getattr(each, "requires_grad", False)]
            with torch.no_grad():
                found = self._input_gradients(call, node, gradients, compiled)
            return tuple(each if each is None else _FirstOrder.apply(refuse, each, *sources) for each in found)
        if any(_torch.is_batched(each) for each in gradients if each is not None):
            with contextlib.suppress(CannotRerun):  # a generated kernel cannot read such a tensor
                return self._in_eager(call, node, gradients, "a batch of gradients")
        if unused:
            return self._with_unused_outputs(call, node, gradients, unused, compiled)
        if not _torch.keeps_graph():
            call.release()  # before the backward, which frees each input after its last use
        return compiled(gradients)

    @functools.cached_property
    def _differentiable_twice(self) -> GraphModule | None:
        return differentiable_twice(self._graph.reference)

    @functools.cached_property
    def _has_hook(self) -> bool:
        names = {_torch.operator_name(node.target) for node in fx.all_nodes(self._graph.reference)}
        return ("higher_order", "register_hook") in names

    def _in_eager(
        self, call: Rerun, node: Any, gradients: Sequence[Any], purpose: str, has_effects: bool = True
    ) -> tuple[Any, ...]:
        inputs, outputs = self._rerun(call, purpose, self._used(gradients), has_effects)
        by_slot = dict(zip(self._input_of_slot, self._eager_gradients(inputs, outputs, gradients), strict=True))
        return tuple(map(by_slot.get, range(len(node.needs_input_grad))))

    def _eager_gradients(
        self, inputs: Sequence[Any], outputs: Sequence[Any], gradients: Sequence[Any]
    ) -> Sequence[Any]:
        """The inputs' gradients in a run of eager, given those of the node's results."""
        results = {}
        for index in self._used(gradients):
            is_view = index in self._views
            results[self._slot_of_output[index]] = _torch.base_of(outputs[index]) if is_view else outputs[index]
        wanted = [inputs[index] for index in self._input_of_slot.values()]
        return _gradients(list(results.values()), wanted, [gradients[slot] for slot in results])

    def _reached(self, unused: Sequence[int]) -> frozenset[int]:
        """The inputs that the other outputs depend on."""
        paths = self._graph.gradient_paths
        return frozenset().union(*(paths[index].inputs for index in self._slot_of_output if index not in unused))

    def _shield_unreached(self, node: Any, unused: Sequence[int]) -> None:
        """Autograd goes on to the inputs that get no gradient, whose hooks eager would not call."""
        reached = self._reached(unused)
        unreached = [following for index, following in self._nodes_of_inputs(node) if index not in reached]
        _torch.skip_hooks_without_gradient(unreached)

    def _with_unused_outputs(
        self, call: Rerun, node: Any, gradients: list[Any], unused: list[int], compiled: Backward
    ) -> tuple[Any, ...]:
        """The compiled backward, given zeros for the outputs that have no gradient."""
        paths = self._graph.gradient_paths
        used = self._used(gradients)
        if not (call.saves_through_hooks or _torch.can_unpack(node)) and self._is_unspent(call, used):
            with contextlib.suppress(CannotRerun):  # then torch says what has become of its saved tensors
                return self._in_eager(call, node, gradients, "a backward after another output's was run or spoilt")
        if self._skips_users_backward(used, unused):
            purpose = "an unused output that has a hook or a backward of yours"
            try:
                return self._in_eager(call, node, gradients, purpose)
            except CannotRerun as obstacle:
                if not self._are_zeros_harmless(call, node, gradients, unused):
                    self._refuse(purpose, obstacle)

        reached = self._reached(unused)
        nodes_used = frozenset().union(*(paths[index].nonlinear_nodes for index in used))
        at_risk = frozenset().union(*(paths[i].inputs for i in unused if paths[i].nonlinear_nodes - nodes_used))
        given = list(gradients) if at_risk & reached else []
        gradients[:] = self._with_zeros(node, gradients)
        found = list(compiled(gradients))
        slots = {index: slot for slot, index in self._input_of_slot.items()}
        for index in slots.keys() - reached:
            found[slots[index]] = None

        if _torch.is_capturing() or not _may_have_nan([found[slots[index]] for index in slots.keys() & at_risk]):
            return tuple(found)
        purpose = "a NaN gradient that may come from an unused output"
        try:
            return self._in_eager(call, node, given, purpose, has_effects=False)
        except CannotRerun as obstacle:
            # Loops that skip a bad batch, and loss scalers, count on seeing the NaN that eager has too.
            safe = [found[slots[index]] for index in slots.keys() - at_risk]
            is_eagers_too = _may_have_nan([*(each * 0 for each in given if each is not None), *safe])  # inf counts
            if is_eagers_too or any(map(call.gave_non_finite, used)) or "float16" in self._graph.facts.dtypes:
                return tuple(found)
            self._refuse(purpose, obstacle)

    def _with_zeros(self, node: Any, gradients: Sequence[Any]) -> list[Any]:
        filled = list(gradients)
        for slot in self._slot_of_output.values():
            if filled[slot] is None:
                filled[slot] = _torch.zero_gradient(node, slot)
        return filled

    def _skips_users_backward(self, used: Sequence[int], unused: Sequence[int]) -> bool:
        """Whether eager may skip a hook or an `autograd.Function`, whose run on zeros could be noticed."""
        paths = self._graph.gradient_paths
        run = frozenset().union(*(paths[index].function_nodes for index in used))
        skipping = [index for index in unused if self._has_hook or paths[index].function_nodes - run]
        reached = self._reached(unused)
        return any(self._graph.mutated_in_backward or paths[index].inputs & reached for index in skipping)

    def _are_zeros_harmless(self, call: Rerun, node: Any, gradients: Sequence[Any], unused: Sequence[int]) -> bool:
        """Whether zeros for the unused outputs change none of eager's gradients, in a call with other draws."""
        if tuple(unused) in self._harmless_unused:
            return True
        if self._graph.mutated_in_backward:
            return False
        try:
            without, with_zeros = (
                self._eager_gradients(
                    *call.run_with_other_draws(list(self._input_of_slot.values()), self._autocast), each
                )
                for each in (gradients, self._with_zeros(node, gradients))
            )
        except CannotRerun:
            return False
        for want, got in zip(without, with_zeros, strict=True):
            if want is not None and not is_close(torch.where(got.isnan(), want, got), want):  # a NaN is noticed later
                return False
        self._harmless_unused.add(tuple(unused))
        return True


def _gradients(outputs: list[torch.Tensor], inputs: list[torch.Tensor], given: list[Any]) -> Sequence[Any]:
    return torch.autograd.grad(outputs, inputs, given, create_graph=torch.is_grad_enabled(), allow_unused=True)


def _may_have_nan(gradients: Sequence[Any]) -> bool:
    sums = [gradient.sum() for gradient in gradients if gradient is not None]
    if any(map(_torch.is_batched, sums)):  # their values cannot be read
        return True
    return bool(sums and torch.stack([each.to(sums[0].device) for each in sums]).isnan().any())


def _backward(node: Any, gradients: list[Any], compiled: Backward) -> tuple[Any, ...]:
    if not hasattr(node, "compilehub_call"):
        return compiled(gradients)
    build, call = node.compilehub_call
    return build.backward(call, node, gradients, compiled)  # type: ignore[no-any-return]


class _FirstOrder(torch.autograd.Function):
    """A gradient that depends on `sources`, and raises if it is differentiated."""

    @staticmethod
    def forward(ctx: Any, refuse: Callable[[], NoReturn], gradient: torch.Tensor, *sources: Any) -> torch.Tensor:
        ctx.refuse = refuse
        return gradient.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        ctx.refuse()
