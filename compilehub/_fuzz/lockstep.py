"""Making the same calls of a model in eager and compiled, each with a state of its own, and comparing them."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from .._errors import BadInput
from .._verify import observation
from .._verify.compare import Results
from .._verify.judge import judge
from .._verify.observation import Arguments, Tolerance
from .._verify.randomness import PrivateRandom
from .._verify.reference import Reference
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
    """The two sequences of calls of one model. `model` is what reaches its state."""

    def __init__(self, plain: Callable[..., Any], compiled: Callable[..., Any], model: Any) -> None:
        self._plain = plain
        self._compiled = compiled
        self._model = model
        self._initial = Snapshot(model, weights=True)
        self.drew_numbers = False  # in eager, from the default generator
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
        before = torch.get_rng_state()
        with as_eager():
            result = self._plain(*args, **kwargs)
        self.drew_numbers |= not torch.equal(before, torch.get_rng_state())
        return result

    def call_eager(self, arguments: Arguments, gradients: bool) -> EagerCall:
        """Make the next call in eager. It counts once the compiled model has made it too."""
        return EagerCall(arguments, gradients, *self._eager_calls.after_call(arguments, gradients))

    def difference_beyond(self, call: EagerCall, tolerance: Tolerance) -> str | None:
        """Make `call` compiled, and say how it differs from eager's beyond plain tolerances. It takes no other run."""
        return observation.difference_beyond(self._call_compiled(call), call.results, tolerance)

    def difference(self, call: EagerCall) -> str | None:
        """Make `call` compiled, and say how it differs from eager's. As in the trial, rounding is no difference."""
        rerun_eager = functools.partial(self._eager_calls.replay, call.arguments, call.gradients)
        rerun_compiled = functools.partial(self._compiled_calls.replay, call.arguments, call.gradients)
        got = self._call_compiled(call)
        if self.drew_numbers:
            # Each makes its calls again, with generators that tell whether both drew the same numbers.
            devices = {value.device for value in call.results.values() if torch.is_tensor(value)}
            theirs, mine = PrivateRandom(0, devices), PrivateRandom(0, devices)
            reference = Reference(rerun_eager([theirs.active()]), rerun_eager, theirs)
            verdict = judge(rerun_compiled([mine.active()]), reference, mine, rerun_compiled)
        else:
            reference = Reference(call.results, rerun_eager)
            verdict = judge(got, reference)
        if not reference.is_repeatable:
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
