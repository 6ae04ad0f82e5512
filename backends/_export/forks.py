"""Surviving `fork`. A runtime's threads do not come along, so its objects hang when they are used, or even freed."""

import ctypes
import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

_live = weakref.WeakSet[Any]()


class Unforkable:
    """An object that holds a runtime's threads. In a forked child it is `inherited`, and is never freed."""

    inherited = False

    def __init__(self) -> None:
        _live.add(self)


class Scratch:
    """A temporary folder that goes with this object. A forked child leaves it alone."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="compilehub-"))
        weakref.finalize(self, _remove, self.path, os.getpid())


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _disown() -> None:
    for each in list(_live):
        each.inherited = True
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(dict(vars(each))))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
