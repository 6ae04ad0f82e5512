"""A sequence of calls of one model, with a copy of the model's state that only these calls change."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from .carried import Carried
from .compare import Results
from .observation import Arguments, observe_from
from .reference import Modes
from .slope import GradientStep
from .state import Snapshot, random_state_kept


class CallSequence:
    """The calls that eager, or the compiled model, has made so far, and the state that they have left.

    The model's objects stay where they are, since a closure or a global cannot be copied. This sequence's state is
    put into them for each call, and the user's own afterwards.

    Args:
        function: What is called: `model`, or the compiled model.
        initial: The user's state of `model`.
    """

    def __init__(self, function: Callable[..., Any], model: Any, initial: Snapshot) -> None:
        self._function = function
        self._model = model
        self._initial = initial
        self._state = initial
        self._carried = Carried()
        self._calls: list[tuple[Arguments, bool]] = []

    @property
    def is_fresh(self) -> bool:
        """Whether no call has left anything behind."""
        return not self._calls

    def after_call(self, arguments: Arguments, gradients: bool, modes: Modes = ()) -> tuple[Results, "CallSequence"]:
        """The results of one more call, and the sequence that it leads to. This one stays as it is."""
        longer = CallSequence(self._function, self._model, self._initial)
        longer._carried = self._carried.copy()
        longer._calls = [*self._calls, (arguments, gradients)]
        with self._state_in_place() as before:
            made = functools.partial(arguments, carried=longer._carried)
            results, longer._state = observe_from(before, self._function, self._model, made, gradients, modes)
            if self.is_fresh and before.is_current() and longer._carried.is_unchanged():
                return results, self
        return results, longer

    def replay(self, arguments: Arguments, gradients: bool, modes: Modes) -> Results:
        """The results of one more call, after making all the calls again from the start, inside `modes`."""
        sequence = CallSequence(self._function, self._model, self._initial)
        for earlier in self._calls:
            _, sequence = sequence.after_call(*earlier, [mode for mode in modes if not isinstance(mode, GradientStep)])
        return sequence.after_call(arguments, gradients, modes)[0]

    @contextlib.contextmanager
    def _state_in_place(self) -> Iterator[Snapshot]:
        with random_state_kept(self._initial):
            try:
                if self.is_fresh:
                    yield self._initial
                else:
                    self._state.restore(cut_history=self._initial)
                    yield Snapshot(self._model, weights=self._initial.has_weights, like=self._state)
            finally:
                self._initial.restore()
