"""Having eager answer the calls that a backend declines, and counting them."""

import threading
from collections.abc import Callable
from typing import Any


class _Declines(threading.local):
    count = 0


# How often a backend has declined in this thread. A call was wholly the backend's if that did not rise during it.
declines = _Declines()


def may_decline(run: Callable[..., Any], eager: Callable[..., Any]) -> Callable[..., Any]:
    """`run`, with `eager` answering any call that it declines by raising FloatingPointError."""

    def run_or_eager(*args: Any) -> Any:
        try:
            return run(*args)
        except FloatingPointError:
            declines.count += 1
        return eager(*args)

    return run_or_eager
