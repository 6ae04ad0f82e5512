"""Surviving `fork`. A runtime's threads do not come along, so its objects hang when they are used, or even freed."""

import ctypes
import os
import weakref
from typing import Any

_live = weakref.WeakSet[Any]()


class Unforkable:
    """An object that holds a runtime's threads. In a forked child it is `inherited`, and is never freed."""

    inherited = False

    def __init__(self) -> None:
        _live.add(self)


def _disown() -> None:
    for each in list(_live):
        each.inherited = True
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(dict(vars(each))))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
