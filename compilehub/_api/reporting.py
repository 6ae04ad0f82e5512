"""Finding the decisions behind a compiled object, on this rank or on all."""

import inspect
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from .. import _torch
from .._dynamo.identity import modules_in
from .._errors import CompilehubError
from .._records.evaluation import Evaluation
from .._records.log import DecisionLog
from .._records.report import Report, disagreements, process_decisions
from . import view
from .compilation import Compilation, dynamo_fault


def report(compiled: Any = None) -> Report:
    """Who serves each graph of `compiled`, and why the others do not. With no argument: of the whole process.

    `compiled` may also be a module with compiled parts, such as DDP's wrapper.
    """
    decisions = list(process_decisions) if compiled is None else [d for log in logs_of(compiled) for d in log.decisions]
    return Report([replace(decision, attempts=list(decision.attempts)) for decision in decisions])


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
    return Report([decision for graphs in by_rank.values() for decision in graphs], disagreements(by_rank))


def logs_of(compiled: Any, *, start: bool = False) -> list[DecisionLog]:
    """The log of each compiled part of `compiled`. With `start`, also of those that have not been called yet."""
    modules = modules_in(compiled) if isinstance(compiled, nn.Module) else []
    parts = modules or [compiled]
    parts = parts + [inspect.getattr_static(m, name) for m in modules for name in ("forward", "_compiled_call_impl")]
    logs = [found.start() if start else found.log for found in map(compilation_of, parts) if found]
    if dynamo_fault() is None:
        from .._dynamo.router import Router, dynamo_backend, plain_routers

        for part in parts:
            if (backend := _torch.backend_of(part)) is dynamo_backend:
                logs += [router.log for router in plain_routers(*_torch.wrapper_parts(part))] or [DecisionLog(False)]
            elif isinstance(backend, Router):
                logs.append(backend.log)
    if not logs:
        name = type(compiled).__name__
        raise CompilehubError(f"this {name} was not compiled by compilehub; pass what compile() returned")
    return list(dict.fromkeys(logs))


def fallbacks_of(compiled: Any) -> list[Evaluation]:
    """Every fallback of `compiled` so far, whether or not it was warned of."""
    return [fallback for log in logs_of(compiled) for fallback in log.fallbacks]


def compilation_of(part: Any) -> Compilation | None:
    """The compilation behind something that `compile` returned, or None."""
    if inspect.ismethod(part) and view.is_view(part.__self__):
        part = part.__self__
    if view.is_view(part):
        return part._compilehub_link.compilation
    if isinstance(part, nn.Module):
        return None
    mark = getattr(part, "_compilehub", None)
    return getattr(part, "_compilation", mark and mark.compilation)
