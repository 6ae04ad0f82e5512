"""Run modules that we did not write under `torch.compile` and under ours, and list what passes only under torch's.

The modules are PyTorch's own samples (`module_db`) and tiny transformers. Gradients that torch.compile does not give
are compared with eager's. `make test-outside` runs this.
"""

import argparse
import copy
import functools
import logging
import sys
import warnings
from collections import Counter

import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing._internal.common_modules import module_db
from torch.utils._pytree import tree_leaves, tree_map_only

import compilehub

ARCHITECTURES = {
    "AutoModelForCausalLM": "gpt2 llama mistral mixtral qwen2 qwen3 gemma gemma2 phi3 gpt_neox opt bloom olmo granite",
    "AutoModelForMaskedLM": "bert roberta distilbert albert electra deberta-v2 mpnet",
    "AutoModelForSeq2SeqLM": "t5 bart marian",
    "AutoModelForImageClassification": "vit",
}
TINY = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "head_dim": 16}
TINY |= {"num_key_value_heads": 2, "intermediate_size": 32, "image_size": 32, "decoder_layers": 1, "d_ff": 32}
TINY |= {"decoder_attention_heads": 2, "num_decoder_layers": 1, "decoder_vocab_size": 64}
TINY |= dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 1)


def torchs_modules(samples):
    """Some samples of each module, as (name, training, make, args, kwargs)."""
    for info in module_db:
        for training in (False, True):
            found = info.module_inputs_func(info, "cpu", torch.float32, requires_grad=training, training=training)
            found = [sample for sample in found if sample.forward_input]
            stride = max(1, len(found) // samples)
            for number in sorted({0, *range(len(found) - 1, 0, -stride)})[:samples]:
                built = found[number].constructor_input
                call = found[number].forward_input
                make = functools.partial(info.module_cls, *built.args, **built.kwargs)
                yield f"{info.name}[{number}]", training, make, call.args, call.kwargs


def tiny_transformers():
    """Each architecture with one small layer, as (name, training, make, args, kwargs)."""
    for auto, names in ARCHITECTURES.items():
        for name in names.split():
            usual = transformers.AutoConfig.for_model(name)
            sizes = {key: value for key, value in TINY.items() if hasattr(usual, key)}
            config = transformers.AutoConfig.for_model(name, **sizes)
            config.decoder_start_token_id = 1
            tokens = torch.randint(2, 64, (2, 7))
            call = {"input_ids": tokens, "labels": tokens, "attention_mask": torch.ones_like(tokens).triu()}
            if "Image" in auto:
                call = {"pixel_values": torch.randn(2, 3, 32, 32), "labels": torch.tensor([0, 1])}
            for training in (False, True):
                yield name, training, functools.partial(getattr(transformers, auto).from_config, config), (), call


def observe(wrap, training, make, args, kwargs):
    """Two calls' outputs, and then the gradients, the state and the next random number."""
    torch.compiler.reset()
    torch.manual_seed(0)
    model = make().train(training)
    results = []
    wrapped = wrap(model)
    for _ in range(2):
        with torch.set_grad_enabled(training):
            fresh_args, fresh_kwargs = tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
            outputs = list(filter(torch.is_tensor, tree_leaves(wrapped(*fresh_args, **fresh_kwargs))))
            roots = [output.sin().sum() for output in outputs if output.requires_grad]
            if roots:
                sum(roots).backward()
        results += [output.detach().clone() for output in outputs]
    # Where eager has no gradient, torch.compile has zeros.
    gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in model.parameters()]
    return results, gradients, copy.deepcopy(model.state_dict()), torch.rand(1)


def penalty(outputs, weights):
    """A loss that needs a gradient of a gradient."""
    found = torch.autograd.grad(sum(y.sin().sum() for y in outputs), weights, create_graph=True, allow_unused=True)
    return sum(gradient.square().mean() for gradient in found if gradient is not None)


def last_output(outputs, weights):
    """A loss that leaves the other outputs unused."""
    return outputs[-1].sin().sum()


def gradients_of(loss, wrap, make, args, kwargs):
    torch.compiler.reset()
    torch.manual_seed(0)
    model = make().eval()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    args, kwargs = tree_map_only(torch.Tensor, lambda x: x.detach().clone(), (args, kwargs))
    with sdpa_kernel(SDPBackend.MATH):  # the fused kernel has no second derivative
        outputs = [y for y in tree_leaves(wrap(model)(*args, **kwargs)) if torch.is_tensor(y) and y.requires_grad]
        loss(outputs, weights).backward()
    return [weight.grad for weight in weights]


def verdict_of_gradients(backend, loss, *case):
    try:
        want = gradients_of(loss, lambda model: model, *case)
    except Exception:
        return NO_SUCH_GRADIENT, ""
    try:
        got = gradients_of(loss, functools.partial(compilehub.compile, backend=backend), *case)
        torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-3, equal_nan=True)
    except Exception as error:
        return OURS_FAILS, f"{loss.__name__}: {type(error).__name__}: {error}"[:700]
    return AS_IN_EAGER, ""


OURS_FAILS = "fails only under compilehub"
BOTH_PASS = "passes under both"
AS_IN_EAGER = "other gradients are eager's"
NO_SUCH_GRADIENT = "other gradients do not exist"


def verdict(backend, *case):
    """Under which of the two compilers the case passes, and the error where ours fails."""
    torch._dynamo.utils.counters.clear()
    try:
        want = observe(functools.partial(torch.compile, backend=backend), *case)
    except Exception:
        return "fails under torch.compile", ""
    graph_count = torch._dynamo.utils.counters["stats"].pop("unique_graphs", 0)
    compiled = []

    def ours(model):
        compiled.append(compilehub.compile(model, backend=backend))
        return compiled[0]

    try:
        torch.testing.assert_close(observe(ours, *case), want, rtol=1e-4, atol=1e-4, equal_nan=True)
        report = compilehub.report(compiled[0])
        outcomes = {attempt.outcome for graph in report.graphs for attempt in graph.attempts}
        if graph_count:
            assert outcomes.isdisjoint({"failed", "wrong"}), report
            assert any(graph.backend == backend for graph in report.graphs), report
    except Exception as error:
        return OURS_FAILS, f"{type(error).__name__}: {error}"[:700]
    return BOTH_PASS, ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="aot_eager")
    parser.add_argument("--samples", type=int, default=2, help="of each of torch's modules, in each mode")
    parser.add_argument("--only", default="", help="a part of the name")
    options = parser.parse_args()
    counts = Counter()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    for source, cases in {"module_db": torchs_modules(options.samples), "transformers": tiny_transformers()}.items():
        for name, training, *call in cases:
            if options.only not in name:
                continue
            verdicts = [verdict(options.backend, training, *call)]
            if training:
                verdicts += [verdict_of_gradients(options.backend, loss, *call) for loss in (penalty, last_output)]
            for outcome, detail in verdicts:
                counts[source, outcome] += 1
                if outcome not in (BOTH_PASS, AS_IN_EAGER, NO_SUCH_GRADIENT):
                    print(name, "training" if training else "inference", outcome, detail, flush=True)
    print(*(f"{source}: {count} {outcome}" for (source, outcome), count in counts.items()), sep="\n")
    return 1 if any(outcome == OURS_FAILS for _, outcome in counts) else 0


if __name__ == "__main__":
    sys.exit(main())
