"""`compilehub bench`: measure backends against eager, each case in a child process."""

import argparse
import itertools
import os
import statistics
import sys
import tempfile
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from .._bench.records import DEFAULT, FROZEN, TORCH, TUNE, Case, Measurement, Recorder
from .._catalog.selection import parse_backends
from .._errors import CompilehubError, printable, unknown
from .._util.child import Child, ChildFailure, ChildTimeout
from .._util.progress import progress
from .common import add_json, add_timeout, print_json, print_table

_CHOICES = {"mode": ("inference", "training"), "dtype": ("float32", "bfloat16", "float16", "float64", "amp")}
_LABEL_COLUMNS = ("model", "device", "mode", "dtype", "backend", "served_by", "accuracy")
_LEAST_SURVEY_SECONDS = 120


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add_list(name: str, summary: str) -> None:
        parser.add_argument(
            f"--{name}", action="extend", type=_split_commas, metavar=f"{name.upper()}[,...]", help=summary
        )

    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the file to append to")
    add_list("suite", "builtin (the default), pretrained, or module:function that returns (model, arguments)")
    add_list("model", "only these models of the suite")
    add_list("device", "default: each that a backend can use here")
    add_list("backend", f"default: each that is usable. Also fastest, {TUNE}, {DEFAULT}, {TORCH}, and NAME{FROZEN}")
    add_list("mode", "inference (the default) or training")
    add_list("dtype", "float32 (the default), bfloat16, float16, float64, or amp for bfloat16 autocast")
    add_list("versus", "also time these in the same run: a backend, or module:function(model, args, kwargs)")
    parser.add_argument("--warm", action="store_true", help="use the compile caches; by default each case starts cold")
    add_timeout(parser, 900, "each case")
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    sys.path.insert(0, os.getcwd())  # for module:function
    _check_arguments(arguments)
    machines, models = _survey(arguments)
    cases = _list_cases(arguments, machines, models)
    recorder = Recorder(arguments.output)
    rows = []
    with progress("bench", len(cases)) as begin_step:
        for number, case in enumerate(cases, 1):
            begin_step(case.label)
            measurement = _measure(case, arguments)
            recorder.append(case, machines[case.device], measurement)
            medians = {name: statistics.median(values) for name, values in measurement.metrics.items()}
            rows.append({**vars(case), **vars(measurement), "metrics": medians})
            if not sys.stderr.isatty():  # a log shows no progress line
                line = f"[{number}/{len(cases)}] {printable(case.label)}: {measurement.accuracy}"
                print(line, file=sys.stderr, flush=True)
    if arguments.json:
        print_json(rows)
    else:
        _print_results(rows, arguments.versus or ())
    return 0


def _check_arguments(arguments: argparse.Namespace) -> None:
    """Raise for an unknown mode, dtype or backend."""
    for kind, choices in _CHOICES.items():
        _check_known(kind, getattr(arguments, kind) or (), choices)
    versus_backends = [name for name in arguments.versus or () if ":" not in name]
    for name in (*(arguments.backend or ()), *versus_backends):
        backend = name.removesuffix(FROZEN)
        if name not in (TORCH, TUNE) and backend != DEFAULT:
            parse_backends(backend)


def _check_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise CompilehubError(unknown(kind, name, known))


def _survey(arguments: argparse.Namespace) -> tuple[dict[str, Any], list[tuple[str, str]]]:
    """A description of each device to measure on, and the suite and name of each model in the chosen suites."""
    from .._bench.measure import survey
    from .._bench.suites import model_names

    seconds = max(arguments.timeout, _LEAST_SURVEY_SECONDS)
    models = []
    with Child() as child:  # vendors' packages and the user's code may crash as they load
        machines = child.call(survey, arguments.device, seconds=seconds)
        for suite in arguments.suite or ["builtin"]:
            models += [(suite, name) for name in child.call(model_names, suite, seconds=seconds)]
    return machines, models


def _list_cases(arguments: argparse.Namespace, machines: dict[str, Any], models: list[tuple[str, str]]) -> list[Case]:
    """Each distinct combination of the chosen models, devices, modes, dtypes and backends."""
    if arguments.model:
        _check_known("model", arguments.model, {name for _, name in models})
        models = [(suite, name) for suite, name in models if name in arguments.model]
    modes = arguments.mode or ["inference"]
    dtypes = arguments.dtype or ["float32"]
    versus = tuple(arguments.versus or ())
    cases = []
    for (suite, model), device, mode, dtype in itertools.product(models, machines, modes, dtypes):
        for backend in arguments.backend or machines[device]["backends"]:
            cases.append(Case(suite, model, device, mode, dtype, backend, versus))
    return list(dict.fromkeys(cases))


def _measure(case: Case, arguments: argparse.Namespace) -> Measurement:
    from .._bench.measure import measure

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache, Child() as child:
        try:
            return child.call(measure, case, None if arguments.warm else cache, seconds=arguments.timeout)
        except ChildTimeout as timeout:
            return Measurement("timeout", str(timeout))
        except ChildFailure as failure:
            return Measurement("fail_to_run", str(failure))


def _print_results(rows: Sequence[dict[str, Any]], versus: Iterable[str]) -> None:
    metric_titles = {
        "speedup": "speed-up",
        **{f"speedup_over_{name}": f"over {name}" for name in versus},
        "compilation_latency": "compile s",
        "first_call_peak_mem": "peak GB",
    }
    label_titles = [label.replace("_", " ") for label in _LABEL_COLUMNS]
    table = []
    for row in rows:
        labels = [row[label] for label in _LABEL_COLUMNS]
        metrics = [_format_metric(row["metrics"].get(name)) for name in metric_titles]
        table.append([*labels, *metrics, row["reason"]])
    print_table([*label_titles, *metric_titles.values(), "reason"], table)


def _format_metric(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _split_commas(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]
