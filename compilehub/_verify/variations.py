"""Modes that make an eager run differ as a right backend might: in rounding, precision, or unwritten memory."""

import functools
import math
import random
from typing import Any

import torch

from .. import _torch
from .._graphs.tensors import storage_key
from . import operators
from .compare import for_arithmetic

_NOISE_LENGTH = 65_521  # a prime, so that rows differ
# The noise's standard deviation in ulps, for a strong run and for a weak one. Half types accumulate in float32.
_HALF_ULPS = (1.0, 0.5)
_POINTWISE_ULPS = (16.0, 2.0)
_ACCUMULATING_ULPS = (64.0, 8.0)
_SCALAR_ULPS = (2.0, 1.0)  # Adam's `1 - 0.999**step` makes a thousand times as much of these
_UPDATE_ULPS = (1.0, 0.5)  # more would hide a wrong step of a large counter or weight
_UPDATES = {"add_", "sub_", "mul_", "addcdiv_", "addcmul_"}
# These subtract a mean in float32 or finer, so a large mean is no excuse for a large error.
_CENTERING = {"var", "std", "var_mean", "std_mean", "native_layer_norm", "native_group_norm"}
_CENTERING_ULPS = (8.0, 2.0)
_TAKING_PROBABILITIES = {"binary_cross_entropy", "binary_cross_entropy_backward"}  # a label of 1 must stay 1


class Perturbed(_torch.OperatorMode):
    """A mode in which each operator that rounds is off by a few ulps, at random.

    Args:
        number: The run's number. Runs come in pairs with opposite noise, so that one of them tips a near tie.
        products_in: The type to whose precision float32 matrix products are rounded, as with TF32.
    """

    def __init__(self, number: int, products_in: torch.dtype | None = None) -> None:
        super().__init__()
        pair, place = divmod(number, 2)
        self._sign = (1, -1)[place]
        self._strength = pair % 2
        self._pair = pair
        self._products_in = products_in

    def handle(self, call: _torch.OperatorCall) -> Any:
        if operators.adds_whole_numbers(call):
            return call.run()
        # A sum's error follows the size of its terms, and not that of its result.
        if not call.is_pointwise and operators.rounds(call, []) and call.name not in _TAKING_PROBABILITIES:
            written = set(map(storage_key, call.written))
            move = functools.partial(self._moved, call=call, is_operand=True)
            operands = call.map_tensors(lambda each: each if storage_key(each) in written else move(each))
            returned = operands.run()
        else:
            operands, returned = call, call.run()

        given = set(map(storage_key, operands.tensors))
        results = [*call.written, *(each for each in _torch.tensors_in(returned) if storage_key(each) not in given)]
        if operators.rounds(call, results):
            for tensor in results:
                moved = self._moved(tensor, call)
                if moved is not tensor:
                    tensor.copy_(moved)
        return returned

    def _moved(self, tensor: torch.Tensor, call: _torch.OperatorCall, is_operand: bool = False) -> torch.Tensor:
        """A copy of `tensor` with noise, or `tensor` itself where it is of no kind that is rounded."""
        is_dense = tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_meta
        if not (is_dense and tensor.dtype.to_real().is_floating_point and tensor.dtype.itemsize > 1):
            return tensor
        values = tensor if tensor.is_complex() else for_arithmetic(tensor)
        step = self._step(tensor.dtype.to_real(), call, is_operand)
        error = values * (self._noise(values, call.name) * (self._sign * step))
        moved = torch.empty_like(tensor).copy_(values + error)
        return torch.where(moved.isfinite(), moved, tensor, out=moved)  # a mask's fill must not overflow

    def _step(self, dtype: torch.dtype, call: _torch.OperatorCall, is_operand: bool) -> float:
        if call.name in _CENTERING and is_operand:
            return _CENTERING_ULPS[self._strength] * min(torch.finfo(dtype).eps, torch.finfo(torch.float32).eps)
        if self._products_in and dtype == torch.float32 and operators.multiplies_matrices(call):
            dtype = self._products_in
        ulps = _POINTWISE_ULPS if call.is_pointwise else _ACCUMULATING_ULPS
        if call.is_pointwise and all(each.numel() == 1 for each in call.tensors):
            ulps = _SCALAR_ULPS
        if call.name.removeprefix("_foreach_") in _UPDATES:
            ulps = _UPDATE_ULPS
        if dtype.itemsize == 2:
            ulps = _HALF_ULPS
        return ulps[self._strength] * torch.finfo(dtype).eps

    def _noise(self, tensor: torch.Tensor, operator: str) -> torch.Tensor:
        """One operator's equal tensors get equal noise, as a backend that computes a thing twice gets one result."""
        total = tensor.nan_to_num(0, 0, 0).sum().item()
        start = random.Random(f"{self._pair} {operator} {total}").randrange(_NOISE_LENGTH)
        count = tensor.numel()
        noise = _noise_table(tensor.device)[start : start + _NOISE_LENGTH]
        if count > _NOISE_LENGTH:
            noise = noise.repeat(math.ceil(count / _NOISE_LENGTH))
        return noise[:count].view(tensor.shape)


@functools.cache
def _noise_table(device: torch.device) -> torch.Tensor:
    """Normal noise, twice over, so that a slice may start anywhere."""
    generator = torch.Generator().manual_seed(0)
    with torch.inference_mode(False):
        return torch.randn(_NOISE_LENGTH, generator=generator, dtype=torch.float32, device="cpu").repeat(2).to(device)


class Widened(_torch.OperatorMode):
    """A mode in which every operator computes in `dtype` or finer, whatever its operands and casts say."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype
        # By storage: the tensor that was last written there, and its unrounded values, as a fused kernel keeps them.
        self._unrounded: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def handle(self, call: _torch.OperatorCall) -> Any:
        if call.is_view and "dtype" in call.arguments:
            raise NotImplementedError("a widened tensor has other bits")
        is_cast_of_gradient = call.name == "_to_copy" and _torch.in_backward()  # autograd checks a gradient's type
        if call.is_view or call.is_random or is_cast_of_gradient:
            for tensor in call.written:
                self._unrounded.pop(storage_key(tensor), None)
            return call.run()

        copies: dict[int, torch.Tensor] = {}
        wide = call.map_tensors(lambda tensor: copies.setdefault(id(tensor), self._widened(tensor)))
        if isinstance(call.arguments.get("dtype"), torch.dtype):
            wide = wide.replace(dtype=self._widen(call.arguments["dtype"]))
        if call.arguments.get("half_to_float"):
            wide = wide.replace(half_to_float=False)
        returned = wide.run()

        originals = {id(copies[id(tensor)]): tensor for tensor in call.written}
        for tensor in call.written:
            tensor.copy_(copies[id(tensor)])
            self._unrounded[storage_key(tensor)] = tensor, copies[id(tensor)]
        return _torch.map_tensors(lambda result: originals.get(id(result), result), returned)

    def _widened(self, tensor: torch.Tensor) -> torch.Tensor:
        written, unrounded = self._unrounded.get(storage_key(tensor), (None, tensor))
        return (unrounded if written is tensor else tensor).to(self._widen(tensor.dtype))

    def _widen(self, dtype: torch.dtype) -> torch.dtype:
        is_rounded = dtype.to_real().is_floating_point and dtype.itemsize > 1
        return torch.promote_types(dtype, self._dtype) if is_rounded else dtype


class Filled(_torch.OperatorMode):
    """A mode in which uninitialized memory holds `real` in floats and `whole` in integers."""

    def __init__(self, real: float, whole: int) -> None:
        super().__init__()
        self._real = real
        self._whole = whole

    def handle(self, call: _torch.OperatorCall) -> Any:
        if call.name in operators.RESIZING:
            known = call.args[0].untyped_storage().nbytes() // call.args[0].element_size()
            result = call.run()
            self._fill(result.new_empty(0).set_(result.untyped_storage())[known:])
            return result
        result = call.run()
        if call.name in operators.UNINITIALIZED:
            self._fill(result)
        return result

    def _fill(self, tensor: torch.Tensor) -> None:
        tensor.fill_(self._real if tensor.dtype.to_real().is_floating_point else self._whole)


# A result that is the same with each of these does not depend on what the memory held.
FILLS = ((0.0, 0), (math.nan, 1), (448.0, 113), (-448.0, 2))
