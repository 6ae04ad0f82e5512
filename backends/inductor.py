"""Inductor, configured as `torch.compile` configures it, and probes for what it needs on each platform."""

import contextlib
import difflib
import importlib.util
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from ._cuda_graphs import Replayed
from ._inductor_checks import check_classes_of_one_hot
from ._inductor_workarounds import inductor_workarounds
from ._vendor import NO_TRIAL_OF_CUDA_GRAPHS, lazy_backward

_OWN_OPTIONS = ("use_aoti", "replay_cuda_graphs")
_LARGE_ELEMENTS = 1 << 18
_TRITON_BACKENDS = {"cuda": "nvidia", "rocm": "amd", "xpu": "intel", "mtia": "mtia"}


def compile_graph(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
    frozen: bool = False,
) -> Callable[..., Any]:
    """Compile with inductor. With `frozen`, the graph's parameters become constants."""
    from torch._inductor import config

    if options and options.get("replay_cuda_graphs"):
        others = {key: value for key, value in options.items() if key != "replay_cuda_graphs"}
        return _replayed(compile_graph(graph, example_inputs, mode=mode, options=others, frozen=frozen), example_inputs)
    compiler = _make_compiler(mode, options)
    # Only the hub knows when baked weights go stale, so only the hub turns freezing on.
    if frozen or config.freezing or compiler.config.get("freezing"):
        compiler.config.update(freezing=frozen, freezing_discard_parameters=False)
    _keep_clones_for_mutating_ops(graph)
    if torch.__version__ < "2.13":
        check_classes_of_one_hot(graph)
    on_gpu = any(isinstance(value, torch.Tensor) and value.is_cuda for value in example_inputs)
    uses_cuda_graphs = on_gpu and compiler.config.get("triton.cudagraphs", config.triton.cudagraphs)
    with inductor_workarounds(), contextlib.ExitStack() as stack:
        if frozen:
            stack.enter_context(holding_no_weights())
        if uses_cuda_graphs:
            stack.enter_context(lazy_backward())
        compiled: Callable[..., Any] = compiler(graph, list(example_inputs))
    if uses_cuda_graphs:
        compiled.compilehub_no_trial = NO_TRIAL_OF_CUDA_GRAPHS  # type: ignore[attr-defined]
    return compiled


def _replayed(compiled: Callable[..., Any], example_inputs: Sequence[Any]) -> Callable[..., Any]:
    if torch.is_grad_enabled() and any(getattr(value, "requires_grad", False) for value in example_inputs):
        raise NotImplementedError("replay_cuda_graphs is for inference; call the model under torch.no_grad()")
    return Replayed(compiled, [index for index, value in enumerate(example_inputs) if _seems_a_weight(value)])


def _seems_a_weight(value: Any) -> bool:
    """Whether an input is likely a weight. A large one of a fixed size counts, as a race hands over plain copies."""
    if not isinstance(value, torch.Tensor):
        return False
    is_large = isinstance(value.numel(), int) and value.numel() >= _LARGE_ELEMENTS
    return isinstance(value, torch.nn.Parameter) or value.requires_grad or is_large


def _keep_clones_for_mutating_ops(module: torch.fx.GraphModule) -> None:
    """Keep a clone that a mutating custom op reads. Inductor would hand the op the very tensor that it is changing."""
    for node in list(module.graph.nodes):
        if node.target in ("clone", torch.clone) and any(map(_is_mutating_custom_op, node.users)):
            _replace_by_two_flips(node)
            module.recompile()


def _is_mutating_custom_op(node: torch.fx.Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    return schema is not None and schema.is_mutable and not schema.name.startswith("aten::")


def _replace_by_two_flips(clone: torch.fx.Node) -> None:
    """Turn a clone into two flips, which make a real copy that inductor does not remove."""
    example = clone.meta.get("example_value")
    dims = [0] if example is None else list(range(example.dim()))
    with clone.graph.inserting_before(clone):
        flipped = clone.graph.call_function(torch.flip, (clone.args[0], dims))
    clone.op = "call_function"
    clone.target = torch.flip
    clone.args = (flipped, dims)
    clone.kwargs = {}


@contextlib.contextmanager
def holding_no_weights() -> Iterator[None]:
    """Have inductor forget the modules generated inside. It keeps them for good, with their frozen weights."""
    from torch._inductor.codecache import PyCodeCache

    known_count = len(PyCodeCache.modules)
    try:
        yield
    finally:
        for module in PyCodeCache.modules[known_count:]:
            if any(isinstance(value, torch.Tensor) for value in vars(module).values()):
                PyCodeCache.modules.remove(module)
                if sys.modules.get(module.__name__) is module:
                    del sys.modules[module.__name__]


def check_options(*, mode: str | None = None, options: Mapping[str, Any] | None = None) -> None:
    """Raise for a mode or an option that inductor does not know."""
    from torch._inductor import config

    known = config.get_config_copy()
    for key in options or ():
        if key.replace("-", "_") not in known and key not in _OWN_OPTIONS:
            near = " or ".join(map(repr, difflib.get_close_matches(key, known)))
            remedy = f"did you mean {near}?" if near else "see torch._inductor.list_options()"
            raise ValueError(f"Unexpected optimization option {key!r}; {remedy}")
    _make_compiler(mode, options)


def _make_compiler(mode: str | None, options: Mapping[str, Any] | None) -> Any:
    """The wrapper of inductor that `torch.compile` makes for this mode and these options."""
    options = {key: value for key, value in (options or {}).items() if key != "replay_cuda_graphs"}
    wrapper = "_TorchCompileAOTInductorWrapper" if options.pop("use_aoti", False) else "_TorchCompileInductorWrapper"
    return getattr(torch, wrapper)(mode, options, None)


def _reset() -> None:
    trees = sys.modules.get("torch._inductor.cudagraph_trees")
    if trees and torch.cuda.is_initialized():
        trees.reset_cudagraph_trees()


compile_graph.reset = _reset  # type: ignore[attr-defined]


def why_unusable(device: Any) -> str | None:
    """What inductor lacks on `device`, with the remedy, or None."""
    if device == "cpu":
        return why_no_cxx()
    if device.type == "cuda" and bool(torch.version.hip) != (device == "rocm"):
        return f"this torch is not built for {device}"
    is_available = getattr(getattr(torch, device.type, None), "is_available", None)
    if is_available is None or not is_available():
        return f"torch sees no {device} device"
    if device == "cuda":
        return _why_gpu_too_old(device.ordinal) or _why_no_triton(device)
    return _why_no_triton(device) if device in _TRITON_BACKENDS else None


def _why_gpu_too_old(ordinal: int | None) -> str | None:
    major, minor = torch.cuda.get_device_capability(ordinal)
    if major >= 7:
        return None
    name = torch.cuda.get_device_name(ordinal)
    return (
        f"{name} is too old for Triton (compute capability {major}.{minor}, and 7.0 is needed); "
        'use a newer GPU, or backend="cudagraphs"'
    )


def why_no_cxx() -> str | None:
    """The reason that inductor would find no C++ compiler, or None."""
    default = {"win32": "cl", "darwin": "clang++"}.get(sys.platform, "g++")
    names = _cxx_names(default)
    if any(map(shutil.which, names)) or os.environ.get("TORCH_INDUCTOR_INSTALL_GXX"):
        return None
    return f"no C++ compiler ({', '.join(names)} was not found); install {default}, or set CXX to one"


def _cxx_names(default: str) -> list[str]:
    """The C++ compilers that inductor would look for."""
    # Inductor reads $CXX once, into its config, where a user may also set it.
    config = sys.modules.get("torch._inductor.config")
    setting = config.cpp.cxx if config and sys.platform != "win32" else os.environ.get("CXX", default)
    names = [setting] if isinstance(setting, str) else setting
    return [name for name in names if name]


def _why_no_triton(device: Any) -> str | None:
    target = str(device)
    if device == "rocm":
        architecture = torch.cuda.get_device_properties(device.ordinal).gcnArchName.split(":")[0]
        target += f" ({architecture})"
    if device == "cuda":
        remedy = "pip install triton-windows" if sys.platform == "win32" else "pip install triton"
    else:
        remedy = f"install the Triton that comes with torch's {device} build"
    if importlib.util.find_spec("triton") is None:
        return f"Triton is not installed, and {target} needs it; {remedy}"
    if _TRITON_BACKENDS[device] not in importlib.import_module("triton.backends").backends:
        return f"this Triton has no {_TRITON_BACKENDS[device]} backend, and {target} needs it; {remedy}"
    return None
