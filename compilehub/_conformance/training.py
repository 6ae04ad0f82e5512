"""Checks of gradients."""

import torch
from torch import Tensor, nn

from .checks import check
from .context import CheckContext
from .finding import Mismatch
from .models import Decoder, convnet, mlp


def _loss(x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    hidden = (x @ weight + bias).tanh()
    return hidden.softmax(-1) * hidden.detach(), (x * x).mean()


def _gradients_of(module: nn.Module) -> dict[str, Tensor | None]:
    return {name: parameter.grad for name, parameter in module.named_parameters()}


@check("training")
def gradients(context: CheckContext) -> None:
    context.compare(_loss, [context.floats((5, 8), (8, 6), (6,)) for _ in range(3)], gradients=True)
    context.compare(_loss, [context.floats((5, 8), (8, 6), (6,))], gradients=True, layout="transposed")


@check("training", "random")
def gradients_of_dropout(context: CheckContext) -> None:
    ones = torch.ones(20, 20, dtype=context.dtype, device=context.device, requires_grad=True)
    kept = context.compile(lambda x: nn.functional.dropout(x, 0.5))(ones)
    kept.sum().backward()
    if ones.grad is None or not torch.equal(ones.grad, kept):
        raise Mismatch("dropout's backward must use the mask and the scale of its forward")


@check("training")
def model_gradients(context: CheckContext) -> None:
    context.compare(context.place(Decoder()), [[torch.randint(30, (2, 7))] for _ in range(2)], gradients=True)
    context.compare(context.place(convnet().eval()), [context.floats((2, 3, 12, 10))], gradients=True)


@check("training", "mutation")
def batch_norm_training(context: CheckContext) -> None:
    model = context.place(nn.Sequential(nn.Linear(6, 6, bias=False), nn.BatchNorm1d(6), nn.Tanh()))
    context.compare(model, [context.floats((9, 6)) for _ in range(2)], gradients=True)


@check("dynamic_shapes", "training")
def gradients_of_many_shapes(context: CheckContext) -> None:
    calls = [context.floats((rows, 8), (8, 6), (6,)) for rows in (5, 9, 17, 2)]
    context.compare(_loss, calls, gradients=True, dynamic=None)


@check("training")
def training_steps(context: CheckContext) -> None:
    """Two forwards before each backward, so that neither may overwrite what the other saved."""
    model, plain = context.place_with_copy(mlp())
    compiled = context.compile(model)
    for step in range(3):
        first, second = (x.to(context.device) for x in context.floats((5, 8), (5, 8)))
        for function in (compiled, plain):
            (function(first).square().mean() + function(second).sin().mean()).backward()
        context.require_close(_gradients_of(model), _gradients_of(plain), f"in step {step}, the accumulated gradients")
        for module in (model, plain):
            torch.optim.SGD(module.parameters(), lr=0.1).step()
    context.require_served(compiled)
