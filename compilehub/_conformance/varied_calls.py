"""The calls that an operator is tried on: recorded ones, and those in other types, ranks, layouts and values."""

import contextlib
import math
import random
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence

import torch

from .. import _torch
from .._fuzz.aten_calls import AtenCall, Values
from .._fuzz.values import LAYOUTS, laid_out
from .._lower.limits import defaults_of
from .._verify.compare import is_close
from .limits import DTYPES, default_for, limits_against
from .recorded_calls import recorded_calls

_MOST_RECORDED = 20
_MOST_VARIED = 2  # of the recorded calls
_LONG = 131  # past the usual vector widths, and a multiple of none
_MOST_DIMS = 5
_SPECIAL = (math.nan, math.inf, -math.inf)
_NOT_VARIED = ("layout", "device", "pin_memory", "non_blocking", "memory_format", "dtype", "generator", "sorted")


def calls_of(name: str) -> list[AtenCall]:
    """The calls of an overload that eager has a defined answer to. They are the same on each run."""
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.manual_seed(0)
        recorded = recorded_calls(name)
        recorded += [plain for call in recorded for plain in _with_defaults(call)]
        recorded = [call for call in _defined(recorded) if call.values == "ordinary"]
        plainest = sorted(filter(_has_several_elements, recorded), key=_how_unusual)[:_MOST_VARIED]
        recorded = list({id(call): call for call in (*plainest, *_choose(recorded))}.values())
        varied = [each for call in plainest for each in _in_other_sizes(call)]
        for call in plainest[:1]:
            varied += [*_in_other_types(call), *_in_other_layouts(call), *_with_other_values(call)]
            varied += _with_other_arguments(call)
        return _with_choices_of_results([*recorded, *_defined(varied)])


def _with_defaults(call: AtenCall) -> Iterator[AtenCall]:
    """The call with each number and switch at its default, if any is not."""
    changes = {}
    for name in defaults_of(call.operator):
        default = default_for(call, name)
        given = call.arguments.get(name, default)
        if not _torch.tensors_in(given) and default not in (given, []) and name not in _NOT_VARIED:
            changes[name] = default
    if changes and "backward" not in call.name:
        yield call.with_arguments(**changes)


def _choose(calls: list[AtenCall]) -> list[AtenCall]:
    """Some of the calls: first one for each limit that any is beyond, and then others at random."""
    random.Random(0).shuffle(calls)
    first_beyond = {limit: index for index, call in enumerate(calls) for limit in limits_against(call)}
    chosen = dict.fromkeys([*sorted(first_beyond.values()), *range(len(calls))])
    return [calls[index] for index in list(chosen)[:_MOST_RECORDED]]


def _has_several_elements(call: AtenCall) -> bool:
    return all(tensor.numel() > 1 for tensor in call.tensors[:1])


def _how_unusual(call: AtenCall) -> tuple[bool, int, int]:
    is_float = all(tensor.dtype == torch.float32 for tensor in call.tensors[:1])
    unusual = [limit for limit in limits_against(call) if limit.key != "largest_rank"]
    return not is_float, len(unusual), -sum(tensor.dim() > 1 for tensor in call.tensors)


def _defined(calls: Iterable[AtenCall]) -> Iterator[AtenCall]:
    """The calls that eager takes, and that give tensors. Each is marked if it has NaN or infinity."""
    for call in calls:
        try:
            results = _torch.tensors_in(call.run())
        except Exception:
            continue
        if not results or any(result.is_complex() or result.layout != torch.strided for result in results):
            continue
        is_finite = all(bool(tensor.isfinite().all()) for tensor in (*call.tensors, *results))
        takes_floats = any(tensor.is_floating_point() for tensor in call.tensors)
        gives_integers = not (results[0].is_floating_point() or results[0].dtype == torch.bool)
        if takes_floats and gives_integers and (not is_finite or results[0].dtype == torch.uint8):
            continue  # C leaves such a conversion undefined
        yield call if is_finite else call._replace(values="non_finite")


def _with_choices_of_results(calls: Iterable[AtenCall]) -> list[AtenCall]:
    """Calls that have several results, with only the first used and with all. Positions of equal values may differ."""
    chosen = []
    for call in calls:
        results = call.run()
        if not isinstance(results, tuple):
            chosen.append(call)
            continue
        chosen.append(call._replace(is_first_result_only=True))
        has_positions = not all(result.is_floating_point() for result in _torch.tensors_in(results))
        has_ties = any(len(tensor.unique()) < tensor.numel() for tensor in call.tensors[:1])
        if not (has_positions and (has_ties or call.values != "ordinary")):
            chosen.append(call)
    return chosen


def _with_data(call: AtenCall, change: Callable[[torch.Tensor], torch.Tensor]) -> AtenCall:
    """The call with `change` applied to its first tensor, and to each other of that type."""
    tensors = call.tensors
    return call.with_tensors([change(each) if each.dtype == tensors[0].dtype else each for each in tensors])


def _with_first(
    call: AtenCall, change: Callable[[torch.Tensor], torch.Tensor], values: Values = "ordinary"
) -> AtenCall:
    first, *others = call.tensors
    return call.with_tensors([change(first), *others])._replace(values=values)


def _cast(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A tensor like this in another type. Its integers are small, and never 0, which a divisor may not be."""
    if dtype == torch.bool:
        return tensor > 0
    if dtype.is_floating_point:
        return tensor.to(dtype)
    small = tensor.float().clamp(-9, 9).round()
    small = torch.where(small == 0, 1.0, small)
    return (small if dtype.is_signed else small.abs()).to(dtype)


def _in_other_types(call: AtenCall) -> Iterator[AtenCall]:
    for dtype in (getattr(torch, name) for name in DTYPES):
        if call.tensors:
            yield _with_data(call, lambda tensor, dtype=dtype: _cast(tensor, dtype))  # type: ignore[misc]
        if "dtype" in call.arguments and (not call.tensors or dtype in (torch.float32, torch.int64, torch.bool)):
            yield call.with_arguments(dtype=dtype)
    if len(call.tensors) > 1 and (_is_pointwise(call) or "tensors" in call.arguments):
        yield _with_first(call, lambda tensor: _cast(tensor, torch.int64))
    if torch.is_tensor(call.arguments.get("self")) and "other" in call.arguments and _is_pointwise(call):
        for number in (1.0, 0.0, 2.5):  # a compiler may drop the first two, and with them the promotion
            yield _with_first(call.with_arguments(other=number), lambda tensor: _cast(tensor, torch.int64))


def _is_pointwise(call: AtenCall) -> bool:
    return torch.Tag.pointwise in call.operator.tags


def _in_other_sizes(call: AtenCall) -> Iterator[AtenCall]:
    """The call with operands of each rank, and with long rows."""
    # Any other kind of operator may not check its operands' sizes.
    takes_any_size = _is_pointwise(call) or (len(call.tensors) == 1 and "dim" in call.arguments)
    if not (call.tensors and takes_any_size and call.tensors[0].dim()):
        return
    shape = call.tensors[0].shape
    for rank in range(1, _MOST_DIMS + 1):
        yield _in_shape(call, (2, 3, 2, 3, 4)[-rank:])
    yield _in_shape(call, (*shape[:-1], _LONG)[-3:])._replace(values="unusual")


def _in_shape(call: AtenCall, shape: Sequence[int]) -> AtenCall:
    return call.with_tensors([_drawn_from(each, shape) if each.dim() else each for each in call.tensors])


def _drawn_from(tensor: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """A tensor of another shape, with values like these."""
    if not tensor.numel():
        return tensor
    drawn = tensor.flatten()[torch.randint(tensor.numel(), tuple(shape))]
    return drawn * (1 - torch.rand(tuple(shape)) / 100).to(drawn.dtype) if drawn.is_floating_point() else drawn


def _in_other_layouts(call: AtenCall) -> Iterator[AtenCall]:
    if "as_strided" in call.name:
        return
    for layout in LAYOUTS:
        tensors = [laid_out(tensor, layout) for tensor in call.tensors]
        if not all(tensor.is_contiguous() for tensor in tensors) and _heeds_strides(call.with_tensors(tensors)):
            yield call.with_tensors(tensors)


def _heeds_strides(call: AtenCall) -> bool:
    """Whether eager gives the same for contiguous copies. Some of its kernels assume a contiguous tensor."""
    dense = call.with_tensors([tensor.contiguous() for tensor in call.tensors])
    try:
        return all(map(is_close, _torch.tensors_in(call.run()), _torch.tensors_in(dense.run())))
    except Exception:
        return False


def _with_other_values(call: AtenCall) -> Iterator[AtenCall]:
    if not call.tensors:
        return
    if call.tensors[0].is_floating_point():
        yield _with_first(call, lambda tensor: tensor * 30, "unusual")
        yield _with_first(call, lambda tensor: tensor / 1000, "unusual")
        yield _with_first(call, lambda tensor: (tensor * 2).round() / 2, "unusual")  # ties, zeros and halves
        yield _with_first(call, lambda tensor: tensor * 1e-41, "tiny_numbers")
        for special in _SPECIAL:
            yield _with_first(call, lambda tensor, special=special: _with_one(tensor, special))  # type: ignore[misc]
    integers = _with_data(call, lambda tensor: _cast(tensor, torch.int64))
    with contextlib.suppress(Exception):
        if not _torch.tensors_in(integers.run())[0].is_floating_point() and "pow" not in call.name:
            yield _with_first(integers, lambda tensor: tensor * (2**54 + 1), "large_integers")


def _with_one(tensor: torch.Tensor, value: float) -> torch.Tensor:
    changed = tensor.clone()
    changed.view(-1)[tensor.numel() // 2] = value
    return changed


def _with_other_arguments(call: AtenCall) -> Iterator[AtenCall]:
    """The call with each argument that has a default changed, and with each dimension counted from the other end."""
    defaults = defaults_of(call.operator)
    rank = call.tensors[0].dim() if call.tensors else 0
    for name, value in call.arguments.items():
        if name in ("dim", "dim0", "dim1", "dim2") and type(value) is int:
            yield call.with_arguments(**{name: value - rank if value >= 0 else value + rank})
        elif name in ("other", "exponent") and _is_pointwise(call):
            yield from (call.with_arguments(**{name: number}) for number in (2, -3, 0.5, 1e-8))
        elif name in _NOT_VARIED or name not in defaults or "backward" in call.name:
            continue
        elif type(value) is bool:
            yield call.with_arguments(**{name: not value})
        elif type(value) in (int, float):
            yield call.with_arguments(**{name: value + 2})
            yield call.with_arguments(**{name: -value})
        elif isinstance(value, list | tuple) and value and all(type(each) is int for each in value):
            yield call.with_arguments(**{name: [each + 1 for each in value]})
