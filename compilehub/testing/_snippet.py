"""A few lines of plain torch that repeat a failing check."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ._inputs import Input
from ._space import Example, Space
from ._subject import Subject

_LAYOUTS = {
    "transposed": (2, "{}.mT.contiguous().mT"),
    "channels_last": (3, "{}.movedim(1, -1).contiguous().movedim(-1, 1)"),
    "expanded": (1, "{}[:1].expand({shape})"),
    "sliced": (0, "{}[..., None].repeat_interleave(2, -1)[..., 1]"),
}


def snippet(
    subject: Subject, space: Space, arguments: Mapping[int | str, Any], calls: Sequence[Example], gradients: bool
) -> str:
    def call(example: Example) -> str:
        tensors = (_tensor(space, example, index, subject.device, gradients) for index in range(len(space.specs)))
        values = {key: next(tensors) if isinstance(v, Input) else _literal(v) for key, v in arguments.items()}
        return ", ".join(text if isinstance(key, int) else f"{key}={text}" for key, text in values.items())

    keywords = "".join(f", {key}={_literal(value)}" for key, value in subject.keywords.items())
    lines = [
        "import torch, compilehub",
        "seeded = lambda seed: torch.Generator().manual_seed(seed)",
        "torch.compiler.reset()",
        f"compiled = compilehub.compile(model{keywords}, strict=True, verify=False)",
        "def run(function, *args, **kwargs):",
        f"    with torch.set_grad_enabled({gradients}):",
        "        output = function(*args, **kwargs)",
        "    parts = output.values() if isinstance(output, dict) else output if isinstance(output, (tuple, list)) else [output]",  # noqa: E501
        "    outputs, inputs = ([t for t in ts if torch.is_tensor(t)] for ts in (parts, [*args, *kwargs.values()]))",
    ]
    if gradients:
        lines += [
            "    sources = [t for t in (*inputs, *getattr(model, 'parameters', list)()) if t.requires_grad]",
            "    loss = sum(t.sin().sum() for t in outputs if t.requires_grad)",
            "    outputs += torch.autograd.grad(loss, sources, materialize_grads=True)",
        ]
    lines += ["    return outputs, inputs", *(f"run(compiled, {call(example)})" for example in calls[:-1])]
    lines += [
        f"got, want = (run(function, {call(calls[-1])}) for function in (compiled, model))",
        "torch.testing.assert_close(got, want)",
    ]
    return textwrap.indent("\n".join(lines), "    ")


def _tensor(space: Space, example: Example, index: int, device: Any, gradients: bool) -> str:
    shape, dtype = tuple(space.shape(index, example.sizes)), example.dtypes[index]
    bounds, generator = space.specs[index]._bounds(dtype), f"generator=seeded({example.seed * 64 + index})"
    if bounds is None:
        kind = torch.promote_types(dtype, torch.float32)
        text = f"torch.randn({shape}, {'' if kind == torch.float32 else f'dtype={kind}, '}{generator})"
    elif dtype.is_floating_point or dtype.is_complex:
        kind = torch.float64
        text = f"(torch.rand({shape}, dtype={kind}, {generator}) * {bounds[1] - bounds[0]} + {bounds[0]})"
    else:
        kind, text = torch.int64, f"torch.randint({bounds[0]}, {bounds[1]}, {shape}, {generator})"
    text += "" if kind == dtype else f".to({dtype})"
    text += "" if str(device) == "cpu" else f".to({str(device)!r})"
    text += ".requires_grad_().clone()" if gradients and dtype.is_floating_point else ""
    least_dims, form = _LAYOUTS.get(example.layouts[index], (0, "{}"))
    return form.format(text, shape=shape) if len(shape) >= least_dims else text


def _literal(value: Any) -> str:
    if isinstance(value, tuple | list) and any(map(callable, value)):
        return f"[{', '.join(map(_literal, value))}]"
    name = getattr(value, "__name__", None) if callable(value) else None
    return name if name and name.isidentifier() else "..." if callable(value) else repr(value)
