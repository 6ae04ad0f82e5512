"""The patches of `workarounds` that mend a trace. Each takes one of Dynamo's functions, and returns its replacement."""

import argparse
import collections
import dis
import functools
import inspect
import operator
import sysconfig
import types
from collections.abc import Callable
from typing import Any

import torch

_HANDLING = {"PUSH_EXC_INFO", "SETUP_FINALLY", "SETUP_WITH"}  # the instructions of `try` and `with`


def never_reuse_nested_regions(is_reuse_eligible: Callable[..., Any]) -> Callable[..., Any]:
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


def write_back_reordered_dicts(call_method: Callable[..., Any]) -> Callable[..., Any]:
    def call_method_keeping_order(variable: Any, translator: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        if name == "move_to_end":
            items = getattr(variable, "_base_vt", None) or variable
            items.should_reconstruct_all = True
        return call_method(variable, translator, name, *args, **kwargs)

    return call_method_keeping_order


def keep_bounds_of_deques(wrap: Callable[..., Any]) -> Callable[..., Any]:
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


def copy_bounds_of_deques(modified: Callable[..., Any]) -> Callable[..., Any]:
    def modified_with_bound(variable: Any, *args: Any, **kwargs: Any) -> Any:
        copy = modified(variable, *args, **kwargs)
        if variable.python_type() is collections.deque:
            copy.maxlen = variable.maxlen
        return copy

    return modified_with_bound


def _break_graph(kind: str, name: str, reason: str) -> None:
    from torch._dynamo import exc

    break_graph = getattr(exc, "unimplemented_v2", None) or exc.unimplemented
    break_graph(gb_type=kind, context=name, explanation=reason, hints=[])


def leave_late_hooks_to_eager(register_hook: Callable[..., Any]) -> Callable[..., Any]:
    def register_unless_late(tensor: Any, translator: Any, name: str, hook: Any) -> Any:
        reason = not tensor.source and _why_read_too_early(_variables_of(hook, translator))
        if reason:
            _break_graph("A tensor's hook", name, reason)
        return register_hook(tensor, translator, name, hook)

    return register_unless_late


def _variables_of(function: Any, translator: Any) -> dict[str, Any]:
    """What a traced function reads from outside the frame, by name. A stand-in has only the value's type."""
    if inspect.isfunction(getattr(function, "fn", None)):
        found = inspect.getclosurevars(function.fn)
        return {**found.globals, **found.nonlocals}
    if not hasattr(function, "closure"):
        return {}
    code = function.get_code()
    variables = {name: function.f_globals[name] for name in code.co_names if name in function.f_globals}
    for name, cell in zip(code.co_freevars, function.closure.items if function.closure else (), strict=True):
        contents = translator.output.side_effects.load_cell(cell)
        if contents.source and contents.python_type() in (dict, list, types.SimpleNamespace, argparse.Namespace):
            variables[name] = contents.python_type()()
    return variables


def leave_abandoned_generators_to_python(initialize: Callable[..., Any]) -> Callable[..., Any]:
    from torch._dynamo import exc

    def initialize_and_watch(generator: Any, *args: Any, **kwargs: Any) -> None:
        initialize(generator, *args, **kwargs)
        tracer = generator.inline_tracer

        def require_finished(module: Any) -> None:
            if tracer.instruction_pointer and not getattr(tracer, "generator_exhausted", False):
                raise exc.SkipFrame(f"it leaves {generator.code.co_name} unfinished, whose cleanup must then run")

        if any(each.opname in _HANDLING for each in dis.get_instructions(generator.code)):
            tracer.output.add_graph_finalizer(require_finished)

    return initialize_and_watch


def leave_detaching_checkpoints_to_eager(call_checkpoint: Callable[..., Any]) -> Callable[..., Any]:
    def call_unless_detaching(variable: Any, translator: Any, args: Any, kwargs: Any) -> Any:
        is_reentrant = "use_reentrant" not in kwargs or kwargs["use_reentrant"].as_python_constant() is not False
        has_gradient = any(getattr(each.realize(), "requires_grad", False) for each in args[1:])
        if is_reentrant and torch.is_grad_enabled() and not has_gradient:
            _break_graph("checkpoint", "use_reentrant", "No input requires gradients, so its weights get none.")
        return call_checkpoint(variable, translator, args, kwargs)

    return call_unless_detaching


def keep_unused_subscripts(remove_unused: Callable[..., Any]) -> Callable[..., Any]:
    def holds_tensor(node: torch.fx.Node) -> bool:
        return torch.is_tensor(node.meta.get("example_value"))

    def remove_all_but_subscripts(output: Any) -> Any:
        for node in output.graph.find_nodes(op="call_function", target=operator.getitem):
            indexed, *indices = node.all_input_nodes
            if holds_tensor(indexed) and any(map(holds_tensor, indices)) and _is_unused(node):
                with output.graph.inserting_before(node):
                    output.graph.call_method("__getitem__", node.args).meta.update(node.meta)  # Dynamo keeps this form
        return remove_unused(output)

    return remove_all_but_subscripts


def _is_unused(node: torch.fx.Node) -> bool:
    """Whether Dynamo may remove the node, with the subscripts and the sizes that are read from it."""
    return all(user.target in (operator.getitem, "size", "stride") and _is_unused(user) for user in node.users)


def leave_late_backwards_to_eager(call_apply: Callable[..., Any]) -> Callable[..., Any]:
    def apply_unless_late(variable: Any, *args: Any, **kwargs: Any) -> Any:
        reason = torch.is_grad_enabled() and _why_backward_cannot_be_traced(variable.fn_cls)
        if reason:
            _break_graph("autograd.Function", variable.fn_cls.__name__, reason)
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
    return _why_read_too_early({**variables.globals, **variables.nonlocals, **own})


def _why_read_too_early(variables: dict[str, Any]) -> str | None:
    for name, value in variables.items():
        is_setting = isinstance(value, int | float) and not name.isupper()
        if is_setting or isinstance(value, dict | list | types.SimpleNamespace | argparse.Namespace):
            return f"Its backward reads {name}, which may change after the forward."
    return None


def read_caches_of_functions(call_function: Callable[..., Any]) -> Callable[..., Any]:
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
