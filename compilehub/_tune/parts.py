"""The submodules of a model that are tuned by themselves: where the whole does not export, or a method calls them."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from torch import nn

from .. import _torch
from . import routes

if TYPE_CHECKING:
    from .tuned import Tuned

MOST_PARTS = 64
_FIRST_LOOKS = 3  # new parts are looked for in so many first calls of each method
_SECONDS_BETWEEN_LOOKS = 30  # after those


class Parts:
    """The tuned parts of one model.

    Attributes:
        make: It gives a new part for a module and its name. Without it, the parts are final.
    """

    def __init__(self, model: nn.Module | None) -> None:
        self.make: Callable[[nn.Module, str], Tuned] | None = None
        self._model = model
        self._by_id: dict[int, Tuned] = {}
        self._names: dict[int, str] = {}  # by id, of the modules that may become parts
        self._looks = Counter[str]()
        self._next_look: dict[str, float] = {}

    def __iter__(self) -> Iterator["Tuned"]:
        return iter(list(self._by_id.values()))

    def add(self, part: "Tuned") -> None:
        self._by_id[id(part.model)] = part

    def run(self, function: Callable[[], Any], caller: str) -> Any:
        """Call a function of the plain model, whose calls of parts then go to their builds."""
        if self.make and self._should_look_for_parts(caller):
            assert self._model is not None
            found = worth_tuning(self._model)
            self._names = {id(module): name for name, module in found.items()}
            self._by_id = {id(part.model): part for part in self if id(part.model) in self._names}
            modules = list(found.values())
        else:
            modules = [part.model for part in self if part.model is not None]
        if not modules:
            return function()
        with routes.routed(modules, self._answer):
            return function()

    def look_again(self) -> None:
        """Look for new parts in each caller's next calls."""
        self._looks.clear()

    def _should_look_for_parts(self, caller: str) -> bool:
        now = time.monotonic()
        if self._looks[caller] >= _FIRST_LOOKS and now < self._next_look[caller]:
            return False
        self._next_look[caller] = now + _SECONDS_BETWEEN_LOOKS
        self._looks[caller] += 1
        return True

    def _answer(self, module: nn.Module, args: Any, kwargs: Any) -> Any:
        if _torch.has_own_hooks(module):
            return _torch.call_without_override(module, args, kwargs)
        part = self._by_id.get(id(module))
        if part is None and self.make and id(module) in self._names and len(self._by_id) < MOST_PARTS:
            part = self.make(module, self._names[id(module)])
        with routes.suspended():
            return part.call_as_part(args, kwargs) if part else module.forward(*args, **kwargs)


def worth_tuning(model: nn.Module) -> dict[str, nn.Module]:
    """The submodules that compute with a matrix or a filter, by name."""
    modules = _torch.modules_in(model)
    computing: set[str] = set()
    for prefix, module in modules.items():
        weights = [weight for weight in _torch.members_of(module)[0].values() if weight is not None]
        if any(weight.dim() > 1 for weight in weights) and not isinstance(module, nn.Embedding):
            computing.update(prefix[: end + 1] for end, letter in enumerate(prefix) if letter == ".")
    return {prefix[:-1]: module for prefix, module in modules.items() if prefix in computing}
