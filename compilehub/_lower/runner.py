"""Running what an `[export]` backend made of one piece, safely under threads and `fork`. This imports no compiler."""

import contextlib
import ctypes
import functools
import os
import shutil
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from .._catalog.registry import Backend, backends
from .._errors import CompilehubError
from .._graphs.sizes import Sizes
from .._util.scratch import Scratch

_MOST_REMEMBERED_SHAPES = 1024

_live = weakref.WeakSet["Runner"]()
_used_in: dict[str, int] = {}  # by a backend's name: the process that first loaded its runtime


class Runner:
    """A backend's callable for one piece.

    Args:
        built: What the backend's `build` returned. Without it, its `load` or `bake` opens `files`.
        files: The piece as the backend saves it, in a folder that nobody else writes to.
        count: How many tensors it returns, if that is known.
        sizes: The sizes that it holds for, if they are fewer than those of its graph.
        baked: The inputs that `bake` is to make constants of, by position.
    """

    def __init__(
        self,
        backend: Backend,
        built: Callable[..., Any] | None,
        files: Scratch | None,
        count: int | None,
        sizes: Sizes | None = None,
        baked: Mapping[int, torch.Tensor] | None = None,
    ) -> None:
        assert backend._manifest.export
        self.__name__ = "piece"  # FX names a node after its function
        self.count = count
        self.sizes = sizes
        self.custom_ops: list[str] = []  # those that the build calls back into
        self.is_only_answer = False  # no plain model stands behind it
        self._backend = backend
        self._export = backend._manifest.export
        self._files = files
        self._baked = baked
        self._admitted: set[Any] = set()
        self._lock = threading.Lock()
        self._is_inherited = False
        self._run: Any = built or self._open()
        _live.add(self)

    def __call__(self, *tensors: torch.Tensor) -> Any:
        if self._is_inherited:
            self._reopen()
        if self.sizes:
            self._require_sizes(self.sizes, tensors)
        inputs = [each if each.is_contiguous() and not each.is_neg() else _plain(each) for each in tensors]
        if self._export.alignment > 1:
            inputs = [each.clone() if each.data_ptr() % self._export.alignment else each for each in inputs]
        if self._export.thread_safe:
            return self._answer(inputs)
        with self._lock:
            return self._answer(inputs)

    def _answer(self, inputs: list[torch.Tensor]) -> Any:
        outputs = self._run(*inputs)
        require_tensors(outputs, self.count)
        return outputs if self._export.fresh_outputs else [output.clone() for output in outputs]

    @property
    def can_save(self) -> bool:
        return self._export.load is not None and (self._files is not None or hasattr(self._run, "save"))

    def save(self, folder: Path) -> None:
        """Write what the backend's `load` opens into an empty folder."""
        if self._files:
            shutil.copytree(self._files.path, folder, dirs_exist_ok=True)
        else:
            self._run.save(folder)

    @functools.cached_property
    def _why_forked(self) -> str:
        return why_forked(self._backend)

    def _open(self) -> Any:
        assert self._files and self._export.load
        claim_runtime(self._backend)
        if self._baked and self._export.bake:
            return require_callable(self._backend._resolve(self._export.bake)(self._files.path, self._baked))
        return require_callable(self._backend._resolve(self._export.load)(self._files.path))

    def _reopen(self) -> None:
        """Load the piece again in a forked child, which has none of the runtime's threads."""
        if self._export.after_fork == "unusable":
            warnings.warn(self._why_forked, RuntimeWarning, stacklevel=1)
            raise FloatingPointError(self._why_forked)
        with self._lock:
            if self._is_inherited:
                if self._files is None:
                    files = Scratch()
                    self.save(files.path)
                    self._files = files
                self._run = self._open()
                self._is_inherited = False

    def _require_sizes(self, sizes: Sizes, tensors: tuple[torch.Tensor, ...]) -> None:
        shapes = tuple([tensor.shape for tensor in tensors])
        if shapes not in self._admitted:
            if not sizes.fit([*(weight.shape for weight in (self._baked or {}).values()), *shapes]):
                raise FloatingPointError("a size is beyond those that this runtime's build holds for")
            if len(self._admitted) * len(shapes) >= _MOST_REMEMBERED_SHAPES:
                self._admitted.clear()
            self._admitted.add(shapes)

    def _note_fork(self) -> None:
        self._lock = threading.Lock()  # a thread of the parent may have held it
        if self._export.after_fork != "works":
            self._is_inherited = True
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._run))  # freeing it would wait for those threads


def claim_runtime(backend: Backend) -> None:
    """Note that this process uses the backend's runtime. It raises where that would hang."""
    _used_in.setdefault(backend.name, os.getpid())
    if is_lost_to_fork(backend):
        raise CompilehubError(why_forked(backend))


def is_lost_to_fork(backend: Backend) -> bool:
    """Whether the backend's runtime would hang here, since an ancestor used it before forking."""
    export = backend._manifest.export
    return bool(export and export.after_fork == "unusable") and _used_in.get(backend.name, os.getpid()) != os.getpid()


def reload_runners() -> None:
    """Load each piece again that has files, since a runtime takes torch's number of threads as it loads."""
    for runner in list(_live):
        if runner._files and runner._export.load:
            runner._run = runner._open()


def why_forked(backend: Backend) -> str:
    """The message for a runtime that cannot be used after a fork, with the installed ones that can."""
    exports = {name: each._manifest.export for name, each in backends().items() if not each._why_absent}
    others = [repr(name) for name, export in sorted(exports.items()) if export and export.after_fork != "unusable"]
    remedy = "load it after the fork and never before, or spawn workers"
    if others:
        remedy += f", or tune with {' or '.join(others)}"
    return f"{backend.name!r} hangs in a process that was forked after its use; {remedy}"


def require_callable(built: Any) -> Any:
    if not callable(built):
        raise CompilehubError(f"it returned {built!r} where a callable is due")
    return built


def require_tensors(outputs: Any, count: int | None) -> None:
    """Raise unless a backend has returned so many tensors for a piece."""
    if not isinstance(outputs, tuple | list) or count not in (None, len(outputs)):
        raise CompilehubError(f"a piece must return a tuple of {count} result(s), not {type(outputs).__name__}")
    if outputs and not isinstance(outputs[0], torch.Tensor):
        raise CompilehubError(f"a piece must return tensors, not {type(outputs[0]).__name__}")


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    """A tensor whose memory holds just its values, in order."""
    return tensor.resolve_neg().contiguous()


def _warn_of_fork() -> None:
    """Say in the parent, before any request comes, that a child could not answer."""
    stranded = [each for each in list(_live) if each.is_only_answer and each._export.after_fork == "unusable"]
    if stranded:
        warnings.warn(f"a loaded model will not serve in this child, as {stranded[0]._why_forked}", RuntimeWarning, 2)


def _note_fork() -> None:
    for runner in list(_live):
        runner._note_fork()


with contextlib.suppress(AttributeError):  # Windows has no fork
    os.register_at_fork(before=_warn_of_fork, after_in_child=_note_fork)
