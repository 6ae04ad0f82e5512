"""Drawing an extra run's random numbers from generators of its own, so that no other run or thread notices."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule

from .. import _torch
from .._catalog.hardware import device_module
from .._util.threads import has_other_threads

_CPU = torch.device("cpu")


class SharedGenerator(Exception):
    """An operator can draw only from a generator that other threads may be using."""


class Draw(NamedTuple):
    """One call of a random operator."""

    in_backward: bool
    is_mask: bool  # as dropout's, which is the same in every dtype
    description: str  # all that decides which number lands in which element


class PrivateRandom(_torch.OperatorMode):
    """A mode that hands each random operator a private generator, and notes what is drawn.

    Args:
        seed: None to start where the default generators are now, and so draw what the user's call will.
        devices: The accelerators that the run may draw on.
        restarts: Each operator starts from the first state again, so that their order does not matter.
    """

    def __init__(self, seed: int | None, devices: Iterable[torch.device] = (), *, restarts: bool = False) -> None:
        super().__init__()
        self._seed = seed
        self._restarts = restarts
        self._devices = [device for device in devices if device.type not in ("cpu", "meta")]
        self._starts: dict[torch.device, torch.Tensor] = {}
        self._generators: dict[torch.device, torch.Generator] = {}
        self._borrowed: list[torch.device] = []
        self.draws: list[Draw] = []
        if seed is None:
            self._starts[_CPU] = torch.get_rng_state()
            for device in self._devices:
                with contextlib.suppress(AttributeError):  # not every device tells its state
                    self._starts[device] = device_module(device.type).get_rng_state(device)

    def again(self, *, restarts: bool | None = None) -> "PrivateRandom":
        """A mode that draws the same numbers from the start."""
        copy = PrivateRandom(self._seed, self._devices, restarts=self._restarts if restarts is None else restarts)
        copy._starts = self._starts
        return copy

    def with_seed(self, seed: int) -> "PrivateRandom":
        """A mode that draws other numbers."""
        return PrivateRandom(seed, self._devices)

    def drew_as(self, eager: "PrivateRandom") -> bool:
        """Whether this run made eager's draws, in any order. Draws of a backward count only if eager's has some."""
        counts_backward = any(draw.in_backward for draw in eager.draws)
        mine = [draw for draw in self.draws if counts_backward or not draw.in_backward]
        return Counter(mine) == Counter(eager.draws)

    def active(self) -> "_Reusable":
        """The context of a run. It may be entered once for each call of a sequence."""
        return _Reusable(self._running)

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        # Some kernels of accelerators take no generator. So where no other thread exists, the default one is borrowed.
        self._borrowed = [] if has_other_threads() else self._devices
        with contextlib.ExitStack() as stack:
            for device in self._borrowed:
                stack.enter_context(self._borrowing(device))
            yield stack.enter_context(self)

    def handle(self, call: _torch.OperatorCall) -> Any:
        if call.is_higher_order:
            return self._handle_higher_order(call)
        if not call.is_random:
            return call.run()
        device = _device_of(call)
        if device.type == "meta":
            return call.run()
        if device in self._borrowed:
            return self._noted(call, call.run())
        if call.name == "native_dropout" and device != _CPU:
            with self:
                return _dropout(call.arguments["input"], call.arguments["p"])
        if not call.has_own_kernel(device.type) or (device == _CPU and "generator" not in call.arguments):
            with self:  # it is made of operators that do take a generator
                return call.run_kernel(device.type)
        if "generator" not in call.arguments:
            raise SharedGenerator(f"{call.name} draws from the generator of {device}, which other threads may be using")
        return self._noted(call, call.replace(generator=self._generator(device)).run())

    def _handle_higher_order(self, call: _torch.OperatorCall) -> Any:
        # With these two, a compiled backward draws a checkpointed forward's numbers again.
        if call.name == "run_and_save_rng_state":
            inner = _torch.OperatorCall(call.args[0], call.args[1:], call.kwargs)
            if _device_of(inner) not in self._borrowed:
                return self._generator(_device_of(inner)).get_state(), self.handle(inner)
        if call.name == "run_with_rng_state":
            inner = _torch.OperatorCall(call.args[1], call.args[2:], call.kwargs)
            if _device_of(inner) not in self._borrowed:
                replay = PrivateRandom(None)
                replay._starts = {_device_of(inner): call.args[0]}
                return replay.handle(inner)
        args = [functools.partial(self._inside, each) if isinstance(each, GraphModule) else each for each in call.args]
        return call.operator(*args, **call.kwargs)

    def _inside(self, subgraph: Callable[..., Any], *args: Any) -> Any:
        with self:
            return subgraph(*args)

    def _noted(self, call: _torch.OperatorCall, returned: Any) -> Any:
        """Add the call to `draws`, and return `returned`."""
        is_mask = call.name.startswith("bernoulli")
        layouts: list[Any] = [(tuple(each.shape), each.stride()) for each in _torch.tensors_in(returned)]
        if not is_mask:
            layouts += [each.dtype for each in _torch.tensors_in(returned)]
        settings = [value for value in call.arguments.values() if isinstance(value, int | float)]
        self.draws.append(Draw(_torch.in_backward(), is_mask, f"{call.name.removesuffix('_')} {layouts} {settings}"))
        return returned

    def _generator(self, device: torch.device) -> torch.Generator:
        if self._restarts or device not in self._generators:
            try:
                generator = torch.Generator(device)
            except RuntimeError:
                raise SharedGenerator(f"{device} has only one generator, which other threads may be using") from None
            if device in self._starts:
                generator.set_state(self._starts[device])
            else:
                generator.manual_seed(self._seed or 0)
            self._generators[device] = generator
        return self._generators[device]

    @contextlib.contextmanager
    def _borrowing(self, device: torch.device) -> Iterator[None]:
        module = device_module(device.type)
        with default_generators_kept([device]):
            if device in self._starts:
                module.set_rng_state(self._starts[device], device)
            elif hasattr(module, "set_rng_state"):
                state = module.get_rng_state(device)
                seed = self._seed or 0
                is_seed = isinstance(state, int)
                module.set_rng_state(seed if is_seed else torch.Generator(device).manual_seed(seed).get_state(), device)
            yield


class _Reusable:
    """A context that enters a new `make()` each time."""

    def __init__(self, make: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
        self._make = make
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> None:
        self._stack.enter_context(self._make())

    def __exit__(self, *exception: Any) -> None:
        self._stack.close()


@contextlib.contextmanager
def default_generators_kept(devices: Iterable[torch.device]) -> Iterator[None]:
    """Put back afterwards the state of these devices' default generators. Other threads' draws would be repeated."""
    with contextlib.ExitStack() as stack:
        for device in devices:
            module = device_module(device.type)
            if device == _CPU:
                stack.callback(torch.set_rng_state, torch.get_rng_state())
            elif hasattr(module, "get_rng_state"):
                stack.callback(module.set_rng_state, module.get_rng_state(device), device)
        yield


def _device_of(call: _torch.OperatorCall) -> torch.device:
    named = call.arguments.get("device")
    if named is not None:
        return torch.empty(0, device=named).device  # with its index
    return next((tensor.device for tensor in call.tensors if not tensor.is_cpu), _CPU)


def _dropout(tensor: torch.Tensor, probability: float) -> tuple[torch.Tensor, torch.Tensor]:
    """`native_dropout`, made of an operator that takes a generator."""
    kept = torch.empty_like(tensor, dtype=torch.bool).bernoulli_(1 - probability)
    scale = 0.0 if probability == 1 else 1 / (1 - probability)
    return tensor * kept * scale, kept
