"""Workarounds for bugs in Dynamo that give wrong results which no comparison of a graph with eager can see.

Each is a row of `WORKAROUNDS`, and patches one of torch's functions while a frame is traced. To add one, add a row here
and a reproduction to tests/regressions/test_workarounds.py, whose test fails once torch no longer has the bug.
"""

import argparse
import collections
import contextlib
import functools
import inspect
import sys
import sysconfig
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch

from .private_names import resolve

_NEVER_EDITED = {"torch", "compilehub", *sys.stdlib_module_names}


@dataclass(frozen=True)
class Workaround:
    """One bug of torch's, and the patch that avoids it.

    Attributes:
        name: The key by which the tests find its reproduction.
        bug: What goes wrong without the patch.
        upstream: The address of torch's issue, or None where none is known.
        versions: The releases of torch that have the bug, and on which the patch is tested. On these, the self-test
            requires `target`.
        target: The dotted name of the function to patch. It is patched on any torch that has it.
        wrap: Takes that function, and returns its replacement for one frame.
    """

    name: str
    bug: str
    upstream: str | None
    versions: tuple[str, ...]
    target: str
    wrap: Callable[[Callable[..., Any]], Callable[..., Any]]


def _never_reuse_nested_regions(is_reuse_eligible: Callable[..., Any]) -> Callable[..., Any]:
    contains_region = False  # an inner region is always asked about just before the region around it

    def is_eligible_unless_nested(translator: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal contains_region
        is_inner = translator.output.current_tracer.parent is not None
        is_nested = is_inner or contains_region
        contains_region = is_inner
        if is_nested and not kwargs.get("has_reuse_hash_fn"):
            return False
        return is_reuse_eligible(translator, *args, **kwargs)

    return is_eligible_unless_nested


def _write_back_reordered_dicts(call_method: Callable[..., Any]) -> Callable[..., Any]:
    def call_method_keeping_order(variable: Any, translator: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        if name == "move_to_end":
            items = getattr(variable, "_base_vt", None)
            if items is not None:
                items.should_reconstruct_all = True
        return call_method(variable, translator, name, *args, **kwargs)

    return call_method_keeping_order


def _guard_inlined_functions(bind_args: Callable[..., Any]) -> Callable[..., Any]:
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
            source = variable.get_source()
            if source is not None and function not in guarded:
                guarded.add(function)
                install_guard(source.make_guard(GuardBuilder.CLOSURE_MATCH))
        return bind_args(variable, translator, *args, **kwargs)

    return bind_args_with_guard


def _keep_bounds_of_deques(wrap: Callable[..., Any]) -> Callable[..., Any]:
    from torch._dynamo.guards import GuardBuilder, install_guard
    from torch._dynamo.source import AttrSource
    from torch._dynamo.variables import ConstantVariable

    def wrap_with_bound(builder: Any, value: Any) -> Any:
        variable = wrap(builder, value)
        if type(value) is collections.deque:
            install_guard(AttrSource(builder.source, "maxlen").make_guard(GuardBuilder.CONSTANT_MATCH))
            variable.maxlen = ConstantVariable.create(value.maxlen)
        return variable

    return wrap_with_bound


def _copy_bounds_of_deques(modified: Callable[..., Any]) -> Callable[..., Any]:
    def modified_with_bound(variable: Any, *args: Any, **kwargs: Any) -> Any:
        copy = modified(variable, *args, **kwargs)
        if variable.python_type() is collections.deque:
            copy.maxlen = variable.maxlen
        return copy

    return modified_with_bound


def _guard_sign_of_zero(equals_match: Callable[..., Any]) -> Callable[..., Any]:
    from .hooks import add_guard, value_of

    @functools.wraps(equals_match)
    def match_sign_too(builder: Any, guard: Any, *args: Any, **kwargs: Any) -> None:
        equals_match(builder, guard, *args, **kwargs)
        value = value_of(builder, guard.originating_source)
        if type(value) is float and value == 0:
            add_guard(builder, guard.originating_source, f"___repr({{}}) == '{value}'", {"___repr": repr})

    return match_sign_too


def _guard_against_shadowing(get_member: Callable[..., Any]) -> Callable[..., Any]:
    from torch._dynamo.guards import GuardBuilder, install_guard

    def get_unshadowed_member(variable: Any, translator: Any, name: str) -> Any:
        if variable.source and name not in vars(variable.value):
            is_absent = functools.partial(GuardBuilder.NOT_PRESENT_IN_GENERIC_DICT, attr=name)
            install_guard(variable.source.make_guard(is_absent))
        return get_member(variable, translator, name)

    return get_unshadowed_member


def _leave_late_backwards_to_eager(call_apply: Callable[..., Any]) -> Callable[..., Any]:
    from torch._dynamo import exc

    def apply_unless_late(variable: Any, *args: Any, **kwargs: Any) -> Any:
        reason = torch.is_grad_enabled() and _why_backward_cannot_be_traced(variable.fn_cls)
        if reason:
            break_graph = getattr(exc, "unimplemented_v2", None) or exc.unimplemented
            break_graph(gb_type="autograd.Function", context=variable.fn_cls.__name__, explanation=reason, hints=[])
        return call_apply(variable, *args, **kwargs)

    return apply_unless_late


def _why_backward_cannot_be_traced(function: Any) -> str | None:
    """What the backward of an `autograd.Function` may do that its trace, which is made before the forward, cannot."""
    methods = [inspect.unwrap(getattr(function, name)) for name in ("forward", "setup_context", "backward")]
    if function.__module__.partition(".")[0] == "torch" or not all(map(inspect.isfunction, methods)):
        return None
    if any("set_materialize_grads" in method.__code__.co_names for method in methods):
        return "Its backward may be given None for a gradient."
    variables = inspect.getclosurevars(methods[-1])
    own = {name: vars(function)[name] for name in methods[-1].__code__.co_names if name in vars(function)}
    for name, value in {**variables.globals, **variables.nonlocals, **own}.items():
        is_setting = isinstance(value, int | float) and not name.isupper()
        if is_setting or isinstance(value, dict | list | types.SimpleNamespace | argparse.Namespace):
            return f"Its backward reads {name}, which may change after the forward."
    return None


def _read_caches_of_functions(call_function: Callable[..., Any]) -> Callable[..., Any]:
    from torch._dynamo.source import CallFunctionNoArgsSource, GlobalSource
    from torch._dynamo.variables import VariableTracker

    def call_through_cache(variable: Any, translator: Any, args: Any, kwargs: Any) -> Any:
        cached = variable.wrapper_obj
        given = [*variable.self_args(), *args, *kwargs.values()]
        is_users = hasattr(cached, "cache_info") and not _is_installed(cached.__wrapped__)
        if not (is_users and all(each.is_python_constant() for each in given)):
            return call_function(variable, translator, args, kwargs)
        constants = [each.as_python_constant() for each in (*variable.self_args(), *args)]
        look_up = functools.partial(cached, *constants, **{k: each.as_python_constant() for k, each in kwargs.items()})
        name = translator.output.install_global_by_id("___cached", look_up)
        return VariableTracker.build(translator, look_up(), CallFunctionNoArgsSource(GlobalSource(name)))

    return call_through_cache


def _is_installed(function: Any) -> bool:
    file = getattr(getattr(function, "__code__", None), "co_filename", None)
    return file is None or file.startswith(tuple(map(sysconfig.get_path, ("purelib", "platlib", "stdlib"))))


WORKAROUNDS = (
    Workaround(
        name="cached_functions",
        bug="A function behind functools.lru_cache is traced as if it had no cache, so each call gets a new result.",
        upstream=None,
        versions=("2.13",),
        target="torch._dynamo.variables.functions.WrapperUserFunctionVariable.call_function",
        wrap=_read_caches_of_functions,
    ),
    Workaround(
        name="late_backwards",
        bug="An autograd.Function's backward is traced with the Python values of its forward, and never with None.",
        upstream=None,
        versions=("2.13",),
        target="torch._dynamo.variables.misc.AutogradFunctionVariable.call_apply",
        wrap=_leave_late_backwards_to_eager,
    ),
    Workaround(
        name="inlined_functions",
        bug="A method's code is not guarded, and effects on its closure are lost if its object was made in the frame.",
        upstream=None,
        versions=("2.13",),
        target="torch._dynamo.variables.functions.UserFunctionVariable.bind_args",
        wrap=_guard_inlined_functions,
    ),
    Workaround(
        name="bounded_deque",
        bug="A deque that comes from outside the frame is traced as if it had no maxlen.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch._dynamo.variables.builder.VariableBuilder._wrap",
        wrap=_keep_bounds_of_deques,
    ),
    Workaround(
        name="copied_deque",
        bug="A deque's copy is traced as if it had no maxlen.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch._dynamo.variables.lists.BaseListVariable.modified",
        wrap=_copy_bounds_of_deques,
    ),
    Workaround(
        name="negative_zero",
        bug="A graph that was traced for the number 0.0 also serves -0.0.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch._dynamo.guards.GuardBuilder.EQUALS_MATCH",
        wrap=_guard_sign_of_zero,
    ),
    Workaround(
        name="shadowed_child",
        bug="No guard notices that an entry in a module's __dict__ has come to hide its child or its weight.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch._dynamo.variables.nn_module.UnspecializedNNModuleVariable.manually_trace_nn_module_getattr",
        wrap=_guard_against_shadowing,
    ),
    Workaround(
        name="nested_regions",
        bug="A nested_compile_region hides what it read from the region around it, which is reused for other values.",
        upstream="https://github.com/pytorch/pytorch/issues/192905",
        versions=("2.13",),
        target="torch._dynamo.variables.invoke_subgraph.is_reuse_eligible",
        wrap=_never_reuse_nested_regions,
    ),
    Workaround(
        name="move_to_end",
        bug="Dynamo writes back only an OrderedDict's new items, so the order that move_to_end gave it is lost.",
        upstream="https://github.com/pytorch/pytorch/issues/198189",
        versions=("2.13",),  # the issue reports 2.14 too; 2.9 has the bug, but no `target` to patch
        target="torch._dynamo.variables.user_defined.OrderedDictVariable.call_method",
        wrap=_write_back_reordered_dicts,
    ),
)


@contextlib.contextmanager
def dynamo_workarounds() -> Iterator[None]:
    """A context in which each workaround whose target this torch has is applied."""
    with contextlib.ExitStack() as stack:
        for workaround in WORKAROUNDS:
            original = resolve(workaround.target)
            if original is not None:
                owner, _, attribute = workaround.target.rpartition(".")
                stack.enter_context(mock.patch.object(resolve(owner), attribute, workaround.wrap(original)))
        yield
