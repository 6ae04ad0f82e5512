"""Reading what Dynamo wrote on a graph's nodes."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._dynamo.source import LocalSource, NumpyTensorSource
from torch._guards import tracing
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx.experimental import symbolic_shapes as shapes

from .dispatch import OperatorCall
from .modes import no_saved_tensor_hooks

check = torch._check  # a guard on a symbolic number, or an assert where that number comes from a tensor


def is_plain_example(value: Any) -> bool:
    """Whether `value` is the fake of an ordinary strided tensor."""
    return type(value) is FakeTensor and value.layout == torch.strided and not value.is_nested


def is_fake(value: Any) -> bool:
    """Whether `value` is a fake tensor, which has a shape and no data."""
    return isinstance(value, FakeTensor)


def is_weight(placeholder: torch.fx.Node) -> bool:
    """Whether Dynamo took the input for a module's parameter or buffer."""
    return bool(placeholder.meta.get("tensor_dict", {}).get("_dynamo_static_input_type"))


def wrapped_float(placeholder: torch.fx.Node) -> float | None:
    """The value of a Python float that Dynamo passes as a 0-dim tensor, else None."""
    argument: Any = placeholder.meta.get("grapharg")
    is_wrapped = getattr(argument, "pass_arg_as_tensor", False) and hasattr(argument.example, "item")
    is_wrapped = is_wrapped and not isinstance(argument.source, NumpyTensorSource)
    return float(argument.example.item()) if is_wrapped else None


def source_lines_of(node: torch.fx.Node) -> list[tuple[str, int, str]]:
    """The file, the line and the function of each frame that Dynamo was in when it made the node."""
    frames = re.findall(r'File "(.*)", line (\d+), in (\S+)', node.stack_trace or "")
    return [(file, int(line), function) for file, line, function in frames]


def is_composite(target: Any) -> bool:
    """Whether an overload of the operator is turned into other operators before any dispatch mode sees it."""
    key = "CompositeImplicitAutograd"
    return any(torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for name in _overload_names(target))


def lacks_kernel(target: Any, device_type: str) -> bool:
    """Whether no overload of the operator has a kernel for the device."""
    key = torch._C._dispatch_key_for_device(device_type)
    has_kernel = torch._C._dispatch_has_computed_kernel_for_dispatch_key
    return not any(has_kernel(name, key) for name in _overload_names(target))


def _overload_names(target: Any) -> list[str]:
    """The dispatcher's names for a packet's overloads, or for one overload."""
    if hasattr(target, "overloads"):
        return [getattr(target, overload).name() for overload in target.overloads()]
    return [target.name()]


def inputs_erased(placeholders: list[torch.fx.Node]) -> set[int]:
    """The positions of the integer inputs that a backend took out of its graph, which tells Dynamo to omit them."""
    return {
        index
        for index, node in enumerate(placeholders)
        if node._erased and isinstance(node.meta.get("example_value"), torch.SymInt)
    }


def copy_node_marks(source: torch.fx.Node, copy: torch.fx.Node) -> None:
    """Copy Dynamo's note of where an input came from, which is outside `meta`, so that FX's own copy drops it."""
    if hasattr(source, "_dynamo_source"):
        copy._dynamo_source = source._dynamo_source


def mark_as_constant(module: torch.fx.GraphModule, name: str) -> None:
    """Give the graph's attribute `name` a source. AOTAutograd wants one for each of a Dynamo graph's parameters."""
    sources = getattr(module, "_param_name_to_source", {})
    module._param_name_to_source = {**sources, name: LocalSource(name)}  # type: ignore[assignment]


@contextlib.contextmanager
def watching_fake_ops(observe: Callable[[OperatorCall], None]) -> Iterator[None]:
    """A context in which tensors are fake, and each call of an operator is shown to `observe`."""

    class Watching(FakeTensorMode):
        def dispatch(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if isinstance(func, torch._ops.OpOverload) and func.namespace != "prim":
                observe(OperatorCall(func, args, kwargs or {}))
            return super().dispatch(func, types, args, kwargs or {})

    mode = Watching(allow_non_fake_inputs=True, shape_env=shapes.ShapeEnv(), static_shapes=True)
    with tracing(None), no_saved_tensor_hooks(), mode:
        yield
