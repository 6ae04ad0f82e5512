"""The figures of `tune` that `compilehub bench` does not give: python benchmarks/tune.py PART [MODEL]

In brackets is each one's time over the first's.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from typing import Any

import psutil
import torch
from timed import compare
from torch import nn

import compilehub
from compilehub._bench.suites import workloads
from compilehub._util.memory import release_memory
from compilehub.metrics import kl_divergence

DISTILGPT2 = "distilbert/distilgpt2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def sentences(count: int) -> list[str]:
    """Real text of varied length: the paragraphs of Python's own reference."""
    from pydoc_data.topics import topics

    paragraphs = []
    for topic in topics.values():
        paragraphs += [" ".join(part.split()) for part in topic.split("\n\n") if part[:1].isupper()]
    return [text for text in dict.fromkeys(paragraphs) if 30 < len(text) < 400][:count]


def pictures(count: int) -> list[torch.Tensor]:
    """Crops of the two photographs that come with scikit-learn."""
    from sklearn.datasets import load_sample_images

    photos = [torch.tensor(image).permute(2, 0, 1)[None] / 127.5 - 1 for image in load_sample_images().images]
    corners = torch.randint(100, (count, 2), generator=torch.Generator().manual_seed(0)).tolist()
    crops = []
    for index, (top, left) in enumerate(corners):
        photo = photos[index // 2 % 2]  # in pairs, so that the even and the odd crops both show each photograph
        crop = photo[..., top : top + 320, 3 * left : 3 * left + 320]
        crops.append(nn.functional.interpolate(crop, 224, mode="bilinear").contiguous())
    return crops


def resident_megabytes() -> float:
    release_memory()
    return psutil.Process().memory_info().rss / 1e6


def mlp() -> None:
    """Time a tiny MLP, whose call is mostly overhead."""
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 8)).eval()
    x = torch.randn(1, 64)
    tuned = compilehub.tune(model, [(x,)])
    compiled = torch.compile(model)
    calls = {"tune": lambda: tuned(x), "eager": lambda: model(x), "torch.compile": lambda: compiled(x)}
    compare("mlp", calls, rounds=41)
    print(compilehub.report(tuned))


def encode() -> None:
    """Time MiniLM on single sentences of varied length, and then a new process that loads it."""
    from sentence_transformers import SentenceTransformer

    def encode_each(texts: list[str], encoder: SentenceTransformer) -> list[Any]:
        return [encoder.encode(text) for text in texts]

    texts = sentences(48)
    model = SentenceTransformer(MINILM).eval()
    tuned = compilehub.tune(model, partial(encode_each, texts[:8]))
    compiled = SentenceTransformer(MINILM).eval()
    compiled[0].auto_model.compile(dynamic=True)
    models = {"tune": tuned, "eager": model, "torch.compile": compiled}
    compare("40 single sentences", {name: partial(encode_each, texts[8:], each) for name, each in models.items()})
    print(compilehub.report(tuned))
    time_cold_start(tuned, model.preprocess(texts[:1]))


def time_cold_start(tuned: nn.Module, features: dict[str, Any]) -> None:
    """Print how long a new process takes to load the saved model and get its first result."""
    as_lists = {key: value.tolist() if torch.is_tensor(value) else value for key, value in features.items()}
    features_code = f"{{k: torch.tensor(v) if isinstance(v, list) else v for k, v in {as_lists!r}.items()}}"
    load_times = []
    import_times = []
    with tempfile.TemporaryDirectory() as folder:
        compilehub.save(tuned, f"{folder}/saved")
        load_code = f"import torch, compilehub; compilehub.load('{folder}/saved')({features_code})"
        for _ in range(7):
            load_times.append(process_seconds(load_code))
            import_times.append(process_seconds("import torch"))
    seconds = statistics.median(load_times)
    ratio = seconds / statistics.median(import_times)
    print(f"a new process's first result: {seconds:.2f} s, {ratio:.2f} times `import torch`")


def process_seconds(code: str) -> float:
    """The time that a new Python process takes to run `code`, without its shutdown."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", f"{code}; import os; os._exit(0)"], check=True)
    return time.perf_counter() - start


def budget(name: str) -> None:
    """Tune within a cosine distance of 0.01, or 2% of changed answers. `tune` never sees half of the inputs."""
    model, example = workloads("pretrained")[name]()
    inputs = realistic_inputs(model, example, count=64)
    seen = inputs[::2]
    unseen = inputs[1::2]
    tolerance = 0.01 if name == "minilm" else 0.02
    tuned = compilehub.tune(model.eval(), seen, tolerance=tolerance, metric=output_error)
    print(compilehub.report(tuned))
    plot(name, compilehub.report(tuned).graphs[-1].attempts)
    errors = [output_error(tuned(**kwargs), model(**kwargs)) for kwargs in unseen]
    print(f"error on unseen inputs: {statistics.fmean(errors):.4f}")
    models = {"budget": tuned, "float32": compilehub.tune(model, seen[:1]), "torch.compile": torch.compile(model)}
    compare(name, {label: partial(each, **unseen[0]) for label, each in models.items()})


def realistic_inputs(model: Any, example: dict[str, torch.Tensor], count: int) -> list[dict[str, torch.Tensor]]:
    """Keyword arguments shaped like `example`, with real text or photographs."""
    from transformers import AutoTokenizer

    if "input_ids" not in example:
        return [{"pixel_values": picture} for picture in pictures(count)]
    tokenizer = AutoTokenizer.from_pretrained(model.name_or_path)
    tokens = tokenizer(" ".join(sentences(400)), return_tensors="pt").input_ids[0]
    length = example["input_ids"].shape[1]
    batches = tokens[: count * length].view(count, 1, length)
    return [{**example, "input_ids": batch} for batch in batches]


def output_error(got: Any, want: Any) -> float:
    """The share of changed answers, or for an encoder the cosine distance of the mean embeddings."""
    if "logits" in want:
        return float((got.logits.argmax(-1) != want.logits.argmax(-1)).float().mean())
    return float(1 - torch.cosine_similarity(got[0].mean(1), want[0].mean(1)).mean())


def plot(name: str, attempts: list[compilehub.Attempt]) -> None:
    """Write NAME.png, with the speed and the error of each candidate that was timed."""
    from matplotlib import pyplot

    eager_seconds = next(attempt.seconds for attempt in attempts if attempt.backend == "eager")
    figure, axes = pyplot.subplots(figsize=(7.5, 4), layout="constrained")
    for attempt in attempts:
        if not attempt.seconds:
            continue
        marker = {"openvino": "o", "onnxruntime": "^", "inductor": "x"}.get(attempt.backend, "s")
        label = f"{attempt.backend} {attempt.precision or 'float32'}"
        axes.scatter(attempt.metric_value or 0, eager_seconds / attempt.seconds, marker=marker, label=label)
    axes.set(title=name, xlabel="error under the metric", ylabel="speed over eager's (higher is better)", ylim=0)
    figure.legend(loc="outside right upper", fontsize="small")
    figure.savefig(f"{name}.png", dpi=90)


def decoder() -> None:
    """Generate with distilgpt2 on OpenVINO: what int8 buys within a KL divergence, and memory over 1,000 requests."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    def complete(texts: list[str], count: int, each: Any) -> None:
        for text in texts:
            prompt = tokenizer(text, return_tensors="pt", truncation=True, max_length=32)
            each.generate(**prompt, min_new_tokens=count, max_new_tokens=count, pad_token_id=0)

    tokenizer = AutoTokenizer.from_pretrained(DISTILGPT2)
    model = AutoModelForCausalLM.from_pretrained(DISTILGPT2).eval()
    texts = sentences(100)
    use = partial(complete, texts[:8], 4)
    exact = compilehub.tune(model, use, backend="openvino")
    for hundreds in range(1, 11):
        complete([" ".join(text.split()[: 2 * hundreds]) for text in texts], 2, exact)
        print(f"after {100 * hundreds} requests: {resident_megabytes():.0f} MB", flush=True)
    rough = compilehub.tune(model, use, backend="openvino", tolerance=0.05, metric=kl_divergence)
    print(compilehub.report(rough))
    models = {"budget": rough, "float32": exact, "eager": model}
    compare("24 tokens", {name: partial(complete, texts[9:10], 24, each) for name, each in models.items()})


PARTS = {"decoder": decoder, "mlp": mlp, "encode": encode, "budget": budget}

if __name__ == "__main__":
    part, *arguments = sys.argv[1:]
    with torch.no_grad():
        PARTS[part](*arguments)
