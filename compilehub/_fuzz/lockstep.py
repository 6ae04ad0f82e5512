"""Making the same calls of a model in eager and compiled, each with a state of its own, and comparing them."""

import contextlib
import functools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy
import torch
from torch import nn

from .. import _torch
from .._catalog import hardware
from .._errors import BadInput
from .._verify import observation
from .._verify.compare import Results, is_close
from .._verify.judge import judge
from .._verify.observation import Arguments, Tolerance
from .._verify.randomness import PrivateRandom
from .._verify.reference import Reference, Runner
from .._verify.sequence import CallSequence
from .._verify.state import Snapshot

_NOT_REPEATABLE = (
    "eager gives other results each time, so nothing can be compared with it. The model may draw from NumPy's or "
    "Python's generator, or keep state in an installed package; pass those values in as arguments"
)


class EagerCall(NamedTuple):
    """One call that eager has made, with its results and the sequence that it leads to."""

    arguments: Arguments
    gradients: bool
    results: Results
    sequence: CallSequence


class Lockstep:
    """The two sequences of calls of one model: eager's and the compiled model's.

    Args:
        model: An object from which all of the model's state can be reached.
        outputs_in_order: Compare only the output tensors, by position, since `compiled` has containers of its own.

    Attributes:
        drew_numbers: Whether eager has drawn from a default generator.
    """

    def __init__(
        self, plain: Callable[..., Any], compiled: Callable[..., Any], model: Any, outputs_in_order: bool = False
    ) -> None:
        self._plain = plain
        self._compiled = compiled
        self._model = model
        self._outputs_in_order = outputs_in_order
        self._initial = Snapshot(model, weights=True)
        self.drew_numbers = False
        self._drew_outside_torch = False
        self.restart()

    @property
    def has_state(self) -> bool:
        """Whether earlier calls have left something behind."""
        return not self._eager_calls.is_fresh

    def restart(self) -> None:
        """Go back to the user's state."""
        self._eager_calls = CallSequence(self._run_plain, self._model, self._initial)
        self._compiled_calls = CallSequence(self._compiled, self._model, self._initial)

    def _run_plain(self, *args: Any, **kwargs: Any) -> Any:
        tensors = [*self._initial.tensors.values(), *_torch.tensors_in((args, kwargs))]
        accelerators = {tensor.device for tensor in tensors if not (tensor.is_cpu or tensor.is_meta)}
        before = _random_states(accelerators)
        outside_before = _outside_random_states()
        with as_eager():
            result = self._plain(*args, **kwargs)
        if _outside_random_states() != outside_before:
            self._drew_outside_torch = True
        # Not every accelerator shows a draw in its generator's state.
        if _random_states(accelerators) != before or (accelerators and _has_dropout(self._initial.modules)):
            self.drew_numbers = True
        return result

    def call_eager(self, arguments: Arguments, gradients: bool) -> EagerCall:
        """Make the next call in eager. It counts once the compiled model has made it too."""
        results, sequence = self._eager_calls.after_call(arguments, gradients)
        return EagerCall(arguments, gradients, results, sequence)

    def difference_beyond(self, call: EagerCall, tolerance: Tolerance) -> str | None:
        """Make `call` compiled, and say how it differs from eager's beyond plain tolerances. It takes no other run."""
        return observation.difference_beyond(self._call_compiled(call), call.results, tolerance)

    def difference(self, call: EagerCall) -> str | None:
        """Make `call` compiled, and say how it differs from eager's. As in the trial, rounding is no difference."""
        rerun_eager: Runner = functools.partial(self._eager_calls.replay, call.arguments, call.gradients)
        rerun_compiled: Runner = functools.partial(self._compiled_calls.replay, call.arguments, call.gradients)
        want = call.results
        got = self._call_compiled(call)
        if self._outputs_in_order:
            # It may leave out eager's later outputs, such as a cache, but not all of them.
            labels = output_labels(want)[: max(1, len(output_labels(got)))]
            want = _outputs_under(labels, want)
            got = _outputs_under(labels, got)
            rerun_eager = _giving_outputs_under(labels, rerun_eager)
            rerun_compiled = _giving_outputs_under(labels, rerun_compiled)

        if self.drew_numbers:
            # Each makes its calls again, with generators that tell whether both drew the same numbers.
            devices = {value.device for value in want.values() if torch.is_tensor(value)}
            eager_random = PrivateRandom(0, devices)
            compiled_random = PrivateRandom(0, devices)
            reference = Reference(rerun_eager([eager_random.active()]), rerun_eager, eager_random)
            with _torch.no_recompile_limit():  # under a mode, torch 2.9 compiles each call anew
                verdict = judge(rerun_compiled([compiled_random.active()]), reference, compiled_random, rerun_compiled)
        else:
            reference = Reference(want, rerun_eager)
            verdict = judge(got, reference)
        if not reference.is_repeatable or (self._drew_outside_torch and not _repeats_closely(reference)):
            raise BadInput(_NOT_REPEATABLE)
        return verdict.reason if verdict.rejects else None

    def _call_compiled(self, call: EagerCall) -> Results:
        results, self._compiled_calls = self._compiled_calls.after_call(call.arguments, call.gradients)
        self._eager_calls = call.sequence
        return results


@contextlib.contextmanager
def as_eager() -> Iterator[None]:
    """A context in which even those parts of a model that are compiled in place run in eager."""
    with torch.compiler.set_stance("force_eager"):
        yield


def output_labels(results: Results) -> list[str]:
    """The labels of the tensors that the call returned, in order."""
    return [label for label, value in results.items() if label.startswith("output") and torch.is_tensor(value)]


def _outputs_under(labels: Sequence[str], results: Results) -> Results:
    """The first output tensors of `results` alone, under these labels."""
    outputs = Results()
    for label, own_label in zip(labels, output_labels(results), strict=False):
        outputs[label] = results[own_label]
        outputs.storages[label] = results.storages[own_label]
    return outputs


def _giving_outputs_under(labels: Sequence[str], run: Runner) -> Runner:
    return lambda modes: _outputs_under(labels, run(modes))


def _random_states(accelerators: Iterable[torch.device]) -> list[Any]:
    """The state of the CPU's default generator, and of each accelerator's that tells it."""
    with _torch.without_dispatch_modes():
        states = [torch.get_rng_state()]
        for device in accelerators:
            module = hardware.device_module(device.type)
            if module is not None and hasattr(module, "get_rng_state"):
                states.append(module.get_rng_state(str(device)))
        return [state.tolist() if torch.is_tensor(state) else state for state in states]


def _outside_random_states() -> tuple[Any, ...]:
    """The state of Python's and of NumPy's default generator."""
    return random.getstate(), [numpy.asarray(part).tobytes() for part in numpy.random.get_state()]


def _repeats_closely(reference: Reference) -> bool:
    """Whether eager repeats up to rounding. Two draws often meet the looser test that a reference makes."""
    again = reference.rerun(contextlib.nullcontext())
    return all(is_close(again.get(label), reference.results[label]) for label in output_labels(reference.results))


def _has_dropout(modules: Iterable[nn.Module]) -> bool:
    return any(isinstance(module, nn.Dropout) and module.training and module.p > 0 for module in modules)
