"""`compile`: each calling form, and what it returns."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, overload

import torch
from torch import nn

from .. import _torch
from .._catalog.request import Request, check_options, make_request
from .._dynamo.sharing import sharing_key
from .._errors import CompilehubError, summarize
from .callable import CompiledCallable
from .compilation import Compilation, Mark, uncompiled
from .ddp import viewable_in_ddp
from .link import can_view, is_view, original_of
from .reporting import left_uncompiled
from .view import compile_link, make_view, point_at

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
    request = checked_request(backend=backend, strict=strict, verify=verify, frozen=frozen, **torch_kwargs)
    decorator = functools.partial(_compile, request=request, inplace=inplace)
    return decorator if model is None else decorator(model)


def checked_request(**keywords: Any) -> Request:
    """The request for `compile`'s keywords. A typo in them, or in a backend's options, raises here."""
    has_dynamo = _torch.dynamo_fault() is None  # first, since reading the request may try to import Dynamo too
    request = make_request(**keywords)
    if has_dynamo:
        check_options(request)
    return request


def _compile(model: Any, request: Request, inplace: bool) -> Any:
    if not callable(model):
        raise CompilehubError(f"compile() takes a module or a callable, not {type(model).__name__}")
    if request.torch_kwargs.get("disable"):
        with contextlib.suppress(TypeError):  # not everything has weak references
            left_uncompiled[id(model)] = model
        return model
    if inspect.isclass(model):
        return _compile_class(model, request)
    if isinstance(model, nn.Module):
        return _compile_module(model, request, inplace)
    if inplace:
        raise CompilehubError("inplace=True needs a module; for a function, assign what compile() returns")
    return CompiledCallable.of(model, request, now=True)


def _compile_class(kind: type, request: Request) -> type:
    """Replace the method through which a class's instances are called by its compiled form."""
    name = "forward" if issubclass(kind, nn.Module) else "__call__"
    compiled = CompiledCallable.of(getattr(kind, name), request, now=True)
    setattr(kind, name, compiled.func)
    return kind


def _compile_module(model: nn.Module, request: Request, inplace: bool) -> Any:
    original = original_of(model)
    if isinstance(model, torch.jit.ScriptModule) or not (inplace or can_view(original)):
        return wrap_as_torch_does(uncompiled(model), request)
    if is_view(original):  # a view whose class has changed, so that the plain module no longer stands for it
        compile_link(original._compilehub_link, request)
        return original
    if not inplace:
        return make_view(original, request, now=True)
    if is_view(model):
        point_at(model, original, request, now=True)
        return model
    inner = viewable_in_ddp(original)
    target = original if inner is None else inner
    target.forward = CompiledCallable.of(target.forward, request, now=True)
    return original


def wrap_as_torch_does(module: nn.Module, request: Request) -> nn.Module:
    """torch's own wrapper of `module`, with the hub as its backend. Where there can be none, `module` itself."""
    compilation = Compilation(request, functools.partial(sharing_key, type(module).__call__, module))
    compilation.why_no_graph = "It was never called, or Dynamo found nothing to compile."
    compilation.start()
    fault = _torch.dynamo_fault()
    if fault is not None:
        compilation.give_up(module, str(fault), fault.__cause__)
        return module
    try:
        wrapper: nn.Module = compilation.graph_cache.torch_compile(module)
    except (RuntimeError, OSError) as error:  # some versions of torch refuse scripted modules
        compilation.give_up(module, f"it cannot take this module: {summarize(error)}", error)
        return module

    if wrapper is module:  # compilation is switched off
        return module
    if viewable_in_ddp(module) is not None:
        wrapper.forward = make_view(module, request).__call__
        return wrapper
    wrapper.forward = compilation.graph_cache.supervised(wrapper.forward)
    # The report finds it by this mark. It has no owner, since `module` is not what this `forward` unwraps to.
    wrapper.forward._compilehub = Mark(0, module, compilation)  # type: ignore[attr-defined]
    return wrapper
