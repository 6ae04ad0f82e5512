"""Noticing, on every call and cheaply, that a model is no longer the one that was exported."""

import contextlib
from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

from .. import _torch
from .._graphs.weights import WeightWatcher

_PLAIN = (type(None), bool, int, float, str)
_TORCHS_OWN = frozenset(vars(nn.Module()))


class ModelWatcher:
    """A snapshot of a model: each submodule's attributes, children, hooks and weights."""

    def __init__(self, model: nn.Module) -> None:
        self._modules = list(_torch.modules_in(model).values())
        self._live: list[Any] = []  # dicts and lists, each compared with a shallow copy
        for module in self._modules:
            self._live += [vars(module), *_torch.members_of(module)]
            for name, value in vars(module).items():
                if name == "config" and hasattr(value, "__dict__"):
                    self._live.append(vars(value))
                elif type(value) in (list, dict) and name not in _TORCHS_OWN:
                    self._live.append(value)
        self._copies = [each.copy() for each in self._live]
        # The model's own hooks run around `forward`, so they run for a tuned call too.
        self._hooks = [hooks for module in self._modules[1:] for hooks in _torch.forward_hooks_of(module)]
        self._hooks += _torch.forward_hooks_of(None)
        self._hook_copies, self._last_handle = [hooks.copy() for hooks in self._hooks], RemovableHandle.next_id
        self._live += filter(None, self._hooks)  # their removal makes no new handle
        self._copies += filter(None, self._hook_copies)
        held = (value for each in self._live for value in (each.values() if isinstance(each, dict) else each))
        self.weights = list({id(value): value for value in held if isinstance(value, torch.Tensor)}.values())
        self._watcher = WeightWatcher(self.weights)

    def why_stale(self) -> str | None:
        """What has changed, or None."""
        if not self._is_same():
            for live, copy in zip(self._live, self._copies, strict=True):
                if isinstance(live, dict):
                    copy.update({key: live[key] for key in live if _torch.is_compile_mark(key)})
            if not self._is_same():
                return self._describe_change()
        if (handle := RemovableHandle.next_id) != self._last_handle:
            if self._hooks != self._hook_copies:
                return "a hook was added since it was tuned"
            self._last_handle = handle
        return None if self._watcher.unchanged(self.weights) else "a weight has changed since it was tuned"

    def _is_same(self) -> bool:
        try:
            return self._live == self._copies  # by identity first, so this is quick
        except (RuntimeError, ValueError):  # a tensor was compared with another
            return False

    def _describe_change(self) -> str:
        if any(module.training for module in self._modules):
            return "the model is in training mode"
        for live, copy in zip(self._live, self._copies, strict=True):
            for key in {**live, **copy} if isinstance(live, dict) else ():
                with contextlib.suppress(KeyError):
                    if live[key] is copy[key] or (isinstance(live[key], _PLAIN) and live[key] == copy[key]):
                        continue
                return f"{key!r} has changed since it was tuned" if isinstance(key, str) else "a hook was removed"
        return "a list has changed since it was tuned"
