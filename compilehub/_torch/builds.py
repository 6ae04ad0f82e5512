"""The settings under which a backend is called, while Dynamo traces or later."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.config
from torch._dynamo import utils
from torch._dynamo.source import LocalSource
from torch._functorch._aot_autograd import graph_compile
from torch._guards import TracingContext, tracing
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental import symbolic_shapes as shapes

from .modes import no_autocast, no_saved_tensor_hooks
from .unwinding import modes_restored_on_error
from .wrappers import compile_session

_CAN_COMPILE_BACKWARD_EARLY = hasattr(torch._functorch.config, "force_non_lazy_backward_lowering")  # not in 2.9


@contextlib.contextmanager
def own_backward_cache() -> Iterator[None]:
    """A context in which torch's disk cache files backwards under a tag of ours.

    The cache does not tell a backward that overwrites its saved tensors from one that keeps them, and mixing the two
    gives silently wrong gradients. Under one tag, all of ours are of one kind.
    """
    config: Any = torch.compiler.config  # not its `patch`, which leaves a context variable behind each time
    tag = config.cache_key_tag
    config.cache_key_tag = f"{tag}+compilehub-{torch._functorch.config.donated_buffer}"
    try:
        yield
    finally:
        config.cache_key_tag = tag


@contextlib.contextmanager
def building(device_type: str, needs_grad: bool, is_cacheable: bool, on_trial: bool) -> Iterator[None]:
    """The context in which a backend is called. If the backend raises, it restores what a half-done build leaves.

    Args:
        needs_grad: The graph has a backward.
        is_cacheable: The key of AOTAutograd's disk cache tells the graph from every other.
        on_trial: The build is going to be compared with eager, backward included.
    """
    patch = torch._functorch.config.patch
    aot_counter = utils.counters["aot_autograd"]
    aot_total = aot_counter["total"]
    with modes_restored_on_error(device_type), contextlib.ExitStack() as stack:
        if not is_cacheable:
            stack.enter_context(patch(enable_autograd_cache=False))
        if needs_grad and _CAN_COMPILE_BACKWARD_EARLY:
            stack.enter_context(patch(force_non_lazy_backward_lowering=True))
        if needs_grad and (on_trial or _CAN_COMPILE_BACKWARD_EARLY):
            stack.enter_context(own_backward_cache())
        if needs_grad and on_trial and not _CAN_COMPILE_BACKWARD_EARLY:
            # Whether it may overwrite saved tensors would depend on whether the first backward retains the graph.
            stack.enter_context(mock.patch.object(graph_compile, "collect_bw_donated_buffer_idxs", lambda *_: []))
        try:
            yield
        except BaseException:
            aot_counter["total"] = aot_total  # DDP takes a rise to mean that AOTAutograd made what we return
            raise


class LateTrace:
    """A stand-in for Dynamo's tracing context, for a build made after tracing. It collects the build's guards."""

    def __init__(self) -> None:
        self._shape_env = shapes.ShapeEnv(tracked_fakes=[])  # as Dynamo's, so that a backend can export
        with torch._functorch.config.patch(fake_tensor_allow_unsafe_data_ptr_access=False):
            self._fake_mode = FakeTensorMode(shape_env=self._shape_env)
        self._context = TracingContext(self._fake_mode)
        self._symbolic_inputs: dict[int, torch.SymInt | torch.Tensor] = {}  # by position

    def symbol(self, index: int, value: int) -> Any:
        """A symbolic integer for the input at `index`, which is `value` in this call."""
        source = _source_of_input(index)
        symbol = self._shape_env.create_symbol(value, source, dynamic_dim=shapes.DimDynamic.DUCK)
        size: Any = self._shape_env.create_symintnode(symbol, hint=value, source=source)
        self._symbolic_inputs[index] = size
        return size

    def fake(self, index: int, tensor: torch.Tensor, dynamic_dims: Sequence[int] | None) -> torch.Tensor:
        """A fake of the input at `index`. With None for `dynamic_dims`, it is static and gets no guards."""
        if dynamic_dims is None:
            return self._fake_mode.from_tensor(tensor, static_shapes=True)
        kinds = [
            shapes.DimDynamic.DUCK if dim in dynamic_dims else shapes.DimDynamic.STATIC for dim in range(tensor.dim())
        ]
        context: Any = shapes.StatelessSymbolicContext(dynamic_sizes=kinds)
        fake = self._fake_mode.from_tensor(tensor, source=_source_of_input(index), symbolic_context=context)
        self._symbolic_inputs[index] = fake
        return fake

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """The context in which to call the backend."""
        with compile_session(), tracing(self._context), utils.maybe_disable_inference_mode(), no_saved_tensor_hooks():
            yield

    def guard(self) -> Callable[[Sequence[Any]], bool]:
        """A function that tells whether the build holds for other arguments."""
        sources = [_source_of_input(index) for index in self._symbolic_inputs]
        inputs: list[Any] = list(self._symbolic_inputs.values())
        conditions = self._shape_env.produce_guards(inputs, sources, ignore_static=False)
        # The conditions are Python source, which reads each input from a dict named L.
        check = eval(f"lambda L: {' and '.join(conditions) or True}", dict(shapes.SYMPY_INTERP))
        entries = ", ".join(f"'t{index}': args[{index}]" for index in self._symbolic_inputs)
        return eval(f"lambda args: check({{{entries}}})", {"check": check})  # type: ignore[no-any-return]


def _source_of_input(index: int) -> LocalSource:
    return LocalSource(f"t{index}")


@contextlib.contextmanager
def private_backward() -> Iterator[None]:
    """A context for a backward of our own: in this thread, with our cache tag, and no compiled autograd or autocast."""
    with (
        torch.autograd.set_multithreading_enabled(False),
        torch._dynamo.compiled_autograd._disable(),
        no_autocast(),
        own_backward_cache(),
    ):
        yield
