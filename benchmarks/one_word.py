"""`tune(model)` on MiniLM, as a service would use it: python benchmarks/one_word.py [BACKEND]

Two processes serve single sentences in turn, the first on an empty cache of builds.
"""

import os
import subprocess
import sys
import tempfile
import time

import torch
from tune import MINILM, resident_megabytes, sentences

import compilehub

PAUSE_SECONDS = 0.05  # between two requests
CALLS_AFTERWARDS = 100


def serve(backend: str) -> None:
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    calls = [tokenizer(text, return_tensors="pt") for text in sentences(CALLS_AFTERWARDS)]
    model = AutoModel.from_pretrained(MINILM).eval()
    weight_megabytes = sum(weight.nbytes for weight in model.parameters()) / 1e6
    for call in calls:
        model(**call)
    for weight in model.parameters():  # so that all of the checkpoint counts as the plain model's
        weight.sum()
    before = resident_megabytes()

    start = time.perf_counter()
    tuned = compilehub.tune(model, backend=backend)
    times = []

    def answer() -> None:
        time.sleep(PAUSE_SECONDS)
        begun = time.perf_counter()
        tuned(**calls[len(times) % len(calls)])
        times.append(time.perf_counter() - begun)

    def is_served() -> bool:
        return any(graph.calls for graph in compilehub.report(tuned).graphs)

    while not is_served():
        answer()
    seconds = time.perf_counter() - start
    for _ in calls:
        answer()
    copies = (resident_megabytes() - before) / weight_megabytes
    winner = compilehub.report(tuned).graphs[0].backend
    print(f"{winner} serves after {seconds:.1f} s; the slowest of {len(times)} calls took {max(times):.2f} s;", end=" ")
    print(f"the process holds {copies:.2f} more copies of the weights", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        with torch.no_grad():
            serve(sys.argv[2])
    else:
        with tempfile.TemporaryDirectory() as cache:
            for _ in range(2):
                command = [sys.executable, __file__, "--serve", *(sys.argv[1:] or ["fastest"])]
                subprocess.run(command, env={**os.environ, "COMPILEHUB_CACHE_DIR": cache}, check=True)
