"""The compiled view of a module: an instance of a subclass that shares the module's `__dict__`.

Inside another compiled model, Dynamo traces a view's original. Where that cannot stand for the view, it traces parts of
this file. They come first in their functions, under `is_dynamo_compiling()`, and must not touch the link.
"""

import abc
import copy
import functools
import inspect
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

from torch import nn

from .. import _pickles, _torch
from .._catalog.request import Request
from .._errors import CompilehubError
from .._tune.tuned import Tuned
from .callable import torch_wrapper_attribute
from .compilation import Compilation, uncompiled
from .ddp import ddp_forward_through, viewable_in_ddp
from .dynamo_controls import is_dynamo_compiling, skip_frame, without_dynamo
from .link import Link, can_view, has_own_call, is_view, original_of, share_state, stands_for_original
from .methods import Member, call_own, call_routed, members_for_views
from .orig_mod import OrigModMixin

_view_classes = weakref.WeakValueDictionary[tuple[int, bool], type]()  # by the base class's id, and `has_parts`


def make_view(module: nn.Module, request: Request | Tuned, now: bool = False) -> nn.Module:
    """A compiled view of `module`. With `now`, bad keywords raise here, not at the first call."""
    view: nn.Module = object.__new__(_view_class(type(module), request))
    point_at(view, module, request, now)
    return view


def point_at(view: Any, module: nn.Module, request: Request | Tuned, now: bool = False) -> None:
    """Make `view` a view of `module`, in place."""
    link = Link(module, _view_class(type(module), request))
    compile_link(link, request, now)
    _set_class(view, link.view_class)
    object.__setattr__(view, "_compilehub_link", link)
    share_state(view)


def compile_link(link: Link, request: Request | Tuned, now: bool = True) -> None:
    """Give a view's link a newly compiled `forward`."""
    inner = viewable_in_ddp(link.original)
    if inner is None:
        link.compile(request, now)
        return
    inner_view: Any = make_view(inner, request, now)
    link.use(inner_view._compilehub_link.compilation, ddp_forward_through(inner_view, link.original))


class _Forward:
    """A view's `forward`. It is a data descriptor, so that a `forward` in the shared `__dict__` cannot hide it."""

    def __init__(self, base: type[nn.Module]) -> None:
        self.base = base

    def __get__(self, view: Any, owner: type | None = None) -> Any:
        # Every call of the view runs this, so its usual path calls no helper.
        if view is None:
            return self.base.forward
        state = view.__dict__
        instance_forward = state.get("forward")
        if is_dynamo_compiling():  # inside a compiled parent, whose graph this joins
            _torch.comptime(_note_absorbed)
            return functools.partial(self.base.forward, view) if instance_forward is None else instance_forward

        link = getattr(view, "_compilehub_link", None)
        if link is None:
            return types.MethodType(self.base.forward, view) if instance_forward is None else instance_forward
        if type(link.original) is not link.base and without_dynamo(_follow_class_change)(view):
            return view.forward
        if link.original.__dict__ is not state:
            share_state(view)
            instance_forward = view.__dict__.get("forward")

        if instance_forward is not None:
            if link.instance_forward[0] is not instance_forward:
                without_dynamo(Link.compile_instance_forward)(link, instance_forward)
            return link.instance_forward[1]

        if link.base.forward is not link.class_forward:  # the class was patched, or an FX graph recompiled
            if not can_view(link.original):
                return link.original.forward
            without_dynamo(compile_link)(link, link.compilation.request)
        return types.MethodType(link.forward, link.original if type(view) is link.view_class else view)

    def __set__(self, view: Any, forward: Callable[..., Any]) -> None:
        link = getattr(view, "_compilehub_link", None)
        # Putting back what was read from the view must not leave the original compiled.
        if link and getattr(forward, "__func__", None) is link.forward:
            view.__dict__.pop("forward", None)
        elif inspect.ismethod(forward) and forward.__self__ is view:  # as in `self.forward = self.fused_forward`
            view.__dict__["forward"] = types.MethodType(uncompiled(forward.__func__), original_of(view))
        else:
            view.__dict__["forward"] = uncompiled(forward)

    def __delete__(self, view: Any) -> None:
        view.__dict__.pop("forward", None)  # it is not there if the view's own was put back


class View(OrigModMixin, _torch.UnwrappedByTorch, _torch.HooksGetPlainModule):
    """The mixin of a view's class.

    An instance that the model's own code made, as with `type(self)()`, has no link, and behaves as a plain model.
    """

    __slots__ = ()
    _compilehub_base: Any  # the model's own class

    def __init_subclass__(cls, **keywords: Any) -> None:
        """Stops here, so that a registry of the model's subclasses does not gain the view."""

    @property
    def _compilehub_plain(self) -> nn.Module:
        return original_of(self)

    # FSDP2 and parametrizations subclass a module's `__class__` and assign it. They get the original's, so both change.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        if is_dynamo_compiling():
            return self._compilehub_base  # type: ignore[no-any-return]
        # Dynamo mixes `type(x)` with `x.__class__`, and needs them equal.
        if not is_view(self) or _torch.is_called_by_dynamo():
            return type(self)
        return type(original_of(self))

    def __getattr__(self, name: str) -> Any:
        if not is_dynamo_compiling() and name != "_compilehub_link" and is_view(self):
            link = self._compilehub_link
            if type(link.original) is not link.base and without_dynamo(_follow_class_change)(self):
                return getattr(self, name)
            if name == "get_compiler_config" and isinstance(link.compilation, Compilation):
                return torch_wrapper_attribute(link.original, link.compilation.request, name)
            # A method such as `generate` is fetching a child, which it may then call uncompiled. The report says so.
            if name in self._modules and sys._getframe(1).f_code.co_varnames[:1] == ("self",):
                link.reached.add(name)
        return super().__getattr__(name)  # type: ignore[misc]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_orig_mod":  # as a child, it would make state_dict() recurse
            _replace_original(self, value)
        elif name == "__class__":
            _set_class(self if issubclass(value, View) else original_of(self), value)
            _follow_class_change(self)
        elif is_dynamo_compiling() or not is_view(self):
            super().__setattr__(name, value)
        elif name == "__dict__":
            object.__setattr__(self._compilehub_link.original, name, value)
            share_state(self)
        else:
            share_state(self)
            super().__setattr__(name, value)

    # A walk over the modules meets the original, as it does under torch's wrapper, so that `type(m) is` holds.
    def named_modules(self, *args: Any, **kwargs: Any) -> Any:
        root = self if is_dynamo_compiling() else original_of(self)
        return self._compilehub_base.named_modules(root, *args, **kwargs)

    def apply(self, /, *args: Any, **kwargs: Any) -> Any:
        original = original_of(self)
        apply = self._compilehub_base.apply
        if apply is nn.Module.apply or not stands_for_original(self):
            result = apply(original, *args, **kwargs)
        else:  # the model's own may mean something else, and call the model
            result = call_routed(self, "apply", apply, (self, *args), kwargs)
        return self if result is original else result

    # A view equals its original, since hooks are handed the original, and often look it up in a dict of views.
    def __eq__(self, other: object) -> Any:
        if not is_view(self):
            return self is other
        if is_view(other):
            other = other._compilehub_link.original
        return self._compilehub_link.original == other

    def __hash__(self) -> int:
        return hash(self._compilehub_link.original) if is_view(self) else object.__hash__(self)

    # A pickle, a copy or a replica of a view is a new view, over a copy of its original.
    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        if not is_view(self):
            return object.__new__, (self._compilehub_base,), self.__getstate__()
        return _pickles.reduce("make_view", self._orig_mod, self._compilehub_link.compilation.request)

    def __copy__(self) -> nn.Module:
        if not is_view(self):
            return _copy_unlinked(self, copy.copy)
        return make_view(copy.copy(self._orig_mod), self._compilehub_link.compilation.request)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        if not is_view(self):
            return _copy_unlinked(self, functools.partial(copy.deepcopy, memo=memo))
        request = self._compilehub_link.compilation.request
        copied: Any = object.__new__(self._compilehub_link.view_class)
        memo[id(self)] = copied  # the module's state may lead back here
        original = copy.deepcopy(self._orig_mod, memo)
        if isinstance(request, Tuned) and not vars(original):  # the plain model is being copied, and has led here
            return original
        point_at(copied, original, request)
        return copied

    def _replicate_for_data_parallel(self) -> nn.Module:
        return make_view(self._orig_mod._replicate_for_data_parallel(), self._compilehub_link.compilation.request)


def _replace_original(view: View, module: object) -> None:
    """Carry out `view._orig_mod = module`."""
    if not isinstance(module, nn.Module):
        raise CompilehubError(f"_orig_mod must be a module, not {type(module).__name__}")
    compilation = view._compilehub_link.compilation
    if isinstance(compilation, Tuned) and original_of(module) is not original_of(view):
        raise CompilehubError("a tuned model cannot be given another _orig_mod; tune that model")
    point_at(view, original_of(module), compilation.request)


def _set_class(module: object, kind: type) -> None:
    vars(object)["__class__"].__set__(module, kind)  # past the view's own `__class__`


def _follow_class_change(view: View) -> bool:
    """Make the view anew if its original has been given another class. Returns whether it has."""
    if not stands_for_original(view):
        return False
    link = view._compilehub_link
    if type(link.original) is link.base:
        return False
    point_at(view, link.original, link.compilation.request)
    return True


def _original_to_trace(module: Any) -> nn.Module | None:
    """The original that can stand for a view that Dynamo has met. None for any other module."""
    if not stands_for_original(module):
        return None
    link = module._compilehub_link
    link.compilation.note_absorbed()
    return link.original


def _note_absorbed(context: Any) -> None:
    """Runs while Dynamo traces `_Forward.__get__`, and reads that function's variable `view`."""
    view = _torch.traced_local(context, "view")
    if is_view(view):
        view._compilehub_link.compilation.note_absorbed()


def _copy_unlinked(unlinked: Any, copy_state: Callable[[Any], Any]) -> nn.Module:
    """A copy of an instance that has no link, as an instance of the model's own class."""
    plain: nn.Module = object.__new__(unlinked._compilehub_base)
    plain.__setstate__(copy_state(unlinked.__getstate__()))
    return plain


def _view_class(base: type[nn.Module], request: Request | Tuned) -> type:
    """The class of the views of `base`'s instances. It is made once, and once more for those with tuned parts."""
    has_parts = isinstance(request, Tuned) and request.may_have_parts
    view_class = _view_classes.get((id(base), has_parts))
    if view_class is None:
        view_class = _make_view_class(base, has_parts)
        _view_classes[id(base), has_parts] = view_class
    return view_class


def _make_view_class(base: type[nn.Module], has_parts: bool) -> type:
    own = (_Forward.__get__, Member.__get__, View.__eq__, View.__hash__, View.__getattr__, call_own)
    for function in (*own, is_view, share_state, stands_for_original, original_of, *_torch.HOOKED_CALL_FUNCTIONS):
        skip_frame(function)
    if _torch.dynamo_fault() is None:
        _torch.trace_originals_of_views(_original_to_trace)

    namespace: dict[str, Any] = {
        "__module__": base.__module__,
        "__qualname__": base.__qualname__,
        "__doc__": base.__doc__,
        "_compilehub_base": base,
        "forward": _Forward(base),
        **members_for_views(base, View, has_parts),
    }
    if has_own_call(base):
        namespace["__call__"] = call_own
    finalize = getattr(base, "__del__", None)
    if finalize:

        def finalize_unless_linked(view: View) -> None:
            if not hasattr(view, "_compilehub_link"):  # a view's state is the original's, which lives on
                finalize(view)

        namespace["__del__"] = finalize_unless_linked

    bases = (base,) if issubclass(base, View) else (View, base)
    # Past the model's own metaclass, which may keep a registry.
    plain_metaclass: Any = abc.ABCMeta if isinstance(base, abc.ABCMeta) else type
    return plain_metaclass.__new__(type(base), base.__name__, bases, namespace)  # type: ignore[no-any-return]
