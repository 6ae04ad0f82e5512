"""Guarding a large module's many empty dicts of hooks at the price of one guard.

By default Dynamo does not guard them, so a hook that is added later never fires
(https://github.com/pytorch/pytorch/issues/117758). Its own guards cost microseconds for each module, on each call.
"""

import contextlib
import functools
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

from torch import nn
from torch._dynamo import config, guards
from torch._guards import Guard, Source
from torch.utils.hooks import RemovableHandle

from .modules import modules_in

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_LEAST_MODULES = 8  # below this, Dynamo's own guards are as cheap
_trees: dict[int, "_ModuleTree"] = {}  # by the id of a live root


def _has_hooks(module: nn.Module | None) -> bool:
    return any(getattr(module, name, None) for name in _HOOKS)


class _ModuleTree:
    """A cached answer to whether a module's descendants have hooks. It keeps none of them alive."""

    def __init__(self, root: nn.Module) -> None:
        modules = list(modules_in(root).values())
        descendants = modules[1:]
        self.descendants = weakref.WeakValueDictionary({id(module): module for module in descendants})
        self._hooked = [weakref.ref(module) for module in descendants if _has_hooks(module)]
        self._parents = [weakref.ref(module) for module in modules if module._modules]
        self._fingerprint = self._read_fingerprint()

    @property
    def has_hooks(self) -> bool:
        return any(_has_hooks(module()) for module in self._hooked)  # they may have been removed since

    def _read_fingerprint(self) -> tuple[Any, ...]:
        """A value that changes when a hook is added anywhere, which raises `next_id`, or a descendant is replaced."""
        children: list[nn.Module] = []
        for parent in self._parents:
            children += getattr(parent(), "_modules", {}).values()
        return RemovableHandle.next_id, len(self.descendants), list(map(id, children))

    @classmethod
    def of(cls, root: nn.Module) -> "_ModuleTree":
        """The up-to-date tree of `root`. The guard calls this on each call of the model."""
        tree = _trees.get(id(root))
        if tree is None:
            weakref.finalize(root, _trees.pop, id(root), None).atexit = False
        if tree is None or tree._read_fingerprint() != tree._fingerprint:
            tree = cls(root)
            _trees[id(root)] = tree
        return tree


class _Root(NamedTuple):
    """A large module whose descendants have no hooks, and where the traced frame finds it."""

    source: Source
    tree: _ModuleTree


class _RootGuards:
    """The guards that stand for whole trees of modules, in one traced frame."""

    def __init__(self) -> None:
        self._roots: dict[Source, _Root | None] = {}
        self._guarded = weakref.WeakKeyDictionary[guards.GuardBuilder, set[Source]]()

    def cover(self, builder: guards.GuardBuilder, module_source: Source) -> bool:
        """Guard the root above the module at `module_source`, unless that is done. Returns whether it has one."""
        root = self._root_above(builder, module_source)
        if root is None or id(value_of(builder, module_source)) not in root.tree.descendants:
            return False
        guarded = self._guarded.setdefault(builder, set())
        if root.source not in guarded:
            guarded.add(root.source)
            _add_root_guard(builder, root.source)
        return True

    def _root_above(self, builder: guards.GuardBuilder, source: Source) -> _Root | None:
        """The outermost large module without hooks on the way to `source`."""
        if source not in self._roots:
            outer = self._root_above(builder, source.base) if hasattr(source, "base") else None
            self._roots[source] = outer or _as_root(builder, source)
        return self._roots[source]


def _as_root(builder: guards.GuardBuilder, source: Source) -> _Root | None:
    value = value_of(builder, source)
    if not isinstance(value, nn.Module):
        return None
    tree = _ModuleTree.of(value)
    if len(tree.descendants) < _LEAST_MODULES or tree.has_hooks:
        return None
    return _Root(source, tree)


def value_of(builder: Any, source: Any) -> Any:
    return builder.get(source.name() if callable(source.name) else source)  # torch 2.9 takes the name


def add_guard(builder: Any, source: Any, test: str, functions: dict[str, Any], remark: str = "") -> None:
    """Guard a frame by a Python expression. In `test` and in `remark`, "{}" stands for the source's value."""
    name = builder.arg_ref(source.name() if callable(source.name) else source.name)  # a method in torch 2.9
    scope = {**guards._get_closure_vars(), **functions}
    builder.add_python_lambda_leaf_guard_to_root([test.format(name)], [(remark or test).format(name)], scope)


def _add_root_guard(builder: Any, source: Any) -> None:
    remark = "# no submodule of {} has a hook"
    add_guard(builder, source, "not ___tree_of({}).has_hooks", {"___tree_of": _ModuleTree.of}, remark)


@contextlib.contextmanager
def guarding_hooks() -> Iterator[None]:
    """A context in which a traced frame is guarded against new hooks, with one guard for each large tree of modules."""
    guard_one_dict: Any = guards.GuardBuilder.EMPTY_NN_MODULE_HOOKS_DICT
    root_guards = _RootGuards()

    @functools.wraps(guard_one_dict)
    def guard_tree_or_dict(builder: guards.GuardBuilder, guard: Guard) -> None:
        dict_source: Any = guard.originating_source
        if not root_guards.cover(builder, dict_source.base):
            guard_one_dict(builder, guard)

    with (
        config.patch(skip_nnmodule_hook_guards=False),
        mock.patch.object(guards.GuardBuilder, "EMPTY_NN_MODULE_HOOKS_DICT", guard_tree_or_dict),
    ):
        yield
