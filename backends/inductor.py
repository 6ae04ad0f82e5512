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

from ._vendor import lazy_backward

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

    # Only the hub knows when baked weights go stale, so only the hub turns freezing on.
    compiler = _configure(mode, options)
    if frozen or config.freezing or compiler.config.get("freezing"):
        compiler.config.update(freezing=frozen, freezing_discard_parameters=False)
    _keep_snapshots(graph)
    on_gpu = any(isinstance(value, torch.Tensor) and value.is_cuda for value in example_inputs)
    captures = on_gpu and compiler.config.get("triton.cudagraphs", config.triton.cudagraphs)
    nothing = contextlib.nullcontext()
    with holding_no_weights() if frozen else nothing, lazy_backward() if captures else nothing:
        compiled: Callable[..., Any] = compiler(graph, list(example_inputs))
    if captures:
        compiled.compilehub_no_trial = "an extra run would disturb its CUDA graphs"  # type: ignore[attr-defined]
    return compiled


def _keep_snapshots(module: torch.fx.GraphModule) -> None:
    """Keep a clone that a mutating custom op reads. Inductor would hand the op the very tensor that it is changing."""
    for clone in (node for node in list(module.graph.nodes) if node.target in ("clone", torch.clone)):
        schemas = [getattr(user.target, "_schema", None) for user in clone.users]
        if any(schema and schema.is_mutable and not schema.name.startswith("aten::") for schema in schemas):
            dims = list(range(value.dim())) if (value := clone.meta.get("example_value")) is not None else [0]
            with module.graph.inserting_before(clone):
                flipped = module.graph.call_function(torch.flip, (clone.args[0], dims))  # two flips make a real copy
            clone.op, clone.target, clone.args, clone.kwargs = "call_function", torch.flip, (flipped, dims), {}
            module.recompile()


@contextlib.contextmanager
def holding_no_weights() -> Iterator[None]:
    """Have inductor forget the modules generated inside. It keeps them for good, with their frozen weights."""
    from torch._inductor.codecache import PyCodeCache

    known = len(PyCodeCache.modules)
    try:
        yield
    finally:
        for module in PyCodeCache.modules[known:]:
            if any(isinstance(value, torch.Tensor) for value in vars(module).values()):
                PyCodeCache.modules.remove(module)
                if sys.modules.get(module.__name__) is module:
                    del sys.modules[module.__name__]


def check_options(*, mode: str | None = None, options: Mapping[str, Any] | None = None) -> None:
    """Raise for a mode or an option that inductor does not know."""
    from torch._inductor import config

    known = config.get_config_copy()
    for key in options or ():
        if key.replace("-", "_") not in known and key != "use_aoti":
            near = " or ".join(map(repr, difflib.get_close_matches(key, known)))
            remedy = f"did you mean {near}?" if near else "see torch._inductor.list_options()"
            raise ValueError(f"Unexpected optimization option {key!r}; {remedy}")
    _configure(mode, options)


def _configure(mode: str | None, options: Mapping[str, Any] | None) -> Any:
    options = dict(options or {})
    wrapper = "_TorchCompileAOTInductorWrapper" if options.pop("use_aoti", False) else "_TorchCompileInductorWrapper"
    return getattr(torch, wrapper)(mode, options, None)


def _reset() -> None:
    if trees := sys.modules.get("torch._inductor.cudagraph_trees") if torch.cuda.is_initialized() else None:
        trees.reset_cudagraph_trees()


compile_graph.reset = _reset  # type: ignore[attr-defined]


def why_unusable(device: Any) -> str | None:
    """What inductor lacks on `device`, with the remedy, or None."""
    if device == "cpu":
        return why_no_cxx()
    if device.type == "cuda" and bool(torch.version.hip) != (device == "rocm"):
        return f"this torch is not built for {device}"
    if not getattr(getattr(torch, device.type, None), "is_available", bool)():
        return f"torch sees no {device} device"
    if device == "cuda" and (capability := torch.cuda.get_device_capability(device.ordinal)) < (7, 0):
        name = torch.cuda.get_device_name(device.ordinal)
        return (
            f"{name} is too old for Triton (compute capability {capability[0]}.{capability[1]}, and 7.0 is needed); "
            'use a newer GPU, or backend="cudagraphs"'
        )
    return _why_no_triton(device) if device in _TRITON_BACKENDS else None


def why_no_cxx() -> str | None:
    """The reason that inductor would find no C++ compiler, or None."""
    usual = {"win32": "cl", "darwin": "clang++"}.get(sys.platform, "g++")
    # Inductor reads $CXX once, into its config, where a user may also set it.
    config = sys.modules.get("torch._inductor.config")
    names = config.cpp.cxx if config and sys.platform != "win32" else os.environ.get("CXX", usual)
    names = [name for name in ([names] if isinstance(names, str) else names) if name]
    if any(map(shutil.which, names)) or os.environ.get("TORCH_INDUCTOR_INSTALL_GXX"):
        return None
    return f"no C++ compiler ({', '.join(names)} was not found); install {usual}, or set CXX to one"


def _why_no_triton(device: Any) -> str | None:
    target = str(device)
    if device == "rocm":
        target += f" ({torch.cuda.get_device_properties(device.ordinal).gcnArchName.split(':')[0]})"
    package = "triton-windows" if sys.platform == "win32" else "triton"
    remedy = (
        f"pip install {package}" if device == "cuda" else f"install the Triton that comes with torch's {device} build"
    )
    if importlib.util.find_spec("triton") is None:
        return f"Triton is not installed, and {target} needs it; {remedy}"
    if _TRITON_BACKENDS[device] not in importlib.import_module("triton.backends").backends:
        return f"this Triton has no {_TRITON_BACKENDS[device]} backend, and {target} needs it; {remedy}"
    return None
