"""Reading JSON records of PyTorch's benchmark database, version 3: a list, one per line, or both."""

import datetime
import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._errors import CompilehubError
from .paths import configuration_from_path, resolve_device
from .row import UNKNOWN, Configuration, NotResults, Row

_RECORD_START = re.compile(r"[^\s,\[\]\ufeff]")
_LATEST_SECONDS = 1e11  # the database has both units, and a larger timestamp is in milliseconds
_decode_one = json.JSONDecoder().raw_decode


def read_v3(path: Path, text: str) -> Iterator[Row]:
    """Yield a row for each record, with that record's one metric. A list is never held in memory whole."""
    absolute_path = str(path.absolute())
    found = _RECORD_START.search(text)
    while found:
        start = found.start()
        try:
            record, end = _decode_one(text, start)
            if not isinstance(record, dict):
                raise TypeError("it is not a record")
            if record.get("metric"):
                yield _parse_record(record, absolute_path)
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            _report_damage(path, text, start, error)
            return
        found = _RECORD_START.search(text, end)


def _report_damage(path: Path, text: str, start: int, error: Exception) -> None:
    """Raise for the bad record at offset `start`, or only warn if it is a truncated last line."""
    line = text.count("\n", 0, start) + 1
    problem = str(error)
    if isinstance(error, json.JSONDecodeError):
        if is_truncated(text[start:]):
            warnings.warn(f"{path}, line {line}: the last line is truncated, and was skipped", stacklevel=2)
            return
        problem = f"it is not valid JSON ({error.msg})"
        if text.startswith(("{\n", "{\r\n"), start):  # an indented record, of many lines
            line = error.lineno
    if '"metric"' not in text:
        raise NotResults(f"{path}, line {line}: these are not benchmark results, as {problem}") from None
    raise CompilehubError(f"{path}, line {line}: {problem}; mend or delete that line") from None


def is_truncated(text: str) -> bool:
    """Whether `text` is the start of a one-line record, and nothing else."""
    text = text.rstrip("\0\r\n\t ")
    if not text.startswith("{") or "\n" in text or "\r" in text:
        return False
    try:
        _decode_one(text)
    except json.JSONDecodeError as error:
        continues_after_error = re.search(r'[\]},"]', text[error.pos :])
        return error.msg.startswith("Unterminated") or not continues_after_error
    return False


def _parse_record(record: dict[str, Any], path: str) -> Row:
    benchmark = _get_object(record, "benchmark")
    model = _get_object(record, "model")
    metric = _get_object(record, "metric")
    run = _get_object(benchmark, "extra_info").get("run")
    outcome = _get_object(model, "extra_info")
    row = Row(
        _parse_configuration(benchmark, model, _first_runner(record), path),
        _label(model.get("name") or benchmark.get("name")),
        revision=_text(record.get("head_sha") or run),
        timestamp=_parse_timestamp(record.get("timestamp")),
        run=_text(run),
        reason=_text(outcome.get("reason")),
        served_by=_text(outcome.get("served_by")),
    )
    _add_metric(row, metric)
    return row


def _parse_configuration(
    benchmark: dict[str, Any], model: dict[str, Any], runner: dict[str, Any], path: str
) -> Configuration:
    """A record's labels. Those that it lacks come from the path of the runner's output file, or else from `path`."""
    extra_info = _get_object(benchmark, "extra_info")
    machine = _describe_machine(runner, extra_info.get("threads"))
    if not runner.get("type"):  # the uploader's own entry has a host's name, and no type
        runner = {}
    from_path = configuration_from_path(str(extra_info.get("output") or path))

    origins = _get_list(model, "origins")
    if origins and origins[0]:
        suite = origins[0]
    elif from_path.suite != UNKNOWN:
        suite = from_path.suite
    else:
        suite = benchmark.get("name")

    backend = model.get("backend") or UNKNOWN
    if extra_info.get("output") and from_path.backend != UNKNOWN:
        # The runner's configurations, such as inductor_with_cudagraphs, differ only in the file's name.
        backend = from_path.backend

    return Configuration(
        device=resolve_device(_text(runner.get("name") or extra_info.get("device")), from_path.device),
        arch=_label(runner.get("type") or extra_info.get("arch") or from_path.arch),
        suite=_label(suite),
        mode=_label(benchmark.get("mode") or from_path.mode),
        dtype=_label(benchmark.get("dtype") or from_path.dtype),
        backend=_label(backend),
        machine=_label(machine),
    )


def _first_runner(record: dict[str, Any]) -> dict[str, Any]:
    runners = _get_list(record, "runners")
    return _as_object("a runner", runners[0]) if runners else {}


def _describe_machine(runner: dict[str, Any], threads: object) -> str:
    """Such as "EPYC, 2 cores, 1 threads"."""
    parts = [str(runner[key]) for key in ("cpu_info", "gpu_info") if runner.get(key)]
    counts = {"cores": runner.get("cpu_count"), "threads": threads, "GPUs": runner.get("gpu_count")}
    parts += [f"{count} {unit}" for unit, count in counts.items() if count]
    return ", ".join(parts)


def _add_metric(row: Row, metric: dict[str, Any]) -> None:
    name = _text(metric.get("name"))
    values = _get_list(metric, "benchmark_values")
    if name == "accuracy":
        status = _get_object(metric, "extra_info").get("benchmark_values")
        if status:
            word = status[0] if isinstance(status, list) else status
            row.accuracy = _text(word).strip("[]\"' ")
            return
    row.add_metric(name, [_parse_number(name, value) for value in values if value is not None])


def _as_object(name: str, value: object) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise TypeError(f"{name} must be an object, not {value!r:.60}")
    return value or {}


def _get_object(parent: dict[str, Any], key: str) -> dict[str, Any]:
    return _as_object(key, parent.get(key))


def _get_list(parent: dict[str, Any], key: str) -> list[Any]:
    value = parent.get(key)
    if value is not None and not isinstance(value, list):
        raise TypeError(f"{key} must be a list, not {value!r:.60}")
    return value or []


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _label(value: object) -> str:
    return _text(value) or UNKNOWN


def _parse_number(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise ValueError(f"{name} holds {value!r:.60}, which is not a number") from None


def _parse_timestamp(timestamp: object) -> float | None:
    """Seconds since the epoch, from an ISO date, seconds or milliseconds. None if it is missing or absurd."""
    if isinstance(timestamp, str) and "-" in timestamp:
        return datetime.datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()
    seconds = _parse_number("timestamp", timestamp or 0)
    if seconds > _LATEST_SECONDS:
        seconds /= 1000
    return seconds if 0 < seconds < _LATEST_SECONDS else None
