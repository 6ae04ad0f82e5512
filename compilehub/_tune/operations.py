"""A checksum of the tensor operations of one call, by which `load` knows the saved model.

An edit such as a lower clamp may change no answer to the made-up call. It still changes an operation's arguments,
wherever the model keeps that setting.
"""

import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy
import torch
from torch.utils.weak import WeakIdKeyDictionary

from .. import _torch
from .arguments import is_from_library
from .flat_call import FlatCall
from .identity import checksum_of

_READING_VALUES = ("item", "tolist", "numpy", "__array__", "__float__")


def checksum_of_call(flat: FlatCall, inputs: Sequence[torch.Tensor]) -> dict[str, str]:
    """The checksum of the model's own operations, under a name for the release of torch and the devices."""
    checksum = _Recorder(flat.model, inputs, with_libraries=False).checksum_of(flat)
    devices = sorted({tensor.device.type for tensor in (*inputs, *flat.model.parameters())})
    release = torch.__version__.partition("+")[0]
    return {f"torch {release} on {', '.join(devices)}": checksum}


def checksum_with_libraries(flat: FlatCall, inputs: Sequence[torch.Tensor]) -> str:
    """The checksum of all operations, those of model libraries too."""
    return _Recorder(flat.model, inputs, with_libraries=True).checksum_of(flat)


class _Recorder(torch.overrides.TorchFunctionMode):
    """A mode that writes down each operation of the model's code, with where its tensors come from."""

    def __init__(self, model: torch.nn.Module, inputs: Sequence[torch.Tensor], with_libraries: bool) -> None:
        self.operations: list[str] = []
        self._inputs = inputs
        self._with_libraries = with_libraries
        self._has_read_values = False
        self._names = WeakIdKeyDictionary()
        for name, weight in (*model.named_parameters(), *model.named_buffers()):
            self._names[weight] = name
        for number, tensor in enumerate(inputs):
            self._names[tensor] = f"input {number}"

    def checksum_of(self, flat: FlatCall) -> str:
        """The checksum of the operations and the outputs of a call."""
        with self:
            outputs = flat(*self._inputs)
        return checksum_of((self.operations, self.text_of(outputs)))

    def __torch_function__(self, function: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        name = _name_of(function)
        if name in _READING_VALUES:
            self._has_read_values = True
        tensors = _torch.tensors_in(result)
        if (tensors or name in ("__setitem__", "__set__")) and self._is_recorded(_calling_package(sys._getframe(1))):
            self.operations.append(f"{name}{self.text_of((args, kwargs or {}))}")
            for number, tensor in enumerate(tensors):
                self._names[tensor] = f"result {number} of {len(self.operations)}"
        return result

    def _is_recorded(self, package: str | None) -> bool:
        return package is not None and (self._with_libraries or not is_from_library(package))

    def text_of(self, value: Any) -> str:
        """An argument as text that is the same in each process."""
        if isinstance(value, torch.Tensor):
            return str(self._names.get(value, "a tensor"))
        if isinstance(value, tuple | list):
            return f"({', '.join(map(self.text_of, value))})"
        if isinstance(value, dict):
            return self.text_of(list(value.items()))
        if isinstance(value, slice):
            return f"slice{self.text_of((value.start, value.stop, value.step))}"
        if isinstance(value, float | numpy.floating):
            # Another processor may round a tensor's values otherwise, and the last digits of `math.exp` too.
            return "a float" if self._has_read_values else f"{value:.9e}"
        if isinstance(value, int | numpy.integer | complex | torch.dtype):
            return str(value)
        if isinstance(value, str) and not value.startswith(("cpu", "cuda", "xpu")):  # a model may change devices
            return value
        return type(value).__name__


def _name_of(function: Callable[..., Any]) -> str:
    name = str(getattr(function, "__name__", ""))
    if name == "__get__":  # of an attribute, such as `x.T`
        return str(getattr(function.__self__, "__name__", name))  # type: ignore[attr-defined]
    return name


def _calling_package(frame: types.FrameType | None) -> str | None:
    """The package whose code runs an operation. None for our own, which change with our releases."""
    is_in_layer = False
    while frame:
        module = str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        if package == "compilehub":
            return "torch" if is_in_layer else None
        if package != "torch":
            return package
        if module.startswith("torch.nn.modules."):
            is_in_layer = True
        frame = frame.f_back
    return None
