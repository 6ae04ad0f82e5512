"""Models as their users use them, under `tune(model)`: python tests/outside/zoo.py [tiny|pretrained|NAME ...]

Each row says who serves, the share of later calls at other sizes that a runtime answered, and the speed over eager's.
A tiny model is no match for eager, so the runtimes are named for it, and it is not timed. `make test-zoo` runs this.
"""

import functools
import os
import sys
import time
import warnings

os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

import torch
import transformers
from zoo_models import PRETRAINED, TINY

import compilehub
from compilehub._search import timing

BACKEND = os.environ.get("ZOO_BACKEND", "fastest")  # of the pretrained models
FIRST_CALLS = range(3)
LATER_CALLS = range(3, 9)
LEAST_SHARE_SERVED = 0.9


def counts(tuned):
    """The calls that runtimes have answered, and those that eager has."""
    graphs = compilehub.report(tuned).graphs
    served = sum(graph.calls for graph in graphs if graph.backend != "eager")
    return served, sum(graph.uncovered_calls for graph in graphs)


def speed_over_eager(use, tuned, model):
    def turn(each):
        timing.wait_for_idle_threads()
        start = time.perf_counter()
        for number in LATER_CALLS[:3]:
            use(each, number)
        return time.perf_counter() - start

    turns = {"tuned": functools.partial(turn, tuned), "eager": functools.partial(turn, model)}
    times = timing.time_in_turns(turns, range(5, 15), time.monotonic() + 15)
    return timing.slowdown(times["eager"], times["tuned"])


def visit(name):
    """Print a model's row. Returns whether a runtime serves it. A wrong result raises."""
    torch.manual_seed(0)
    start = time.monotonic()
    model, use = {**TINY, **PRETRAINED}[name]()
    tuned = compilehub.tune(model.eval(), backend=["openvino", "onnxruntime"] if name in TINY else BACKEND)
    for _ in range(2):  # a refusal shows the parts
        for number in FIRST_CALLS:
            use(tuned, number)
        compilehub.warmup(tuned)
    before = counts(tuned)
    for number in LATER_CALLS:
        torch.testing.assert_close(use(tuned, number), use(model, number), rtol=2e-3, atol=2e-3)
    served, uncovered = (now - earlier for now, earlier in zip(counts(tuned), before, strict=True))

    graphs = compilehub.report(tuned).graphs
    winners = ", ".join(dict.fromkeys(graph.backend for graph in graphs if graph.backend != "eager")) or "eager"
    parts = [graph for graph in graphs if graph.backend != "eager" and "(" in graph.frame]
    cells = [name, winners + (f", {len(parts)} part(s)" if parts else ""), f"{served / max(served + uncovered, 1):.0%}"]
    cells.append(f"{speed_over_eager(use, tuned, model):.2f}" if name in PRETRAINED else "")
    print(f"| {' | '.join(cells)} | {time.monotonic() - start:.0f} s |", flush=True)
    if not served or uncovered or os.environ.get("ZOO_REPORTS"):
        print(compilehub.report(tuned), file=sys.stderr, flush=True)
    return served > 0


def main():
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    groups = {"tiny": TINY, "pretrained": PRETRAINED}
    names = [name for word in sys.argv[1:] or groups for name in groups.get(word, [word])]
    with torch.no_grad():
        served = sum(map(visit, names))
    print(f"{served} of {len(names)} are served by a runtime")
    return 0 if served >= LEAST_SHARE_SERVED * len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
