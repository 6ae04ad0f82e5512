"""Finding the decisions behind a compiled object, on this rank or on all."""

import inspect
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from .. import _torch
from .._errors import CompilehubError
from .._records.journal import Journal
from .._records.report import Report, disagreements, process_decisions
from . import view
from .compilation import Compilation, dynamo_fault


def report(compiled: Any = None) -> Report:
    """Who serves each graph of `compiled`, and why the others do not. With no argument: of the whole process.

    `compiled` may also be a module with compiled parts, such as DDP's wrapper.
    """
    if compiled is None:
        return Report(list(process_decisions))
    return Report([decision for journal in journals_of(compiled) for decision in journal.decisions])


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


def journals_of(compiled: Any, *, start: bool = False) -> list[Journal]:
    parts = [compiled]
    seen = {id(compiled)}
    for part in parts:  # by identity, unlike modules(): a view equals its module, and a dataclass has no hash
        for child in part._modules.values() if isinstance(part, nn.Module) else ():
            if id(child) not in seen:
                seen.add(id(child))
                parts.append(child)
    modules = [part for part in parts if isinstance(part, nn.Module)]
    parts += [inspect.getattr_static(module, name) for module in modules for name in ("forward", "_compiled_call_impl")]
    journals = [found.start() if start else found.journal for found in map(compilation_of, parts) if found]
    if dynamo_fault() is None:
        from .._dynamo import router as _router

        for backend in map(_torch.backend_of, parts):
            if backend is _router.dynamo_backend:
                journals += [router.journal for router in _router.plain_routers] or [Journal(strict=False)]
            elif isinstance(backend, _router.Router):
                journals.append(backend.journal)
    if not journals:
        raise CompilehubError(
            f"this {type(compiled).__name__} was not compiled by compilehub; pass what compile() returned"
        )
    return list(dict.fromkeys(journals))


def compilation_of(part: Any) -> Compilation | None:
    if inspect.ismethod(part) and view.is_view(part.__self__):
        part = part.__self__
    if view.is_view(part):
        return part._compilehub_link.compilation
    if isinstance(part, nn.Module):
        return None
    mark = getattr(part, "_compilehub", None)
    return getattr(part, "_compilation", mark and mark.compilation)
