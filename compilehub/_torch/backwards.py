"""Reaching the one autograd node that AOTAutograd makes for a compiled graph, and the backward that is under way."""

import contextlib
import functools
import sys
import traceback
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch._dynamo import compiled_autograd, config
from torch._functorch import pyfunctorch
from torch.autograd.graph import _engine_run_backward

Gradients = list[torch.Tensor | None]
CompiledBackward = Callable[[Gradients], tuple[Any, ...]]  # it may empty the list

next_node_number = torch.autograd._get_sequence_nr
outside_transforms = pyfunctorch.temporarily_clear_interpreter_stack
keeps_graph = torch._C._autograd._get_current_graph_task_keep_graph


def is_batched(tensor: torch.Tensor) -> bool:
    """Whether the tensor stands for a batch of them, as under `is_grads_batched` or `vmap`."""
    return torch._C._functorch.is_legacy_batchedtensor(tensor) or torch._C._functorch.is_batchedtensor(tensor)


def is_reached_by_backward(node: Any) -> bool:
    """Whether the backward that is under way goes on to this node."""
    try:
        return torch._C._will_engine_execute_node(node)
    except RuntimeError:  # it is a leaf that `autograd.grad` was asked for
        return True


def uses_compiled_autograd() -> bool:
    return bool(config.compiled_autograd or compiled_autograd.compiled_autograd_enabled)


def compiled_nodes(values: Iterable[Any], since: int) -> list[Any]:
    """AOTAutograd's nodes behind these values, of those that were made since `next_node_number` was `since`."""
    pending = [getattr(value, "grad_fn", None) for value in values]
    seen = set()
    while pending:
        node = pending.pop()
        if node is not None and node not in seen and node._sequence_nr() >= since and not hasattr(node, "variable"):
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
    return [node for node in seen if hasattr(getattr(node, "_forward_cls", None), "_aot_id")]


def intercept_backward(node: Any, handle: Callable[[Any, Gradients, CompiledBackward], tuple[Any, ...]]) -> None:
    """Have `handle(node, gradients, compiled)` stand for the backward of each node of this one's graph.

    `compiled` is torch's backward, which here allows `retain_graph` although it may overwrite its saved tensors:
    https://github.com/pytorch/pytorch/issues/129496
    """
    function = node._forward_cls
    original = function.backward
    is_boxed = getattr(function, "boxed_grads_call", False)

    donated: list[int] = []

    def backward(node: Any, *arguments: Any) -> Any:
        def compiled(gradients: Gradients) -> Any:
            given = [gradients] if is_boxed else gradients
            if keeps_graph() and function.compiled_bw and function.metadata.bw_donated_idxs:
                donated[:] = function.metadata.bw_donated_idxs
                function.metadata.bw_donated_idxs = []  # from now on it serves only for torch's check
            return original(_WithCopies(node, donated) if donated and keeps_graph() else node, *given)

        return handle(node, arguments[0] if is_boxed else list(arguments), compiled)

    function.backward = staticmethod(torch.compiler.disable(backward))  # it may run inside a compiled function


class _WithCopies:
    """A node that hands out copies of the saved tensors that its backward may overwrite."""

    def __init__(self, node: Any, donated: list[int]) -> None:
        self._node = node
        function = node._forward_cls
        saved = all_saved_tensors(node)
        checked = len(node._raw_saved_tensors)
        for index in donated:
            position = index - function.num_symints_saved_for_bw
            saved[position] = _with_own_storage(saved[position])
        self.saved_tensors = tuple(saved[:checked])
        self._tensors_no_vc_check = saved[checked:]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._node, name)


def all_saved_tensors(node: Any) -> list[Any]:
    """What AOTAutograd's node has saved: first those tensors whose version is checked, and then the others."""
    return [*node.saved_tensors, *getattr(node, "_tensors_no_vc_check", ())]


def copy_saved_tensors(node: Any, places: Iterable[int]) -> None:
    """Have the node keep copies of the tensors at these places of `all_saved_tensors`."""
    checked = node._raw_saved_tensors
    for place in places:
        if place < len(checked):
            checked[place].register_hooks(_with_own_storage, lambda copy: copy)
        else:
            others = node._tensors_no_vc_check
            others[place - len(checked)] = _with_own_storage(others[place - len(checked)].detach())


def saved_by(node: Any, *, with_results: bool) -> list[torch.Tensor]:
    """The tensors that a node of eager's has saved, as far as they can still be read."""
    found: list[Any] = []
    for name in _names_of_saved(type(node), with_results):  # type: ignore[arg-type]
        with contextlib.suppress(RuntimeError):
            value = getattr(node, name)
            found += value if isinstance(value, tuple) else [value]
    return list(filter(torch.is_tensor, found))


@functools.lru_cache(maxsize=1024)
def _names_of_saved(kind: type, with_results: bool) -> list[str]:
    names = [name.removeprefix("_raw") for name in dir(kind) if name.startswith("_raw_saved_")]
    names = [name for name in names if with_results or "result" not in name]
    return ["saved_tensors" if name == "_saved_tensors" and not hasattr(kind, name) else name for name in names]


def replays_graphs(tensors: Iterable[torch.Tensor]) -> bool:
    """Whether inductor records graphs on one of these tensors' devices. A saved tensor must then keep its address."""
    trees = sys.modules.get("torch._inductor.cudagraph_trees")
    indices = {tensor.device.index for tensor in tensors if tensor.is_cuda}
    return trees is not None and any(trees.get_manager(index, create_if_none_exists=False) for index in indices)


def _with_own_storage(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_contiguous() and 1 not in tensor.shape:
        return tensor.detach().clone()
    return tensor.new_empty(0).set_(
        tensor.untyped_storage().clone(), tensor.storage_offset(), tensor.shape, tensor.stride()
    )


def can_unpack(node: Any) -> bool:
    """Whether the node's saved tensors are still there, and unchanged."""
    try:
        return node.saved_tensors is not None
    except RuntimeError:
        return False


def count_results(node: Any) -> int:
    return len(node._input_metadata)


def slots_of_changed_inputs(node: Any) -> list[int]:
    """Those of the node's results that are the new values of inputs which require gradients."""
    metadata = node._forward_cls.metadata
    changed = enumerate(metadata.mutated_inp_runtime_indices)
    return [slot for slot, index in changed if metadata.input_info[index].requires_grad]


def zero_gradient(node: Any, slot: int) -> torch.Tensor:
    """Zeros for one of the node's results."""
    wanted = node._input_metadata[slot]
    return torch.zeros(wanted.shape, dtype=wanted.dtype, device=wanted.device)


def gradient_hooks_of(tensor: Any) -> dict[int, Any]:
    """The dict that `register_hook` will add to, which outlives the tensor. This makes no handle."""
    if tensor._backward_hooks is not None:
        return tensor._backward_hooks  # type: ignore[no-any-return]
    hooks: dict[int, Any] = OrderedDict()
    tensor._backward_hooks = hooks
    tensor.grad_fn._register_hook_dict(tensor)
    return hooks


def skip_hooks_without_gradient(nodes: Iterable[Any]) -> None:
    """Keep the hooks of the leaves behind these nodes from being called in a backward that brings them None."""
    pending = list(nodes)
    seen = set(pending)
    while pending:
        node = pending.pop()
        earlier = {each for each, _ in node.next_functions if each is not None} - seen
        seen |= earlier
        pending += earlier
        leaf = getattr(node, "variable", None)
        if leaf is not None and (leaf._backward_hooks or leaf._post_accumulate_grad_hooks):
            _wrap_hooks(leaf)


def _wrap_hooks(leaf: Any) -> None:
    notes = [hook for hook in (leaf._backward_hooks or {}).values() if isinstance(hook, _GradientNote)]
    note = notes[0] if notes else _GradientNote()
    if not notes:
        leaf.register_hook(note)
    for hooks in (leaf._backward_hooks, leaf._post_accumulate_grad_hooks or {}):
        for key, hook in hooks.items():
            if hook is not note and getattr(hook, "func", None) != note.call:
                hooks[key] = functools.partial(note.call, hook, leaf_is_given=hooks is not leaf._backward_hooks)


class _GradientNote:
    """A hook that notes whether a leaf has been brought a gradient."""

    has_gradient = True

    def __call__(self, gradient: Any) -> None:
        self.has_gradient = gradient is not None

    def call(self, hook: Callable[[Any], Any], given: Any, leaf_is_given: bool) -> Any:
        has_gradient = self.has_gradient if leaf_is_given else given is not None
        return hook(given) if has_gradient else None


def inputs_of_running_backwards() -> Iterator[Any]:
    """What each backward under way, in any thread, was given as its `inputs`. A device's nodes run in another."""
    for top in sys._current_frames().values():
        for frame, _ in traceback.walk_stack(top):
            if frame.f_code is _engine_run_backward.__code__:
                yield from frame.f_locals["args"][3] or ()
