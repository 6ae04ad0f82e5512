"""Intercepting the operators that a thread runs: a dispatch mode, and a description of each call."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _python_dispatch, _pytree

# Normalization layers update these, though their schemas do not say so.
_STATISTICS = ("running_mean", "running_var")

assert_async = torch._assert_async


class OperatorCall:
    """One call of an ATen, custom or higher-order operator."""

    def __init__(self, operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.operator = operator
        self.args = args
        self.kwargs = kwargs
        self.is_higher_order = isinstance(operator, torch._ops.HigherOrderOperator)

    @property
    def name(self) -> str:
        """The operator's name without its namespace and overload, such as "add_"."""
        return str(self.operator.name() if self.is_higher_order else self.operator.overloadpacket.__name__)

    @functools.cached_property
    def arguments(self) -> dict[str, Any]:
        """Each argument by name, defaults included. A higher-order operator has no names."""
        return {} if self.is_higher_order else named_arguments(self.operator, self.args, self.kwargs)

    @property
    def tensors(self) -> list[torch.Tensor]:
        """All the tensors among the arguments."""
        return tensors_in((self.args, self.kwargs))

    @functools.cached_property
    def written_names(self) -> list[str]:
        """The names of the arguments that the operator changes in place."""
        if self.is_higher_order:
            return []
        declared = self.operator._schema.arguments
        names = [argument.name for argument in declared if argument.alias_info and argument.alias_info.is_write]
        if is_training_call(self.arguments) and "no_training" not in self.name and "backward" not in self.name:
            names += [name for name in _STATISTICS if name in self.arguments and name not in names]
        return names

    @property
    def written(self) -> list[torch.Tensor]:
        """The tensors that the operator changes in place."""
        return tensors_in([self.arguments[name] for name in self.written_names])

    @property
    def is_random(self) -> bool:
        """Whether the call draws from a default generator."""
        return draws_numbers(self.operator, self.arguments) and self.arguments.get("generator") is None

    @property
    def is_view(self) -> bool:
        """Whether the call only gives memory another shape."""
        return not self.is_higher_order and (self.operator.is_view or torch.Tag.inplace_view in self.operator.tags)

    @property
    def is_pointwise(self) -> bool:
        """Whether each element of the result depends only on the same element of each argument."""
        return self.name.startswith("_foreach_") or torch.Tag.pointwise in getattr(self.operator, "tags", ())

    def run(self) -> Any:
        return self.operator(*self.args, **self.kwargs)

    def run_kernel(self, device_type: str) -> Any:
        """Run the device's kernel directly. An active mode then sees the operators that the kernel calls."""
        key = getattr(torch.DispatchKey, torch._C._dispatch_key_for_device(device_type))
        return self.operator.redispatch(torch.DispatchKeySet(key), *self.args, **self.kwargs)

    def run_unwrapped(self) -> Any:
        """Run a higher-order operator that only wraps another, such that an active mode sees that other."""
        return self.operator.py_kernels[torch.DispatchKey.CompositeExplicitAutograd](*self.args, **self.kwargs)

    def has_own_kernel(self, device_type: str) -> bool:
        """Whether the device has a kernel for the operator, which is then not made of other operators."""
        key = torch._C._dispatch_key_for_device(device_type)
        return torch._C._dispatch_has_kernel_for_dispatch_key(self.operator.name(), key)

    def replace(self, **changes: Any) -> "OperatorCall":
        """The same call with other values for the named arguments."""
        names = list(self.arguments)[: len(self.args)]
        args = [changes.pop(name, value) for name, value in zip(names, self.args, strict=True)]
        return OperatorCall(self.operator, args, {**self.kwargs, **changes})

    def map_tensors(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "OperatorCall":
        """The same call with `change` applied to each tensor."""
        args, kwargs = map_tensors(change, (self.args, self.kwargs))
        return OperatorCall(self.operator, args, kwargs)


class OperatorMode(_python_dispatch.TorchDispatchMode):
    """A context in which each operator that this thread runs is handed to `handle`. Dynamo still compiles in it."""

    supports_higher_order_operators = True

    def handle(self, call: OperatorCall) -> Any:
        """Run or replace the call, and return its result."""
        raise NotImplementedError

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    # torch's own methods also set flags of the whole process, which two threads would leave in disorder.
    def __enter__(self) -> Any:
        _python_dispatch._push_mode(self)
        return self

    def __exit__(self, *exception: Any) -> None:
        _python_dispatch._pop_mode()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.handle(OperatorCall(func, args, kwargs or {}))


def listing_ops(operators: list[Any], results: list[Any] | None = None) -> contextlib.AbstractContextManager[Any]:
    """A context that appends to `operators` each ATen operator that runs, and to `results` its results' dtypes."""
    return _OperatorListing(operators, [] if results is None else results)


class _OperatorListing(_python_dispatch.TorchDispatchMode):
    """The dispatch mode behind `listing_ops`."""

    def __init__(self, operators: list[Any], dtypes: list[Any]) -> None:
        super().__init__()
        self._operators = operators
        self._dtypes = dtypes

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self._operators.append(func)
        self._dtypes += [tensor.dtype for tensor in tensors_in(result)]
        return result


def named_arguments(operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Each of an operator's arguments by name, defaults included."""
    named = {argument.name: argument.default_value for argument in operator._schema.arguments}
    return {**named, **dict(zip(named, args, strict=False)), **kwargs}


def draws_numbers(operator: Any, arguments: Mapping[str, Any]) -> bool:
    """Whether the operator draws random numbers, given its arguments by name."""
    if torch.Tag.nondeterministic_seeded not in getattr(operator, "tags", ()):
        return False
    return is_training_call(arguments) and arguments.get("dropout_p", arguments.get("dropout")) != 0


def is_training_call(arguments: Mapping[str, Any]) -> bool:
    """False where an operator's arguments, by name, turn its training behavior off. Otherwise True."""
    return arguments.get("training", arguments.get("train")) is not False


def operator_name(target: Any) -> tuple[str, str] | None:
    """The namespace and name of a node's target, if it is a dispatcher or higher-order operator. Otherwise None."""
    if isinstance(target, torch._ops.HigherOrderOperator):
        return "higher_order", target.name()
    if isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        packet: Any = getattr(target, "overloadpacket", target)
        namespace, name = packet._qualified_op_name.split("::")
        return namespace, name
    return None


def tensors_in(value: Any) -> list[torch.Tensor]:
    """The tensors inside nested lists, tuples and dicts."""
    return [leaf for leaf in _pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def map_tensors(change: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """`value`, with `change` applied to each tensor inside it."""
    return _pytree.tree_map_only(torch.Tensor, change, value)


def without_dispatch_modes() -> contextlib.AbstractContextManager[Any]:
    """A context in which this thread's dispatch modes see nothing."""
    return _python_dispatch._disable_current_modes()
