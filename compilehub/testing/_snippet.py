"""A few lines of plain torch that repeat a failing check."""

import ast
import contextlib
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .._verify.observation import Tolerance
from ._inputs import Input
from ._space import Example, Space
from ._subject import Subject

_LAYOUTS = {
    "transposed": (2, "{}.mT.contiguous().mT"),
    "channels_last": (3, "{}.movedim(1, -1).contiguous().movedim(-1, 1)"),
    "expanded": (1, "{}[:1].expand({shape})"),
    "sliced": (0, "(lambda t: torch.stack([t.detach().logical_not().to(t), t], -1)[..., 1])({})"),
}


_RUN = """\
def run(function, *args, **kwargs):
    buffers = [(buffer, buffer.clone()) for buffer in getattr(model, "buffers", list)()]
    with torch.set_grad_enabled({gradients}):
        outputs = tensors(function(*args, **kwargs))
    results = [t.detach().clone() for t in (*outputs, *tensors([args, kwargs]), *(pair[0] for pair in buffers))]
{backward}    for buffer, before in buffers:
        buffer.data.copy_(before)
    return results"""
_BACKWARD = """\
    sources = [t for t in (*tensors([args, kwargs]), *getattr(model, "parameters", list)()) if t.requires_grad]
    loss = sum(t.sin().sum() for t in outputs if t.requires_grad)
    results += torch.autograd.grad(loss, sources, materialize_grads=True)
"""
_MOST_LITERAL_ELEMENTS = 64


def snippet(
    subject: Subject,
    space: Space,
    arguments: Mapping[int | str, Any],
    calls: Sequence[Example],
    gradients: bool,
    tolerance: Tolerance,
) -> str:
    """The source text that makes `calls` in turn, and compares the last with eager."""
    yours = {"model": None}  # the names that the reader must supply

    def spell(value: Any, name: str) -> str:
        if (text := _literal(value)) is None:
            own = getattr(value, "__name__", "")
            yours[text := own if own.isidentifier() else name] = None
        return text

    def call(example: Example) -> str:
        texts, positions = [], iter(range(len(space.specs)))
        for key, value in arguments.items():
            if not isinstance(value, Input):
                text = spell(value, f"argument_{key}")
            else:
                text = _tensor(space, example, next(positions), subject.device, gradients)
                text = f"{spell(value._transform, f'transform_{key}')}({text})" if value._transform else text
            texts.append(text if isinstance(key, int) else f"{key}={text}")
        return ", ".join(texts)

    keywords = "".join(f", {key}={spell(value, key)}" for key, value in subject.keywords.items())
    if tolerance == (None, None):
        compared = "mine * scale, eagers * scale"
        scaling = [
            "    size = eagers.double().abs().nan_to_num(0, 0, 0).sum().item()",
            "    scale = 1 / size if 0 < size < 1 and eagers.dtype != torch.float16 else 1",
        ]
    else:
        compared, scaling = f"mine, eagers, rtol={tolerance[0] or 0}, atol={tolerance[1] or 0}", []
    lines = [
        "import torch, compilehub",
        "seeded = lambda seed: torch.Generator().manual_seed(seed)",
        "tensors = lambda tree: list(filter(torch.is_tensor, torch.utils._pytree.tree_leaves(tree)))",
        "torch.compiler.reset()",
        f"compiled = compilehub.compile(model{keywords}, strict=True, verify=False)",
        _RUN.format(gradients=gradients, backward=_BACKWARD if gradients else ""),
        *(f"run(compiled, {call(example)})" for example in calls[:-1]),
        f"got, want = (run(function, {call(calls[-1])}) for function in (compiled, model))",
        "for mine, eagers in zip(got, want, strict=True):",
        *scaling,
        f"    torch.testing.assert_close({compared}, equal_nan=True)",
    ]
    return textwrap.indent("\n".join([f"# with your {', '.join(yours)}", *lines]), "    ")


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


def _literal(value: Any) -> str | None:
    """Source text that makes `value`, where there is a short one."""
    if type(value) is torch.Tensor and value.numel() <= _MOST_LITERAL_ELEMENTS and value.isfinite().all():
        device = "" if value.is_cpu else f", device={str(value.device)!r}"
        return f"torch.tensor({value.flatten().tolist()}, dtype={value.dtype}{device}).view({tuple(value.shape)})"
    if type(value) in (tuple, list):
        parts = list(map(_literal, value))
        inside = "".join(f"{part}, " for part in parts).strip()
        return None if None in parts else f"({inside})" if type(value) is tuple else f"[{inside}]"
    with contextlib.suppress(ValueError, SyntaxError):
        if isinstance(value, torch.dtype) or ast.literal_eval(repr(value)) == value:
            return repr(value)
    return None
