"""`compile` and `report`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar, overload

import torch
from torch import nn

from . import _view
from ._compilation import Compilation, CompiledCallable, dynamo_fault, identity, uncompiled
from ._errors import CompilehubError, summarize
from ._journal import Journal
from ._report import Report, process_decisions
from ._request import Request, check_options, make_request

_Model = TypeVar("_Model", bound=Callable[..., Any])
_Backend = str | Callable[..., Any] | Sequence[str | Callable[..., Any]] | None


@overload
def compile(
    model: _Model,
    *,
    backend: _Backend = None,
    strict: bool | None = None,
    verify: bool | Literal["always"] | None = None,
    frozen: bool = False,
    inplace: bool = False,
    **torch_kwargs: Any,
) -> _Model: ...


@overload
def compile(
    model: None = None,
    *,
    backend: _Backend = None,
    strict: bool | None = None,
    verify: bool | Literal["always"] | None = None,
    frozen: bool = False,
    inplace: bool = False,
    **torch_kwargs: Any,
) -> Callable[[_Model], _Model]: ...


def compile(
    model: Any = None,
    *,
    backend: _Backend = None,
    strict: bool | None = None,
    verify: bool | Literal["always"] | None = None,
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
        verify: True runs each graph once beside eager, "always" does so on every call, and False never.
            None: the settings, else True.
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
        return model
    if inspect.isclass(model):
        name = "forward" if issubclass(model, nn.Module) else "__call__"
        setattr(model, name, CompiledCallable.of(getattr(model, name), request, now=True).func)
        return model
    if not isinstance(model, nn.Module):
        if inplace:
            raise CompilehubError("inplace=True needs a module; for a function, assign what compile() returns")
        return CompiledCallable.of(model, request, now=True)

    if isinstance(model, torch.jit.ScriptModule) or not (inplace or _view.can_view(_view.original_of(model))):
        return _wrap_as_torch_does(uncompiled(model), request)
    module = _view.original_of(model)
    if _view.is_view(module):  # its class changed, so the plain twin no longer stands for it
        module._compilehub_link.recompile(request)
        return module
    if not inplace:
        return _view.make_view(module, request, now=True)
    if _view.is_view(model):
        _view.point_at(model, module, request, now=True)
        return model
    module.forward = CompiledCallable.of(module.forward, request, now=True)
    return module


def _wrap_as_torch_does(module: nn.Module, request: Request) -> nn.Module:
    compilation = Compilation(request, functools.partial(identity, type(module).__call__, module))
    compilation.start()
    try:
        if fault := dynamo_fault():
            raise fault
        wrapper: nn.Module = compilation.program.torch_compile(module)
    except (RuntimeError, OSError) as error:  # some versions of torch refuse scripted modules
        compilation.give_up(module, f"it cannot take this module: {summarize(error)}", error)
        return module
    if wrapper is not module:
        wrapper.forward = compilation.program.supervised(wrapper.forward)
        wrapper.forward._compilation = compilation  # type: ignore[attr-defined]
    return wrapper


def report(compiled: Any = None) -> Report:
    """Who serves each graph of `compiled`, and why the others do not. With no argument: of the whole process.

    `compiled` may also be a module with compiled parts, such as DDP's wrapper.
    """
    if compiled is None:
        return Report(list(process_decisions))
    return Report([decision for journal in journals_of(compiled) for decision in journal.decisions])


def journals_of(compiled: Any, *, start: bool = False) -> list[Journal]:
    parts = list(compiled.modules()) if isinstance(compiled, nn.Module) else [compiled]
    parts += [inspect.getattr_static(part, "forward") for part in parts if isinstance(part, nn.Module)]
    journals = [found.start() if start else found.journal for found in map(_compilation_of, parts) if found]
    if dynamo_fault() is None:
        from . import _router, _torch

        for backend in map(_torch.backend_of, parts):
            if backend is _router.dynamo_backend:
                journals += [router.journal for router in _router.plain_routers] or [Journal(strict=False)]
            elif isinstance(backend, _router.Router):
                journals.append(backend.journal)
    if not journals:
        raise CompilehubError(
            f"this {type(compiled).__name__} was not compiled by compilehub; pass what compile() returned"
        )
    return list(dict.fromkeys(journals))


def _compilation_of(part: Any) -> Compilation | None:
    if _view.is_view(part):
        return part._compilehub_link.compilation  # type: ignore[no-any-return]
    if isinstance(part, nn.Module):
        return None
    mark = getattr(part, "_compilehub", None)
    return getattr(part, "_compilation", mark and mark.compilation)
