"""An entry: the folder in which a worker hands over what came of a task, and which the cache keeps. It has no example.

Its index has a checksum of each thing that the call depends on, as the worker found them. A process uses the builds
only if it finds the very same, so it does not matter how a model was sent, or how an entry was looked up.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .._catalog.plan import Candidate
from .._records.coverage import Coverage
from .._records.evaluation import Evaluation
from .._search.race import Ranking
from .._tune import folder_index, replay, steps
from .._tune.examples import Example
from .._tune.export import RecordedCall
from .._tune.identity import checksum_of
from .._tune.task import Outcome, Raced, Task
from .._tune.watcher import ModelWatcher

Stored = Mapping[str, Any]
_EVALUATION_FIELDS = ("code", "reason", "check", "seconds", "metric_value")


def write(task: Task, outcome: Outcome, folder: Path) -> None:
    """Write the entry for a task's outcome into `folder`."""
    exports = [_write_export(raced, folder / f"export{number}") for number, raced in enumerate(outcome.exports)]
    watcher = task.new_watcher()
    record_calls(watcher, task, exports)
    reported = [each for raced in outcome.exports for each in raced.ranking.reported]
    failures = [each for each in reported if each.outcome == "failed" or each.code == "incapable"]
    index = {
        "frame": task.frame,
        "device": str(task.device),
        "program": sorted(watcher.program()),
        "raced_at": sizes_of_race(task),
        "is_lasting": all(each.lasting for each in failures),
        "exports": exports,
    }
    folder_index.write(index, folder)


def record_calls(watcher: ModelWatcher, task: Task, exports: Sequence[Stored]) -> list[RecordedCall]:
    """Make each export's made-up call, so that `watcher` knows what it reads. Every process makes the same."""
    return [RecordedCall(watcher, task.signature, _made_up_call(task.examples[0], each["replay"])) for each in exports]


def _made_up_call(like: Example, stored: Stored) -> Example:
    if stored["eager"] is None:  # the model refuses made-up values
        return like.with_shapes([recipe["shape"] for recipe in stored["inputs"]])
    return like._replace(tensors=tuple(map(replay.made_up, stored["inputs"])))


def sizes_of_race(task: Task) -> str | None:
    """A checksum of the sizes that the user has chosen to race at, if any."""
    alike = [example for example in task.examples if example.key == task.examples[0].key]
    return checksum_of({tuple(example.shapes) for example in alike}) if task.is_given else None


def _write_export(raced: Raced, folder: Path) -> dict[str, Any]:
    ranking = raced.ranking
    assert ranking.winner
    build = ranking.winner.build
    coverage = build.coverage
    folder.mkdir()
    return {
        "folder": folder.name,
        "inputs": raced.builder.graph.inputs,
        "sizes": asdict(raced.sizes),
        "replay": {key: value for key, value in raced.replay.items() if key != "arguments"},
        "build": build.module and steps.write(build.module, folder),
        "coverage": coverage and {**vars(coverage), "left_in_forward": sorted(coverage.left_in_forward)},
        "winner": _to_json(ranking.winner),
        "order": list(map(_to_json, ranking.order)),
        "reported": list(map(_to_json, ranking.reported)),
        "reserves": list(map(asdict, ranking.reserves)),
    }


def _to_json(evaluation: Evaluation) -> dict[str, Any]:
    return {"candidate": asdict(evaluation.candidate), **{key: getattr(evaluation, key) for key in _EVALUATION_FIELDS}}


def ranking_of(stored: Stored) -> Ranking:
    """An export's ranking. Its winner has no build yet."""
    order, reported = (tuple(map(_evaluation, stored[key])) for key in ("order", "reported"))
    return Ranking(order, reported, _evaluation(stored["winner"]), tuple(map(_candidate, stored["reserves"])))


def coverage_of(stored: Stored) -> Coverage | None:
    fields = stored["coverage"]
    if fields is None:
        return None
    counts = {key: Counter(fields[key]) for key in ("served", "left", "moved")}
    return Coverage(**{**fields, **counts, "left_in_forward": set(fields["left_in_forward"])})


def _evaluation(stored: Stored) -> Evaluation:
    return Evaluation(_candidate(stored["candidate"]), **{key: stored[key] for key in _EVALUATION_FIELDS})


def _candidate(stored: Stored) -> Candidate:
    return Candidate(**{**stored, "declined": stored["declined"] and tuple(stored["declined"])})
