"""Checks of gradients."""

import torch
from torch import Tensor, nn

from .finding import Mismatch
from .harness import Bench, check
from .models import Decoder, convnet


def _loss(x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    hidden = (x @ weight + bias).tanh()
    return hidden.softmax(-1) * hidden.detach(), (x * x).mean()


@check("training")
def gradients(bench: Bench) -> None:
    bench.compare(_loss, [bench.floats((5, 8), (8, 6), (6,)) for _ in range(3)], gradients=True)
    bench.compare(_loss, [bench.floats((5, 8), (8, 6), (6,))], gradients=True, layout="transposed")


@check("training", "random")
def gradients_of_dropout(bench: Bench) -> None:
    ones = torch.ones(20, 20, dtype=bench.dtype, device=bench.device, requires_grad=True)
    kept = bench.compile(lambda x: nn.functional.dropout(x, 0.5))(ones)
    kept.sum().backward()
    if ones.grad is None or not torch.equal(ones.grad, kept):
        raise Mismatch("dropout's backward must use the mask and the scale of its forward")


@check("training")
def model_gradients(bench: Bench) -> None:
    bench.compare(bench.place(Decoder()), [[torch.randint(30, (2, 7))] for _ in range(2)], gradients=True)
    bench.compare(bench.place(convnet().eval()), [bench.floats((2, 3, 12, 10))], gradients=True)


@check("training", "mutation")
def batch_norm_training(bench: Bench) -> None:
    model = bench.place(nn.Sequential(nn.Linear(6, 6, bias=False), nn.BatchNorm1d(6), nn.Tanh()))
    bench.compare(model, [bench.floats((9, 6)) for _ in range(2)], gradients=True)


@check("dynamic_shapes", "training")
def gradients_of_many_shapes(bench: Bench) -> None:
    calls = [bench.floats((rows, 8), (8, 6), (6,)) for rows in (5, 9, 17, 2)]
    bench.compare(_loss, calls, gradients=True, dynamic=None)


@check("training")
def training_steps(bench: Bench) -> None:
    """Two forwards before each backward, so that neither may overwrite what the other saved."""
    model, plain = bench.twins(nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 4)))
    compiled = bench.compile(model)
    for step in range(3):
        first, second = (x.to(bench.device) for x in bench.floats((5, 8), (5, 8)))
        for function in (compiled, plain):
            (function(first).square().mean() + function(second).sin().mean()).backward()
        got, want = ({name: p.grad for name, p in each.named_parameters()} for each in (model, plain))
        bench.same(got, want, f"in step {step}, the accumulated gradients")
        for each in (model, plain):
            torch.optim.SGD(each.parameters(), lr=0.1).step()
    bench.require_served(compiled)
