"""Finding the decisions behind a compiled object, on this rank or on all."""

import copy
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
from .._records.report import Report, disagreements, process_breaks, process_decisions
from .._tune.tuned import Loaded, Tuned
from .._util.progress import progress
from .compilation import Compilation
from .dynamo_controls import disabled_by
from .link import Link, is_view

# What `disable=True` returned, by id. It is the user's own object, so it can carry no mark.
left_uncompiled = weakref.WeakValueDictionary[int, Any]()
process_notes: dict[str, None] = {}  # for the report of the whole process, in order


def report(compiled: Any = None) -> Report:
    """Who serves each graph of `compiled`, and why the others do not. With no argument: of the whole process.

    `compiled` may also be a module with compiled parts, such as DDP's wrapper.
    """
    if compiled is None:
        decisions = [decision for decision in list(process_decisions) if not decision._is_replaced]
        breaks = list(process_breaks)
    else:
        logs = logs_of(compiled)
        decisions = [decision for log in logs for decision in log.decisions]
        breaks = [graph_break for log in logs for graph_break in log.graph_breaks]
    breaks = list(dict.fromkeys(breaks))
    notes = list(process_notes) if compiled is None else []
    for part in _parts_of(compiled):
        if is_view(part):
            notes += map(_note_on_uncompiled, _uncompiled_submodules(part._compilehub_link))
            notes += map(_note_on_method, sorted(part._compilehub_link.uncompiled_methods))
    if not decisions:
        return Report([], notes=notes or _why_no_graph(compiled), graph_breaks=breaks)
    graphs = [decision._snapshot() for decision in decisions]
    tuned = compilation_of(compiled)
    about = copy.deepcopy(tuned.about) if isinstance(tuned, Tuned) else {}
    return Report(
        graphs,
        notes=notes,
        metadata=about.get("metadata"),
        versions=about.get("versions", {}),
        weights_hash=about.get("weights"),
        graph_breaks=breaks,
    )


def gather_reports(compiled: Any = None, *, group: Any = None) -> Report:
    """Every rank's report in one, with the places where ranks disagree.

    This is a collective: each rank of `group` (by default, of the world) must call it, and each gets the result.
    """
    distributed = torch.distributed
    if not (distributed.is_available() and distributed.is_initialized()):
        return report(compiled)
    by_rank = {}
    notes: list[str] = []
    breaks = []
    for rank, theirs in _all_gather_reports(compiled, group):
        if isinstance(theirs, CompilehubError):
            raise CompilehubError(f"[rank {rank}] {theirs}")
        by_rank[rank] = [replace(decision, rank=rank) for decision in theirs.graphs]
        notes += theirs.notes
        breaks += theirs.graph_breaks
    graphs = [decision for decisions in by_rank.values() for decision in decisions]
    return Report(graphs, disagreements(by_rank), list(dict.fromkeys(notes)), graph_breaks=list(dict.fromkeys(breaks)))


def _all_gather_reports(compiled: Any, group: Any) -> list[tuple[int, Report | CompilehubError]]:
    """Each rank's number, with its report or the error that kept it from making one."""
    mine: Report | CompilehubError
    try:
        mine = report(compiled)
    except CompilehubError as error:  # raising now would leave the other ranks waiting
        mine = error
    gathered: list[Any] = [None] * torch.distributed.get_world_size(group)
    torch.distributed.all_gather_object(gathered, (torch.distributed.get_rank(), mine), group=group)
    return gathered


def logs_of(compiled: Any, *, start: bool = False) -> list[DecisionLog]:
    """The log of each compiled part of `compiled`. With `start`, also of those that have not been called yet."""
    parts = _parts_of(compiled)
    logs = [compilation.start() if start else compilation.log for compilation in _compilations_of(parts)]
    for part in parts:
        logs += _logs_behind_torch_wrapper(part)
    if not logs and left_uncompiled.get(id(compiled)) is not compiled and not disabled_by():
        name = type(compiled).__name__
        raise CompilehubError(f"this {name} was not compiled by compilehub; pass what compile() returned")
    return list(dict.fromkeys(logs))


def _logs_behind_torch_wrapper(part: Any) -> list[DecisionLog]:
    """The logs of `part`, if it is torch's own wrapper with the hub as its backend."""
    if _torch.dynamo_fault() is not None:
        return []
    from .._dynamo.router import Router, dynamo_backend, plain_routers  # it imports Dynamo

    backend = _torch.backend_of(part)
    if isinstance(backend, Router):
        return [backend.log]
    if backend is not dynamo_backend:
        return []
    routers = plain_routers(_torch.wrapper_parts(part))
    if not routers:  # it is ours, but has not been called yet
        return [DecisionLog(False)]
    return [router.log for router in routers]


def wait_for_builds(compiled: Any) -> None:
    """Return once nothing is being built for any tuned model in `compiled`."""
    for tuned in _compilations_of(_parts_of(compiled)):
        if isinstance(tuned, Tuned) and tuned.learner:
            with progress("is tuning") as begin:
                tuned.learner.wait(begin)


def fallbacks_of(compiled: Any) -> list[Evaluation]:
    """Every fallback of `compiled` so far, whether or not it was warned of."""
    return [fallback for log in logs_of(compiled) for fallback in log.fallbacks]


def compilation_of(part: Any) -> Compilation | Tuned | None:
    """The `Compilation` or `Tuned` behind something that `compile`, `tune` or `load` returned, or None."""
    if isinstance(part, Loaded):
        return part._compilehub_tuned
    if inspect.ismethod(part) and is_view(part.__self__):
        part = part.__self__
    if is_view(part):
        return part._compilehub_link.compilation  # type: ignore[no-any-return]
    mark = None if isinstance(part, nn.Module) else getattr(part, "_compilehub", None)
    return mark.compilation if mark else None


def _compilations_of(parts: list[Any]) -> list[Compilation | Tuned]:
    return [compilation for compilation in map(compilation_of, parts) if compilation is not None]


def _parts_of(compiled: Any) -> list[Any]:
    """All that may have been compiled: `compiled`, its submodules, and the functions that they are called through."""
    if not isinstance(compiled, nn.Module):
        return [compiled]
    modules = list(_torch.modules_in(compiled).values())
    functions = []
    for module in modules:
        functions.append(inspect.getattr_static(module, "forward"))
        functions.append(inspect.getattr_static(module, "_compiled_call_impl"))  # what `Module.compile` sets
    return [*modules, *functions]


def _why_no_graph(compiled: Any) -> list[str]:
    """The notes of a report that has no graph."""
    reasons = [compilation.why_no_graph for compilation in _compilations_of(_parts_of(compiled))]
    switch = "disable=True" if _was_left_uncompiled(compiled) and not reasons else disabled_by()
    if switch:
        return [f"Compilation is switched off by {switch}."]
    return list(dict.fromkeys(reasons)) or ["No compiled model was called, or Dynamo found nothing to compile."]


def _was_left_uncompiled(compiled: Any) -> bool:
    """Whether `compile` returned this object for `disable=True`. For None, whether it returned any."""
    return bool(left_uncompiled) if compiled is None else id(compiled) in left_uncompiled


def _note_on_method(name: str) -> str:
    return (
        f"{name}() hands `self` to other code, so it ran on the plain model. There only `self(...)` is compiled, "
        "until the method returns or yields, and not under checkpointing. "
        "To compile more, move the use of `self` into a method of its own."
    )


def _uncompiled_submodules(link: Link) -> list[str]:
    """The names of the outermost submodules that a method such as `generate` fetched, and that are in no graph."""
    weights_in_graphs = link.compilation.log.weights_in_graphs
    if not link.reached or not weights_in_graphs:
        return []
    owner_counts = Counter(map(id, _torch.weights_in(link.original).values()))
    names = []
    settled_prefixes: tuple[str, ...] = ()
    for prefix, module in _torch.modules_in(link.original).items():
        child_name = prefix.partition(".")[0]
        if child_name not in link.reached or prefix.startswith(settled_prefixes):
            continue
        # A tied weight says nothing about either of its owners.
        untied = [prefix + name for name, weight in _torch.weights_in(module).items() if owner_counts[id(weight)] == 1]
        is_lone_layer = len(_torch.modules_in(module)) == 1  # which is not worth a note
        if not untied or is_lone_layer or not weights_in_graphs.isdisjoint(untied):
            continue
        settled_prefixes += (prefix,)
        if not has_compiled_part(module):
            names.append(prefix.removesuffix("."))
    return names


def has_compiled_part(module: nn.Module) -> bool:
    """Whether we or `torch.compile` have compiled the module, or any part of it, on its own."""
    return any(compilation_of(part) or _torch.backend_of(part) for part in _parts_of(module))


def _note_on_uncompiled(name: str) -> str:
    return (
        f"{name!r} ran uncompiled: a method such as generate calls it directly. "
        f"To compile it: compilehub.compile(model.get_submodule({name!r}), inplace=True)"
    )
