"""The compiled view of a module: an instance of a subclass that shares the module's `__dict__`."""

import abc
import copy
import functools
import inspect
import sys
import types
import weakref
from typing import Any, TypeGuard

from torch import jit, nn
from torch.nn.parallel import DistributedDataParallel

from .. import _pickles, _torch
from .._catalog import registry
from .._catalog.request import Request
from .._dynamo.identity import identity
from .._errors import CompilehubError
from .._tune.tuned import Tuned
from .callable import attribute_of_torchs
from .compilation import Compilation, is_dynamo_compiling, never_start_at, uncompiled, untraced


class _Link:
    """The state that belongs to a view alone: its original module and its compiled `forward`."""

    def __init__(self, original: nn.Module, view_class: type, request: Request | Tuned, now: bool) -> None:
        self.original = original
        self.base = type(original)
        self.view_class = view_class
        self.reached: set[str] = set()  # the children that the model's other methods have fetched from the view
        self.recompile(request, now)

    def recompile(self, request: Request | Tuned, now: bool = True) -> None:
        self.instance_forward: tuple[Any, Any] = (None, None)  # plain and compiled
        self.compilation: Any  # a Compilation, or for a tuned model a Tuned
        self.call: Any = None  # the class's own `__call__`, compiled
        self.class_forward = self.base.forward
        if (inner := viewable_in_ddp(self.original)) is not None:
            # Dynamo cannot trace DDP's own forward, and would then pass over a module made only of torch's layers.
            replica: Any = make_view(inner, request, now)
            shadow: Any = object.__new__(
                type(self.base.__name__, (self.base,), {"module": property(lambda _: replica)})
            )
            shadow.__dict__ = self.original.__dict__
            self.compilation = replica._compilehub_link.compilation
            self.forward = never_start_at(lambda _, *args, **kwargs: self.base.forward(shadow, *args, **kwargs))
            return
        plain = uncompiled(self.base.forward)
        if isinstance(request, Tuned):  # the class's own `__call__` then runs as it is, around the tuned `forward`
            self.compilation = request.for_model(self.original)
            self.forward = self.compilation.wrap(plain)
            return
        self.compilation = Compilation(request, functools.partial(identity, plain, self.original), self.original)
        self.forward = self.compilation.wrap(plain, now=now)
        self.call = self.compilation.wrap(uncompiled(self.base.__call__)) if _has_own_call(self.base) else None

    def compile_instance_forward(self, forward: Any) -> None:
        plain = uncompiled(forward)
        if inspect.ismethod(plain):
            self.instance_forward = (forward, types.MethodType(self.compilation.wrap(plain.__func__), plain.__self__))
        else:
            self.instance_forward = (forward, self.compilation.wrap(plain))


class _Forward:
    """A view's `forward`. It is a data descriptor, so that a `forward` in the shared `__dict__` cannot hide it."""

    def __init__(self, base: type[nn.Module]) -> None:
        self.base = base

    def __get__(self, view: Any, owner: type | None = None) -> Any:
        if view is None:
            return self.base.forward
        forward = view.__dict__.get("forward")
        if is_dynamo_compiling():  # inside a compiled parent, whose graph this joins
            _torch.comptime(_note_absorbed)
            return functools.partial(self.base.forward, view) if forward is None else forward
        link = getattr(view, "_compilehub_link", None)
        if link is None:
            return types.MethodType(self.base.forward, view) if forward is None else forward
        if type(link.original) is not link.base and untraced(_follow_class)(view):
            return view.forward
        if forward is None:
            if link.base.forward is not link.class_forward:  # the class was patched, or an FX graph recompiled
                if not can_view(link.original):
                    return link.original.forward
                untraced(_Link.recompile)(link, link.compilation.request)
            return types.MethodType(link.forward, link.original if type(view) is link.view_class else view)
        if link.instance_forward[0] is not forward:
            untraced(_Link.compile_instance_forward)(link, forward)
        return link.instance_forward[1]

    def __set__(self, view: Any, forward: Any) -> None:
        link = getattr(view, "_compilehub_link", None)
        # Putting back what was read from the view must not leave the original compiled.
        if link and getattr(forward, "__func__", None) is link.forward:
            view.__dict__.pop("forward", None)
        else:
            view.__dict__["forward"] = uncompiled(forward)

    def __delete__(self, view: Any) -> None:
        if view.__dict__.pop("forward", None) is None:
            raise AttributeError("forward")


class View(_torch.UnwrappedByTorch):
    """The mixin of a view's class. An instance that the model's code made, as with `type(self)()`, is a plain model."""

    __slots__ = ("_compilehub_link",)
    _compilehub_link: _Link
    _compilehub_base: Any
    _compilehub_plain = property(lambda self: original_of(self))

    def __init_subclass__(cls, **keywords: Any) -> None:
        """Stops here, so that a registry of the model's subclasses does not gain the view."""

    @property
    def _orig_mod(self) -> nn.Module:
        caller = sys._getframe(1)
        while caller.f_back and caller.f_code.co_name == "__getattr__":  # a wrapper passes the question on
            caller = caller.f_back
        if caller.f_code.co_name in registry.defaults()["expect_orig_mod_in_keys"]:
            raise AttributeError("_orig_mod")
        return self._compilehub_link.original

    # FSDP2 and parametrizations subclass a module's `__class__` and assign it. They get the original's, so both change.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        if is_dynamo_compiling():
            return self._compilehub_base  # type: ignore[no-any-return]
        return type(self if _torch.is_called_by_dynamo() else original_of(self))

    def __getattr__(self, name: str) -> Any:
        if not is_dynamo_compiling() and name != "_compilehub_link" and is_view(self):
            link = self._compilehub_link
            if type(link.original) is not link.base and untraced(_follow_class)(self):
                return getattr(self, name)
            if name == "get_compiler_config" and isinstance(link.compilation, Compilation):
                return attribute_of_torchs(link.original, link.compilation.request, name)
            if name in self._modules and sys._getframe(1).f_code.co_varnames[:1] == ("self",):
                link.reached.add(name)
        return super().__getattr__(name)  # type: ignore[misc]

    # A walk over the modules meets the original, as it does under torch's wrapper, so that `type(m) is` holds.
    def named_modules(self, *args: Any, **kwargs: Any) -> Any:
        return self._compilehub_base.named_modules(
            self if is_dynamo_compiling() else original_of(self), *args, **kwargs
        )

    def apply(self, fn: Any) -> Any:
        self._compilehub_base.apply(original_of(self), fn)
        return self

    # Hooks are handed whichever of the two was called, and often look it up in a dict.
    def __eq__(self, other: Any) -> Any:
        return (
            self._compilehub_link.original == (other._compilehub_link.original if is_view(other) else other)
            if is_view(self)
            else self is other
        )

    def __hash__(self) -> int:
        return hash(self._compilehub_link.original) if is_view(self) else object.__hash__(self)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_orig_mod":  # as a child, it would make state_dict() recurse
            if not isinstance(value, nn.Module):
                raise CompilehubError(f"_orig_mod must be a module, not {type(value).__name__}")
            if isinstance(self._compilehub_link.compilation, Tuned) and original_of(value) is not original_of(self):
                raise CompilehubError("a tuned model cannot be given another _orig_mod; tune that model")
            point_at(self, original_of(value), self._compilehub_link.compilation.request)
        elif name == "__class__":
            _set_class(self if issubclass(value, View) else original_of(self), value)
            _follow_class(self)
        else:
            super().__setattr__(name, value)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        if not is_view(self):
            return object.__new__, (self._compilehub_base,), self.__getstate__()
        return _pickles.reduce("make_view", self._orig_mod, self._compilehub_link.compilation.request)

    def __copy__(self) -> nn.Module:
        if not is_view(self):
            return _plain_copy(self, copy.copy)
        return make_view(copy.copy(self._orig_mod), self._compilehub_link.compilation.request)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        if not is_view(self):
            return _plain_copy(self, functools.partial(copy.deepcopy, memo=memo))
        original = copy.deepcopy(self._orig_mod, memo)
        if id(self) not in memo:  # the module's state may lead back here
            memo[id(self)] = make_view(original, self._compilehub_link.compilation.request)
        return memo[id(self)]

    def _replicate_for_data_parallel(self) -> nn.Module:
        return make_view(self._orig_mod._replicate_for_data_parallel(), self._compilehub_link.compilation.request)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, own: Any, *rest: Any) -> None:
        wrapped = f"{prefix}_orig_mod."
        for key in [key for key in state_dict if key.startswith(wrapped)]:
            state_dict[prefix + key.removeprefix(wrapped)] = state_dict.pop(key)
        versions = _torch.versions_being_loaded()
        for name in [name for name in versions if f"{name}.".startswith(wrapped)]:
            versions[(prefix + f"{name}.".removeprefix(wrapped))[:-1]] = versions[name]
        own = {**own, **versions.get(wrapped[:-1], {})}
        super()._load_from_state_dict(state_dict, prefix, own, *rest)  # type: ignore[misc]


def _set_class(module: Any, kind: type) -> None:
    vars(object)["__class__"].__set__(module, kind)  # past the view's own `__class__`


def _follow_class(view: Any) -> bool:
    """Make the view anew if its original has been given another class, and say whether it has."""
    link = getattr(view, "_compilehub_link", None)
    if is_stale := link is not None and type(view) is link.view_class and type(link.original) is not link.base:
        point_at(view, link.original, link.compilation.request)
    return is_stale


def _has_own_call(kind: type[nn.Module]) -> bool:
    return inspect.isfunction(kind.__call__) and not kind.__call__.__module__.startswith("torch.")


def _own_call(view: Any, *args: Any, **kwargs: Any) -> Any:
    """The `__call__` of a view whose module has one of its own, which `torch.compile` would compile too."""
    if is_dynamo_compiling() or not is_view(view) or type(view) is not view._compilehub_link.view_class:
        return view._compilehub_base.__call__(view, *args, **kwargs)
    if view._compilehub_link.call is None:
        return view._compilehub_base.__call__(view, *args, **kwargs)
    return view._compilehub_link.call(view._compilehub_link.original, *args, **kwargs)


def _note_absorbed(context: Any) -> None:
    if is_view(view := _torch.traced_local(context, "view")):
        view._compilehub_link.compilation.note_absorbed()


def _plain_copy(unlinked: Any, copier: Any) -> nn.Module:
    plain: nn.Module = object.__new__(unlinked._compilehub_base)
    plain.__setstate__(copier(unlinked.__getstate__()))
    return plain


_view_classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()


def make_view(module: nn.Module, request: Request | Tuned, now: bool = False) -> nn.Module:
    """A compiled view of `module`."""
    view: nn.Module = object.__new__(_view_class(type(module)))
    point_at(view, module, request, now)
    return view


def point_at(view: Any, module: nn.Module, request: Request | Tuned, now: bool = False) -> None:
    """Make `view` a view of `module`, in place."""
    view_class = _view_class(type(module))
    link = _Link(module, view_class, request, now)
    _set_class(view, view_class)
    object.__setattr__(view, "__dict__", module.__dict__)
    object.__setattr__(view, "_compilehub_link", link)


def is_view(thing: Any) -> TypeGuard[View]:
    """Whether `thing` is a view that is linked to an original."""
    return issubclass(type(thing), View) and hasattr(thing, "_compilehub_link")


def original_of(module: Any) -> nn.Module:
    """The plain module, unless the view's class has gained something since, which only the view has."""
    module = module if is_view(module) else uncompiled(module)
    link = module._compilehub_link if is_view(module) else None
    return link.original if isinstance(link, _Link) and type(module) is link.view_class else module


def can_view(module: nn.Module) -> bool:
    """Whether `module` has a class that stays, all state in `__dict__`, and an ordinary method as `forward`."""
    kind = type(module)
    if issubclass(kind, View):
        return True
    if isinstance(module, nn.modules.lazy.LazyModuleMixin | jit.ScriptModule):
        return False
    forward = uncompiled(inspect.getattr_static(kind, "forward"))
    has_forward = inspect.isfunction(forward) and (forward is not nn.Module.forward or "forward" in vars(module))
    return has_forward and kind.__basicsize__ == nn.Module.__basicsize__


def viewable_in_ddp(module: nn.Module) -> nn.Module | None:
    """The module inside DDP's wrapper, if it can have a view. Otherwise None."""
    inner = vars(module).get("_modules", {}).get("module") if isinstance(module, DistributedDataParallel) else None
    return inner if inner is not None and can_view(inner := original_of(inner)) and not is_view(inner) else None


def _view_class(base: type[nn.Module]) -> type:
    view_class = _view_classes.get(id(base))
    if view_class is None:
        for method in (_Forward.__get__, View.__eq__, View.__hash__, View.__getattr__, _own_call, is_view):
            never_start_at(method)
        namespace: dict[str, Any] = {name: getattr(base, name) for name in ("__module__", "__qualname__", "__doc__")}
        namespace |= {"_compilehub_base": base, "forward": _Forward(base)}
        namespace |= {"__call__": _own_call} if _has_own_call(base) else {}
        if finalize := getattr(base, "__del__", None):  # a view's state is the original's, which lives on
            namespace["__del__"] = lambda view: None if hasattr(view, "_compilehub_link") else finalize(view)
        # Past the model's own metaclass, which may keep a registry.
        make: Any = (abc.ABCMeta if isinstance(base, abc.ABCMeta) else type).__new__
        bases = (base,) if issubclass(base, View) else (View, base)
        view_class = _view_classes[id(base)] = make(type(base), base.__name__, bases, namespace)
    return view_class
