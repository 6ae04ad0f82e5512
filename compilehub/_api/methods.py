"""The members that a view takes over from its model's class: an own `__call__`, properties, and methods.

A method runs on the view, so that its calls of `self` and `self.forward` are compiled. One that could tell the view
from the original runs on the original, whose calls are routed to the view meanwhile.
"""

import functools
import inspect
import types
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from torch import jit, nn

from .. import _torch
from .._tune import routes
from .._tune.bytecode import mentions_in
from .._tune.tuned import Tuned
from .dynamo_controls import is_dynamo_compiling, without_dynamo
from .link import Link, original_of, share_state, stands_for_original
from .self_uses import is_own_member, may_return_self, may_tell_view

_TAKEN_OVER_ELSEWHERE = {"forward", "__call__", "__del__"}
_ABOUT_VIEW_ITSELF = {"__class_getitem__", "__getattribute__", "__getstate__", "__init__", "__new__", "__setstate__"}


def call_own(view: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The `__call__` of a view whose module has one of its own, which `torch.compile` would compile too."""
    call = view._compilehub_base.__call__
    if is_dynamo_compiling() or not stands_for_original(view):
        return call(view, *args, **kwargs)
    link = view._compilehub_link
    if link.call is not None:
        return link.call(link.original, *args, **kwargs)
    if not isinstance(link.compilation, Tuned):  # as around DDP
        return call(view, *args, **kwargs)
    if link.own_call[0] is not call:
        link.own_call = (call, is_own_member(call, link.base) and may_tell_view(call, link.base))
    return _run(view, "__call__", call, args, kwargs, needs_original=link.own_call[1])


def members_for_views(base: type[nn.Module], mixin: type, has_parts: bool) -> dict[str, "Member"]:
    """A `Member` for each one that is the model's own code, or that may call tuned parts. The mixin's are left out."""
    kept = _TAKEN_OVER_ELSEWHERE.union(_ABOUT_VIEW_ITSELF, *map(vars, mixin.__mro__[:-1]))
    members = {}
    for name in {name for kind in base.__mro__ for name in vars(kind)} - kept:
        member, holder = _class_attribute(base, name)
        if is_own_member(member, holder) or (has_parts and _may_call_parts(name, member)):
            members[name] = _Property() if inspect.isdatadescriptor(member) else Member()
    return members


class _Known(NamedTuple):
    """What a `Member` has found out about the class's attribute."""

    member: Any
    needs_original: bool
    wrapper: Callable[..., Any] | None  # of a function whose body runs during its call


class Member:
    """A method or a property of the model's class, as a view has it. It follows later patches of that class."""

    def __set_name__(self, view_class: Any, name: str) -> None:
        self.view_class = view_class
        self.base = view_class._compilehub_base
        self.name = name
        self._known = _Known(None, False, None)

    def __get__(self, view: Any, owner: type | None = None) -> Any:
        if view is None:
            return getattr(super(self.view_class, owner), self.name)
        if is_dynamo_compiling() or not stands_for_original(view):
            return getattr(super(self.view_class, view), self.name)
        return without_dynamo(Member._get)(self, view)

    def _get(self, view: Any) -> Any:
        link = view._compilehub_link
        member, needs_original, wrapper = self._look_up()
        if wrapper and (needs_original or (_has_parts(link) and _may_call_parts(self.name, member))):
            return types.MethodType(wrapper, view)
        if not needs_original:
            return getattr(super(self.view_class, view), self.name)
        if inspect.isfunction(member):  # its body runs later, when no route is there
            link.uncompiled_methods.add(self.name)
            return types.MethodType(member, link.original)
        with _routed_to(view, self.name):
            value = member.__get__(link.original, self.base)
        is_method = callable(value) and not isinstance(member, property | functools.cached_property | classmethod)
        if is_method and not isinstance(value, type | nn.Module):
            return _RoutedCallable(view, self.name, value)
        return value

    def _look_up(self) -> _Known:
        member, holder = _class_attribute(self.base, self.name)
        if member is not self._known.member:
            needs_original = is_own_member(member, holder) and may_tell_view(member, self.base)
            is_wrapped = inspect.isfunction(member) and not _runs_later(member)
            wrapper = _wrap(self.name, member, needs_original) if is_wrapped else None
            self._known = _Known(member, needs_original, wrapper)
        return self._known


class _Property(Member):
    def __set__(self, view: Any, value: Any) -> None:
        self._look_up().member.__set__(original_of(view), value)

    def __delete__(self, view: Any) -> None:
        self._look_up().member.__delete__(original_of(view))


class _RoutedCallable:
    """What another descriptor, such as `functools.cache`, has bound to the original. It keeps its attributes."""

    def __init__(self, view: Any, name: str, bound: Callable[..., Any]) -> None:
        self._view = view
        self._name = name
        self.__wrapped__ = bound

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call_routed(self._view, self._name, self.__wrapped__, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("__wrapped__"), name)


def _class_attribute(base: type, name: str) -> tuple[Any, type]:
    """An attribute before any binding, or None, and the class that holds it."""
    return next(((vars(kind)[name], kind) for kind in base.__mro__ if name in vars(kind)), (None, base))


def _has_parts(link: Link) -> bool:
    return isinstance(link.compilation, Tuned) and link.compilation.may_have_parts


def _may_call_parts(name: str, member: Any) -> bool:
    """Whether it is a public method that the model's class adds to `nn.Module`."""
    return not name.startswith("_") and not hasattr(nn.Module, name) and inspect.isfunction(member)


def _runs_later(function: Callable[..., Any]) -> bool:
    """Whether a function's body runs only after its call has returned."""
    kinds = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    return any(is_kind(each) for is_kind in kinds for each in (function, inspect.unwrap(function)))


def _wrap(name: str, plain: Callable[..., Any], needs_original: bool) -> Callable[..., Any]:
    @functools.wraps(plain)
    def method(view: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling() or not stands_for_original(view):
            return plain(view, *args, **kwargs)
        return _run(view, name, plain, args, kwargs, needs_original)

    return method


def _run(view: Any, name: str, plain: Callable[..., Any], args: Any, kwargs: Any, needs_original: bool) -> Any:
    """Run a method on the view or on its original, with its calls of submodules going to their tuned parts."""
    link = view._compilehub_link

    def call() -> Any:
        return _run_on_original(view, name, plain, args, kwargs) if needs_original else plain(view, *args, **kwargs)

    return link.compilation.parts.run(call, f"{name}()") if _has_parts(link) else call()


def _run_on_original(view: Any, name: str, plain: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    link = view._compilehub_link
    function = inspect.unwrap(plain)
    if inspect.isfunction(function):  # for the report's notes
        mentions = mentions_in(function.__code__)
        link.reached |= mentions.of_self
        if "forward" in mentions.names:
            link.uncompiled_methods.add(name)
    try:
        result = call_routed(view, name, plain, (view, *args), kwargs)
    finally:
        share_state(view)
    # A calling method stays on the view unless `may_return_self` holds, so only then may the result be the view.
    return view if result is link.original and may_return_self(name, link.base) else result


def call_routed(view: Any, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Call a function with the original in place of its view, so that `other is self` holds in `model.merge(model)`."""
    original = view._compilehub_link.original
    args = [original if value is view else value for value in args]
    kwargs = {key: original if value is view else value for key, value in kwargs.items()}
    with _routed_to(view, name):
        return function(*args, **kwargs)


def _routed_to(view: Any, name: str) -> AbstractContextManager[None]:
    """A context for the member `name`, in which this thread's calls of the original go to its view."""
    link = view._compilehub_link
    outer = routes.handler() or _torch.call_without_override

    def call_view(module: nn.Module, args: Any, kwargs: Any) -> Any:
        if module is not link.original or jit.is_tracing():
            return outer(module, args, kwargs)
        # Checkpointing repeats a call in the backward, when the route may be gone. Both must run the same code.
        if _torch.may_be_checkpointed():
            link.uncompiled_methods.add(name)
            return outer(module, args, kwargs)
        with routes.suspended():
            return _torch.call_without_override(view, args, kwargs)

    return routes.routed([link.original], call_view)
