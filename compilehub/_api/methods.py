"""The members that a view takes over from its model's class: an own `__call__`, properties, and methods.

A method runs on the view, so that its calls of `self` and `self.forward` are compiled. One that could tell the view
from the original runs on the original, whose calls are routed to the view meanwhile.
"""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

from torch import nn

from .. import _torch
from .._tune import routes
from .._tune.bytecode import mentions_in
from .._tune.tuned import Tuned
from .dynamo_controls import is_dynamo_compiling, without_dynamo
from .link import Link, original_of, stands_for_original
from .self_uses import may_tell_view, own_function_in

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
    return _run(view, "__call__", call, args, kwargs)


def members_for_views(base: type[nn.Module], mixin: type, has_parts: bool) -> dict[str, "Member"]:
    """A `Member` for each one that is the model's own code, or that may call tuned parts. The mixin's are left out."""
    kept = _TAKEN_OVER_ELSEWHERE.union(_ABOUT_VIEW_ITSELF, *map(vars, mixin.__mro__[:-1]))
    members = {}
    for name in {name for kind in base.__mro__ for name in vars(kind)} - kept:
        member = _class_attribute(base, name)
        if own_function_in(member) or (has_parts and _may_call_parts(name, member)):
            members[name] = _Property() if isinstance(member, property) else Member()
    return members


class Member:
    """A method or a property of the model's class, as a view has it. It follows later patches of that class."""

    def __set_name__(self, view_class: type, name: str) -> None:
        self.view_class: Any = view_class
        self.name = name
        self._wrapped: tuple[Any, Any] = (None, None)  # the class's method and its wrapper, so that two reads are equal

    def __get__(self, view: Any, owner: type | None = None) -> Any:
        if view is None:
            return getattr(super(self.view_class, owner), self.name)
        if is_dynamo_compiling() or not stands_for_original(view):
            return getattr(super(self.view_class, view), self.name)
        return without_dynamo(Member._get)(self, view)

    def _get(self, view: Any) -> Any:
        link = view._compilehub_link
        member = _class_attribute(link.base, self.name)
        needs_original = may_tell_view(member, link.base)
        if needs_original and isinstance(member, property | functools.cached_property | classmethod):
            return member.__get__(link.original, link.base)
        if needs_original and _runs_later(member):  # no route would be there by then
            link.uncompiled_methods.add(self.name)
            return member.__get__(link.original, link.base)
        if needs_original or (_has_parts(link) and _may_call_parts(self.name, member)):
            if self._wrapped[0] is not member:
                self._wrapped = (member, _wrap(self.name, getattr(link.base, self.name)))
            return types.MethodType(self._wrapped[1], view)
        return getattr(super(self.view_class, view), self.name)


class _Property(Member):
    def __set__(self, view: Any, value: Any) -> None:
        _class_attribute(self.view_class._compilehub_base, self.name).__set__(original_of(view), value)

    def __delete__(self, view: Any) -> None:
        _class_attribute(self.view_class._compilehub_base, self.name).__delete__(original_of(view))


def _class_attribute(base: type, name: str) -> Any:
    """An attribute as its class holds it, before any binding. None if there is none."""
    return next((vars(kind)[name] for kind in base.__mro__ if name in vars(kind)), None)


def _has_parts(link: Link) -> bool:
    return isinstance(link.compilation, Tuned) and link.compilation.may_have_parts


def _may_call_parts(name: str, member: Any) -> bool:
    """Whether it is a public method that the model's class adds to `nn.Module`."""
    return not name.startswith("_") and not hasattr(nn.Module, name) and inspect.isfunction(member)


def _runs_later(member: Any) -> bool:
    """Whether a method's body runs only after its call has returned."""
    kinds = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    return any(is_kind(own_function_in(member)) for is_kind in kinds)


def _wrap(name: str, plain: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def method(view: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling() or not stands_for_original(view):
            return plain(view, *args, **kwargs)
        return _run(view, name, plain, args, kwargs)

    return method


def _run(view: Any, name: str, plain: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Run a method on the view or on its original, with its calls of submodules going to their tuned parts."""
    link = view._compilehub_link

    def call() -> Any:
        if may_tell_view(_class_attribute(link.base, name), link.base):
            return _run_on_original(view, name, plain, args, kwargs)
        return plain(view, *args, **kwargs)

    return link.compilation.parts.run(call, f"{name}()") if _has_parts(link) else call()


def _run_on_original(view: Any, name: str, plain: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    link = view._compilehub_link
    function = inspect.unwrap(plain)
    if inspect.isfunction(function):  # for the report's notes
        mentions = mentions_in(function.__code__)
        link.reached |= mentions.of_self
        if "forward" in mentions.names:
            link.uncompiled_methods.add(name)
    with routes.routed([link.original], functools.partial(_call_through, view, routes.handler())):
        result = plain(link.original, *args, **kwargs)
    return view if result is link.original else result


def _call_through(view: Any, outer: routes.Handler | None, module: nn.Module, args: Any, kwargs: Any) -> Any:
    """A handler that sends the original's call to its view, and any other to the `outer` handler."""
    if module is not view._compilehub_link.original:
        return (outer or _torch.call_without_override)(module, args, kwargs)
    with routes.suspended():
        return _torch.call_without_override(view, args, kwargs)
