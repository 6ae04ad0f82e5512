"""Mends for faults of Dynamo that the trial cannot see. They hold only while a frame is traced."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

from torch._dynamo.variables import user_defined


@contextlib.contextmanager
def mending_dynamo() -> Iterator[None]:
    """A context with those mends that this torch has the parts for."""
    regions = sys.modules.get("torch._dynamo.variables.invoke_subgraph")
    may_reuse = getattr(regions, "is_reuse_eligible", None)
    ordered_dict = getattr(user_defined, "OrderedDictVariable", None)
    call_method = getattr(ordered_dict, "call_method", None)

    has_inner_region = False

    def unless_nested(tx: Any, *args: Any, **kwargs: Any) -> Any:
        """A region hides what it read from the one around it, which would then be reused for other values."""
        nonlocal has_inner_region
        is_inner = tx.output.current_tracer.parent is not None
        is_nested, has_inner_region = is_inner or has_inner_region, is_inner
        return (not is_nested or kwargs.get("has_reuse_hash_fn")) and may_reuse(tx, *args, **kwargs)  # type: ignore[misc]

    def keeping_order(variable: Any, tx: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        """Dynamo writes back only a dict's new items, which loses a new order."""
        if name == "move_to_end" and (items := getattr(variable, "_base_vt", None)) is not None:
            items.should_reconstruct_all = True
        return call_method(variable, tx, name, *args, **kwargs)  # type: ignore[misc]

    with contextlib.ExitStack() as stack:
        if may_reuse:
            stack.enter_context(mock.patch.object(regions, "is_reuse_eligible", unless_nested))
        if call_method:
            stack.enter_context(mock.patch.object(ordered_dict, "call_method", keeping_order))
        yield
