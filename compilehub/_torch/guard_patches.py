"""The patches of `workarounds` that add a guard which Dynamo leaves out, so that a stale graph does not run."""

import collections
import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

import torch

from .modules import GLOBAL_HOOKS

_NEVER_EDITED = {"torch", "compilehub", *sys.stdlib_module_names}


def guard_inlined_functions(bind_args: Callable[..., Any]) -> Callable[..., Any]:
    from torch._dynamo.guards import GuardBuilder, install_guard
    from torch._dynamo.source import GlobalSource
    from torch._dynamo.variables import UserFunctionVariable

    guarded = set()

    def bind_args_with_guard(variable: Any, translator: Any, *args: Any, **kwargs: Any) -> Any:
        function = variable.fn
        package = str(getattr(function, "__module__", "")).partition(".")[0]
        if isinstance(function, types.FunctionType) and package not in _NEVER_EDITED:
            if variable.get_source() is None and function.__closure__:  # its cells then get sources too
                name = translator.output.install_global_by_id("___function", function)
                variable = UserFunctionVariable(function, source=GlobalSource(name))
            source = _source_of_function(variable.get_source())
            if source is not None and function not in guarded:
                guarded.add(function)
                install_guard(source.make_guard(GuardBuilder.CLOSURE_MATCH))
        return bind_args(variable, translator, *args, **kwargs)

    return bind_args_with_guard


def _source_of_function(source: Any) -> Any:
    """`source`, mended where Dynamo asks for the `__func__` of `type(descriptor).__get__`, which is not bound."""
    from torch._dynamo.source import AttrSource, TypeSource

    method = source.base if isinstance(source, AttrSource) and source.member == "__func__" else None
    if isinstance(method, AttrSource) and method.member == "__get__" and isinstance(method.base, TypeSource):
        return method
    return source


def guard_sign_of_zero(equals_match: Callable[..., Any]) -> Callable[..., Any]:
    from .hooks import add_guard, value_of

    @functools.wraps(equals_match)
    def match_sign_too(builder: Any, guard: Any, *args: Any, **kwargs: Any) -> None:
        equals_match(builder, guard, *args, **kwargs)
        value = value_of(builder, guard.originating_source)
        if type(value) is float and value == 0:
            add_guard(builder, guard.originating_source, f"___repr({{}}) == '{value}'", {"___repr": repr})

    return match_sign_too


def guard_against_shadowing(get_member: Callable[..., Any]) -> Callable[..., Any]:
    from torch._dynamo.guards import GuardBuilder, install_guard

    def get_unshadowed_member(variable: Any, translator: Any, name: str) -> Any:
        if variable.source and name not in vars(variable.value):
            is_absent = functools.partial(GuardBuilder.NOT_PRESENT_IN_GENERIC_DICT, attr=name)
            install_guard(variable.source.make_guard(is_absent))
        _guard_absence_from_class(translator, type(variable.value), name)
        return get_member(variable, translator, name)

    return get_unshadowed_member


def _guard_absence_from_class(translator: Any, kind: type, name: str) -> None:
    from torch._dynamo.guards import GuardBuilder, install_guard

    if not name.isidentifier() or hasattr(kind, name):
        return
    source = _source_in_class(translator, kind, name)
    if "attr" in inspect.signature(GuardBuilder.HASATTR).parameters:
        install_guard(source.base.make_guard(functools.partial(GuardBuilder.HASATTR, attr=name)))
    else:  # as in torch 2.9
        install_guard(source.make_guard(GuardBuilder.HASATTR))


def guard_absent_keys(get_item: Callable[..., Any]) -> Callable[..., Any]:
    def get_item_with_guard(variable: Any, translator: Any, key: Any) -> Any:
        if key not in variable:
            variable.install_dict_contains_guard(translator, [key])
        return get_item(variable, translator, key)

    return get_item_with_guard


def guard_global_hooks(call_module: Callable[..., Any]) -> Callable[..., Any]:
    from torch._dynamo.guards import GuardBuilder, install_guard
    from torch._dynamo.source import AttrSource

    guarded: Any = None  # the latest trace, as Dynamo may begin a frame again

    def call_with_guards(variable: Any, translator: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal guarded
        if translator.output is not guarded:
            for name in GLOBAL_HOOKS:
                hooks = AttrSource(translator.import_source("torch.nn.modules.module"), name)
                install_guard(hooks.make_guard(GuardBuilder.SEQUENCE_LENGTH))
            guarded = translator.output
        return call_module(variable, translator, *args, **kwargs)

    return call_with_guards


def guard_own_backward_hooks(run: Callable[..., Any]) -> Callable[..., Any]:
    from torch._dynamo.guards import GuardBuilder, install_guard
    from torch._dynamo.source import AttrSource, LocalSource

    def run_with_guards(translator: Any) -> Any:
        code = translator.f_code
        name = code.co_varnames[0] if code.co_argcount else ""
        module = translator.f_locals.get(name)
        if torch.is_grad_enabled() and isinstance(module, torch.nn.Module) and "_backward_hooks" in vars(module):
            source = LocalSource(name, is_input=True)
            install_guard(AttrSource(source, "_backward_hooks").make_guard(GuardBuilder.SEQUENCE_LENGTH))
            if module._backward_hooks:
                install_guard(AttrSource(source, "_is_full_backward_hook").make_guard(GuardBuilder.CONSTANT_MATCH))
        return run(translator)

    return run_with_guards


def guard_calls_of_layers(call_module: Callable[..., Any]) -> Callable[..., Any]:
    def call_with_guards(variable: Any, translator: Any, *args: Any, **kwargs: Any) -> Any:
        for name in ("__call__", "_call_impl"):  # Dynamo skips these, and goes to `forward`
            _guard_method(translator, type(variable.value), name)
        return call_module(variable, translator, *args, **kwargs)

    return call_with_guards


def guard_methods_of_layers(bind_args: Callable[..., Any]) -> Callable[..., Any]:
    def bind_args_with_guard(variable: Any, translator: Any, args: Any, kwargs: Any) -> Any:
        is_torchs = str(getattr(variable.fn, "__module__", "")).startswith("torch.nn.modules.")
        layer = getattr(args[0], "value", None) if is_torchs and args else None
        if isinstance(layer, torch.nn.Module):
            for kind in type(layer).__mro__:  # a subclass may reach it through `super()`
                if kind is type(layer) or vars(kind).get(variable.fn.__name__) is variable.fn:
                    _guard_method(translator, kind, variable.fn.__name__)
        return bind_args(variable, translator, args, kwargs)

    return bind_args_with_guard


def _guard_method(translator: Any, kind: type, name: str) -> None:
    """Guard a method of one of torch's layers, or of a subclass. It takes one guard, however many layers have it."""
    from torch._dynamo.guards import GuardBuilder, install_guard

    if any(map(_is_torch_layer, kind.__mro__)) and inspect.isfunction(getattr(kind, name, None)):
        install_guard(_source_in_class(translator, kind, name).make_guard(GuardBuilder.CLOSURE_MATCH))


def _source_in_class(translator: Any, kind: type, name: str) -> Any:
    from torch._dynamo.source import AttrSource, GlobalSource

    return AttrSource(GlobalSource(translator.output.install_global_by_id("___layer", kind)), name)


def _is_torch_layer(kind: type) -> bool:
    return kind is not torch.nn.Module and str(kind.__module__).startswith("torch.nn.modules.")


def guard_order_of_ordered_dicts(keys_match: Callable[..., Any]) -> Callable[..., Any]:
    from .hooks import add_guard, value_of

    @functools.wraps(keys_match)
    def match_order_too(builder: Any, guard: Any) -> None:
        keys_match(builder, guard)
        source = guard.originating_source
        value = value_of(builder, source)
        can_be_reordered = isinstance(value, collections.OrderedDict) and len(value) > 1
        if can_be_reordered and builder.requires_key_order_guarding(source):
            name = f"___has_order_{id(value)}"
            add_guard(builder, source, f"{name}({{}})", {name: functools.partial(_has_order, _order_of(value))})

    return match_order_too


def _order_of(ordered: Any) -> list[int]:
    """For each key of an `OrderedDict`, its position in the plain dict beneath, which Dynamo's guard reads."""
    positions = {key: position for position, key in enumerate(dict.keys(ordered))}
    return [positions[key] for key in collections.OrderedDict.keys(ordered)]


def _has_order(order: list[int], ordered: Any) -> bool:
    return isinstance(ordered, collections.OrderedDict) and _order_of(ordered) == order
