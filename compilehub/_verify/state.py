"""Taking a snapshot of a model's state, wherever it is kept, and putting it back."""

import collections
import contextlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy
import torch
from torch import nn

from .. import _torch
from .._graphs.tensors import PLAIN_TENSORS, size_in_bytes, storage_key, unexpanded
from .._util.memory import free_memory
from .compare import identical, local
from .randomness import default_generators_kept
from .reach import Names, Reach, read_names

_SHARE_OF_MEMORY = 4  # the copies of weights take at most one part in so many of what is free


class Snapshot:
    """The state of some models at one moment. Putting it back keeps every object's identity.

    Args:
        weights: Also copy the values of parameters, where they fit in memory.
        like: An earlier snapshot, whose copies are shared where the values have not changed since.

    Attributes:
        tensors: The live tensors, by path.
        numbers: The Python numbers and copies of the NumPy arrays, by path.
    """

    def __init__(self, *roots: Any, weights: bool = False, like: "Snapshot | None" = None) -> None:
        reach = Reach(*roots)
        self.modules = reach.modules
        self.tensors = {path: each for path, each in reach.tensors.items() if not nn.parameter.is_lazy(each)}
        distinct = {id(tensor): tensor for tensor in self.tensors.values()}
        parameters = [tensor for tensor in distinct.values() if isinstance(tensor, nn.Parameter)]
        self.has_weights = weights and size_in_bytes(parameters) < free_memory() // _SHARE_OF_MEMORY

        holders = reach.holders
        if any(map(_is_sharded, self.modules)):  # it swaps its modules' parameters by itself
            swapped = {id(_torch.members_of(module)[0]) for module in self.modules}
            holders = [holder for holder in holders if id(holder) not in swapped]
            self.has_weights = False
        self._contents = [(holder, _contents_of(holder)) for holder in holders]
        copies = {id(holder): contents for holder, contents in self._contents}
        self.numbers = {path: copies.get(id(value), value) for path, value in reach.numbers.items()}
        self._tensors: dict[int, _SavedTensor] = {}
        for tensor in distinct.values():
            self._save(tensor, like)

    def _save(self, tensor: torch.Tensor, like: "Snapshot | None") -> None:
        has_values = self.has_weights or not isinstance(tensor, nn.Parameter)
        saved = self._tensors[id(tensor)] = _SavedTensor(tensor, has_values, like.value_of(tensor) if like else None)
        if saved.gradient is not None:
            self._save(saved.gradient, like)

    def value_of(self, tensor: torch.Tensor) -> torch.Tensor | None:
        """The values that `tensor` had, on the CPU. None where they were not copied."""
        saved = self._tensors.get(id(tensor))
        return saved.values if saved else None

    def has_same_buffers(self, but: Sequence[torch.Tensor] = ()) -> bool:
        """Whether the modules have the buffers that they had, with the same values."""
        buffers = [each for module in self.modules for each in module.buffers(recurse=False)]
        buffers = [each for each in buffers if all(each is not other for other in but)]
        return all(id(buffer) in self._tensors and self._tensors[id(buffer)].is_current() for buffer in buffers)

    def is_current(self) -> bool:
        """Whether nothing has changed since the snapshot, gradients apart."""
        has_same_contents = all(_is_same(_contents_of(holder), contents) for holder, contents in self._contents)
        return has_same_contents and all(saved.is_current() for saved in self._tensors.values())

    def lost_weights(self) -> bool:
        """Whether a weight has changed whose values were not copied."""
        return any(saved.values is None and saved.has_new_version() for saved in self._tensors.values())

    def restore(self, *, cut_history: "Snapshot | None" = None) -> None:
        """Put everything back.

        Args:
            cut_history: An earlier snapshot. Tensors that have come to have a history since then lose it, so that the
                next backward stops at them.
        """
        for holder, contents in self._contents:
            if cut_history is not None:
                contents = _without_history(contents, cut_history)
            if not _is_same(_contents_of(holder), contents):
                _refill(holder, contents)
        for saved in self._tensors.values():
            saved.restore()


@contextlib.contextmanager
def state_kept(*callables: Any, weights: bool = False) -> Iterator[Snapshot]:
    """Put back afterwards all that calls of the uncompiled `callables` change, and the random state."""
    snapshot = Snapshot(*callables, weights=weights)
    with random_state_kept(snapshot):
        try:
            yield snapshot
        finally:
            snapshot.restore()


def random_state_kept(snapshot: Snapshot) -> contextlib.AbstractContextManager[None]:
    """A context that puts back the random state of the CPU, and of the devices that hold the snapshot's tensors."""
    return default_generators_kept({torch.device("cpu"), *(tensor.device for tensor in snapshot.tensors.values())})


class _SavedTensor:
    """A tensor's values, its memory and its gradient. `known` are values that it may still have."""

    def __init__(self, tensor: torch.Tensor, has_values: bool, known: torch.Tensor | None) -> None:
        self._tensor = tensor
        self._version = _torch.version(tensor)
        self._was_leaf = tensor.is_leaf
        self._memory = tensor.detach() if type(tensor) in PLAIN_TENSORS else None
        self.gradient = tensor.grad if tensor.is_leaf else None
        self.values = None
        if has_values and type(local(tensor)) is torch.Tensor and not (tensor.is_meta or tensor.is_nested):
            self.values = known
            if known is None or not self.is_current():
                # On a lazy device a clone shares its source's buffer, which a change in place gives away.
                self.values = local(tensor).to("cpu", copy=True)

    def has_new_version(self) -> bool:
        return _torch.version(self._tensor) != self._version

    def is_current(self) -> bool:
        if self.values is None:
            return not self.has_new_version()
        now = local(self._tensor)
        return now.dtype == self.values.dtype and identical(now.to("cpu"), self.values)

    def restore(self) -> None:
        tensor = self._tensor
        if self._was_leaf and not tensor.is_leaf:
            with contextlib.suppress(RuntimeError):  # a view cannot lose its history
                tensor.detach_()
        # A needless write would count as a change, and a frozen model would be built again.
        if self.values is not None and not self.is_current():
            with torch.inference_mode(tensor.is_inference()), torch.no_grad():
                if self._memory is not None and _layout(tensor) != _layout(self._memory):
                    tensor.data = self._memory
                _write(local(tensor), self.values)
        if tensor.is_leaf and tensor.grad is not self.gradient:
            tensor.grad = self.gradient


def _layout(tensor: torch.Tensor) -> tuple[Any, ...]:
    return storage_key(tensor), tensor.shape, tensor.dtype


def _write(tensor: torch.Tensor, values: torch.Tensor) -> None:
    if tensor.layout == torch.strided:
        distinct = unexpanded(tensor)
        tensor, values = tensor[distinct], values[distinct]
    tensor.copy_(values)


def _is_sharded(module: nn.Module) -> bool:
    return any(base.__module__.startswith("torch.distributed") for base in type(module).__mro__)


def _contents_of(holder: Any) -> Any:
    """What the holder has now: a dict by key or name, a list, or the state of an array or a generator."""
    if isinstance(holder, Names):
        return read_names(holder)
    if isinstance(holder, dict):
        items = collections.OrderedDict.items if isinstance(holder, collections.OrderedDict) else dict.items
        return {key: value for key, value in list(items(holder)) if not _torch.is_compile_mark(key)}  # type: ignore[arg-type]
    if isinstance(holder, torch.Generator):
        return holder.get_state().numpy()
    return holder.copy() if isinstance(holder, numpy.ndarray) else list(holder)


def _is_same(first: Any, second: Any) -> bool:
    if isinstance(first, numpy.ndarray):
        return bool(first.shape == second.shape and first.tobytes() == second.tobytes())
    if isinstance(first, dict):
        return _is_same(list(first), list(second)) and _is_same(list(first.values()), list(second.values()))
    return len(first) == len(second) and all(map(operator.is_, first, second))


def _refill(holder: Any, contents: Any) -> None:
    if isinstance(holder, Names):
        _refill_names(holder, contents)
    elif isinstance(holder, dict):
        _refill_dict(holder, contents)
    elif isinstance(holder, torch.Generator):
        holder.set_state(torch.from_numpy(contents))
    elif isinstance(holder, numpy.ndarray):
        if holder.flags.writeable:  # if not, it has changed through another array, which is put back
            holder[...] = contents
    elif isinstance(holder, list):
        holder[:] = contents
    else:
        holder.clear()
        (holder.update if isinstance(holder, set) else holder.extend)(contents)


def _refill_dict(holder: dict[Any, Any], contents: dict[Any, Any]) -> None:
    """Give a dict its contents and their order, touching only what differs, since other threads may be reading it."""
    kind: Any = collections.OrderedDict if isinstance(holder, collections.OrderedDict) else dict  # past any override
    for key in _contents_of(holder).keys() - contents.keys():
        kind.__delitem__(holder, key)
    for key, value in contents.items():
        kind.__setitem__(holder, key, value)
    if list(_contents_of(holder)) != list(contents):
        for key, value in contents.items():
            kind.__delitem__(holder, key)
            kind.__setitem__(holder, key, value)


def _refill_names(holder: Names, contents: dict[str, Any]) -> None:
    owner, now = holder.owner, read_names(holder)
    for name in holder.names:
        if name in contents and (name not in now or now[name] is not contents[name]):
            (operator.setitem if isinstance(owner, dict) else setattr)(owner, name, contents[name])
        elif name in now and name not in contents:
            (operator.delitem if isinstance(owner, dict) else delattr)(owner, name)


def _without_history(contents: Any, earlier: Snapshot) -> Any:
    """A holder's contents, with each tensor detached that has a history and was not in the `earlier` snapshot."""

    def detach(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value if value.is_leaf or id(value) in earlier._tensors else value.detach()
        if isinstance(value, tuple) and any(each.grad_fn for each in _torch.tensors_in(value)):
            return _torch.map_tensors(detach, value)
        return value

    if isinstance(contents, dict):
        return {key: detach(value) for key, value in contents.items()}
    return list(map(detach, contents)) if isinstance(contents, list) else contents
