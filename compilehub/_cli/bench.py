"""`compilehub bench`."""

import argparse
import itertools
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from .._bench.records import DEFAULT, FROZEN, TORCH, TUNE, Case, Measurement, Recorder
from .._catalog.selection import parse_backends
from .._errors import CompilehubError, printable, unknown
from .._util.child import Child, ChildFailure, ChildTimeout
from .._util.progress import progress
from .common import add_json, add_timeout, print_json, print_table

_CHOICES = {"mode": ("inference", "training"), "dtype": ("float32", "bfloat16", "float16", "float64", "amp")}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add_list(name: str, summary: str) -> None:
        parser.add_argument(f"--{name}", action="extend", type=_split, metavar=f"{name.upper()}[,...]", help=summary)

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
    cases, machines = _plan(arguments)
    recorder, rows = Recorder(arguments.output), []
    with progress("bench", len(cases)) as begin:
        for number, case in enumerate(cases, 1):
            begin(case.label)
            recorder.append(case, machines[case.device], measurement := _measure(case, arguments))
            figures = {name: statistics.median(values) for name, values in measurement.metrics.items()}
            rows.append({**vars(case), **vars(measurement), "metrics": figures})
            if not sys.stderr.isatty():
                print(
                    f"[{number}/{len(cases)}] {printable(case.label)}: {measurement.accuracy}",
                    file=sys.stderr,
                    flush=True,
                )
    if arguments.json:
        print_json(rows)
        return 0
    labels = ("model", "device", "mode", "dtype", "backend", "served_by", "accuracy")
    columns = {"speedup": "speed-up", **{f"speedup_over_{name}": f"over {name}" for name in arguments.versus or ()}}
    columns |= {"compilation_latency": "compile s", "first_call_peak_mem": "peak GB"}
    print_table(
        (*(label.replace("_", " ") for label in labels), *columns.values(), "reason"),
        (
            [*map(row.get, labels), *(_figure(row["metrics"].get(name)) for name in columns), row["reason"]]
            for row in rows
        ),
    )
    return 0


def _plan(arguments: argparse.Namespace) -> tuple[list[Case], dict[str, Any]]:
    for kind, choices in _CHOICES.items():
        for value in set(getattr(arguments, kind) or ()) - set(choices):
            raise CompilehubError(unknown(kind, value, choices))
    versus = tuple(arguments.versus or ())
    for name in (*(arguments.backend or ()), *(name for name in versus if ":" not in name)):
        if name not in (TORCH, TUNE) and name.removesuffix(FROZEN) != DEFAULT:
            parse_backends(name.removesuffix(FROZEN))

    from .._bench.measure import survey
    from .._bench.suites import model_names

    with Child() as child:  # vendors' packages and the user's code may crash as they load
        seconds = max(arguments.timeout, 120)
        machines = child.call(survey, arguments.device, seconds=seconds)
        suites = arguments.suite or ["builtin"]
        models = [(suite, model) for suite in suites for model in child.call(model_names, suite, seconds=seconds)]
    for model in set(arguments.model or ()) - (known := {model for _, model in models}):
        raise CompilehubError(unknown("model", model, known))
    combinations = itertools.product(models, machines, arguments.mode or ["inference"], arguments.dtype or ["float32"])
    cases = [
        Case(suite, model, device, mode, dtype, backend, versus)
        for (suite, model), device, mode, dtype in combinations
        for backend in arguments.backend or machines[device]["backends"]
        if model in (arguments.model or known)
    ]
    return list(dict.fromkeys(cases)), machines


def _measure(case: Case, arguments: argparse.Namespace) -> Measurement:
    from .._bench.measure import measure

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache, Child() as child:
        try:
            return child.call(measure, case, None if arguments.warm else cache, seconds=arguments.timeout)
        except ChildFailure as failure:
            return Measurement("timeout" if isinstance(failure, ChildTimeout) else "fail_to_run", str(failure))


def _split(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
