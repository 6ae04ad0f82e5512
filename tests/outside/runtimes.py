"""OpenVINO or ONNX Runtime on many calls, each first on ordinary values and then on extreme ones.

Usage: runtimes.py BACKEND steps|opinfo|programs [EVERY [FIRST]]. It exits 1 if any result is wrong, or few calls
were answered.
"""

import argparse
import functools
import itertools
import logging
import os
import sys
import warnings
from collections import Counter

os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1")

import torch
from torch.utils._pytree import tree_map_only

import compilehub
from compilehub._conformance import opinfo
from compilehub._fuzz.generate import FAMILIES, INTEGRAL_DTYPES, ProgramGenerator, StepSpec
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


def opinfo_calls(every, first):
    """The largest sample of each of torch's operators, as (name, function, args, kwargs)."""
    for name in opinfo.names()[first::every]:
        info = opinfo.operators()[name]
        if torch.float32 not in info.supported_dtypes("cpu"):
            continue
        samples = itertools.islice(info.sample_inputs("cpu", torch.float32), 50)
        sample = max(samples, key=count_elements, default=None)
        if sample is not None:
            yield name, as_function(info.op), (sample.input, *sample.args), sample.kwargs


def count_elements(sample):
    return sample.input.numel() if torch.is_tensor(sample.input) else 0


def as_function(operator):
    return lambda *args, **kwargs: operator(*args, **kwargs)


def program_calls(kind, every, first):
    """Each of the generator's steps alone, or else random programs, as (name, function, args, kwargs)."""
    generator = ProgramGenerator(None, [torch.float32, *INTEGRAL_DTYPES])
    if kind == "steps":
        templates = [template for family in FAMILIES.values() for template in family["steps"]]
        spec_lists = ([StepSpec(template, first, operand_age=None)] for template in templates[first::every])
    else:
        spec_lists = (generator.random_specs(seed, 6) for seed in range(first, 2000, every))
    for specs in spec_lists:
        program = generator.program(specs)
        if program:
            yield program, program, program.inputs, {}


def with_values(label, x):
    """A tensor like `x` with the values that `label` names, where it names any for that dtype."""
    if x.is_floating_point() and label in FLOATS:
        values = FLOATS[label](x)
    elif x.dtype == torch.int64 and label in INTEGERS:
        values = INTEGERS[label](x)
    else:
        return x
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype).copy_(values)


def outcome(backend, function, args, kwargs):
    """The word "served", or else what kept the backend from serving rightly, with the details."""
    torch.compiler.reset()
    compiled = compilehub.compile(function, backend=backend, dynamic=False, verify=False)
    for label in ["given", *FLOATS]:
        try:
            change = functools.partial(with_values, label)
            arguments = observation.fixed_arguments(*tree_map_only(torch.Tensor, change, (args, kwargs)))
            want = observation.observe(function, function, arguments, False)
        except Exception:
            continue
        got = observation.observe(compiled, function, arguments, False)
        graphs = compilehub.report(compiled).graphs
        if not graphs or any(graph.backend != backend for graph in graphs):
            attempts = [attempt for graph in graphs for attempt in graph.attempts if attempt.backend == backend]
            failures = [attempt.reason for attempt in attempts if attempt.outcome == "failed"]
            return ("fell back", f"{label}: {failures[0]}") if failures else ("left to eager", "")
        difference = observation.difference(got, want, function, arguments, False)
        if difference:
            return "wrong", f"{label}: {difference}"
    return ("served", "") if all(graph.calls for graph in graphs) else ("declined", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend")
    parser.add_argument("kind", choices=["steps", "opinfo", "programs"])
    parser.add_argument("every", type=int, nargs="?", default=1)
    parser.add_argument("first", type=int, nargs="?", default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    torch.manual_seed(0)
    if options.kind == "opinfo":
        calls = opinfo_calls(options.every, options.first)
    else:
        calls = program_calls(options.kind, options.every, options.first)

    counts = Counter()
    for name, function, args, kwargs in calls:
        try:
            result, detail = outcome(options.backend, function, args, kwargs)
        except Exception:
            result, detail = "raised", ""
        counts[result] += 1
        if result != "served":
            print(f"{result}: {detail}\n{name if detail else getattr(name, 'operators', name)}", flush=True)
    print(options.backend, options.kind, dict(counts))
    return 1 if counts["wrong"] or counts["served"] <= counts["raised"] else 0


if __name__ == "__main__":
    sys.exit(main())
