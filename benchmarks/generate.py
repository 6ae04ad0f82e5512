"""Generation under `tune`, beside its rivals: python benchmarks/generate.py MODEL [BACKEND] [OPTIMUM_PYTHON]

OPTIMUM_PYTHON is that of an environment with optimum-intel. Each rival has a process of its own, and they take turns.
Set RIVALS to choose among eager, torch.compile and optimum.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", NNCF_CI="1")

import psutil
import torch
import transformers

PROMPT_LENGTHS = (32, 900)
NEW_TOKENS = 24
ROUNDS = 5


class Clock(transformers.generation.BaseStreamer):
    """The times at which `generate` was given its prompt, and had each token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, value: Any) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        """Nothing is left to do."""


def generate(model: Any, length: int, count: int = NEW_TOKENS, **keywords: Any) -> Any:
    ids = torch.randint(100, 9000, (1, length), generator=torch.Generator().manual_seed(0))
    limits = {"min_new_tokens": count, "max_new_tokens": count, "do_sample": False, "pad_token_id": 0}
    return model.generate(ids, attention_mask=torch.ones_like(ids), **limits, **keywords)


def set_up(way: str, name: str) -> Callable[..., Any]:
    """A function like `generate` without its first argument. This prints the seconds and the memory that it took."""
    start = time.perf_counter()
    keywords, copies = {}, float("nan")
    if way == "optimum":
        from optimum.intel import OVModelForCausalLM

        exact = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}
        threads = {"INFERENCE_NUM_THREADS": torch.get_num_threads(), "ENABLE_HYPER_THREADING": True}
        model = OVModelForCausalLM.from_pretrained(name, export=True, ov_config=exact | threads)
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    if way == "torch.compile":
        model.forward = torch.compile(model.forward, dynamic=True)
        keywords = {"cache_implementation": "static"}
    if way.startswith("tune:"):
        from tune import resident_megabytes

        import compilehub

        generate(model, 16, 3)
        before = resident_megabytes()
        start = time.perf_counter()
        model = compilehub.tune(model, lambda each: generate(each, 16, 3), backend=way.partition(":")[2], strict=True)
        generate(model, 16, 3)
        copies = (resident_megabytes() - before) * 1e6 / sum(weight.nbytes for weight in model.parameters())
    generate(model, 16, 3, **keywords)
    print("ready", time.perf_counter() - start, copies, flush=True)
    return lambda *args, **more: generate(model, *args, **keywords, **more)


def serve(way: str, name: str) -> None:
    """Answer each prompt's length with the seconds of the prompt and of a token, and with the tokens."""
    run = set_up(way, name)
    for line in sys.stdin:
        clock = Clock()
        tokens = run(int(line), streamer=clock)[0, -NEW_TOKENS:].tolist()
        prompt, *steps = (later - earlier for earlier, later in zip(clock.times, clock.times[1:], strict=False))
        print("ready", prompt, statistics.fmean(steps), hash(tuple(tokens)), flush=True)


def answer_of(worker: "psutil.Popen") -> list[float]:
    line = next(line for line in worker.stdout if line.startswith("ready "))
    return list(map(float, line.split()[1:]))


def reading_seconds(name: str) -> float:
    """The time to read as many bytes as the weights have, which no float32 build can beat."""
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.from_pretrained(name))
    numbers = torch.ones(sum(weight.numel() for weight in model.parameters()))
    times = []
    for _ in range(9):
        start = time.perf_counter()
        numbers.sum()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(name: str, backend: str = "openvino", optimum_python: str | None = None) -> None:
    rivals = os.environ.get("RIVALS", "eager torch.compile optimum").split()
    workers = {}
    for way in [f"tune:{backend}", *(each for each in rivals if each != "optimum" or optimum_python)]:
        python = optimum_python if way == "optimum" else sys.executable
        workers[way] = psutil.Popen(
            [python, __file__, "--serve", way, name], stdin=-1, stdout=subprocess.PIPE, text=True
        )
        seconds, copies = answer_of(workers[way])
        print(
            f"{way}: {seconds:.0f} s to set up" + (f", {copies:.2f} more copies of the weights" if copies > 0 else "")
        )

    def turn(worker: "psutil.Popen", length: int) -> list[float]:
        print(length, file=worker.stdin, flush=True)
        return answer_of(worker)

    print(f"reading the weights once: {reading_seconds(name) * 1e3:.1f} ms")
    for length in PROMPT_LENGTHS:
        _, *rounds = ([turn(worker, length) for worker in workers.values()] for _ in range(ROUNDS + 1))
        for number, way in enumerate(workers):
            cells = []
            for index, label in enumerate(("the prompt", "a token")):
                own = statistics.median(each[number][index] for each in rounds)
                ratio = statistics.median(each[number][index] / each[0][index] for each in rounds)
                cells.append(f"{label} {own * 1e3:.1f} ms ({ratio:.2f})")
            is_same = rounds[0][number][2] == rounds[0][0][2]
            print(f"after {length}, {way}: {', '.join(cells)}, {'the same' if is_same else 'other'} tokens", flush=True)
    for worker in workers.values():
        worker.communicate()


if __name__ == "__main__":
    with torch.no_grad():
        serve(*sys.argv[2:]) if sys.argv[1] == "--serve" else compare(*sys.argv[1:])
