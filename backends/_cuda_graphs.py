"""Replaying a build as a CUDA graph. Inputs are copied in and outputs out, so a caller notices only the speed."""

import contextlib
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

_MOST_GRAPHS = 16
_MOST_MEMORY = 0.02  # of the GPU's, for all of them. A call that needs more is not held up by its launches.
# The threads that cannot disturb a capture. A DataLoader's thread that pins memory is not one, since it calls CUDA.
_HARMLESS_THREAD_PACKAGES = ("tqdm", "ipykernel", "IPython", "compilehub")  # that define the thread's class
_HARMLESS_THREAD_NAMES = ("Dummy-", "Inductor", "subproc_worker", "QueueFeeder", "IOPub")  # of a plain `Thread`
_WAITING = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output, torch.Tag.cudagraph_unsafe}
_WAITING_UNTAGGED = ("aten.histc", "aten.segment_reduce")


class _Recording(NamedTuple):
    inputs: list[Any]  # None for one that is read where it lies
    replay: Callable[[], None]
    outputs: Sequence[Any]
    memory: float  # the share of the GPU's that it holds


class Replayed:
    """A function of flat arguments that changes none of them, with a graph for each of its first shapes.

    Args:
        in_place: The positions of the inputs that stay where they are from call to call, as weights do.
    """

    def __init__(self, function: Callable[..., Sequence[Any]], in_place: Collection[int] = ()) -> None:
        self._function = function
        self._in_place = in_place
        self._recordings: dict[Any, _Recording | None] = {}
        self._lock = threading.Lock()

    def __call__(self, *args: Any) -> Sequence[Any]:
        stream = _stream_to_replay_on(args)
        if stream is None:
            return self._function(*args)
        key = (stream, _precisions(), *(_describe(value, index in self._in_place) for index, value in enumerate(args)))
        with self._lock:
            if key not in self._recordings and len(self._recordings) < _MOST_GRAPHS and _is_only_caller():
                self._recordings[key] = self._try_to_record(args)
            recording = self._recordings.get(key)
            if recording is None:
                return self._function(*args)
            for static, value in zip(recording.inputs, args, strict=True):
                if static is not None:
                    static.copy_(value)
            recording.replay()
            return [output.clone() if torch.is_tensor(output) else output for output in recording.outputs]

    def _try_to_record(self, args: Sequence[Any]) -> _Recording | None:
        """Record a call, or return None to have it run as it is. Only a failure of the first recording is raised."""
        copied = [value for index, value in enumerate(args) if index not in self._in_place and torch.is_tensor(value)]
        for_copies = _share_of_memory(copied)
        held = sum(each.memory for each in self._recordings.values() if each) + for_copies
        if held > _MOST_MEMORY:
            return None
        try:
            recording = self._record(args)
        except RuntimeError:
            if not self._recordings:
                raise
            return None
        if held + recording.memory > _MOST_MEMORY:
            return None
        return recording._replace(memory=recording.memory + for_copies)

    def _record(self, args: Sequence[Any]) -> _Recording:
        has_gradients = torch.is_grad_enabled()
        with torch.inference_mode(False), torch.no_grad():
            copies = [None if index in self._in_place else _copy_of(value) for index, value in enumerate(args)]
            inputs = [value if copy is None else copy for copy, value in zip(copies, args, strict=True)]
            with _WithoutWaiting(), torch.set_grad_enabled(has_gradients):
                outputs = self._function(*inputs)
                if torch.is_grad_enabled() != has_gradients:
                    raise NotImplementedError("it leaves the grad mode changed, which a replay would not")
            _require_independent(inputs, outputs)
            return capture(self._function, inputs)._replace(inputs=copies)


class _WithoutWaiting(TorchDispatchMode):
    """A mode that refuses the operators which wait for the GPU. A capture that fails may leave its generator broken."""

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = str(operator)
        if name.startswith(("aten.index.", "aten.index_put", "aten._index_put")):
            waits = any(torch.is_tensor(index) and index.dtype == torch.bool for index in args[1])
        else:
            waits = not _WAITING.isdisjoint(operator.tags) or ("linalg" in name and "norm" not in name)
        if waits or name.startswith(_WAITING_UNTAGGED):
            raise NotImplementedError(f"{name} waits for the GPU, which a CUDA graph cannot")
        result = operator(*args, **(kwargs or {}))
        tensors = [each for each in (*args, result) if torch.is_tensor(each) and each.dim()]
        if len({each.device for each in tensors}) > 1:
            raise NotImplementedError(f"{name} takes data from the host, whose work a CUDA graph does not repeat")
        return result


def _is_only_caller() -> bool:
    """Whether no other thread may use the GPU. One that waited for it during a capture would get an error."""
    others = set(threading.enumerate()) - {threading.current_thread(), *_compile_threads()}
    return all(map(_is_harmless, others))


def _compile_threads() -> Collection[threading.Thread]:
    """The threads of inductor's pool, if it has started one."""
    compiler = sys.modules.get("torch._inductor.async_compile")  # a loaded model must not import it
    if compiler is None or not compiler.AsyncCompile.pool.cache_info().currsize:
        return ()
    return tuple(compiler.AsyncCompile.pool()._threads)


def _is_harmless(thread: threading.Thread) -> bool:
    module = type(thread).__module__
    if module == "threading":
        return thread.name.startswith(_HARMLESS_THREAD_NAMES)
    return module.startswith(_HARMLESS_THREAD_PACKAGES)


def _share_of_memory(tensors: Sequence[torch.Tensor]) -> float:
    on_gpu = [tensor for tensor in tensors if tensor.is_cuda]
    return sum(tensor.nbytes for tensor in on_gpu) / torch.cuda.mem_get_info(on_gpu[0].device)[1] if on_gpu else 0.0


def _precisions() -> tuple[str, str]:
    """The settings of TF32, which a recording keeps to."""
    backends: Any = torch.backends
    return backends.cuda.matmul.fp32_precision, backends.cudnn.conv.fp32_precision


def _describe(value: Any, is_in_place: bool) -> Any:
    if not torch.is_tensor(value):
        return value
    return value.shape, value.stride(), value.dtype, value.device, value.data_ptr() if is_in_place else None


def _copy_of(value: Any) -> torch.Tensor | None:
    if not torch.is_tensor(value):
        return None
    if any(stride == 0 and size > 1 for size, stride in zip(value.shape, value.stride(), strict=True)):
        raise NotImplementedError("an input is expanded, so it cannot be copied in")
    return value.new_empty_strided(value.shape, value.stride()).copy_(value)


def _require_independent(inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    def memory_of(values: Sequence[Any]) -> list[int]:
        return [each.untyped_storage().data_ptr() for each in values if torch.is_tensor(each) and each.numel()]

    if len({*memory_of(outputs)} - {*memory_of(inputs)}) < len(memory_of(outputs)):
        raise NotImplementedError("an output shares memory, which a copy out of a CUDA graph would not")
    if len({each.device for each in (*inputs, *outputs) if torch.is_tensor(each)}) > 1:
        raise NotImplementedError("a CUDA graph takes tensors of one device")


def _stream_to_replay_on(args: Sequence[Any]) -> Any:
    """The current stream of the inputs' device, or None while the caller is recording a graph of its own."""
    device = next((each.device for each in args if torch.is_tensor(each) and each.is_cuda), None)
    return None if torch.cuda.is_current_stream_capturing() else torch.cuda.current_stream(device)


def capture(function: Callable[..., Sequence[Any]], inputs: list[Any]) -> _Recording:
    """Record one call. A replay reads `inputs`, and writes its results to the recording's outputs."""
    graph = torch.cuda.CUDAGraph()
    graph.compilehub_keeps_weights = True  # type: ignore[attr-defined]
    with torch.cuda.device(next(each.device for each in inputs if torch.is_tensor(each))):
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        # A capture that fails does not put the caller's stream back by itself.
        with torch.cuda.stream(stream):
            function(*inputs)  # libraries set themselves up for each stream, which a capture forbids
            with _own_cublas_workspace(), torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                reserved = torch.cuda.memory_reserved()
                outputs = function(*inputs)
        memory = (torch.cuda.memory_reserved() - reserved) / torch.cuda.mem_get_info()[1]
    return _Recording(inputs, graph.replay, outputs, memory)


@contextlib.contextmanager
def _own_cublas_workspace() -> Iterator[None]:
    """Have cuBLAS allocate inside the graph's memory, as torch's own CUDA graphs do. Any other may be freed."""
    clear = torch._C._cuda_clearCublasWorkspaces
    clear()
    try:
        yield
    finally:
        clear()
