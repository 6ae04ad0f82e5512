"""The operators that an export has in place of some of torch's and of libraries'. Any process can run them.

One direction of one recurrent layer is a single operator, since a trace of torch's own unrolls it for one length. They
run in eager, unless a backend names them in its manifest.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _torch
from .._catalog.registry import defaults
from . import margin_loss

NAMESPACE = "compilehub"
_LAYERS = {torch.lstm: "lstm", torch.gru: "gru", torch.rnn_tanh: "rnn_tanh", torch.rnn_relu: "rnn_relu"}
_ARGUMENTS = "Tensor input, Tensor[] state, Tensor weight_ih, Tensor weight_hh, Tensor bias_ih, Tensor bias_hh"
_library = torch.library.Library(NAMESPACE, "DEF")


def _run(function: Any, input: Tensor, state: Sequence[Tensor], *weights: Tensor) -> tuple[Tensor, Tensor]:
    """The hidden state at each step of a time-major input, and the last of the final states."""
    hidden = list(state) if function is torch.lstm else state[0]
    output, *final = function(input, hidden, weights, True, 1, 0.0, False, False, False)
    return output.contiguous(), final[-1].contiguous()


def _fake(input: Tensor, state: Sequence[Tensor], *weights: Tensor) -> tuple[Tensor, Tensor]:
    return input.new_empty(input.shape[0], input.shape[1], state[0].shape[2]), state[0].new_empty(state[0].shape)


for _function, _name in _LAYERS.items():
    _library.define(f"{_name}({_ARGUMENTS}) -> (Tensor, Tensor)")
    _library.impl(_name, functools.partial(_run, _function), "CompositeExplicitAutograd")
    torch.library.register_fake(f"{NAMESPACE}::{_name}", _fake, lib=_library)


def is_grouped_mm(target: Any) -> bool:
    """Whether this is a library's custom op that computes `grouped_mm`."""
    return ".".join(_torch.operator_name(target) or ()) in defaults()["grouped_mm_operators"]


def grouped_mm(input: Tensor, weight: Tensor, offs: Tensor) -> Tensor:
    """Each group of rows times its own matrix, as in a mixture of experts. The groups end at `offs`."""
    output = input.new_zeros(input.shape[0], weight.shape[2])
    for number, (start, end) in enumerate(itertools.pairwise([0, *offs.tolist()])):
        if start < end:
            output[start:end] = input[start:end] @ weight[number]
    return output


def _fake_grouped_mm(input: Tensor, weight: Tensor, offs: Tensor) -> Tensor:
    return input.new_empty(input.shape[0], weight.shape[2])


_library.define("grouped_mm(Tensor input, Tensor weight, Tensor offs) -> Tensor")
_library.impl("grouped_mm", grouped_mm, "CompositeExplicitAutograd")
torch.library.register_fake(f"{NAMESPACE}::grouped_mm", _fake_grouped_mm, lib=_library)


def _max_pool1d(input: Tensor, kernel_size: Any, stride: Any, padding: Any, dilation: Any, **flags: bool) -> Tensor:
    """`max_pool1d` as a `max_pool2d`, since a trace of torch's own holds for one length."""

    def pair(first: int, second: Any) -> list[int]:
        return [first, *second] if isinstance(second, Sequence) else [first, second]

    settings = pair(1, kernel_size), pair(1, stride or kernel_size), pair(0, padding), pair(1, dilation)
    return torch.max_pool2d(input.unsqueeze(-2), *settings).squeeze(-2)


class OwnOperators(torch.overrides.TorchFunctionMode):
    """A mode for a trace, which puts these operators in.

    Args:
        fuses_attention: The plain model's `MultiheadAttention` takes torch's fast path, which no trace can.
    """

    def __init__(self, fuses_attention: bool) -> None:
        super().__init__()
        self._fuses_attention = fuses_attention

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if is_grouped_mm(function):
            function = torch.ops.compilehub.grouped_mm
        if function is margin_loss.MISTRACED:
            function = margin_loss.multilabel_margin_loss
        if function is _torch.assert_async and len(args) == 1 and not kwargs:  # without a message, it would be dropped
            args = (*args, "an assert has failed")
        if function is torch.nn.functional.max_pool1d and not (kwargs.get("return_indices") or kwargs.get("ceil_mode")):
            function = _max_pool1d
        if function is torch.nn.functional.multi_head_attention_forward and self._fuses_attention:
            is_masked = kwargs["key_padding_mask"] is not None or kwargs["attn_mask"] is not None
            if is_masked and args[0] is args[1] and not (kwargs["need_weights"] or kwargs["is_causal"]):
                # Only with its weights does it give NaN for a row that is all masked, as the fast path does.
                return function(*args, **{**kwargs, "need_weights": True})[0], None
        is_unpacked = function in _LAYERS and not kwargs and isinstance(args[3], bool)
        result = _network(_LAYERS[function], *args) if is_unpacked else None
        return function(*args, **(kwargs or {})) if result is None else result


def _network(name: str, input: Tensor, hidden: Any, weights: Sequence[Tensor], *settings: Any) -> Any:
    """What torch's function of that name gives. None for a network that trains, or that has projections."""
    has_biases, layers, _, is_training, is_bidirectional, is_batch_first = settings
    directions = 2 if is_bidirectional else 1
    count = 4 if has_biases else 2
    if is_training or len(weights) != layers * directions * count:
        return None
    states = list(hidden) if name == "lstm" else [hidden]
    steps = input.transpose(0, 1) if is_batch_first else input
    finals = []
    for layer in range(layers):
        outputs = []
        for direction in range(directions):
            index = layer * directions + direction
            own = list(weights[index * count : (index + 1) * count])
            own += [own[0].new_zeros(own[0].shape[0])] * (4 - count)
            first = [state[index : index + 1] for state in states]
            output, last = getattr(torch.ops.compilehub, name)(steps.flip(0) if direction else steps, first, *own)
            outputs.append(output.flip(0) if direction else output)
            finals.append([output[-1:], last][: len(states)])
        steps = torch.cat(outputs, 2) if is_bidirectional else outputs[0]
    return steps.transpose(0, 1) if is_batch_first else steps, *map(torch.cat, zip(*finals, strict=True))
