"""The stance `force_eager` for one thread. torch's own `set_stance` changes it for the whole process."""

import contextlib
import contextvars
import functools
import sys
from collections.abc import Iterator
from typing import Any

_uncompiled = contextvars.ContextVar("uncompiled", default=False)
is_uncompiled = _uncompiled.get


@contextlib.contextmanager
def running_uncompiled() -> Iterator[None]:
    """A context in which this thread's compiled functions run as plain Python."""
    if hasattr(sys.modules.get("torch._dynamo.eval_frame"), "DynamoStance"):
        _make_stance_ask()
    token = _uncompiled.set(True)
    try:
        yield
    finally:
        _uncompiled.reset(token)


@functools.cache
def _make_stance_ask() -> None:
    """Have each of Dynamo's stances ask `is_uncompiled`, from now on."""
    from torch._dynamo import eval_frame

    def get(stance: Any) -> Any:
        return "force_eager" if is_uncompiled() else vars(stance)["stance"]

    def set_(stance: Any, name: str) -> None:
        vars(stance)["stance"] = name

    eval_frame.DynamoStance.stance = property(get, set_)  # type: ignore[assignment]
