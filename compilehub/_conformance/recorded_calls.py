"""Real calls of each ATen operator, which are recorded while eager runs PyTorch's own samples, forward and backward."""

import contextlib
import functools
import itertools
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import torch

from .. import _torch
from .._fuzz.aten_calls import AtenCall, overload_named
from . import opinfo

_SAMPLES_OF_AN_OPERATOR = 40
_SAMPLES_WITH_BACKWARD = 6
_MOST_FROM_OWN_SAMPLES = 40
_MOST_FROM_OTHER_SAMPLES = 12
_MOST_ELEMENTS = 20_000
# What the names of an operator's relatives add to its own, as in _native_batch_norm_legit_no_training and add_.
_AFFIXES = re.compile(r"^_?(native_)?(unsafe_)?|_legit.*|_with_indices$|_$")


def recorded_calls(name: str) -> list[AtenCall]:
    """The recorded calls of an overload, with those of related overloads whose arguments have the same names."""
    target = overload_named(name)
    calls = []
    for recorded in _calls_by_stem()[_stem_of(name)]:
        arguments = _torch.arguments_for(target, recorded.arguments)
        if arguments is not None:
            calls.append(AtenCall(name, *arguments))
    return calls


def _stem_of(name: str) -> str:
    namespace, operator, *_ = name.split(".")
    return f"{namespace}.{_AFFIXES.sub('', operator)}"


@functools.cache
def _calls_by_stem() -> dict[str, list[AtenCall]]:
    recorder = _Recorder()
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
        warnings.simplefilter("ignore")
        for info in opinfo.operators().values():
            recorder.own_stem = _stem_of(f"aten.{(info.aten_name or info.name).rpartition('.')[2]}")
            samples = list(itertools.islice(_samples_of(info), _SAMPLES_OF_AN_OPERATOR))
            for sample in samples:
                # Only in inference mode does a mode see composites, such as linear.
                with contextlib.suppress(Exception), torch.inference_mode(), recorder:
                    info.op(sample.input, *sample.args, **sample.kwargs)
            for sample in samples[:: 1 + len(samples) // _SAMPLES_WITH_BACKWARD]:
                with contextlib.suppress(Exception), torch.enable_grad():
                    _record_backward(info, sample, recorder)
    return recorder.calls


def _samples_of(info: Any) -> Iterator[Any]:
    dtypes = [dtype for dtype in (torch.float32, torch.int64) if dtype in info.supported_dtypes("cpu")]
    return iter(info.sample_inputs("cpu", dtypes[0]) if dtypes else ())


def _record_backward(info: Any, sample: Any, recorder: "_Recorder") -> None:
    operands = _torch.map_tensors(lambda each: each.detach().clone(), (sample.input, sample.args))
    leaves = [each.requires_grad_() for each in _torch.tensors_in(operands) if each.is_floating_point()]
    results = _torch.tensors_in(info.op(operands[0], *operands[1], **sample.kwargs))
    roots = [result for result in results if result.requires_grad]
    weights = list(map(torch.randn_like, roots))
    with recorder:
        torch.autograd.grad(roots, leaves, weights, allow_unused=True)


class _Recorder(_torch.OperatorMode):
    """A mode that keeps some calls of each operator, and more of the one whose samples are running."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: dict[str, list[AtenCall]] = defaultdict(list)
        self.own_stem = ""
        self._counts: Counter[tuple[str, bool]] = Counter()
        self._seen: set[str] = set()

    def handle(self, call: _torch.OperatorCall) -> Any:
        if call.is_higher_order:
            return call.run()
        self._record(call)
        if _torch.has_composite_kernel(call.operator):
            with self:
                return call.operator.decompose(*call.args, **call.kwargs)
        return call.run()

    def _record(self, call: _torch.OperatorCall) -> None:
        name = str(call.operator)
        is_own = _stem_of(name) == self.own_stem
        most = _MOST_FROM_OWN_SAMPLES if is_own else _MOST_FROM_OTHER_SAMPLES
        if self._counts[name, is_own] >= most:
            return
        if not all(map(_is_plain, call.tensors)):
            return
        described = _torch.map_tensors(lambda each: (each.shape, each.dtype), (name, call.args, call.kwargs))
        if repr(described) in self._seen:
            return
        self._seen.add(repr(described))
        self._counts[name, is_own] += 1
        with torch.inference_mode(False):
            copy = call.map_tensors(lambda each: each.detach().clone(memory_format=torch.contiguous_format))
        self.calls[_stem_of(name)].append(AtenCall(name, tuple(copy.args), dict(copy.kwargs)))


def _is_plain(tensor: torch.Tensor) -> bool:
    is_dense = tensor.layout == torch.strided and tensor.is_cpu and not tensor.is_nested
    return is_dense and not tensor.is_complex() and tensor.numel() <= _MOST_ELEMENTS
