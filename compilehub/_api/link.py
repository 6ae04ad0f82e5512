"""The link from a view to its original module, and the questions that tell views, originals and others apart."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, TypeGuard

from torch import jit, nn

from .._catalog.request import Request
from .._dynamo.sharing import sharing_key
from .._tune.tuned import Tuned
from .compilation import Compilation, uncompiled


class Link:
    """The state that belongs to a view alone: its original module and its compiled `forward`.

    Attributes:
        base: The class that the original had when the view was made.
        view_class: The class that the view was given, which subclasses `base`.
        reached: The names of the children that the model's other methods have fetched from the view.
        uncompiled_methods: The names of the methods that ran on the original, and whose calls were not all routed.
        compilation: What compiles and reports: a `Compilation`, or for a tuned model a `Tuned`.
        class_forward: `base.forward` as it was when it was compiled.
        forward: `class_forward`, compiled.
        call: The class's own `__call__`, compiled, if it has one.
        own_call: For a tuned model, that `__call__`, and whether it must run on the original.
        instance_forward: A `forward` that was set on the instance, and its compiled form. They are one pair, so that
            no thread reads one without the other.
    """

    compilation: Any
    class_forward: Callable[..., Any]
    forward: Callable[..., Any]
    call: Callable[..., Any] | None
    instance_forward: tuple[Any, Any]

    def __init__(self, original: nn.Module, view_class: type) -> None:
        self.original = original
        self.base = type(original)
        self.view_class = view_class
        self.reached: set[str] = set()
        self.uncompiled_methods: set[str] = set()
        self.own_call: tuple[Any, bool] = (None, False)

    def use(self, compilation: Compilation | Tuned, forward: Callable[..., Any]) -> None:
        """Serve the view's calls with `forward`, and forget whatever was compiled before."""
        self.compilation = compilation
        self.class_forward = self.base.forward
        self.forward = forward
        self.call = None
        self.instance_forward = (None, None)

    def compile(self, request: Request | Tuned, now: bool) -> None:
        """Compile the class's `forward`. With `now`, bad keywords raise here, not at the first call."""
        plain = uncompiled(self.base.forward)
        if isinstance(request, Tuned):  # the class's own `__call__` then runs as it is, around the tuned `forward`
            tuned = request.for_model(self.original)
            self.use(tuned, tuned.wrap(plain))
            return
        compilation = Compilation(request, functools.partial(sharing_key, plain, self.original), self.original)
        self.use(compilation, compilation.wrap(plain, now=now))
        if has_own_call(self.base):
            self.call = compilation.wrap(uncompiled(self.base.__call__))

    def compile_instance_forward(self, forward: Callable[..., Any]) -> None:
        """Compile a `forward` that was set on the instance."""
        plain = uncompiled(forward)
        if inspect.ismethod(plain):
            compiled = types.MethodType(self.compilation.wrap(plain.__func__), plain.__self__)
        else:
            compiled = self.compilation.wrap(plain)
        self.instance_forward = (forward, compiled)


class Linkable:
    """The base of every view's class. The link is in a slot, since the `__dict__` is the original's."""

    __slots__ = ("_compilehub_link",)
    _compilehub_link: Link


def is_view(thing: object) -> TypeGuard[Linkable]:
    """Whether `thing` is a view that is linked to an original."""
    return issubclass(type(thing), Linkable) and hasattr(thing, "_compilehub_link")


def stands_for_original(thing: object) -> TypeGuard[Linkable]:
    """Whether `thing` is a view whose class has not been replaced by a subclass, which the original would lack."""
    return is_view(thing) and type(thing) is thing._compilehub_link.view_class


def share_state(view: Linkable) -> None:
    """Give a view its original's `__dict__`, which may have been replaced."""
    object.__setattr__(view, "__dict__", view._compilehub_link.original.__dict__)


def original_of(module: Any) -> nn.Module:
    """The plain module that a view or torch's wrapper stands for, or else `module`."""
    if not is_view(module):
        module = uncompiled(module)
    if stands_for_original(module):
        return module._compilehub_link.original
    return module  # type: ignore[no-any-return]


def can_view(module: nn.Module) -> bool:
    """Whether `module` can have a view: its class stays, its state is in `__dict__`, and `forward` is a method."""
    kind = type(module)
    if issubclass(kind, Linkable):
        return True
    if isinstance(module, nn.modules.lazy.LazyModuleMixin | jit.ScriptModule):
        return False
    forward = uncompiled(inspect.getattr_static(kind, "forward"))
    has_forward = inspect.isfunction(forward) and (forward is not nn.Module.forward or "forward" in vars(module))
    has_slots = kind.__basicsize__ != nn.Module.__basicsize__
    if has_slots or not has_forward:
        return False
    sees_every_read = inspect.isfunction(kind.__getattribute__)  # then it would wrap a view's `forward` again
    return not sees_every_read or module.forward == object.__getattribute__(module, "forward")


def has_own_call(kind: type[nn.Module]) -> bool:
    """Whether a module's class overrides `__call__`."""
    return inspect.isfunction(kind.__call__) and not kind.__call__.__module__.startswith("torch.")
