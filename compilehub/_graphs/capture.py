"""Reading what a backend and the trial need to know from the graph that Dynamo traced."""

import inspect
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .. import _torch
from .._catalog import spmd
from .._catalog.plan import Facts
from .._util.device import Device, as_device
from . import fx
from .gradient_paths import GradientPath, gradient_paths, input_edges, links_between, saved_storages
from .graph import Graph
from .tensors import describe_tensors, name_of_dtype, storage_key

_TORCH_NAMESPACES = {"aten", "prims", "prim", "quantized", "quantized_decomposed", "mkldnn", "onednn", "profiler"}
_COLLECTIVE_NAMESPACES = {"c10d", "_c10d_functional", "_c10d_functional_autograd", "c10d_functional", "_dtensor"}
_TORCH_MODULES = {"torch", "_operator", "operator", "math", "builtins"}
# Higher-order ops that do nothing but run subgraphs, which we can read. flex_attention is left out on purpose: eager's
# makes every score and ignores a mask's block lists, so it is no reference.
_TRANSPARENT = {
    *("cond", "while_loop", "scan", "associative_scan", "map_impl", "invoke_subgraph"),
    *("wrap", "wrap_with_autocast", "wrap_with_set_grad_enabled", "hints_wrapper", "autograd_function_apply"),
    *("tag_activation_checkpoint", "wrap_activation_checkpoint"),
}
_USERS_BACKWARDS = {("higher_order", "autograd_function_apply"), ("higher_order", "register_hook")}
_UNMASKED = (
    "Eager cannot take over: it reads only a BlockMask's mask_mod, and this flex_attention has none, so its attention "
    "would be unmasked. Give the mask a mask_mod, or mend the backend."
)


@dataclass
class _Effects:
    """What a graph does besides computing its outputs."""

    mutated: set[int] = field(default_factory=set)
    mutated_in_forward: frozenset[int] = frozenset()
    mutated_in_backward: frozenset[int] = frozenset()
    held: tuple[str, ...] = ()  # the graph's own tensors that it changes
    random: bool = False
    gradient_paths: dict[int, GradientPath] = field(default_factory=dict)
    links: dict[int, list[int]] = field(default_factory=dict)
    changed: tuple[int, ...] = ()
    unsaved: tuple[int, ...] = ()
    saved_outputs: frozenset[int] = frozenset()  # the outputs that eager saves for its backward
    are_known: bool = False  # a run on fake tensors has shown them all


def frame_name(code: CodeType | None) -> str:
    """A frame of the call under way, as the report names it: the function, its file and its line."""
    if code is None:
        return "graph"
    wrapped = _wrapped_by_torch(code)
    if wrapped:
        return wrapped
    name = getattr(code, "co_qualname", code.co_name).replace("<locals>.", "")
    if Path(code.co_filename).is_relative_to(Path(__file__).parents[1]):  # our stand-in for a skipped frame
        return name
    return f"{name} ({os.path.basename(code.co_filename)}:{code.co_firstlineno})"


def function_name(code: CodeType) -> str:
    """The function of a frame of the call under way, as a message names it."""
    return _wrapped_by_torch(code) or code.co_name


def _wrapped_by_torch(code: CodeType) -> str | None:
    """The name of what was compiled, if `code` is the stand-in that torch puts around a callable that Dynamo skips."""
    if not Path(code.co_filename).is_relative_to(Path(torch.__file__).parent):
        return None
    function = _torch.wrapper_being_called().function
    if getattr(function, "__code__", None) is not code or not hasattr(function, "__wrapped__"):
        return None
    target = inspect.unwrap(function)
    if isinstance(target, torch.nn.Module):
        target = target.forward
    return getattr(target, "__qualname__", type(target).__qualname__).replace("<locals>.", "")


def capture(module: GraphModule, example_inputs: Sequence[Any]) -> Graph:
    """The record of the graph that Dynamo has just traced."""
    nodes, inputs = list(fx.all_nodes(module)), fx.placeholders(module)
    examples = [
        given if fx.example(n) is None else fx.example(n) for n, given in zip(inputs, example_inputs, strict=True)
    ]
    floats = {i: value for i, value in enumerate(map(_torch.wrapped_float, inputs)) if value is not None}
    float_nodes = {inputs[index] for index in floats}
    values = [fx.example(node) for node in nodes if node not in float_nodes]
    values += [value for index, value in enumerate(examples) if index not in floats]
    tensors = [leaf for leaf in _torch.leaves(values) if isinstance(leaf, torch.Tensor)]
    outputs = [fx.example(node) for node in _torch.leaves(module.graph.output_node().args)]

    accelerators = list(dict.fromkeys(t.device for t in tensors if t.device.type not in ("cpu", "meta")))
    only_meta = bool(tensors) and all(tensor.is_meta for tensor in tensors)
    device = as_device(accelerators[0] if accelerators else "meta" if only_meta else "cpu")
    collectives = any(map(is_collective, nodes)) or any(_is_distributed(type(value)) for value in values)
    foreign = [node for node in nodes if _is_foreign(node) and not is_collective(node)]
    readable = all(_torch.is_plain_example(v) or isinstance(v, torch.SymInt | int | float) for v in examples)

    effects = _Effects()
    if readable and not collectives and all(_is_custom_operator(node.target) for node in foreign):
        effects = _observe(module, examples, floats, device)
    opaque = bool(foreign or effects.held) or not (effects.are_known or collectives)
    if not effects.are_known:  # Dynamo's own pass saw what ours cannot, but it counts an offset as a change
        effects.mutated |= {i for i, value in enumerate(examples) if _torch.is_fake(value) and _torch.version(value)}

    missing = [str(node.target) for node in foreign if _lacks_kernel(node, device)]
    if opaque and accelerators and _torch.lacks_kernel(torch.ops.aten.add.out, device.type):
        missing.append("aten.add")  # such a graph cannot be tried, and a device without this op runs nothing

    dynamic_dims = {
        index: tuple(dim for dim, size in enumerate(value.shape) if varies(size))
        for index, value in enumerate(examples)
        if _torch.is_plain_example(value) and any(map(varies, (*value.shape, *value.stride(), value.storage_offset())))
    }
    symbols = tuple(index for index, value in enumerate(examples) if isinstance(value, torch.SymInt))
    weights = [i for i, n in enumerate(inputs) if _torch.is_weight(n) or isinstance(examples[i], torch.nn.Parameter)]
    excluded = {*weights, *floats}
    data = [value for i, value in enumerate(examples) if torch.is_tensor(value) and i not in excluded]
    weights = [index for index in weights if index not in effects.mutated and index not in dynamic_dims]
    facts = Facts(
        platform=str(device),
        dtypes=frozenset(real_type(t.dtype) for t in tensors if t.is_floating_point() or t.is_complex()),
        needs_grad=any(getattr(value, "grad_fn", None) for value in outputs),  # a view of a weight has none in no_grad
        dynamic=bool(symbols or dynamic_dims),
        mutates=bool(effects.mutated),
        random=effects.random,
        opaque=opaque,
        collectives=collectives,
        sharded=spmd.covers(device),
        several_devices=len(accelerators) > 1,
        has_weights=bool(weights),
    )
    given = {storage_key(value) for value in examples if isinstance(value, torch.Tensor)}
    made = [_bytes(tensor) for key, tensor in {storage_key(t): t for t in tensors}.items() if key not in given]
    return Graph(
        module=fx.without_trace(module),
        frame=frame_name(_torch.code_being_traced()),
        recompile_reason=_torch.why_traced_again(),
        inputs=describe_tensors(data),
        device=device,
        facts=facts,
        mutated=frozenset(effects.mutated),
        mutated_in_forward=effects.mutated_in_forward,
        mutated_in_backward=effects.mutated_in_backward,
        weights=tuple(weights),
        symbols=symbols,
        floats=tuple(floats),
        dynamic_dims=dynamic_dims,
        output_devices=tuple(value.device if isinstance(value, torch.Tensor) else None for value in outputs),
        held=effects.held,
        custom_ops=frozenset(filter(None, (_torch.operator_name(node.target) for node in foreign))),
        auditable=effects.are_known and not any(_torch.is_composite(node.target) for node in foreign),
        is_piece=any(map(_torch.is_fake, example_inputs)),
        missing_kernels=tuple(dict.fromkeys(missing)),
        calls_python=any(not _torch.operator_name(node.target) for node in foreign),
        eager_fault=_UNMASKED if any(map(_has_only_block_lists, foreign)) else None,
        switches_modes=any(map(_torch.switches_modes, nodes)),
        working_bytes=sum(sorted(made)[-3:]),  # only a few values are alive at once
        saved_bytes=sum(sorted(made)[:-3]),
        output_bytes=sum(map(_bytes, outputs)),
        gradient_paths=effects.gradient_paths,
        links=effects.links,
        changed=effects.changed,
        unsaved=effects.unsaved,
        saved_outputs=effects.saved_outputs,
    )


def varies(size: Any) -> bool:
    """Whether a size is symbolic, and has not been specialized."""
    return isinstance(size, torch.SymInt) and not size.node.expr.is_number


def _bytes(value: Any) -> int:
    is_plain = _torch.is_plain_example(value)
    return math.prod((_torch.hint(size) or 0 for size in value.shape), start=value.element_size()) if is_plain else 0


def real_type(dtype: torch.dtype) -> str:
    """The name of a dtype, or for a complex one that of its parts, such as "float32"."""
    return name_of_dtype(dtype.to_real())


def _is_distributed(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("torch.distributed")


def is_collective(node: Node) -> bool:
    operator = _torch.operator_name(node.target)
    return operator[0] in _COLLECTIVE_NAMESPACES if operator else _is_distributed(node.target)


def _is_custom_operator(target: Any) -> bool:
    """Whether `target` is an operator that the dispatcher knows, and that is neither torch's own nor a collective."""
    name = _torch.operator_name(target)
    return name is not None and name[0] not in {"higher_order", *_TORCH_NAMESPACES, *_COLLECTIVE_NAMESPACES}


def _is_foreign(node: Node) -> bool:
    """Whether the node runs code that we cannot see into, which may have effects of its own."""
    if node.op == "call_method":
        return "hook" in str(node.target) or node.target == "backward"
    if node.op == "call_module":
        return not isinstance(node.graph.owning_module.get_submodule(node.target), GraphModule)  # type: ignore[union-attr,arg-type]
    if node.op != "call_function":
        return False
    operator = _torch.operator_name(node.target)
    if operator:
        namespace, name = operator
        if operator == ("higher_order", "register_hook"):  # a traced hook can change only the tensors that it is given
            return len(node.args) > 2
        if namespace == "higher_order":
            return name not in _TRANSPARENT
        return namespace not in _TORCH_NAMESPACES or name == "_print"
    owner = getattr(node.target, "__objclass__", None)  # of a built-in method
    home = getattr(node.target, "__module__", None) or getattr(owner, "__module__", "")
    # Dynamo's own helpers run the user's hooks, custom functions and NumPy calls.
    runs_user_code = "trampoline" in str(node.target) or "hook" in str(node.target)
    return runs_user_code or str(home).split(".")[0] not in _TORCH_MODULES


def _has_only_block_lists(node: Any) -> bool:
    """Whether the node is a flex_attention whose mask is in its block lists alone."""
    if _torch.operator_name(node.target) != ("higher_order", "flex_attention"):
        return False
    *_, block_size, mask_mod = node.args[4]
    steps = [step.target for step in fx.attribute(mask_mod).graph.nodes if step.args]
    return steps == ["new_ones", "output"] and block_size != 1 << 30  # that size stands for no mask at all


def _lacks_kernel(node: Node, device: Device) -> bool:
    operator = _torch.operator_name(node.target)
    if operator is None or operator[0] == "higher_order":
        return False
    devices = [getattr(fx.example(source), "device", torch.device("cpu")) for source in node.all_input_nodes]
    return any(each.type != "cpu" for each in devices) and _torch.lacks_kernel(node.target, device.type)


def _observe(module: GraphModule, examples: Sequence[Any], floats: dict[int, float], device: Device) -> _Effects:
    """Run the graph on fake tensors. Names and version counters alone miss writes such as BatchNorm's."""
    effects = _Effects()
    written: list[torch.Tensor] = []

    def observe(call: _torch.OperatorCall) -> None:
        written.extend(call.written)
        effects.random |= _torch.draws_numbers(call.operator, call.arguments)

    # An optimizer's state is held by the graph. Fake mode would really change such a tensor if it is a small one.
    held = {node: fx.attribute(node) for node in module.graph.nodes if node.op == "get_attr"}
    restore_modes = _torch.thread_modes(device.type)
    try:
        with _torch.modes_restored_on_error(device.type), _torch.watching_fake_ops(observe):
            inputs = [
                torch.tensor(floats[i], dtype=torch.float64) if i in floats else _like(v)
                for i, v in enumerate(examples)
            ]
            storages = [storage_key(value) if isinstance(value, torch.Tensor) else None for value in inputs]
            stand_ins = {node: _like(value) for node, value in held.items() if isinstance(value, torch.Tensor)}
            interpreter = torch.fx.Interpreter(module)
            interpreter.extra_traceback = False
            edges = input_edges(inputs)
            outputs = _torch.leaves(interpreter.run(*inputs, initial_env=dict(stand_ins)))
            forward_writes = len(written)
            # `x.data = ...` runs no operator.
            moved = {i for i, key in enumerate(storages) if key is not None and storage_key(inputs[i]) != key}
            effects.mutated_in_forward = _positions_of(written, storages) | moved
            effects.changed = tuple(index for index in sorted(effects.mutated_in_forward) if inputs[index].grad_fn)
            new_values = [inputs[index] for index in effects.changed]
            effects.gradient_paths = gradient_paths(edges, [*outputs, *new_values])
            effects.links = links_between(effects.gradient_paths, inputs, outputs, new_values)
            saved = {None, *saved_storages(edges, [*outputs, *new_values], with_results=False)}
            effects.unsaved = tuple(index for index, key in enumerate(storages) if key not in saved)
            saved |= saved_storages(edges, outputs, with_results=True)
            results = {index: storage_key(value) for index, value in enumerate(outputs) if torch.is_tensor(value)}
            effects.saved_outputs = frozenset(index for index, key in results.items() if key in saved)
            roots = [value for value in outputs if getattr(value, "requires_grad", False)]
            if roots and any(_torch.operator_name(node.target) in _USERS_BACKWARDS for node in fx.all_nodes(module)):
                torch.autograd.backward(roots, list(map(torch.empty_like, roots)))  # the user wrote this one
        touched = set(map(storage_key, written))
    except Exception:
        return _Effects()
    finally:
        restore_modes()
    effects.mutated_in_backward = _positions_of(written[forward_writes:], storages)
    effects.mutated = {*effects.mutated_in_forward, *effects.mutated_in_backward}
    changed = {storage_key(held[node]) for node, stand_in in stand_ins.items() if storage_key(stand_in) in touched}
    effects.held = tuple({str(node.target): None for node in stand_ins if storage_key(held[node]) in changed})
    effects.are_known = True
    return effects


def _positions_of(tensors: Sequence[torch.Tensor], storages: Sequence[int | None]) -> frozenset[int]:
    keys = set(map(storage_key, tensors))
    return frozenset(index for index, storage in enumerate(storages) if storage in keys)


def _like(value: Any) -> Any:
    """A stand-in for a traced value, with the sizes that it had in the traced call."""
    if not isinstance(value, torch.Tensor):
        return _torch.hint(value)
    sizes, strides = (list(map(_torch.hint, numbers)) for numbers in (value.shape, value.stride()))
    tensor = torch.empty_strided(
        sizes, strides, dtype=value.dtype, device=value.device, requires_grad=value.requires_grad
    )
    return tensor if value.is_leaf else tensor.clone()
