"""Finding the decisions behind a compiled object, on this rank or on all."""

import inspect
import weakref
from collections import Counter
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from .. import _torch
from .._errors import CompilehubError
from .._records.evaluation import Evaluation
from .._records.log import DecisionLog
from .._records.report import Report, disagreements, process_decisions
from .._tune.tuned import Loaded, Tuned
from . import view
from .compilation import Compilation, dynamo_fault, off_switch

# What `disable=True` returned, by id. It is the user's own object, so it can carry no mark.
left_uncompiled = weakref.WeakValueDictionary[int, Any]()


def report(compiled: Any = None) -> Report:
    """Who serves each graph of `compiled`, and why the others do not. With no argument: of the whole process.

    `compiled` may also be a module with compiled parts, such as DDP's wrapper.
    """
    decisions = list(process_decisions) if compiled is None else [d for log in logs_of(compiled) for d in log.decisions]
    notes = [note for part in _parts_of(compiled) if view.is_view(part) for note in _parts_left_out(part)]
    graphs = [decision._snapshot() for decision in decisions]
    return Report(graphs, notes=notes if graphs else _why_no_graph(compiled))


def gather_reports(compiled: Any = None, *, group: Any = None) -> Report:
    """Every rank's report in one, with the places where ranks disagree.

    This is a collective: each rank of `group` (by default, of the world) must call it, and each gets the result.
    """
    distributed = torch.distributed
    if not (distributed.is_available() and distributed.is_initialized()):
        return report(compiled)
    mine: Report | CompilehubError
    try:
        mine = report(compiled)
    except CompilehubError as error:  # raising now would leave the other ranks waiting
        mine = error
    rank = distributed.get_rank()
    gathered: list[Any] = [None] * distributed.get_world_size(group)
    distributed.all_gather_object(gathered, (rank, mine), group=group)
    for rank, theirs in gathered:
        if isinstance(theirs, CompilehubError):
            raise CompilehubError(f"[rank {rank}] {theirs}")
    by_rank = {rank: [replace(decision, rank=rank) for decision in theirs.graphs] for rank, theirs in gathered}
    notes = list(dict.fromkeys(note for _, theirs in gathered for note in theirs.notes))
    return Report([decision for graphs in by_rank.values() for decision in graphs], disagreements(by_rank), notes)


def logs_of(compiled: Any, *, start: bool = False) -> list[DecisionLog]:
    """The log of each compiled part of `compiled`. With `start`, also of those that have not been called yet."""
    parts = _parts_of(compiled)
    logs = [found.start() if start else found.log for found in map(compilation_of, parts) if found]
    if dynamo_fault() is None:
        from .._dynamo.router import Router, dynamo_backend, plain_routers

        for part in parts:
            if (backend := _torch.backend_of(part)) is dynamo_backend:
                logs += [router.log for router in plain_routers(*_torch.wrapper_parts(part))] or [DecisionLog(False)]
            elif isinstance(backend, Router):
                logs.append(backend.log)
    if not logs and left_uncompiled.get(id(compiled)) is not compiled and not off_switch():
        name = type(compiled).__name__
        raise CompilehubError(f"this {name} was not compiled by compilehub; pass what compile() returned")
    return list(dict.fromkeys(logs))


def fallbacks_of(compiled: Any) -> list[Evaluation]:
    """Every fallback of `compiled` so far, whether or not it was warned of."""
    return [fallback for log in logs_of(compiled) for fallback in log.fallbacks]


def compilation_of(part: Any) -> Compilation | Tuned | None:
    """What is behind something that `compile`, `tune` or `load` returned, or None."""
    if isinstance(part, Loaded):
        return part._compilehub_tuned
    if inspect.ismethod(part) and view.is_view(part.__self__):
        part = part.__self__
    if view.is_view(part):
        return part._compilehub_link.compilation  # type: ignore[no-any-return]
    mark = None if isinstance(part, nn.Module) else getattr(part, "_compilehub", None)
    return mark.compilation if mark else None


def _parts_of(compiled: Any) -> list[Any]:
    """All that may have been compiled: `compiled`, its submodules, and the functions that they are called through."""
    modules = list(_torch.modules_in(compiled).values()) if isinstance(compiled, nn.Module) else []
    functions = [inspect.getattr_static(m, name) for m in modules for name in ("forward", "_compiled_call_impl")]
    return [*modules, *functions] or [compiled]


def _why_no_graph(compiled: Any) -> list[str]:
    reasons = [found.why_no_graph for found in map(compilation_of, _parts_of(compiled)) if found]
    is_disabled = bool(left_uncompiled) if compiled is None else id(compiled) in left_uncompiled and not reasons
    if switch := "disable=True" if is_disabled else off_switch():
        return [f"Compilation is switched off by {switch}."]
    return list(dict.fromkeys(reasons)) or ["No compiled model was called, or Dynamo found nothing to compile."]


def _parts_left_out(compiled: Any) -> list[str]:
    """A note for each submodule that a method such as `generate` reached on its own, and that no graph holds."""
    link, notes, covered = compiled._compilehub_link, [], list[str]()
    weights = _torch.weights_in(link.original) if link.reached else {}
    in_graphs = link.compilation.log.weights_in_graphs
    uses = Counter(map(id, weights.values()))  # a tied weight says nothing about either of its owners
    for prefix, module in _torch.modules_in(link.original).items() if weights and in_graphs else ():
        if prefix.partition(".")[0] in link.reached and not prefix.startswith(tuple(covered)):
            own = [prefix + name for name, weight in _torch.weights_in(module).items() if uses[id(weight)] == 1]
            parts = _parts_of(module)
            if own and in_graphs.isdisjoint(own) and len(parts) > 3:  # a lone layer is not worth a note
                covered.append(prefix)
                if not any(map(compilation_of, parts)) and not any(map(_torch.backend_of, parts)):
                    notes.append(
                        f"{prefix[:-1]!r} ran uncompiled: a method such as generate calls it directly. "
                        f"To compile it: compilehub.compile(model.get_submodule({prefix[:-1]!r}), inplace=True)"
                    )
    return notes
