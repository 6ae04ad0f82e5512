"""Records of PyTorch's benchmark database, version 3: a list, one per line, or both."""

import datetime
import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._errors import CompilehubError
from .csv import NotResults
from .paths import configuration_in, device_of
from .row import UNKNOWN, Configuration, Row

_BETWEEN = re.compile(r"[\s,\[\]\ufeff]*")
_decode = json.JSONDecoder().raw_decode


def read_v3(path: Path, text: str) -> Iterator[Row]:
    """A row for each record, with that record's one metric. Lists are walked, never held whole."""
    position, place = 0, str(path.absolute())
    while (position := _BETWEEN.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        start = position
        try:
            record, position = _decode(text, start)
            if not isinstance(record, dict):
                raise TypeError("it is not a record")
            if record.get("metric"):
                yield _row(record, place)
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            line, problem = text.count("\n", 0, start) + 1, str(error)
            if isinstance(error, json.JSONDecodeError):
                if is_truncated(text[start:]):
                    warnings.warn(f"{path}, line {line}: the last line is truncated, and was skipped", stacklevel=2)
                    return
                is_one_line = text[start : start + 2] != "{\n"
                line, problem = line if is_one_line else error.lineno, f"it is not valid JSON ({error.msg})"
            if '"metric"' not in text:
                raise NotResults(f"{path}, line {line}: these are not benchmark results, as {problem}") from None
            raise CompilehubError(f"{path}, line {line}: {problem}; mend or delete that line") from None


def is_truncated(rest: str) -> bool:
    """Whether `rest` is the start of one record, and nothing else."""
    rest = rest.rstrip("\0\n\t ")
    try:
        _decode(rest)
    except json.JSONDecodeError as error:
        at_end = error.msg.startswith("Unterminated") or not re.search(r'[\]},"]', rest[error.pos :])
        return rest.startswith("{") and "\n" not in rest and at_end
    return False


def _row(record: dict[str, Any], place: str) -> Row:
    benchmark, model, metric = (_part(record, name, dict) for name in ("benchmark", "model", "metric"))
    about, outcome = _part(benchmark, "extra_info", dict), _part(model, "extra_info", dict)
    runner = _part({"a runner": next(iter(_part(record, "runners", list)), None)}, "a runner", dict)
    counts = {"cores": runner.get("cpu_count"), "threads": about.get("threads"), "GPUs": runner.get("gpu_count")}
    machine = [runner.get("cpu_info"), runner.get("gpu_info"), *(n and f"{n} {unit}" for unit, n in counts.items())]
    if not runner.get("type"):  # the uploader's own entry has a host's name, and no type
        runner = {}
    path = configuration_in(str(about.get("output") or place))
    suite = next(iter(_part(model, "origins", list)), None)
    labels = (
        device_of(_text(runner.get("name") or about.get("device")), path.device),
        runner.get("type") or about.get("arch") or path.arch,
        suite or (benchmark.get("name") if path.suite == UNKNOWN else path.suite),
        benchmark.get("mode") or path.mode,
        benchmark.get("dtype") or path.dtype,
        # The runner's configurations, such as inductor_with_cudagraphs, differ only in the file's name.
        model.get("backend") or UNKNOWN if path.backend == UNKNOWN or not about.get("output") else path.backend,
        ", ".join(map(str, filter(None, machine))),
    )
    row = Row(
        Configuration(*(_text(label) or UNKNOWN for label in labels)),
        _text(model.get("name") or benchmark.get("name")) or UNKNOWN,
        revision=_text(record.get("head_sha") or about.get("run")),
        timestamp=_seconds(record.get("timestamp")),
        run=_text(about.get("run")),
        reason=_text(outcome.get("reason")),
        served_by=_text(outcome.get("served_by")),
    )
    name, values = _text(metric.get("name")), _part(metric, "benchmark_values", list)
    if name == "accuracy" and (status := _part(metric, "extra_info", dict).get("benchmark_values")):
        row.accuracy = _text(status[0] if isinstance(status, list) else status).strip("[]\"' ")
    else:
        row.measure(name, [_number(name, value) for value in values if value is not None])
    return row


def _part(holder: dict[str, Any], name: str, kind: type) -> Any:
    value = holder.get(name)
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"{name} must be {'a list' if kind is list else 'an object'}, not {value!r:.60}")
    return value or kind()


def _text(value: Any) -> str:
    return "" if value is None else str(value)


def _number(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise ValueError(f"{name} holds {value!r:.60}, which is not a number") from None


def _seconds(stamp: Any) -> float | None:
    if isinstance(stamp, str) and "-" in stamp:
        return datetime.datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp()
    seconds = _number("timestamp", stamp or 0)
    seconds = seconds / 1000 if seconds > 1e11 else seconds  # the database has both units
    return seconds if 0 < seconds < 1e11 else None
