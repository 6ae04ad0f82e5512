"""Guarding a large module's many empty dicts of hooks at the price of one guard.

By default Dynamo does not guard them, so a hook that is added later never fires
(https://github.com/pytorch/pytorch/issues/117758). Its own guards cost microseconds for each module, on each call.
"""

import contextlib
import functools
import weakref
from collections.abc import Iterator
from typing import Any
from unittest import mock

from torch import nn
from torch._dynamo import config, guards
from torch.utils.hooks import RemovableHandle

from .modules import modules_in

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_LEAST_MODULES = 8  # below this, Dynamo's own guards are as cheap
_trees: dict[int, "_Tree"] = {}  # by the id of a live root


def _has_hooks(module: Any) -> bool:
    return any(getattr(module, name, None) for name in _HOOKS)


class _Tree:
    """Whether a module's descendants have hooks, and what tells when to look again. It keeps none of them alive."""

    def __init__(self, root: nn.Module) -> None:
        modules = list(modules_in(root).values())
        self.members = weakref.WeakValueDictionary({id(module): module for module in modules[1:]})
        self._hooked = [weakref.ref(module) for module in modules[1:] if _has_hooks(module)]
        self._parents = [weakref.ref(module) for module in modules if module._modules]
        self._fingerprint = self._read_fingerprint()

    @property
    def has_hooks(self) -> bool:
        return any(_has_hooks(module()) for module in self._hooked)  # they may have been removed since

    def _read_fingerprint(self) -> tuple[Any, ...]:
        children: list[Any] = []
        for parent in self._parents:
            children += getattr(parent(), "_modules", {}).values()
        return RemovableHandle.next_id, len(self.members), list(map(id, children))  # any new hook raises `next_id`

    @classmethod
    def of(cls, root: nn.Module) -> "_Tree":
        tree = _trees.get(id(root))
        if tree is None:
            weakref.finalize(root, _trees.pop, id(root), None).atexit = False
        if tree is None or tree._read_fingerprint() != tree._fingerprint:
            tree = _trees[id(root)] = cls(root)
        return tree


@contextlib.contextmanager
def guarding_hooks() -> Iterator[None]:
    """Inside, a traced frame is guarded against new hooks. One guard stands for each large tree that has none."""
    exact: Any = guards.GuardBuilder.EMPTY_NN_MODULE_HOOKS_DICT
    roots: dict[Any, tuple[Any, _Tree] | None] = {}
    guarded = weakref.WeakKeyDictionary[Any, set[Any]]()

    def value_of(builder: Any, source: Any) -> Any:
        return builder.get(source.name() if callable(source.name) else source)  # torch 2.9 takes the name

    def root_of(builder: Any, source: Any) -> tuple[Any, _Tree] | None:
        """The outermost large module without hooks on the way to `source`."""
        if source not in roots:
            roots[source] = root_of(builder, source.base) if hasattr(source, "base") else None
            if roots[source] is None and isinstance(value := value_of(builder, source), nn.Module):
                tree = _Tree.of(value)
                roots[source] = (source, tree) if len(tree.members) >= _LEAST_MODULES and not tree.has_hooks else None
        return roots[source]

    @functools.wraps(exact)
    def guard_once(builder: Any, guard: Any) -> None:
        owner = guard.originating_source.base
        source, tree = root_of(builder, owner) or (owner, None)
        if tree is None or id(value_of(builder, owner)) not in tree.members:
            exact(builder, guard)
        elif source not in guarded.setdefault(builder, set()):
            guarded[builder].add(source)
            name = builder.arg_ref(source.name() if callable(source.name) else source.name)
            scope = {**guards._get_closure_vars(), "___tree_of": _Tree.of}
            builder.add_python_lambda_leaf_guard_to_root(
                [f"not ___tree_of({name}).has_hooks"], [f"# no submodule of {name} has a hook"], scope
            )

    with (
        config.patch(skip_nnmodule_hook_guards=False),
        mock.patch.object(guards.GuardBuilder, exact.__name__, guard_once),
    ):
        yield
