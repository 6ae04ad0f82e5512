"""The figures of `tune` that `compilehub bench` does not give: python benchmarks/tune.py PART [MODEL]

In brackets is each one's time over the first's.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

import psutil
import torch
from timed import compare
from torch import nn

import compilehub
from compilehub._bench.suites import workloads
from compilehub._util.memory import release_memory

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def sentences(count: int) -> list[str]:
    """Real text of varied length: the paragraphs of Python's own reference."""
    from pydoc_data.topics import topics

    found = [" ".join(part.split()) for text in topics.values() for part in text.split("\n\n") if part[:1].isupper()]
    return [text for text in dict.fromkeys(found) if 30 < len(text) < 400][:count]


def megabytes() -> float:
    release_memory()
    return psutil.Process().memory_info().rss / 1e6


def mlp() -> None:
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 8)).eval()
    tuned, compiled = compilehub.tune(model, [(x := torch.randn(1, 64),)]), torch.compile(model)
    compare("mlp", {"tune": lambda: tuned(x), "eager": lambda: model(x), "torch.compile": lambda: compiled(x)}, 41)
    print(compilehub.report(tuned))


def encode() -> None:
    from sentence_transformers import SentenceTransformer

    texts, model, rival = sentences(48), SentenceTransformer(MINILM).eval(), SentenceTransformer(MINILM).eval()
    tuned = compilehub.tune(model, lambda m: [m.encode(text) for text in texts[:8]])
    rival[0].auto_model.compile(dynamic=True)
    models = {"tune": tuned, "eager": model, "torch.compile": rival}
    compare("40 single sentences", {k: lambda m=m: [m.encode(text) for text in texts[8:]] for k, m in models.items()})
    print(compilehub.report(tuned))

    with tempfile.TemporaryDirectory() as folder:
        compilehub.save(tuned, f"{folder}/saved")
        features = {k: v.tolist() if torch.is_tensor(v) else v for k, v in model.preprocess(texts[:1]).items()}
        call = f"{{k: torch.tensor(v) if isinstance(v, list) else v for k, v in {features!r}.items()}}"
        starts = {
            "load": f"import torch, compilehub; compilehub.load('{folder}/saved')({call})",
            "import": "import torch",
        }
        times: dict[str, list[float]] = {name: [] for name in starts}
        for name, code in [*starts.items()] * 7:
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", f"{code}; import os; os._exit(0)"], check=True)
            times[name].append(time.perf_counter() - start)
    first, bare = map(statistics.median, times.values())
    print(f"a new process's first result: {first:.2f} s, {first / bare:.2f} times `import torch`")


def generate(name: str = "distilbert/distilgpt2", backend: str = "fastest") -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    tokens = AutoTokenizer.from_pretrained(name)(" ".join(sentences(40)), return_tensors="pt").input_ids

    def write(writer: Any, length: int, count: int = 32, **keywords: Any) -> Any:
        keywords |= {"max_new_tokens": count, "min_new_tokens": count, "do_sample": False, "pad_token_id": 0}
        return writer.generate(tokens[:, :length], attention_mask=torch.ones(1, length).long(), **keywords)

    write(model, 32)
    before, start = megabytes(), time.monotonic()
    tuned = compilehub.tune(model, lambda m: write(m, 16, 8), backend=backend)
    weights = sum(weight.nbytes for weight in model.parameters()) / 1e6
    print(
        f"tune took {time.monotonic() - start:.0f} s, and {(megabytes() - before) / weights:.2f} copies of the weights"
    )
    source = torch.ones(int(weights * 250_000))
    for length in (32, 512):
        calls = {"tune": lambda n=length: write(tuned, n), "eager": lambda n=length: write(model, n)}
        calls["reading the weights 32 times"] = lambda: [source.sum() for _ in range(32)]
        compare(f"32 tokens after {length}, the same: {torch.equal(calls['tune'](), calls['eager']())}", calls, 5)
    print(compilehub.report(tuned))


def budget(name: str) -> None:
    """At a cosine distance of 0.01, or 2% of changed answers. Half of the inputs are never shown to `tune`."""
    from transformers import AutoTokenizer

    model, example = workloads("pretrained")[name]()
    if "input_ids" in example:
        tokenizer, length = AutoTokenizer.from_pretrained(model.name_or_path), example["input_ids"].shape[1]
        ids = tokenizer(" ".join(sentences(400)), return_tensors="pt").input_ids[0, : 64 * length].view(64, 1, length)
        calls = [{**example, "input_ids": each} for each in ids]
    else:
        calls = [{"pixel_values": each} for each in pictures(64)]

    def metric(got: Any, want: Any) -> float:
        if "logits" in want:
            return float((got.logits.argmax(-1) != want.logits.argmax(-1)).float().mean())
        return float(1 - torch.cosine_similarity(got[0].mean(1), want[0].mean(1)).mean())

    tuned = compilehub.tune(model.eval(), calls[::2], tolerance=0.01 if name == "minilm" else 0.02, metric=metric)
    print(compilehub.report(tuned))
    plot(name, compilehub.report(tuned).graphs[0].attempts)
    print(f"error on unseen inputs: {statistics.fmean(metric(tuned(**c), model(**c)) for c in calls[1::2]):.4f}")
    models = {"budget": tuned, "float32": compilehub.tune(model, calls[:1]), "torch.compile": torch.compile(model)}
    compare(name, {key: lambda m=m: m(**calls[1]) for key, m in models.items()})


def plot(name: str, attempts: list[compilehub.Attempt]) -> None:
    """Write NAME.png, with the speed and the error of each candidate that was timed."""
    from matplotlib import pyplot

    eager = next(attempt.seconds for attempt in attempts if attempt.backend == "eager")
    figure, axes = pyplot.subplots(figsize=(7.5, 4), layout="constrained")
    for attempt in (attempt for attempt in attempts if attempt.seconds):
        variant = attempt.reason.split("'")[1] if attempt.precision else "float32"
        marker = {"openvino": "o", "onnxruntime": "^", "inductor": "x"}.get(attempt.backend, "s")
        label = f"{attempt.backend} {variant}"
        axes.scatter(attempt.metric_value or 0, eager / attempt.seconds, marker=marker, label=label)
    axes.set(title=name, xlabel="error under the metric", ylabel="speed over eager's (higher is better)", ylim=0)
    figure.legend(loc="outside right upper", fontsize="small")
    figure.savefig(f"{name}.png", dpi=90)


def pictures(count: int) -> list[torch.Tensor]:
    """Crops of the two photographs that come with scikit-learn."""
    from sklearn.datasets import load_sample_images

    photos = [torch.tensor(image).permute(2, 0, 1)[None] / 127.5 - 1 for image in load_sample_images().images]
    corners = torch.randint(100, (count, 2), generator=torch.Generator().manual_seed(0)).tolist()
    crops = [photos[i // 2 % 2][..., y : y + 320, 3 * x : 3 * x + 320] for i, (y, x) in enumerate(corners)]
    return [nn.functional.interpolate(crop, 224, mode="bilinear").contiguous() for crop in crops]


if __name__ == "__main__":
    with torch.no_grad():
        {"mlp": mlp, "encode": encode, "generate": generate, "budget": budget}[sys.argv[1]](*sys.argv[2:])
