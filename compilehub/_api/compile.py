"""`compile`: each calling form, and what it returns."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, overload

import torch
from torch import nn

from .._catalog.request import Request, check_options, make_request
from .._dynamo.identity import identity
from .._errors import CompilehubError, summarize
from . import view
from .callable import CompiledCallable
from .compilation import Compilation, Mark, dynamo_fault, uncompiled
from .reporting import left_uncompiled

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Model = TypeVar("_Model", bound=Callable[..., Any])
_Backend = str | Callable[..., Any] | Sequence[str | Callable[..., Any]] | None


class _Keywords(TypedDict, total=False):
    """The keywords of `compile`, ours and torch's, for type checkers."""

    backend: _Backend
    strict: bool | None
    verify: bool | Literal["sampled", "always"] | None
    frozen: bool
    inplace: bool
    fullgraph: bool
    dynamic: bool | None
    mode: str | None
    options: Mapping[str, Any] | None
    disable: bool
    name: str | None
    recompile_limit: int | None
    isolate_recompiles: bool
    shapes_spec: Any
    dynamic_shapes: Any


@overload
def compile(model: _Model, **keywords: "Unpack[_Keywords]") -> _Model: ...
@overload
def compile(model: None = None, **keywords: "Unpack[_Keywords]") -> Callable[[_Model], _Model]: ...
def compile(
    model: Any = None,
    *,
    backend: _Backend = None,
    strict: bool | None = None,
    verify: bool | Literal["sampled", "always"] | None = None,
    frozen: bool = False,
    inplace: bool = False,
    **torch_kwargs: Any,
) -> Any:
    """Compile a module or a callable, as `torch.compile` does, on the right backend for each graph.

    Args:
        model: A module, function or bound method. Leave it out to get a decorator.
        backend: None for the device's preference. A name, a callable or a list for exactly those, in order, and
            then the last resorts. "fastest" to measure.
        strict: Raise `CompilehubError` in place of any fallback. None: the settings, else off.
        verify: True runs each graph once beside eager, and False never. "sampled" also compares later calls, for 1% of
            the time, and "always" every call. None: the settings, else True.
        frozen: A promise not to edit the weights, which admits backends that bake them in.
        inplace: Compile the module itself and return it.
        **torch_kwargs: Any keyword of `torch.compile`. `mode` and `options` go to the first backend named, else
            to torch's default backend.

    Returns:
        For a module, a second view of it: an instance of its class that shares all of its state. Otherwise a
        callable with the same signature.
    """
    if torch.compiler.is_dynamo_compiling():  # the outer compile takes it in
        return (lambda model: model) if model is None else model
    has_dynamo = dynamo_fault() is None
    request = make_request(backend, strict, verify, frozen, **torch_kwargs)
    if has_dynamo:
        check_options(request)
    apply = functools.partial(_apply, request=request, inplace=inplace)
    return apply if model is None else apply(model)


def _apply(model: Any, request: Request, inplace: bool) -> Any:
    if not callable(model):
        raise CompilehubError(f"compile() takes a module or a callable, not {type(model).__name__}")
    if request.torch_kwargs.get("disable"):
        with contextlib.suppress(TypeError):  # not everything has weak references
            left_uncompiled[id(model)] = model
        return model
    if inspect.isclass(model):
        name = "forward" if issubclass(model, nn.Module) else "__call__"
        setattr(model, name, CompiledCallable.of(getattr(model, name), request, now=True).func)
        return model
    if not isinstance(model, nn.Module):
        if inplace:
            raise CompilehubError("inplace=True needs a module; for a function, assign what compile() returns")
        return CompiledCallable.of(model, request, now=True)

    if isinstance(model, torch.jit.ScriptModule) or not (inplace or view.can_view(view.original_of(model))):
        return wrap_as_torch_does(uncompiled(model), request)
    module = view.original_of(model)
    if view.is_view(module):  # its class changed, so the plain twin no longer stands for it
        module._compilehub_link.recompile(request)
        return module
    if not inplace:
        return view.make_view(module, request, now=True)
    if view.is_view(model):
        view.point_at(model, module, request, now=True)
        return model
    inner = view.viewable_in_ddp(module)
    inner = module if inner is None else inner
    inner.forward = CompiledCallable.of(inner.forward, request, now=True)
    return module


def wrap_as_torch_does(module: nn.Module, request: Request) -> nn.Module:
    """torch's own wrapper of `module`, with the hub as its backend."""
    compilation = Compilation(request, functools.partial(identity, type(module).__call__, module))
    compilation.why_no_graph = "It was never called, or Dynamo found nothing to compile."
    compilation.start()
    try:
        if fault := dynamo_fault():
            raise fault
        wrapper: nn.Module = compilation.program.torch_compile(module)
    except (RuntimeError, OSError) as error:  # some versions of torch refuse scripted modules
        compilation.give_up(module, f"it cannot take this module: {summarize(error)}", error)
        return module
    if wrapper is not module and view.viewable_in_ddp(module) is not None:
        wrapper.forward = view.make_view(module, request).__call__
    elif wrapper is not module:
        wrapper.forward = compilation.program.supervised(wrapper.forward)
        wrapper.forward._compilehub = Mark(0, module, compilation)  # type: ignore[attr-defined]
    return wrapper
