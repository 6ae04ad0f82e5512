"""Small models with all that makes a comparison hard, and faults of a known size to plant in a backend."""

import warnings
from typing import NamedTuple

import torch
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

import compilehub
from compilehub.testing import assert_matches

BLOCKS = ("linear", "norm", "floor", "route", "mask", "empty", "unwritten", "dropout", "update", "buffer", "list")
FAULTS = ("scale", "shift", "row", "element", "gradient", "update")
DTYPES = (torch.float32, torch.float16, torch.bfloat16)


class Case(NamedTuple):
    """What a model is made of, and the size and the seed of its inputs."""

    blocks: tuple[str, ...]
    dtype: torch.dtype
    rows: int
    width: int
    seed: int

    @property
    def is_random(self):
        return "dropout" in self.blocks


def cases(blocks=BLOCKS, dtypes=DTYPES):
    sequences = st.lists(st.sampled_from(blocks), min_size=1, max_size=5).map(tuple)
    return st.builds(
        Case, sequences, st.sampled_from(dtypes), st.integers(2, 24), st.integers(8, 40), st.integers(0, 999)
    )


class Model(nn.Module):
    """The case's blocks in a row. It returns its hidden state, and a copy of it with one column never written."""

    def __init__(self, case):
        super().__init__()
        self.blocks = case.blocks
        self.layers = nn.ModuleList(nn.Linear(case.width, case.width) for _ in case.blocks)
        self.register_buffer("keys", torch.zeros(case.rows * 4 * len(case.blocks), case.width))
        self.register_buffer("filled", torch.tensor(0))
        self.history = []
        self.to(case.dtype)

    def forward(self, h, total):
        for block, layer in zip(self.blocks, self.layers, strict=True):
            h = getattr(self, f"_{block}")(h, layer, total)
        if "unwritten" not in self.blocks:
            return (h * 1.5,)
        padded = h.new_empty(h.shape[0], h.shape[1] + 1)
        padded[:, :-1] = h * 1.5
        return (padded,)

    def _linear(self, h, layer, total):
        return h + layer(h).tanh()

    def _norm(self, h, layer, total):
        return F.layer_norm(h, h.shape[-1:])

    def _floor(self, h, layer, total):
        return h + (h / 3 * 3).floor() / 4

    def _route(self, h, layer, total):
        return h + layer.weight[(h * 0.7).softmax(-1).argmax(-1)]

    def _mask(self, h, layer, total):
        future = torch.ones(len(h), len(h), dtype=torch.bool).triu(1)
        scores = (h @ layer(h).T / h.shape[1]).masked_fill(future, torch.finfo(h.dtype).min)
        return h + scores.softmax(-1) @ h / 2

    def _empty(self, h, layer, total):
        result = torch.empty_like(h)
        result[:] = h * 1.25
        return result

    def _unwritten(self, h, layer, total):
        return h

    def _dropout(self, h, layer, total):
        return F.dropout(h, 0.1)

    def _update(self, h, layer, total):
        total.add_(h.detach(), alpha=0.5)
        return h

    def _buffer(self, h, layer, total):
        self.keys.index_copy_(0, self.filled + torch.arange(len(h)), h.detach())
        self.filled.add_(len(h))
        return h + self.keys.sum(0) / self.filled

    def _list(self, h, layer, total):
        self.history.append(layer(h))
        return h + torch.cat(self.history).mean(0)


def make(case):
    """The model, and the arguments of two calls. Some of the inputs lie exactly on a tie."""
    torch.manual_seed(case.seed)
    calls = []
    for _ in range(2):
        x = torch.randn(case.rows, case.width)
        x[-1, 1:4] = 3.0
        calls.append((x.to(case.dtype), torch.randn(case.rows, case.width).to(case.dtype)))
    return Model(case), calls


def applies(fault, case):
    return fault != "update" or "update" in case.blocks


def planted(base, fault, size, case):
    """The backend `base`, with a fault of `size` times the scale of the model's output."""

    def spoil(output):
        if fault == "scale":
            return output * (1 + size)
        if fault == "gradient":
            return output + size * (output - output.detach())
        scale = output.detach()[:, : case.width].float().square().mean().sqrt()
        place = {"shift": ..., "row": 0, "element": (0, 0)}[fault]
        amount = torch.zeros_like(output)
        amount[place] = size * scale
        return output + amount

    def wrong(graph, example_inputs):
        names = [node.name for node in graph.graph.find_nodes(op="placeholder")]
        compiled = torch._dynamo.lookup_backend(base)(graph, example_inputs)

        def run(*args):
            if fault != "update":
                first, *rest = compiled(*args)
                return [spoil(first), *rest]
            total = args[names.index("l_total_")].detach()
            before = total.clone()
            outputs = compiled(*args)
            total.add_(total - before, alpha=size)
            return outputs

        return run

    return wrong


def trial_verdict(case, backend):
    """The decision for a training step's graph, whose first attempt is the backend's."""
    torch.compiler.reset()
    model, calls = make(case)
    x, total = calls[0]
    compiled = compilehub.compile(model, backend=backend, dynamic=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", compilehub.FallbackWarning)
        compiled(x.requires_grad_(), total)
    (decision,) = compilehub.report(compiled).graphs
    return decision


def kit_verdict(case, backend):
    """Why `assert_matches` fails two calls in a row, or None."""
    model, (first, second) = make(case)
    try:
        assert_matches(model, second, earlier=[(first, {})], backend=backend, gradients=True, dynamic=False)
    except AssertionError as error:
        return str(error)
    return None
