"""Workarounds for bugs in Dynamo that give wrong results which no comparison of a graph with eager can see.

Each is a row of `WORKAROUNDS`, and patches one of torch's functions while a frame is traced. To add one, add a row here
and a reproduction to tests/regressions/test_workarounds.py, whose test fails once torch no longer has the bug.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

from .dynamo_patches import (
    copy_bounds_of_deques,
    keep_bounds_of_deques,
    keep_unused_subscripts,
    leave_abandoned_generators_to_python,
    leave_detaching_checkpoints_to_eager,
    leave_late_backwards_to_eager,
    leave_late_hooks_to_eager,
    never_reuse_nested_regions,
    read_caches_of_functions,
    write_back_reordered_dicts,
)
from .guard_patches import (
    guard_absent_keys,
    guard_against_shadowing,
    guard_calls_of_layers,
    guard_global_hooks,
    guard_inlined_functions,
    guard_methods_of_layers,
    guard_order_of_ordered_dicts,
    guard_own_backward_hooks,
    guard_sign_of_zero,
)
from .private_names import resolve
from .size_patches import truncate_toward_zero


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
        fixed_in: The first release without the bug, if there is one. The row can go when that is our oldest.
    """

    name: str
    bug: str
    upstream: str | None
    versions: tuple[str, ...]
    target: str
    wrap: Callable[[Callable[..., Any]], Callable[..., Any]]
    fixed_in: str | None = None


TRUNCATED_QUOTIENT = Workaround(
    name="truncated_quotient",
    bug="int(a / b) of sizes is simplified to a // b, which is another number where the quotient is negative.",
    upstream=None,
    versions=("2.13",),
    target="torch.fx.experimental.symbolic_shapes.ShapeEnv.simplify",
    wrap=truncate_toward_zero,
)
WORKAROUNDS = (
    TRUNCATED_QUOTIENT,
    Workaround(
        name="abandoned_generator",
        bug="A generator that a loop breaks out of is never closed, so its finally and the exit of its with never run.",
        upstream=None,
        versions=("2.13",),
        target="torch._dynamo.variables.functions.LocalGeneratorObjectVariable.__init__",
        wrap=leave_abandoned_generators_to_python,
        fixed_in="2.14",
    ),
    Workaround(
        name="reentrant_checkpoint",
        bug="Weights get gradients through a reentrant checkpoint none of whose inputs requires any.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch._dynamo.variables.higher_order_ops.CheckpointHigherOrderVariable._call_function",
        wrap=leave_detaching_checkpoints_to_eager,
    ),
    Workaround(
        name="late_hooks",
        bug="A hook on a tensor that the frame computes is traced with the Python values of the forward.",
        upstream=None,
        versions=("2.13",),
        target="torch._dynamo.variables.tensor.TensorVariable._method_register_hook",
        wrap=leave_late_hooks_to_eager,
    ),
    Workaround(
        name="unused_subscript",
        bug="x[index] is removed if its result is unused, so a bad index raises nothing.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch._dynamo.output_graph.OutputGraph.remove_unused_graphargs",
        wrap=keep_unused_subscripts,
    ),
    Workaround(
        name="absent_key",
        bug="No guard notices that a key whose KeyError was caught has been added, as to os.environ.",
        upstream=None,
        versions=("2.13",),
        target="torch._dynamo.variables.dicts.ConstDictVariable.getitem_const_raise_exception_if_absent",
        wrap=guard_absent_keys,
    ),
    Workaround(
        name="global_hooks",
        bug="No guard notices a hook that is registered for all modules.",
        upstream=None,
        versions=("2.13",),
        target="torch._dynamo.variables.nn_module.UnspecializedNNModuleVariable.call_function",
        wrap=guard_global_hooks,
    ),
    Workaround(
        name="patched_layer",
        bug="No guard notices that a method of one of torch's own layers, such as Linear.forward, has been replaced.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch._dynamo.variables.functions.UserFunctionVariable.bind_args",
        wrap=guard_methods_of_layers,
    ),
    Workaround(
        name="patched_layer",
        bug="The same, for the methods that lead from a layer's call to its forward.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch._dynamo.variables.nn_module.UnspecializedNNModuleVariable.call_function",
        wrap=guard_calls_of_layers,
    ),
    Workaround(
        name="hook_on_last_operator",
        bug="A hook from register_backward_hook gets a whole graph's gradients, and no guard notices one.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch._dynamo.symbolic_convert.InstructionTranslator.run",
        wrap=guard_own_backward_hooks,
    ),
    Workaround(
        name="reordered_dict",
        bug="No guard notices that move_to_end has reordered an OrderedDict between two calls.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch._dynamo.guards.GuardBuilder.DICT_KEYS_MATCH",
        wrap=guard_order_of_ordered_dicts,
    ),
    Workaround(
        name="cached_functions",
        bug="A function behind functools.lru_cache is traced as if it had no cache, so each call gets a new result.",
        upstream=None,
        versions=("2.13",),
        target="torch._dynamo.variables.functions.WrapperUserFunctionVariable.call_function",
        wrap=read_caches_of_functions,
    ),
    Workaround(
        name="late_backwards",
        bug="An autograd.Function's backward is traced with the Python values of its forward, and never with None.",
        upstream=None,
        versions=("2.13",),
        target="torch._dynamo.variables.misc.AutogradFunctionVariable.call_apply",
        wrap=leave_late_backwards_to_eager,
    ),
    Workaround(
        name="inlined_functions",
        bug="A method's code is not guarded, and effects on its closure are lost if its object was made in the frame.",
        upstream=None,
        versions=("2.13",),
        target="torch._dynamo.variables.functions.UserFunctionVariable.bind_args",
        wrap=guard_inlined_functions,
    ),
    Workaround(
        name="bounded_deque",
        bug="A deque that comes from outside the frame is traced as if it had no maxlen.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch._dynamo.variables.builder.VariableBuilder._wrap",
        wrap=keep_bounds_of_deques,
    ),
    Workaround(
        name="copied_deque",
        bug="A deque's copy is traced as if it had no maxlen.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch._dynamo.variables.lists.BaseListVariable.modified",
        wrap=copy_bounds_of_deques,
        fixed_in="2.14",
    ),
    Workaround(
        name="negative_zero",
        bug="A graph that was traced for the number 0.0 also serves -0.0.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch._dynamo.guards.GuardBuilder.EQUALS_MATCH",
        wrap=guard_sign_of_zero,
    ),
    Workaround(
        name="shadowed_child",
        bug="No guard notices that an attribute of a module or of its class has come to hide its child or its weight.",
        upstream=None,
        versions=("2.9", "2.13"),
        target="torch._dynamo.variables.nn_module.UnspecializedNNModuleVariable.manually_trace_nn_module_getattr",
        wrap=guard_against_shadowing,
    ),
    Workaround(
        name="nested_regions",
        bug="A nested_compile_region hides what it read from the region around it, which is reused for other values.",
        upstream="https://github.com/pytorch/pytorch/issues/192905",
        versions=("2.13",),
        target="torch._dynamo.variables.invoke_subgraph.is_reuse_eligible",
        wrap=never_reuse_nested_regions,
    ),
    Workaround(
        name="move_to_end",
        bug="Dynamo writes back only an OrderedDict's new items, so the order that move_to_end gave it is lost.",
        upstream="https://github.com/pytorch/pytorch/issues/198189",
        versions=("2.13",),  # the issue reports 2.14 too
        target="torch._dynamo.variables.user_defined.OrderedDictVariable.call_method",
        wrap=write_back_reordered_dicts,
    ),
    Workaround(
        name="move_to_end",
        bug="The same, where one class of Dynamo's traces both kinds of dict.",
        upstream="https://github.com/pytorch/pytorch/issues/198189",
        versions=("2.9",),
        target="torch._dynamo.variables.dicts.ConstDictVariable.call_method",
        wrap=write_back_reordered_dicts,
    ),
)


@contextlib.contextmanager
def dynamo_workarounds(workarounds: Sequence[Workaround] = WORKAROUNDS) -> Iterator[None]:
    """A context in which each workaround whose target this torch has is applied."""
    with contextlib.ExitStack() as stack:
        for workaround in workarounds:
            original = resolve(workaround.target)
            if original is not None:
                owner, _, attribute = workaround.target.rpartition(".")
                stack.enter_context(mock.patch.object(resolve(owner), attribute, workaround.wrap(original)))
        yield
