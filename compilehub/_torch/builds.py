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

from .modes import no_saved_tensor_hooks, thread_modes
from .wrappers import compile_lock

_EAGER_BACKWARD = hasattr(torch._functorch.config, "force_non_lazy_backward_lowering")  # not in torch 2.9


@contextlib.contextmanager
def own_backward_cache() -> Iterator[None]:
    """A context in which torch's disk cache files backwards under a tag of ours.

    The cache does not tell a backward that overwrites its saved tensors from one that keeps them, as ours do, and
    mixing the two gives silently wrong gradients. On overwriting: https://github.com/pytorch/pytorch/issues/129496
    """
    config: Any = torch.compiler.config  # not its `patch`, which leaves a context variable behind each time
    config.cache_key_tag = f"{(before := config.cache_key_tag)}+compilehub"
    try:
        yield
    finally:
        config.cache_key_tag = before


@contextlib.contextmanager
def building(device_type: str, needs_grad: bool, calls_python: bool, on_trial: bool) -> Iterator[None]:
    """The settings that a backend is called under."""
    patch, counter = torch._functorch.config.patch, utils.counters["aot_autograd"]
    before, restore_modes = counter["total"], thread_modes(device_type)
    with contextlib.ExitStack() as stack:
        if calls_python:  # the key omits that function's body: https://github.com/pytorch/pytorch/pull/194658
            stack.enter_context(patch(enable_autograd_cache=False))
        if needs_grad and _EAGER_BACKWARD:
            stack.enter_context(patch(force_non_lazy_backward_lowering=True))
        if needs_grad and (on_trial or _EAGER_BACKWARD):
            # The backward is compiled before the user's first, which may retain the graph: it may overwrite nothing.
            stack.enter_context(mock.patch.object(graph_compile, "collect_bw_donated_buffer_idxs", lambda *_: []))
            stack.enter_context(own_backward_cache())
        try:
            yield
        except BaseException:
            counter["total"] = before  # DDP takes a rise to mean that AOTAutograd made what we return
            restore_modes()
            raise


class LateTrace:
    """Stands in for Dynamo around a build that happens after tracing, and collects the guards that it adds."""

    def __init__(self) -> None:
        self._shapes = shapes.ShapeEnv()
        with torch._functorch.config.patch(fake_tensor_allow_unsafe_data_ptr_access=False):
            self._mode = FakeTensorMode(shape_env=self._shapes)
        self._context = TracingContext(self._mode)
        self._guarded: dict[int, Any] = {}

    def symbol(self, index: int, value: int) -> Any:
        source = LocalSource(f"t{index}")
        symbol = self._shapes.create_symbol(value, source, dynamic_dim=shapes.DimDynamic.DUCK)
        self._guarded[index] = self._shapes.create_symintnode(symbol, hint=value, source=source)
        return self._guarded[index]

    def fake(self, index: int, tensor: torch.Tensor, dynamic_dims: Sequence[int] | None) -> torch.Tensor:
        if dynamic_dims is None:
            return self._mode.from_tensor(tensor, static_shapes=True)
        kinds = [
            shapes.DimDynamic.DUCK if dim in dynamic_dims else shapes.DimDynamic.STATIC for dim in range(tensor.dim())
        ]
        context: Any = shapes.StatelessSymbolicContext(dynamic_sizes=kinds)
        self._guarded[index] = self._mode.from_tensor(tensor, source=LocalSource(f"t{index}"), symbolic_context=context)
        return self._guarded[index]  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        # Other threads' compiled calls refuse to run during an FX trace unless this flag is up.
        session = getattr(torch.compiler, "_compile_session_context", contextlib.nullcontext)
        hidden = no_saved_tensor_hooks()
        with compile_lock, session(), tracing(self._context), utils.maybe_disable_inference_mode(), hidden:
            yield

    def guard(self) -> Callable[[Sequence[Any]], bool]:
        """Whether the build holds for other arguments."""
        sources = [LocalSource(f"t{index}") for index in self._guarded]
        conditions = self._shapes.produce_guards(list(self._guarded.values()), sources, ignore_static=False)
        arguments = ", ".join(f"'t{index}': args[{index}]" for index in self._guarded)
        check = eval(f"lambda L: {' and '.join(conditions) or True}", dict(shapes.SYMPY_INTERP))
        return eval(f"lambda args: check({{{arguments}}})", {"check": check})  # type: ignore[no-any-return]


@contextlib.contextmanager
def private_backward() -> Iterator[None]:
    """A context for a backward of our own: in this thread, with our cache tag, and no compiled autograd or autocast."""
    in_this_thread = torch.autograd.set_multithreading_enabled(False)
    with in_this_thread, torch._dynamo.compiled_autograd._disable(), torch._C._DisableAutocast(), own_backward_cache():
        yield
