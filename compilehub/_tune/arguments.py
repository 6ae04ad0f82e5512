"""Whether a call's tensors, containers and modes are like the example's in the ways that a key leaves out."""

import dis
import enum
import inspect
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from types import CodeType, FunctionType
from typing import Any

import torch

from .. import _torch
from .._catalog.registry import defaults
from .._graphs.graph import Graph
from .._graphs.tensors import alias_groups, dense_order, with_orders
from .._verify.trial import Trial
from .trees import NotCovered, Tree, with_dicts

# An example is contiguous, has no attributes, and is run under `no_grad`. Code with these names or opcodes may notice.
_NAMES_BY_PROPERTY = {
    "layout": {"is_contiguous", "stride", "storage_offset", "data_ptr", "untyped_storage", "dim_order", "as_strided"},
    "gradients": {"requires_grad", "grad_fn", "is_leaf", "is_grad_enabled"},
    "inference": {"is_inference", "is_inference_mode_enabled"},
    "attributes": {"getattr", "hasattr", "vars", "__dict__", "AttributeError"},
    "identity": {"id", "IS_OP"},
    "classes": {"isinstance", "type", "__class__", "hasattr", "getattr", "AttributeError", "MATCH_CLASS"},
}
# Mappings that do nothing but hold their items, so that one can stand for another.
_PLAIN_MAPPINGS = {"builtins:mappingproxy", "collections:OrderedDict", "collections:UserDict"}
ANY_MAPPING = "any mapping"  # the property of a folder of format 1, whose keys name no mapping's class
_MOST_LAYOUTS = 64


def properties_read_by(code: Iterable[CodeType]) -> list[str]:
    """The keys of `_NAMES_BY_PROPERTY` that the model's own code may depend on."""
    names: set[str] = set()
    for each in set(code):
        names.update(each.co_names)
        names.update(instruction.opname for instruction in dis.get_instructions(each))
    return sorted(key for key, reading in _NAMES_BY_PROPERTY.items() if names & reading)


def require_no_gradients(tensors: Iterable[torch.Tensor]) -> None:
    """Raise `NotCovered` if autograd would record a call that uses these tensors."""
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        raise NotCovered("gradients", "it would record gradients; call it under torch.no_grad()")


def require_like_example(
    properties: Collection[str], tensors: Sequence[torch.Tensor], containers: Sequence[Any]
) -> None:
    """Raise `NotCovered` where a call differs from the example in one of the `properties` that the model reads."""
    if "gradients" in properties and (torch.is_grad_enabled() or any(each.requires_grad for each in tensors)):
        raise NotCovered("gradients", "the model asks about gradients, and was tuned under torch.no_grad() without any")
    if "inference" in properties and (torch.is_inference_mode_enabled() or any(map(torch.is_inference, tensors))):
        raise NotCovered("mode", "the model asks about inference mode, and was tuned outside it")
    if "attributes" in properties:
        _require_no_attributes(tensors, containers)
    is_offset = "layout" in properties and any(each.storage_offset() for each in tensors)
    is_strided = not {"layout", "strides"}.isdisjoint(properties) and not all(each.is_contiguous() for each in tensors)
    if is_offset or is_strided:
        raise NotCovered(
            "layout", "the model depends on how its arguments lie in memory; pass clones that are contiguous"
        )


def _require_no_attributes(tensors: Sequence[torch.Tensor], containers: Sequence[Any]) -> None:
    if any(not name.startswith("_") for each in tensors for name in vars(each)):
        raise NotCovered("arguments", "a tensor has attributes of its own, which the model may read")
    for container in containers:
        name = next(attributes_beside_items(container, getattr(container, "__dict__", ())), None)
        if name:
            raise NotCovered("arguments", f"an argument has the attribute {name!r}, which the model may read")


def is_like(key: Tree, example: Tree, properties: Collection[str], has_model: bool) -> bool:
    """Whether two keys differ only in classes of mappings, and one may stand for the other."""
    if ANY_MAPPING in properties:
        return bool(with_dicts(key, lambda name: True) == example)
    # A program without the model's code may lack the example's class, such as a tokenizer's output.
    if has_model or "classes" in properties:
        return False
    return bool(with_dicts(key, _is_plain_mapping) == with_dicts(example, _is_plain_mapping))


def code_among(things: Iterable[Any]) -> list[Any]:
    """The functions among `things`, and the classes and enum members that the user has written."""
    found: list[Any] = []
    for thing in things:
        if isinstance(thing, type | enum.Enum):
            package = thing.__module__.partition(".")[0]
            if not (package in sys.stdlib_module_names or package == "torch" or is_from_library(package)):
                found.append(thing)
        elif isinstance(thing, FunctionType):
            found.append(thing)
    return found


def _is_plain_mapping(name: str) -> bool:
    return name in _PLAIN_MAPPINGS or is_from_library(name.partition(":")[0])


def is_from_library(module: str) -> bool:
    """Whether the module belongs to a model library that is written to be exported."""
    return module.partition(".")[0] in defaults()["export_aware_packages"]


def attributes_beside_items(container: Any, names: Iterable[str]) -> Iterator[str]:
    """Those of `names` that are data of a mapping or a sequence, and that an export of its items would lose."""
    kind = type(container)
    if not isinstance(container, Mapping | list | tuple) or is_dataclass(kind) or is_from_library(kind.__module__):
        return
    keys = set(container) if isinstance(container, Mapping) else set()
    for name in set(names) - keys:
        value = inspect.getattr_static(container, name, None)
        holds_the_items = isinstance(value, Mapping) and set(value) == keys  # as a `UserDict`'s `data` does
        is_machinery = name.startswith(("__", "_abc_", "_field")) or hasattr(type(value), "__get__") or callable(value)
        if not (is_machinery or holds_the_items):
            yield name


class OtherLayouts:
    """Serves calls with tensors that are not contiguous. The first of each layout is compared with the plain model."""

    def __init__(self) -> None:
        self._orders: dict[Any, Any] = {}  # by layout: eager's for the outputs, or None where the build cannot serve

    def serve(self, graph: Graph, serve: Callable[..., Any], tensors: Sequence[torch.Tensor]) -> Any:
        if not graph.auditable:
            return serve(*tensors)
        layout = tuple((dense_order(each), each.is_contiguous(), 0 in each.stride()) for each in tensors)
        if layout not in self._orders and len(self._orders) < _MOST_LAYOUTS:
            outputs = serve(*tensors)
            self._orders[layout] = _eager_orders(graph, tensors, outputs)
            if self._orders[layout] is not None:
                return with_orders(outputs, self._orders[layout])
        if self._orders.get(layout) is None:
            raise NotCovered(
                "layout", "the model treats arguments that are not contiguous otherwise; pass .contiguous()"
            )
        return with_orders(serve(*tensors), self._orders[layout])


def _eager_orders(graph: Graph, tensors: Sequence[torch.Tensor], outputs: Any) -> Mapping[int, Sequence[int]] | None:
    """Eager's order of dimensions for each output that has another. None if the outputs cannot stand for eager's."""
    with _torch.unobserved():
        trial = Trial(graph, tensors)
        if trial.eager.error:
            return None
        verdict = trial.check(lambda *_: outputs, is_replay=True)
    would_break_aliasing = verdict.output_orders and len(alias_groups(outputs)) < len(outputs)
    return None if verdict.rejects or would_break_aliasing else verdict.output_orders
