"""Run modules that we did not write under `torch.compile` and under ours, and list what passes only under torch's.

The modules are PyTorch's own samples (`module_db`) and tiny transformers. `make test-outside` runs this.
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
from torch.testing._internal.common_modules import module_db
from torch.utils._pytree import tree_leaves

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
    for info in module_db:
        for training in (False, True):
            found = info.module_inputs_func(info, "cpu", torch.float32, requires_grad=training, training=training)
            found = [sample for sample in found if sample.forward_input]
            for number in sorted({0, *range(len(found) - 1, 0, -max(1, len(found) // samples))})[:samples]:
                built, call = found[number].constructor_input, found[number].forward_input
                make = functools.partial(info.module_cls, *built.args, **built.kwargs)
                yield f"{info.name}[{number}]", training, make, call.args, call.kwargs


def tiny_transformers():
    for auto, names in ARCHITECTURES.items():
        for name in names.split():
            usual = transformers.AutoConfig.for_model(name)
            config = transformers.AutoConfig.for_model(name, **{k: v for k, v in TINY.items() if hasattr(usual, k)})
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
    model, results = make().train(training), []
    wrapped = wrap(model)
    for _ in range(2):
        with torch.set_grad_enabled(training):
            fresh = torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
            outputs = list(filter(torch.is_tensor, tree_leaves(wrapped(*fresh[0], **fresh[1]))))
            if roots := [output.sin().sum() for output in outputs if output.requires_grad]:
                sum(roots).backward()
        results += [output.detach().clone() for output in outputs]
    return results, [weight.grad for weight in model.parameters()], copy.deepcopy(model.state_dict()), torch.rand(1)


def verdict(backend, *case):
    try:
        want = observe(functools.partial(torch.compile, backend=backend), *case)
    except Exception:
        return "fails under torch.compile", ""
    graphs = torch._dynamo.utils.counters["stats"].pop("unique_graphs", 0)
    compiled = []

    def ours(model):
        compiled.append(compilehub.compile(model, backend=backend))
        return compiled[0]

    try:
        torch.testing.assert_close(observe(ours, *case), want, rtol=1e-4, atol=1e-4, equal_nan=True)
        report = compilehub.report(compiled[0])
        fell_back = any(a.outcome in ("failed", "wrong") for graph in report.graphs for a in graph.attempts)
        assert not graphs or (not fell_back and any(graph.backend == backend for graph in report.graphs)), report
    except Exception as error:
        return "passes only under torch.compile", f"{type(error).__name__}: {error}"[:700]
    finally:
        torch._dynamo.utils.counters.clear()
    return "passes under both", ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="aot_eager")
    parser.add_argument("--samples", type=int, default=2, help="of each of torch's modules, in each mode")
    parser.add_argument("--only", default="", help="a part of the name")
    options, counts = parser.parse_args(), Counter()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    for source, cases in {"module_db": torchs_modules(options.samples), "transformers": tiny_transformers()}.items():
        for name, *case in (case for case in cases if options.only in case[0]):
            outcome, detail = verdict(options.backend, *case)
            counts[source, outcome] += 1
            if outcome != "passes under both":
                print(name, "training" if case[0] else "inference", outcome, detail, flush=True)
    print(*(f"{source}: {count} {outcome}" for (source, outcome), count in counts.items()), sep="\n")
    sys.exit(any("only" in outcome for _, outcome in counts))
