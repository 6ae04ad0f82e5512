"""What `compile` returns for a function or a method."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import torch

from .. import _pickles, _torch
from .._catalog.request import Request
from .._dynamo.identity import identity
from .compilation import Compilation, Mark, uncompiled

_OF_FUNCTIONS = ("__code__", "__globals__", "__closure__", "__defaults__", "__kwdefaults__", "__builtins__")


class CompiledCallable(functools.partial[Any], _torch.UnwrappedByTorch):
    """A compiled function or bound method. It passes for a function, and unlike one it can be pickled and copied."""

    _compilehub: Mark
    _compilehub_plain = property(lambda self: self._compilehub.plain)

    @classmethod
    def of(cls, plain: Callable[..., Any], request: Request, now: bool = False) -> "CompiledCallable":
        """`plain`, compiled. With `now`, bad keywords raise here, not at the first call."""
        plain = uncompiled(plain)
        function, bound = (plain.__func__, (plain.__self__,)) if inspect.ismethod(plain) else (plain, ())
        compilation = Compilation(request, functools.partial(identity, function, *bound))
        result = cls(compilation.wrap(function, now=now), *bound)
        functools.update_wrapper(result, plain, updated=("__dict__",) if inspect.isroutine(plain) else ())
        result._compilehub = Mark(id(result), plain, compilation)
        return result

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return CompiledCallable if self.args else types.FunctionType

    def __getattr__(self, name: str) -> Any:
        if name in _OF_FUNCTIONS and not self.args:
            return getattr(self.func, name)
        if name in ("aot_compile", "get_compiler_config"):
            return attribute_of_torchs(self._compilehub_plain, self._compilehub.compilation.request, name)
        raise AttributeError(f"a compiled function has no attribute {name!r}")

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        binds = instance is not None and inspect.isfunction(self._compilehub_plain)
        return types.MethodType(self.func, instance) if binds else self

    def __set_name__(self, owner: type, name: str) -> None:
        # In a class body a real function is faster, and is what Dynamo and frameworks expect to find.
        if inspect.isfunction(self._compilehub_plain):
            setattr(owner, name, self.func)

    def __reduce__(self) -> Any:
        _, plain, compilation = self._compilehub
        holder: Any = inspect.getmodule(plain)
        for part in (name := getattr(plain, "__qualname__", "")).split("."):
            holder = getattr(holder, part, None)
        # Used as a decorator, it has taken the name that the plain function would be pickled by.
        return name if holder is self else _pickles.reduce("compile_callable", plain, compilation.request)

    def __repr__(self) -> str:
        return f"<compiled {self._compilehub_plain!r}>"


compile_callable = CompiledCallable.of


def attribute_of_torchs(plain: Any, request: Request, name: str) -> Any:
    """An attribute of `torch.compile`'s own result, with the first backend named. The hub has no part in it."""
    keywords: Any = {"mode": request.mode, "options": dict(request.options) or None, **request.torch_kwargs}
    named = [each for each in request.backend or () if callable(each) or each in _torch.backend_names()]
    keywords |= {"backend": named[0]} if named else {}
    return getattr(torch.compile(plain, **keywords), name)
