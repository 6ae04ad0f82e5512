"""OpenVINO or ONNX Runtime on many calls, each first on ordinary values and then on extreme ones.

Usage: runtimes.py BACKEND steps|opinfo|programs [EVERY [FIRST]]. It exits 1 if any result is wrong, or few calls
were answered.
"""

import contextlib
import itertools
import logging
import os
import sys
import warnings
from collections import Counter

os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1")

import torch

import compilehub
from compilehub._conformance import opinfo
from compilehub._fuzz.generate import FAMILIES, WHOLE_TYPES, Generator, Wish
from compilehub._verify import observation


def sprinkled(value):
    return lambda x: x.masked_fill(torch.rand(x.shape) < 0.3, value)


FLOATS = {
    "fresh": lambda x: torch.randn(x.shape),
    "tens": lambda x: x * 30,
    "large": lambda x: x * 1e4,
    "huge": lambda x: x * 1e20,
    "small": lambda x: x * 1e-4,
    "tiny": lambda x: x * 1e-15,
    "whole": torch.round,
    "tied": torch.sign,
    "zero": torch.zeros_like,
    "negative": lambda x: -20 - x.abs(),
    "inf": sprinkled(torch.inf),
    "-inf": sprinkled(-torch.inf),
    "nan": sprinkled(torch.nan),
}
INTEGERS = {
    "large": lambda x: x * 30_011,
    "huge": lambda x: x * (1 << 33),
    "zero": torch.zeros_like,
    "negative": torch.neg,
}


def calls_of(kind, every, first):
    generator = Generator(None, [torch.float32, *WHOLE_TYPES])
    if kind == "opinfo":
        for name in opinfo.names()[first::every]:
            if torch.float32 in (info := opinfo._operators()[name]).supported_dtypes("cpu"):
                samples = list(itertools.islice(info.sample_inputs("cpu", torch.float32), 50))
                for sample in sorted(samples, key=lambda s: -getattr(s.input, "numel", int)())[:1]:
                    yield (
                        name,
                        lambda *args, op=info.op, **kwargs: op(*args, **kwargs),
                        (sample.input, *sample.args),
                        sample.kwargs,
                    )
    elif kind == "steps":
        for step in [step for family in FAMILIES.values() for step in family["steps"]][first::every]:
            if program := generator.program([Wish(step, first, back=None)]):
                yield program, program, program.inputs, {}
    else:
        for seed in range(first, 2000, every):
            if program := generator.program(generator.wishes(seed, 6)):
                yield program, program, program.inputs, {}


def outcome(backend, function, args, kwargs):
    """ "served", or else what kept the backend from serving rightly, with the details."""
    torch.compiler.reset()
    compiled = compilehub.compile(function, backend=backend, dynamic=False, verify=False)
    for label in ["given", *FLOATS]:

        def changed(x, label=label):
            change = (FLOATS if x.is_floating_point() else INTEGERS if x.dtype == torch.int64 else {}).get(label)
            return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype).copy_(change(x)) if change else x

        try:
            values = torch.utils._pytree.tree_map_only(torch.Tensor, changed, (args, kwargs))
            arguments = observation.fixed_arguments(*values)
            want = observation.observe(function, function, arguments, False)
        except Exception:
            continue
        got = observation.observe(compiled, function, arguments, False)
        graphs = compilehub.report(compiled).graphs
        if not graphs or any(graph.backend != backend for graph in graphs):
            attempts = [attempt for graph in graphs for attempt in graph.attempts if attempt.backend == backend]
            failures = [attempt.reason for attempt in attempts if attempt.outcome == "failed"]
            return ("fell back", f"{label}: {failures[0]}") if failures else ("left to eager", "")
        if problem := observation.difference(got, want, function, arguments, False):
            return "wrong", f"{label}: {problem}"
    return ("served", "") if all(graph.calls for graph in graphs) else ("declined", "")


if __name__ == "__main__":
    warnings.simplefilter("ignore"), logging.disable(logging.ERROR), torch.manual_seed(0)
    backend, kind, every, first = [*sys.argv[1:], *("1", "0")[len(sys.argv) - 3 :]]
    counts = Counter()
    for name, *call in calls_of(kind, int(every), int(first)):
        result, detail = "raised", ""
        with contextlib.suppress(Exception):
            result, detail = outcome(backend, *call)
        counts[result] += 1
        if result != "served":
            print(f"{result}: {detail}\n{name}" if detail or kind == "opinfo" else result, flush=True)
    print(backend, kind, dict(counts))
    sys.exit(counts["wrong"] > 0 or counts["served"] <= counts["raised"])
