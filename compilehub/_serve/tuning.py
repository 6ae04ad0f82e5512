"""Ordering a graph's lineup by speed: from a sibling graph, from the store, or else by a race."""

import contextlib
import ctypes
import gc
import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from packaging.requirements import Requirement
from torch.fx import GraphModule

from .. import _torch
from .._catalog import hardware
from .._catalog.manifest import CPU, EAGER
from .._catalog.plan import Step
from .._catalog.registry import installed_version
from .._records.report import Attempt
from .._search import store
from .._search.race import Race, Runner
from .._search.store import Tuning
from .._verify.trial import Trial
from .lineup import Lineup


def recall(lineup: Lineup, args: Sequence[Any]) -> None:
    """Take an earlier search's decision, if there is one. `args` may be fake."""
    if not lineup.undecided:
        return
    family = _family(lineup, args)
    if standings := lineup.journal.rankings.get(family):
        note = "it won this frame's search at other shapes"
        lineup.rank([(replace(standings[0], reason=note, seconds=None), None), *((s, None) for s in standings[1:])], [])
    elif tuning := store.load(_key(lineup, args)):
        budget, known = tuning.exhausted_budget, _contenders(lineup)
        still_holds = budget is None or lineup.selection.settings.search_seconds <= budget
        if still_holds and all(Step(s.backend, variant=s.variant) in known for s in tuning.standings):
            stored = [replace(s, reason=f"{s.reason} (a stored decision)") for s in tuning.standings]
            lineup.journal.rankings[family] = tuning.standings
            lineup.rank([(standing, None) for standing in stored], stored[1:])


def search(lineup: Lineup, args: Sequence[Any]) -> None:
    """Decide by a race. Where none can be run, the lineup keeps its usual order."""
    recall(lineup, args)
    if not lineup.undecided:
        return
    graph, budget = lineup.graph, lineup.selection.settings.search_seconds
    runners = [
        Runner(step, None if step.name == EAGER else lineup.make_builder(step))
        for step in _contenders(lineup)
        if step.name == EAGER or lineup.selection.backends[step.name].why_unusable(graph.device) is None
    ]
    trial = Trial(graph, args, copy_all=True)
    if len(runners) > 1 and trial.eager.error and not isinstance(trial.eager.error, NotImplementedError):
        return  # most likely a bad input, so a later call can still search
    if len(runners) < 2 or trial.eager.error or trial.eager.backward_error or trial.obstacle:
        lineup.undecided = False
        if trial.obstacle:
            lineup.decision.attempts.append(Attempt("fastest", "skipped", trial.obstacle))
        return

    with _torch.compile_lock:  # another thread's compile or search would spoil the timings
        race = Race(runners, trial, args, budget)
        ranking = race.run()
    standings = tuple(standing for _, standing in ranking)
    lineup.rank([(standing, runner.cause) for runner, standing in ranking], standings)
    winner = ranking[0][0]
    if winner.out is None:
        # Weights that were baked from the race's copies would keep a second model alive.
        if winner.builder and winner.build and winner.build.weights is None:
            winner.builder.pending = winner.build
            lineup.seat(winner.builder)
        lineup.journal.rankings[_family(lineup, args)] = standings
        store.save(_key(lineup, args), Tuning(graph.frame, standings, budget if race.cut_short else None))
    del race, ranking, runners, winner, trial
    _free_the_losers()


def _free_the_losers() -> None:
    gc.collect()  # FX graphs hold them in cycles
    with contextlib.suppress(OSError, AttributeError, TypeError):  # glibc keeps freed memory until it is asked
        ctypes.CDLL(None).malloc_trim(0)


def _contenders(lineup: Lineup) -> list[Step]:
    steps = []
    for name in lineup.selection.plan.candidates:
        variants = {} if name in (EAGER, CPU) else lineup.selection.backends[name]._manifest.variants
        fitting = [key for key, v in variants.items() if lineup.graph.device in v.get("devices", [lineup.graph.device])]
        steps += [] if name == CPU else [Step(name, variant=variant) for variant in (None, *fitting)]
    return steps


def _family(lineup: Lineup, args: Sequence[Any]) -> Any:
    """Equal for the graphs that one frame gets at different shapes. Static and dynamic ones favor different winners."""
    graph = lineup.graph
    weights = tuple(tuple(args[index].shape) for index in graph.weights)
    return graph.frame, graph.facts, weights, len(graph.output_devices), torch.get_num_threads()


def _key(lineup: Lineup, args: Sequence[Any]) -> dict[str, Any]:
    graph, selection = lineup.graph, lineup.selection
    code = [part.code for part in graph.module.modules() if isinstance(part, GraphModule)]
    layouts = []
    for index, value in enumerate(args):
        if isinstance(value, torch.Tensor):
            varying = graph.dynamic_dims.get(index)
            shape = ["*" if dim in (varying or ()) else _torch.hint(size) for dim, size in enumerate(value.shape)]
            strides = list(map(_torch.hint, value.stride())) if varying is None else None
            layouts.append((index, str(value.dtype), shape, strides))

    candidates = {}
    for name in selection.plan.candidates:
        if name not in (EAGER, CPU) and not (backend := selection.backends[name])._why_absent:
            manifest = backend._manifest
            versions = {line: installed_version(Requirement(line).name) for line in manifest.requires}
            keywords = lineup.request.keywords_for(name, selection.backends, selection.settings)
            candidates[name] = _text([backend._origin, versions, keywords, dict(manifest.variants)])
    return {
        "graph": hashlib.sha256(_text([code, layouts, sorted(graph.facts.dtypes)]).encode()).hexdigest(),
        "inputs": [f"{dtype[6:]}{shape}" for index, dtype, shape, _ in layouts if index not in graph.weights][:8],
        "training": graph.facts.needs_grad,
        "frozen": lineup.request.frozen,
        "device": str(graph.device),
        "hardware": [
            hardware.architecture(graph.device),
            hardware.cpu_name(),
            torch.backends.cpu.get_cpu_capability(),
        ],
        "threads": torch.get_num_threads(),
        "versions": {"torch": str(torch.__version__), "compilehub": installed_version("compilehub")},
        "candidates": [[name, about] for name, about in candidates.items()],
    }


def _text(value: object) -> str:
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))
