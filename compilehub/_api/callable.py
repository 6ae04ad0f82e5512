"""What `compile` returns for a function or a method."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import torch

from .. import _pickles, _torch
from .._catalog.request import Request
from .._dynamo.sharing import sharing_key
from .compilation import Compilation, Mark, uncompiled

_FUNCTION_ATTRIBUTES = ("__code__", "__globals__", "__closure__", "__defaults__", "__kwdefaults__", "__builtins__")
_TORCH_WRAPPER_ATTRIBUTES = ("aot_compile", "get_compiler_config")


class CompiledCallable(functools.partial[Any], _torch.UnwrappedByTorch):
    """A compiled function or bound method. It passes for a function, and unlike one it can be pickled and copied.

    As a partial, its `func` is the compiled function, and its `args` hold a bound method's instance.
    """

    _compilehub: Mark

    @classmethod
    def of(cls, plain: Callable[..., Any], request: Request, now: bool = False) -> "CompiledCallable":
        """`plain`, compiled. With `now`, bad keywords raise here, not at the first call."""
        plain = uncompiled(plain)
        function = plain.__func__ if inspect.ismethod(plain) else plain
        bound_args = (plain.__self__,) if inspect.ismethod(plain) else ()
        compilation = Compilation(request, functools.partial(sharing_key, function, *bound_args))
        compiled = cls(compilation.wrap(function, now=now), *bound_args)
        functools.update_wrapper(compiled, plain, updated=("__dict__",) if inspect.isroutine(plain) else ())
        compiled._compilehub = Mark(id(compiled), plain, compilation)
        return compiled

    @property
    def _compilehub_plain(self) -> Callable[..., Any]:
        return self._compilehub.plain

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The function type, unless it is bound, so that `inspect.isfunction` holds as it does of torch's wrapper."""
        return CompiledCallable if self.args else types.FunctionType

    def __getattr__(self, name: str) -> Any:
        if name in _FUNCTION_ATTRIBUTES and not self.args:
            return getattr(self.func, name)
        if name in _TORCH_WRAPPER_ATTRIBUTES:
            return torch_wrapper_attribute(self._compilehub_plain, self._compilehub.compilation.request, name)
        raise AttributeError(f"a compiled function has no attribute {name!r}")

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is not None and inspect.isfunction(self._compilehub_plain):
            return types.MethodType(self.func, instance)
        return self

    def __set_name__(self, owner: type, name: str) -> None:
        # In a class body a real function is faster, and is what Dynamo and frameworks expect to find.
        if inspect.isfunction(self._compilehub_plain):
            setattr(owner, name, self.func)

    def __reduce__(self) -> Any:
        plain = self._compilehub_plain
        # Used as a decorator, it has taken the name that the plain function would be pickled by.
        if _found_under_name_of(plain) is self:
            return plain.__qualname__
        return _pickles.reduce("compile_callable", plain, self._compilehub.compilation.request)

    def __repr__(self) -> str:
        return f"<compiled {self._compilehub_plain!r}>"


compile_callable = CompiledCallable.of  # the name that pickles call


def _found_under_name_of(function: Callable[..., Any]) -> object:
    """The object that a function's module holds under the function's qualified name, or None."""
    found: object = inspect.getmodule(function)
    for part in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, part, None)
    return found


def torch_wrapper_attribute(plain: Callable[..., Any], request: Request, name: str) -> Any:
    """An attribute of `torch.compile`'s own result, with the first named backend that torch knows, not the hub."""
    keywords = request.torch_keywords()
    for backend in request.backend or ():
        if callable(backend) or backend in _torch.backend_names():
            keywords["backend"] = backend
            break
    return getattr(torch.compile(plain, **keywords), name)
