"""Checks of the ways in which backends go wrong whatever the op: layouts, sizes, dtypes, state and threads."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, distributed, nn

from .. import _torch
from .._api.warmup import warmup
from .._fuzz.values import LAYOUTS
from .checks import check
from .context import FLOAT_DTYPES, CheckContext
from .finding import Mismatch
from .models import Decoder, convnet, mlp

_WIDTHS = (5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 513, 1025)


def _map_and_reduce(x: Tensor) -> tuple[Tensor, Tensor]:
    mapped = x.sin() * 2 + 1
    reduced = x.sum(-1) if x.dim() else x.sum()
    return mapped, reduced


def _check_layout(layout: str, context: CheckContext) -> None:
    shapes = [(2, 3, 4, 5)] if layout == "channels_last" else [(6, 6), (2, 3, 4, 5)]
    for shape in shapes:
        calls = [context.floats(shape, shape) for _ in range(2)]
        context.compare(lambda x, y: (x * 2 + y, x.sum(-1)), calls, layout=layout)


for _name in LAYOUTS:
    if _name != "contiguous":
        check(name=f"{_name}_inputs")(functools.partial(_check_layout, _name))


@check()
def storage_offsets(context: CheckContext) -> None:
    """One graph serves every offset, since Dynamo does not guard it."""
    for starts in ((0, 3, 1), (2, 0)):
        torch.compiler.reset()
        compiled = context.compile(_map_and_reduce)
        rows = context.randn((9, 7)).to(context.device)
        for start in starts:
            x = rows[start : start + 4]
            context.require_close(compiled(x), _map_and_reduce(x), f"from row {start}, output")


@check()
def shared_inputs(context: CheckContext) -> None:
    def combine(a: Tensor, b: Tensor, unused: Tensor) -> Tensor:
        return a * 2 - b

    compiled = context.compile(combine)
    x = context.randn((5, 4)).to(context.device)
    y = context.randn((5, 4)).to(context.device)
    for a, b in ((x[:4], x[1:]), (x[:4], y[1:]), (x, x), (x, y)):
        context.require_close(compiled(a, b, y), combine(a, b, y), "output")


@check()
def empty_tensors(context: CheckContext) -> None:
    context.compare(_map_and_reduce, [context.floats(shape) for shape in ((0, 4), (3, 0), (0,))])


@check()
def single_elements(context: CheckContext) -> None:
    context.compare(_map_and_reduce, [context.floats(shape) for shape in ((1, 5), (5, 1), (1,), (), (1, 1, 1, 1, 2))])


@check()
def vector_tails(context: CheckContext) -> None:
    context.compare(_map_and_reduce, [context.floats(shape) for shape in ((3, 17), (64, 64), (67,))])


@check()
def large_tensors(context: CheckContext) -> None:
    context.compare(_map_and_reduce, [context.floats((1030, 1027))])


@check("dynamic_shapes")
def second_shape(context: CheckContext) -> None:
    batches = (4, 6, 3, 1, 33, 2, 4)
    context.compare(context.place(mlp()), [context.floats((batch, 8)) for batch in batches], dynamic=None)


@check("dynamic_shapes")
def many_shapes(context: CheckContext) -> None:
    def compute(x: Tensor) -> tuple[Tensor, ...]:
        return *_map_and_reduce(x), x.mean(0) / x.shape[1], x.reshape(-1)[1:] + 1

    shapes = [(3, width) for width in _WIDTHS]
    shapes += [(rows, 6) for rows in _WIDTHS[:16]]
    shapes += [(6, 6), (5, 3), (3, 5)]
    context.compare(compute, [context.floats(shape) for shape in shapes], dynamic=True)
    calls = [[torch.randint(30, shape)] for shape in ((2, 7), (3, 18), (2, 3))]
    context.compare(context.place(Decoder()), calls, dynamic=True)


@check("dynamic_shapes")
def changing_numbers(context: CheckContext) -> None:
    numbers = ((2, 0.5), (3, 1.5), (5, -2.0), (2, 0.5))
    calls = [[context.randn((6, 4)), count, scale] for count, scale in numbers]
    context.compare(lambda x, count, scale: x[:count] * scale + count, calls, dynamic=None)


def _check_precision(dtype: torch.dtype, context: CheckContext) -> None:
    def compute(x: Tensor, weight: Tensor) -> dict[str, Tensor]:
        return {"matmul": x @ weight, "elementwise": (x * 3 + 1).tanh(), "sum": (x.abs() + 1).sum(), "exp": x.exp()}

    context.compare(compute, [context.floats((32, 128), (128, 32), dtype=dtype) for _ in range(2)])

    def accumulate(x: Tensor) -> dict[str, Tensor]:
        return {
            "cumsum": x.cumsum(-1),
            "mean": x.mean(-1),
            "var": x.var(-1),
            "norm": x.norm(dim=-1),
            "softmax": x.softmax(-1),
            "layer_norm": nn.functional.layer_norm(x, x.shape[-1:]),
        }

    context.compare(accumulate, [[context.randn((2, 3000), dtype).abs() + 1]])
    if dtype != torch.float16:  # values that a float16 cannot hold
        x = context.randn((4, 9), dtype=dtype)
        context.compare(lambda x: x * 2, [[x * 1e12], [x * 1e-12]])


for _name in FLOAT_DTYPES:
    check(_name, name=_name)(functools.partial(_check_precision, getattr(torch, _name)))


@check("bfloat16", "float32", platforms=("cpu", "cuda", "rocm"))
def autocast(context: CheckContext) -> None:
    with torch.autocast(torch.device(context.device).type, torch.bfloat16):
        context.compare(context.place(mlp()), [context.floats((4, 8))])


@check(platforms=("cpu", "cuda", "rocm", "xpu", "mps"))
def inference_mode(context: CheckContext) -> None:
    model = context.place(mlp())
    with torch.inference_mode():
        context.compare(model, [context.floats((4, 8)) for _ in range(2)])


@check()
def many_calls(context: CheckContext) -> None:
    """Values change from call to call, at last in one tensor, which a cache keyed by address would miss."""
    model = context.place(mlp())
    compiled = context.compile(model)
    x = context.randn((4, 8)).to(context.device)
    context.compare(model, [context.floats((4, 8)) for _ in range(20)], compiled=compiled)
    with torch.no_grad():
        for number in range(21, 131):
            x.copy_(context.randn((4, 8)))
            label = f"call {number}, on an input that was changed in place: output"
            context.require_close(compiled(x), model(x), label)


@check()
def fresh_outputs(context: CheckContext) -> None:
    def compute(x: Tensor) -> tuple[Tensor, ...]:
        return x.clone(), x + 1, x * 2, x.new_ones(3)

    compiled = context.compile(compute)
    x = context.randn((3, 5)).to(context.device)
    before = x.clone()
    for _ in range(2):
        outputs = compiled(x)
        wanted = compute(x)
        for index, output in enumerate(outputs):
            context.require_close(output, wanted[index], f"after other outputs were written to, output {index}")
            output.fill_(7)
        context.require_close(x, before, "after the outputs were written to, the input")
    earlier = compiled(x)
    compiled(x + 1)
    for index, want in enumerate(compute(x)):
        context.require_close(earlier[index], want, f"after a later call, output {index}")


@check(platforms=("cpu", "cuda", "rocm", "xpu", "mps"))
def views_of_inputs(context: CheckContext) -> None:
    x = context.randn((3, 5)).to(context.device)
    row, _ = context.compile(lambda x: (x[1], x + 1))(x)
    row.fill_(7)
    context.require_close(x[1], row, "after a view of it was written to, the input")


def _change_weights(model: nn.Module, context: CheckContext, through_data: bool) -> Iterator[str]:
    """Change the model's weights in one way after another, and yield what was done each time."""
    yield "the first weights"
    with torch.no_grad():
        for weight in model.parameters():
            weight.mul_(1.5)
    yield "an update in place"
    model.load_state_dict(context.place(mlp()).state_dict())
    yield "load_state_dict"
    model.load_state_dict(context.place(mlp()).state_dict(), assign=True)
    yield "new parameters"
    if through_data:
        for weight in model.parameters():
            weight.data.add_(0.1)
        yield "an edit through .data"


def _check_changed_weights(frozen: bool, context: CheckContext) -> None:
    model = context.place(mlp())
    calls = [context.floats((4, 8))]
    keywords: dict[str, Any] = {"frozen": True} if frozen else {}
    compiled = context.compile(model, **keywords)
    sees_data_edits = not frozen and context.manifest.weights != "baked"
    for change in _change_weights(model, context, sees_data_edits):
        try:
            context.compare(model, calls, compiled=compiled)
        except Mismatch as mismatch:
            text = f"after {change}" if mismatch.findings else f"after {change}, {mismatch}"
            raise Mismatch(text, mismatch.findings) from None
    context.compare(context.place(mlp()), calls, dynamic=None, **keywords)  # a second model of the class


check(name="changed_weights")(functools.partial(_check_changed_weights, False))
check("weights", name="frozen_weights")(functools.partial(_check_changed_weights, True))


@check()
def changed_buffers(context: CheckContext) -> None:
    model = context.place(convnet().eval())
    calls = [context.floats((2, 3, 12, 10))]
    compiled = context.compile(model, dynamic=False)
    for _ in range(2):
        context.compare(model, calls, compiled=compiled)
        for buffer in model.buffers():
            buffer.add_(1)


@check("mutation")
def mutated_inputs(context: CheckContext) -> None:
    def update(x: Tensor, y: Tensor, cache: Tensor, position: Tensor) -> Tensor:
        before = x + y
        x.mul_(2).add_(y)
        cache[1:3, ::2] = 0.5
        cache.index_copy_(0, position, y[:1])
        return before + x

    def keep_last(x: Tensor, state: Tensor) -> Tensor:
        result = x + state
        state.copy_(x * 2)  # nothing in the graph reads this
        return result

    calls = [[*context.floats((4, 6), (4, 6), (5, 6)), torch.tensor([row])] for row in (0, 4, 3)]
    context.compare(update, calls)
    context.compare(keep_last, [context.floats((4, 6), (4, 6))])
    for layout in ("transposed", "sliced"):
        context.compare(lambda x: x.add_(1) * 2, [context.floats((4, 6))], layout=layout)


@check("mutation")
def mutated_buffers(context: CheckContext) -> None:
    model, plain = context.place_with_copy(nn.BatchNorm1d(6, momentum=0.3))
    compiled = context.compile(model)
    with torch.no_grad():
        for x in context.floats((5, 6), (5, 6), (5, 6)):
            context.require_close(compiled(x.to(context.device)), plain(x.to(context.device)), "output")
            context.require_close(model.state_dict(), plain.state_dict(), "state")


@check("random")
def random_numbers(context: CheckContext) -> None:
    def drop_twice(x: Tensor) -> tuple[Tensor, Tensor]:
        return nn.functional.dropout(x, 0.25), nn.functional.dropout(x, 0.25)

    def draw_twice(x: Tensor) -> list[tuple[Tensor, ...]]:
        return [(torch.rand_like(x), torch.randn_like(x), torch.rand(9).to(x)) for _ in range(2)]

    ones = torch.ones(100, 100, dtype=context.dtype, device=context.device)
    compiled = context.compile(drop_twice)
    first, same_call = (mask.float().cpu() for mask in compiled(ones))
    next_call = compiled(ones)[0].float().cpu()
    if torch.equal(first, next_call) or torch.equal(first, same_call):
        raise Mismatch("two dropouts drew the same mask, or none")
    share_dropped = (first == 0).float().mean()
    if abs(share_dropped - 0.25) > 0.03 or abs(first.mean() - 1) > 0.05:
        raise Mismatch("dropout(0.25) must zero a quarter of the elements, and scale the others up to keep the mean")

    earlier, later = context.compile(draw_twice)(ones)
    if any(torch.equal(one.cpu(), other.cpu()) for one, other in zip(earlier, later, strict=True)):
        raise Mismatch("two calls of rand with the same arguments drew the same numbers")


@functools.cache
def _custom_op() -> Callable[[Tensor], Tensor]:
    @torch.library.custom_op("compilehub::shift", mutates_args=())
    def shift(x: Tensor) -> Tensor:
        return x + 3

    shift.register_fake(torch.empty_like)
    return shift


@check("custom_ops")
def custom_ops(context: CheckContext) -> None:
    shift = _custom_op()
    context.compare(lambda x: shift(x.sin()) * 2, [context.floats((4, 5)) for _ in range(2)])


@check("collectives", platforms=("cpu",))
def collectives(context: CheckContext) -> None:
    def total(x: Tensor) -> Tensor:
        y = x * 2
        distributed.all_reduce(y)
        return y + 1

    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        compiled = context.compile(total)
        context.compare(total, [context.floats((4, 5)) for _ in range(2)], compiled=compiled)
        before = _torch.collectives_so_far()  # on one rank the values cannot tell
        compiled(*context.floats((4, 5)))
        count = _torch.collectives_so_far() - before
        if count != 1:
            raise Mismatch(f"a graph with one all_reduce ran {count} collectives")
    finally:
        distributed.destroy_process_group()


@check()
def warming_up(context: CheckContext) -> None:
    """Inside the backend's own context, where it declares one."""
    compiled = context.compile(_map_and_reduce, dynamic=False)
    calls = [context.floats((4, 8)), context.floats((6, 8))]
    with torch.no_grad():
        warmup(compiled, [[x.to(context.device)] for (x,) in calls])
    context.compare(_map_and_reduce, calls, compiled=compiled)


@check()
def threads(context: CheckContext) -> None:
    model = context.place(mlp())
    compiled = context.compile(model)
    start = threading.Barrier(4)
    batches = []
    for _ in range(start.parties):
        batches.append([context.randn((64, 8)).to(context.device) for _ in range(40)])

    @torch.no_grad()
    def serve(inputs: list[Tensor]) -> list[Tensor]:
        start.wait()
        return [compiled(x).cpu() for x in inputs]

    interval = sys.getswitchinterval()
    with torch.no_grad(), ThreadPoolExecutor(start.parties) as pool:
        compiled(batches[0][0])
        sys.setswitchinterval(1e-6)
        try:
            outputs = list(pool.map(serve, batches))
        finally:
            sys.setswitchinterval(interval)
        wanted = [[model(x) for x in inputs] for inputs in batches]
        context.require_close(outputs, wanted, "with four threads, [thread][call]")
    context.require_served(compiled)
