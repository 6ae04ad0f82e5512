"""Refusing a model whose call does something that an export would leave undone."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torch import nn

from .. import _torch
from .._errors import CompilehubError
from .._util.threads import has_other_threads, in_own_thread
from .._verify.state import Snapshot, random_state_kept
from .arguments import attributes_beside_items, code_among
from .builtin_objects import random_state_of
from .examples import Example
from .reads import Reads, record_call
from .signature import CallSignature
from .trees import containers_in, find_met, named_in
from .watcher import ModelWatcher


class NotExportable(CompilehubError):
    """No export can stand for a call of the model. The text says why."""


@contextlib.contextmanager
def model_kept(model: nn.Module) -> Iterator[None]:
    """A context that puts back what calls change in the model."""
    snapshot = Snapshot(model)
    with random_state_kept_if_alone(snapshot):
        try:
            yield
        finally:
            snapshot.restore()


def random_state_kept_if_alone(snapshot: Snapshot) -> contextlib.AbstractContextManager[None]:
    """A context that puts back the random state, unless another thread might then draw the same numbers twice."""
    return contextlib.nullcontext() if has_other_threads() else random_state_kept(snapshot)


def require_pure(watcher: ModelWatcher, signature: CallSignature, example: Example) -> Reads:
    """Raise unless the example's call only computes its results. Returns what it reads, which `watcher` now watches."""
    model = watcher.model
    _refuse_hooks(model)

    def call() -> None:
        signature.call(model.forward, example.arguments())

    functions = code_among(named_in(example.template, find_met))
    # A thread of ours comes only after a worker has found the call to be pure. What changes meanwhile is the user's.
    with contextlib.nullcontext() if in_own_thread() else model_kept(model), contextlib.ExitStack() as hooks:
        for module in model.modules():
            if isinstance(module, nn.TransformerEncoder) and module.use_nested_tensor and not in_own_thread():
                hooks.enter_context(module.register_forward_pre_hook(_refuse_padding, with_kwargs=True))
                if module is model:  # its own hooks do not run around `forward`
                    _refuse_padding(module, (), example.arguments())
        with _explaining_lost_attributes(example):
            call()  # a library may log or import something the first time
        hooks.close()
        named = example.arguments()
        reads = record_call(lambda: signature.call(model.forward, named), signature.scratch_buffers(model))
        if reads.effect:
            raise NotExportable(f"the model's call does more than an export can: {reads.effect}")
        _refuse_attributes_of_containers(example, reads)
        has_written = watcher.add(reads, functions)
        if watcher.unwatchable:
            raise NotExportable(
                f"{watcher.unwatchable} is an iterator or no plain tensor, so a change would go unnoticed"
            )
        states = {path: random_state_of(each) for path, each in watcher.generators.items()}
        call()
        for path, state in states.items():
            if random_state_of(watcher.generators[path]) != state:
                raise NotExportable(f"the model's call draws random numbers, from {path}")
        if has_written or not watcher.is_untouched():
            raise _changes_state(watcher.overwritten() or watcher.replaced())
    watcher.accept()
    return reads


def require_unchanged(watcher: ModelWatcher) -> None:
    """Raise if the calls since the export have overwritten something. They may have added to a cache."""
    path = watcher.overwritten()
    if path:
        raise _changes_state(path)
    watcher.accept()


def _changes_state(path: str | None) -> NotExportable:
    problem = "a call changes the model's own state" + (f" ({path})" if path else "")
    return NotExportable(f"{problem}; if that is a cache, first fill it with your largest call")


def _refuse_hooks(model: nn.Module) -> None:
    for name, module in list(_torch.modules_in(model).items())[1:]:
        for hook in (hook for hooks in _torch.forward_hooks_of(module) for hook in hooks.values()):
            if not str(getattr(hook, "__module__", "")).startswith(("torch.", "transformers.")):
                raise NotExportable(f"{name[:-1]!r} has a hook, which an export would not run; remove it")


@contextlib.contextmanager
def _explaining_lost_attributes(example: Example) -> Iterator[None]:
    try:
        yield
    except AttributeError as error:
        for container in containers_in(example.arguments()):
            if isinstance(container, Mapping | list) and type(container) not in (dict, list):
                problem = f"the model raises {error!r} on a {type(container).__name__} that has only the items"
                raise NotExportable(f"{problem}; make what it reads an item, or pass a dataclass") from error
        raise


def _refuse_attributes_of_containers(example: Example, reads: Reads) -> None:
    """Raise if the call may read an attribute of a dict or a list among its arguments. A key holds only their items."""
    for container in containers_in(example.arguments()):
        read = sorted(reads.mentions.names.intersection(attributes_beside_items(container, dir(container))))
        if read:
            raise NotExportable(
                f"the model reads the attribute {read[0]!r} of a {type(container).__name__}, and only the items of such"
                " an argument are exported; make it an item, or pass a dataclass"
            )


def _refuse_padding(encoder: nn.Module, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    mask = args[2] if len(args) > 2 else kwargs.get("src_key_padding_mask")
    if mask is not None:
        raise NotExportable(
            "nn.TransformerEncoder gives zeros at padded positions in eager, and other values in an export; set its"
            " use_nested_tensor = False, which changes only those positions"
        )
