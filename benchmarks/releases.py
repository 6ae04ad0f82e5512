"""This checkout against another: python benchmarks/releases.py OTHER_PYTHONPATH WAY:BACKEND MODEL...

WAY is "tune", "compile" or "frozen". Each release runs in a process of its own with empty caches. They take turns.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 41
TURN_SECONDS = 0.1


def serve(way: str, name: str) -> None:
    """Set the model up, and then answer each line of input with the seconds of a call."""
    import torch

    import compilehub
    from compilehub._bench.suites import workloads

    how, _, backend = way.partition(":")
    torch.set_grad_enabled(False)
    model, given = {**workloads("builtin"), **workloads("pretrained")}[name]()
    args, kwargs = ((), given) if isinstance(given, dict) else ((given,), {})
    model.eval()(*args, **kwargs)
    start = time.perf_counter()
    if how == "tune":
        fast = compilehub.tune(model, [kwargs or args], backend=backend or "fastest")
    else:
        fast = compilehub.compile(model, backend=backend or None, frozen=how == "frozen")
    fast(*args, **kwargs)
    print(time.perf_counter() - start, compilehub.report(fast).graphs[0].backend, flush=True)
    for _ in sys.stdin:
        fast(*args, **kwargs)
        count, start = 0, time.perf_counter()
        while time.perf_counter() < start + TURN_SECONDS:
            fast(*args, **kwargs)
            count += 1
        print((time.perf_counter() - start) / count, flush=True)


def compare(other: str, way: str, name: str, caches: Path) -> None:
    workers, setups = [], []
    for number, path in enumerate([os.environ.get("PYTHONPATH", ""), other]):
        folders = dict.fromkeys(("COMPILEHUB_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"), str(caches / str(number)))
        command = [sys.executable, __file__, "--serve", way, name]
        environment = {**os.environ, **folders, "PYTHONPATH": path}
        workers.append(subprocess.Popen(command, stdin=-1, stdout=-1, text=True, env=environment))
        setups.append(workers[-1].stdout.readline().split())

    def turn(worker: subprocess.Popen[str]) -> float:
        time.sleep(0.02)  # the other's threads stop spinning
        print(file=worker.stdin, flush=True)
        return float(worker.stdout.readline())

    rounds = [list(map(turn, workers)) for _ in range(ROUNDS)]
    for worker in workers:
        worker.communicate()
    ours = statistics.median(ours for ours, _ in rounds)
    ratio = statistics.median(ours / theirs for ours, theirs in rounds)
    (setup, backend), (their_setup, their_backend) = setups
    print(
        f"{name}, {way}: a call takes {ours * 1e3:.4g} ms on {backend}, {ratio:.3f} of its time on {their_backend};",
        end=" ",
    )
    print(f"the first takes {float(setup):.1f} s, {float(setup) / float(their_setup):.2f} of its time", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve(*sys.argv[2:])
    else:
        for model_name in sys.argv[3:]:
            with tempfile.TemporaryDirectory() as folder:
                compare(sys.argv[1], sys.argv[2], model_name, Path(folder))
