"""An outside compiler through compile, tune, save and load, on real models: python tests/outside/compilers.py NAME"""

import statistics
import sys
import tempfile
import time
import warnings

import torch

import compilehub
from compilehub._bench.suites import workloads


def seconds_of(module, inputs):
    start = time.perf_counter()
    module(**inputs)
    return time.perf_counter() - start


def check(backend, name):
    model, inputs = workloads("pretrained")[name]()
    want = model.eval()(**inputs)[0]
    compiled = compilehub.compile(model, backend=backend, strict=True, dynamic=False)
    tuned = compilehub.tune(model, [inputs], backend=backend, strict=True, verify=True)
    with tempfile.TemporaryDirectory() as folder:
        compilehub.save(tuned, f"{folder}/saved")
        loaded = compilehub.load(f"{folder}/saved", model, strict=True)
    for way, module in {"compile": compiled, "tune": tuned, "load": loaded}.items():
        torch.testing.assert_close(module(**inputs)[0], want, rtol=1e-3, atol=1e-3)
        (graph,) = compilehub.report(module).graphs
        assert graph.backend == backend and graph.calls, compilehub.report(module)
        print(f"{backend}, {name}, {way}: {graph.attempts[-1].reason}", flush=True)
    speed = statistics.median(seconds_of(model, inputs) / seconds_of(tuned, inputs) for _ in range(5))
    print(f"{backend}, {name}: tuned, it has {speed:.2f} times eager's speed", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("error", compilehub.FallbackWarning)
    with torch.no_grad():
        for name in sys.argv[2:] or ("minilm", "resnet50"):
            check(sys.argv[1], name)
