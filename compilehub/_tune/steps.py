"""A build's graph as data in a saved folder: its runtime's pieces, and the steps that run in eager around them.

Reading one calls only the functions of the table here and ATen's operators on tensors, so a folder stays data.
"""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from .. import _torch
from .._graphs import declines, fx, own_operators
from .._graphs.sizes import Sizes
from .._graphs.tensors import dense_order, with_order
from .._lower.runner import Runner

OpenPiece = Callable[[str, int | None, Sizes | None], Runner]  # given its folder's name, its count and its sizes


def without_alarm(outputs: Any, count: int) -> Any:
    """The first `count` outputs of a piece that was saved in format 1. One more is its alarm."""
    if len(outputs) > count:
        declines.require_no_alarm(outputs[count])
    return outputs


_OPERATORS = "getitem add sub mul neg pos abs lshift rshift floordiv truediv mod pow eq ne lt le gt ge and_ or_"
_FUNCTIONS: dict[str, Any] = {
    **{name: getattr(operator, name) for name in _OPERATORS.split()},
    **{name: getattr(math, name) for name in ("floor", "ceil", "trunc", "sqrt")},
    **{name: getattr(torch, name) for name in ("sym_min", "sym_max", "sym_int", "sym_float", "sym_not", "sym_sum")},
    **{name: getattr(torch.ops.higher_order, name) for name in ("cond", "while_loop")},
    **{name: getattr(declines, name) for name in ("require_between", "require_small_size", "require_no_denormal")},
    **{name: getattr(declines, name) for name in ("require_no_alarm", "carrier")},
    "round": round,
    "size": torch.Tensor.size,
    "with_order": with_order,
    "without_alarm": without_alarm,
}
_NAMES = {function: name for name, function in _FUNCTIONS.items()}
_CONSTANTS = (torch.dtype, torch.layout, torch.memory_format)
_NAMESPACES = ("aten", own_operators.NAMESPACE)
_READING_FILES = "from_file"


def why_not_saveable(module: GraphModule) -> str | None:
    """What of a build's graph a fresh process could not load, or None."""
    for node in fx.all_nodes(module):
        if isinstance(node.target, Runner):
            if not node.target.can_save:
                return "its backend's [export] has no load function, or its build no save method"
            if node.target.custom_ops:
                return f"it calls {node.target.custom_ops[0]}, which a fresh process would not have"
        elif node.op == "call_function" and _name_of(node.target) is None:
            return f"it calls {node.target}, which a fresh process would not have"
    return None


def write(module: GraphModule, folder: Path, prefix: str = "") -> dict[str, Any]:
    """The graph as JSON data. Its pieces and its tensors go into `folder`."""
    numbers: dict[Node, int] = {}
    steps = []
    for node in module.graph.nodes:
        name = f"{prefix}{len(numbers)}"
        if node.op == "placeholder":
            steps.append({"input": node.name})
        elif node.op == "get_attr":
            steps.append(_write_attribute(fx.attribute(node), folder, name))
        elif node.op == "call_function":
            arguments = {"args": _encoded(node.args, numbers), "kwargs": _encoded(node.kwargs, numbers)}
            steps.append(_write_target(node.target, folder, name) | arguments)
        numbers[node] = len(numbers)
    return {"steps": steps, "outputs": _encoded(module.graph.output_node().args[0], numbers)}


def _write_attribute(value: Any, folder: Path, name: str) -> dict[str, Any]:
    if isinstance(value, GraphModule):
        return {"graph": write(value, folder, f"{name}_")}
    (folder / f"tensor{name}.bin").write_bytes(bytes_of(value))
    layout = {"dtype": _encoded(value.dtype, {}), "shape": list(value.shape), "device": str(value.device)}
    return {"tensor": f"tensor{name}.bin", "order": dense_order(value), **layout}


def _write_target(target: Any, folder: Path, name: str) -> dict[str, Any]:
    if not isinstance(target, Runner):
        return {"function": _name_of(target)}
    (folder / f"piece{name}").mkdir()
    target.save(folder / f"piece{name}")
    return {"piece": f"piece{name}", "count": target.count, "sizes": target.sizes and asdict(target.sizes)}


def bytes_of(tensor: torch.Tensor) -> Any:
    """A tensor's elements in order, as a buffer. It is a copy, as `.numpy()` would forbid resizing the tensor."""
    return tensor.detach().to("cpu", copy=True).contiguous().view(-1).view(torch.uint8).numpy().data


def _name_of(target: Any) -> str | None:
    namespace, name = _torch.operator_name(target) or ("", "")
    return str(target) if namespace in _NAMESPACES and name != _READING_FILES else _NAMES.get(target)


def _encoded(value: Any, numbers: Mapping[Node, int]) -> Any:
    if isinstance(value, Node):
        return {"step": numbers[value]}
    if isinstance(value, tuple | list):
        return [_encoded(part, numbers) for part in value]
    if isinstance(value, dict):
        return {"keywords": {key: _encoded(part, numbers) for key, part in value.items()}}
    if isinstance(value, _CONSTANTS):
        return {"torch": str(value).removeprefix("torch.")}
    return {"device": str(value)} if isinstance(value, torch.device) else value


def read(stored: Mapping[str, Any], read_file: Callable[[str], bytes], open_piece: OpenPiece) -> GraphModule:
    """The graph that `write` described."""
    graph = Graph()
    nodes: list[Node] = []
    attributes: dict[str, Any] = {}
    for step in stored["steps"]:
        name = f"value_{len(nodes)}"
        if "input" in step:
            nodes.append(graph.placeholder(name))
        elif "graph" in step or "tensor" in step:
            is_graph = "graph" in step
            attributes[name] = read(step["graph"], read_file, open_piece) if is_graph else _tensor(step, read_file)
            nodes.append(graph.create_node("get_attr", name))
        else:
            args, kwargs = tuple(_decoded(step["args"], nodes)), _decoded(step["kwargs"], nodes)
            nodes.append(graph.call_function(_target(step, open_piece), args, kwargs))
    graph.output(tuple(_decoded(stored["outputs"], nodes)))
    return GraphModule(attributes, graph)


def _tensor(step: Mapping[str, Any], read_file: Callable[[str], bytes]) -> torch.Tensor:
    data = bytearray(read_file(step["tensor"]))
    flat = torch.frombuffer(data, dtype=torch.uint8) if data else torch.empty(0, dtype=torch.uint8, device="cpu")
    tensor = flat.view(_decoded(step["dtype"], [])).view(step["shape"]).to(step["device"], copy=True)
    return with_order(tensor, step["order"]) if step["order"] else tensor


def _target(step: Mapping[str, Any], open_piece: OpenPiece) -> Any:
    if "piece" in step:
        return open_piece(step["piece"], step["count"], step["sizes"] and Sizes.from_json(step["sizes"]))
    if step["function"] in _FUNCTIONS:
        return _FUNCTIONS[step["function"]]
    namespace, name, overload = step["function"].split(".")
    target = getattr(getattr(getattr(torch.ops, namespace), name), overload) if namespace in _NAMESPACES else None
    if _name_of(target) != step["function"]:
        raise ValueError(f"{step['function']!r} is no operator that a folder may call")
    return target


def _decoded(value: Any, nodes: list[Node]) -> Any:
    if isinstance(value, list):
        return [_decoded(part, nodes) for part in value]
    if not isinstance(value, dict):
        return value
    ((kind, detail),) = value.items()
    if kind == "step":
        return nodes[detail]
    if kind == "device":
        return torch.device(detail)
    if kind == "keywords" and all(key.isidentifier() for key in detail):
        return {key: _decoded(part, nodes) for key, part in detail.items()}
    if kind == "torch" and isinstance(getattr(torch, detail), _CONSTANTS):
        return getattr(torch, detail)
    raise ValueError(f"{value!r} is no argument")
