"""A view's support for code and checkpoints that expect torch's wrapper, which holds its module as `_orig_mod`."""

import sys
from typing import Any

from torch import nn

from .. import _torch
from .._catalog import registry
from .link import Linkable


class OrigModMixin(Linkable):
    """The part of a view that offers `_orig_mod`, and loads checkpoints whose keys have that prefix."""

    __slots__ = ()

    @property
    def _orig_mod(self) -> nn.Module:
        """The original module. It is hidden from callers, such as PEFT's, that take it for a prefix of our keys."""
        caller = sys._getframe(1)
        while caller.f_back and caller.f_code.co_name == "__getattr__":  # a wrapper passes the question on
            caller = caller.f_back
        if caller.f_code.co_name in registry.defaults()["expect_orig_mod_in_keys"]:
            raise AttributeError("_orig_mod")
        return self._compilehub_link.original

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *rest: Any
    ) -> None:
        wrapped_prefix = f"{prefix}_orig_mod."
        _rename_keys(state_dict, wrapped_prefix, prefix)
        metadata = _torch.versions_being_loaded()
        _alias_metadata(metadata, wrapped_prefix, prefix)
        local_metadata = {**local_metadata, **metadata.get(wrapped_prefix.removesuffix("."), {})}
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest)  # type: ignore[misc]


def _rename_keys(state_dict: dict[str, Any], old_prefix: str, new_prefix: str) -> None:
    for key in list(state_dict):
        if key.startswith(old_prefix):
            state_dict[new_prefix + key.removeprefix(old_prefix)] = state_dict.pop(key)


def _alias_metadata(metadata: dict[str, Any], old_prefix: str, new_prefix: str) -> None:
    """File each module's metadata under its new name too. A module's name is its prefix without the last dot."""
    for name in list(metadata):
        module_prefix = f"{name}."
        if module_prefix.startswith(old_prefix):
            renamed = new_prefix + module_prefix.removeprefix(old_prefix)
            metadata[renamed.removesuffix(".")] = metadata[name]
