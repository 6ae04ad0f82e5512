"""Calling an AOTInductor library through its C interface. torch's own loader holds the GIL for the whole call."""

import ctypes
import mmap
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_size_t, c_void_p, py_object
from typing import IO, Any

import torch

_ENDS = ("start", "end")
_pointer_in = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
_capsule_of = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))


class Library:
    """A library for the CPU that calls no custom op, as a callable on flat tensors."""

    def __init__(self, source: IO[bytes]) -> None:
        self._model = c_void_p()
        with tempfile.NamedTemporaryFile(suffix=".so") as file:
            shutil.copyfileobj(source, file)
            file.flush()
            library = ctypes.CDLL(file.name)
            _check(library.AOTInductorModelContainerCreateWithDevice(byref(self._model), c_size_t(1), b"cpu", None))
        weakref.finalize(self, _close, library, self._model).atexit = False  # a daemon thread may be calling it
        count = c_size_t()
        _check(library.AOTInductorModelContainerGetNumOutputs(self._model, byref(count)))
        self._outputs = c_void_p * count.value
        self._run = library.AOTInductorModelContainerRun
        self._run.argtypes = [c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p, c_void_p]

    def __call__(self, *tensors: torch.Tensor) -> Sequence[torch.Tensor]:
        aoti: Any = torch._C._aoti
        pointers = [_pointer_in(each, None) for each in aoti.unsafe_alloc_void_ptrs_from_tensors(tensors)]
        inputs = (c_void_p * len(pointers))(*pointers)  # the library frees them
        outputs = self._outputs()
        _check(self._run(self._model, inputs, len(inputs), outputs, len(outputs), None, None))
        capsules = [_capsule_of(pointer, None, None) for pointer in outputs]
        results: list[torch.Tensor] = aoti.alloc_tensors_by_stealing_from_void_ptrs(capsules)
        return results


def _check(status: int) -> None:
    if status:
        raise RuntimeError("the AOTInductor library failed, and has written why to stderr")


def _close(library: ctypes.CDLL, model: c_void_p) -> None:
    library.AOTInductorModelContainerDelete(model)
    # A library of C++ seldom really unloads, so the pages of its weights are given back first.
    start, end = (ctypes.addressof(ctypes.c_char.in_dll(library, f"_binary_constants_bin_{at}")) for at in _ENDS)
    start += -start % mmap.PAGESIZE
    if end - start >= mmap.PAGESIZE:
        length = (end - start) // mmap.PAGESIZE * mmap.PAGESIZE
        ctypes.CDLL(None).madvise(c_void_p(start), c_size_t(length), mmap.MADV_DONTNEED)
    ctypes.CDLL(None).dlclose(c_void_p(library._handle))
