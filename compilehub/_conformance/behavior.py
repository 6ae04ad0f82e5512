"""Checks of the ways in which backends go wrong whatever the op: layouts, sizes, dtypes, state and threads."""

import functools
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, distributed, nn

from .. import _torch
from .._api.warmup import warmup
from .._fuzz.values import LAYOUTS
from .finding import Mismatch
from .harness import Bench, check
from .models import Decoder, convnet

_WIDTHS = (5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 513, 1025)


def _mix(x: Tensor) -> tuple[Tensor, Tensor]:
    return x.sin() * 2 + 1, x.sum(-1) if x.dim() else x.sum()


def _mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 4))


def _layout(layout: str, bench: Bench) -> None:
    shapes = [(2, 3, 4, 5)] if layout == "channels_last" else [(6, 6), (2, 3, 4, 5)]
    for shape in shapes:
        bench.compare(
            lambda x, y: (x * 2 + y, x.sum(-1)), [bench.floats(shape, shape) for _ in range(2)], layout=layout
        )


for _name in list(LAYOUTS)[1:]:
    check(name=f"{_name}_inputs")(functools.partial(_layout, _name))


@check()
def storage_offsets(bench: Bench) -> None:
    """One graph serves every offset, since Dynamo does not guard it."""
    for starts in ((0, 3, 1), (2, 0)):
        torch.compiler.reset()
        compiled, rows = bench.compile(_mix), bench.floats((9, 7))[0].to(bench.device)
        for start in starts:
            bench.same(compiled(rows[start : start + 4]), _mix(rows[start : start + 4]), f"from row {start}, output")


@check()
def shared_inputs(bench: Bench) -> None:
    def combine(a: Tensor, b: Tensor, unused: Tensor) -> Tensor:
        return a * 2 - b

    compiled, (x, y) = bench.compile(combine), (t.to(bench.device) for t in bench.floats((5, 4), (5, 4)))
    for a, b in ((x[:4], x[1:]), (x[:4], y[1:]), (x, x), (x, y)):
        bench.same(compiled(a, b, y), combine(a, b, y), "output")


@check()
def empty_tensors(bench: Bench) -> None:
    bench.compare(_mix, [bench.floats(shape) for shape in ((0, 4), (3, 0), (0,))])


@check()
def single_elements(bench: Bench) -> None:
    bench.compare(_mix, [bench.floats(shape) for shape in ((1, 5), (5, 1), (1,), (), (1, 1, 1, 1, 2))])


@check()
def vector_tails(bench: Bench) -> None:
    bench.compare(_mix, [bench.floats(shape) for shape in ((3, 17), (64, 64), (67,))])


@check()
def large_tensors(bench: Bench) -> None:
    bench.compare(_mix, [bench.floats((1030, 1027))])


@check("dynamic_shapes")
def second_shape(bench: Bench) -> None:
    batches = (4, 6, 3, 1, 33, 2, 4)
    bench.compare(bench.place(_mlp()), [bench.floats((batch, 8)) for batch in batches], dynamic=None)


@check("dynamic_shapes")
def many_shapes(bench: Bench) -> None:
    def compute(x: Tensor) -> tuple[Tensor, ...]:
        return *_mix(x), x.mean(0) / x.shape[1], x.reshape(-1)[1:] + 1

    shapes = [(3, width) for width in _WIDTHS] + [(rows, 6) for rows in _WIDTHS[:16]] + [(6, 6), (5, 3), (3, 5)]
    bench.compare(compute, [bench.floats(shape) for shape in shapes], dynamic=True)
    calls = [[torch.randint(30, shape)] for shape in ((2, 7), (3, 18), (2, 3))]
    bench.compare(bench.place(Decoder()), calls, dynamic=True)


@check("dynamic_shapes")
def changing_numbers(bench: Bench) -> None:
    numbers = ((2, 0.5), (3, 1.5), (5, -2.0), (2, 0.5))
    calls = [[*bench.floats((6, 4)), *pair] for pair in numbers]
    bench.compare(lambda x, count, scale: x[:count] * scale + count, calls, dynamic=None)


def _precision(dtype: torch.dtype, bench: Bench) -> None:
    def compute(x: Tensor, weight: Tensor) -> dict[str, Tensor]:
        return {"matmul": x @ weight, "elementwise": (x * 3 + 1).tanh(), "sum": (x.abs() + 1).sum(), "exp": x.exp()}

    bench.compare(compute, [bench.floats((32, 128), (128, 32), dtype=dtype) for _ in range(2)])

    def accumulate(x: Tensor) -> dict[str, Tensor]:
        results = {"cumsum": x.cumsum(-1), "mean": x.mean(-1), "var": x.var(-1), "norm": x.norm(dim=-1)}
        return results | {"softmax": x.softmax(-1), "layer_norm": nn.functional.layer_norm(x, x.shape[-1:])}

    bench.compare(accumulate, [[bench.floats((2, 3000), dtype=dtype)[0].abs() + 1]])
    if dtype != torch.float16:  # values that a float16 cannot hold
        (x,) = bench.floats((4, 9), dtype=dtype)
        bench.compare(lambda x: x * 2, [[x * 1e12], [x * 1e-12]])


for _name in ("float32", "float64", "float16", "bfloat16"):
    check(_name, name=_name)(functools.partial(_precision, getattr(torch, _name)))


@check("bfloat16", "float32", platforms=("cpu", "cuda", "rocm"))
def autocast(bench: Bench) -> None:
    with torch.autocast(torch.device(bench.device).type, torch.bfloat16):
        bench.compare(bench.place(_mlp()), [bench.floats((4, 8))])


@check(platforms=("cpu", "cuda", "rocm", "xpu", "mps"))
def inference_mode(bench: Bench) -> None:
    model = bench.place(_mlp())
    with torch.inference_mode():
        bench.compare(model, [bench.floats((4, 8)) for _ in range(2)])


@check()
def many_calls(bench: Bench) -> None:
    """Values change from call to call, at last in one tensor, which a cache keyed by address would miss."""
    model = bench.place(_mlp())
    compiled, (x,) = bench.compile(model), bench.floats((4, 8))
    bench.compare(model, [bench.floats((4, 8)) for _ in range(20)], compiled=compiled)
    x = x.to(bench.device)
    with torch.no_grad():
        for number in range(21, 131):
            x.copy_(bench.floats((4, 8))[0])
            bench.same(compiled(x), model(x), f"call {number}, on an input that was changed in place: output")


@check()
def fresh_outputs(bench: Bench) -> None:
    def compute(x: Tensor) -> tuple[Tensor, ...]:
        return x.clone(), x + 1, x * 2, x.new_ones(3)

    compiled, x = bench.compile(compute), bench.floats((3, 5))[0].to(bench.device)
    before = x.clone()
    for _ in range(2):
        outputs, wanted = compiled(x), compute(x)
        for index in range(len(outputs)):
            bench.same(outputs[index], wanted[index], f"after other outputs were written to, output {index}")
            outputs[index].fill_(7)
        bench.same(x, before, "after the outputs were written to, the input")
    earlier, _ = compiled(x), compiled(x + 1)
    for index, want in enumerate(compute(x)):
        bench.same(earlier[index], want, f"after a later call, output {index}")


@check(platforms=("cpu", "cuda", "rocm", "xpu", "mps"))
def views_of_inputs(bench: Bench) -> None:
    x = bench.floats((3, 5))[0].to(bench.device)
    row, _ = bench.compile(lambda x: (x[1], x + 1))(x)
    row.fill_(7)
    bench.same(x[1], row, "after a view of it was written to, the input")


def _changed_weights(frozen: bool, bench: Bench) -> None:
    model, calls = bench.place(_mlp()), [bench.floats((4, 8))]
    keywords: dict[str, Any] = {"frozen": True} if frozen else {}
    compiled = bench.compile(model, **keywords)
    changes = {
        "the first weights": lambda: None,
        "an update in place": lambda: [weight.mul_(1.5) for weight in model.parameters()],
        "load_state_dict": lambda: model.load_state_dict(bench.place(_mlp()).state_dict()),
        "new parameters": lambda: model.load_state_dict(bench.place(_mlp()).state_dict(), assign=True),
    }
    if not frozen and bench.manifest.weights != "baked":
        changes["an edit through .data"] = lambda: [weight.data.add_(0.1) for weight in model.parameters()]
    for what, change in changes.items():
        with torch.no_grad():
            change()
        try:
            bench.compare(model, calls, compiled=compiled)
        except Mismatch as mismatch:
            raise Mismatch(
                f"after {what}" if mismatch.findings else f"after {what}, {mismatch}", mismatch.findings
            ) from None
    bench.compare(bench.place(_mlp()), calls, dynamic=None, **keywords)  # a second model of the class


check(name="changed_weights")(functools.partial(_changed_weights, False))
check("weights", name="frozen_weights")(functools.partial(_changed_weights, True))


@check()
def changed_buffers(bench: Bench) -> None:
    model, calls = bench.place(convnet().eval()), [bench.floats((2, 3, 12, 10))]
    compiled = bench.compile(model, dynamic=False)
    for _ in range(2):
        bench.compare(model, calls, compiled=compiled)
        for buffer in model.buffers():
            buffer.add_(1)


@check("mutation")
def mutated_inputs(bench: Bench) -> None:
    def update(x: Tensor, y: Tensor, cache: Tensor, position: Tensor) -> Tensor:
        before = x + y
        x.mul_(2).add_(y)
        cache[1:3, ::2] = 0.5
        cache.index_copy_(0, position, y[:1])
        return before + x

    calls = [[*bench.floats((4, 6), (4, 6), (5, 6)), torch.tensor([row])] for row in (0, 4, 3)]
    bench.compare(update, calls)
    for layout in ("transposed", "sliced"):
        bench.compare(lambda x: x.add_(1) * 2, [bench.floats((4, 6))], layout=layout)


@check("mutation")
def mutated_buffers(bench: Bench) -> None:
    model, plain = bench.twins(nn.BatchNorm1d(6, momentum=0.3))
    compiled = bench.compile(model)
    with torch.no_grad():
        for x in bench.floats((5, 6), (5, 6), (5, 6)):
            bench.same(compiled(x.to(bench.device)), plain(x.to(bench.device)), "output")
            bench.same(model.state_dict(), plain.state_dict(), "state")


@check("random")
def random_numbers(bench: Bench) -> None:
    def draw(x: Tensor) -> tuple[Tensor, Tensor]:
        return nn.functional.dropout(x, 0.25), nn.functional.dropout(x, 0.25)

    compiled, ones = bench.compile(draw), torch.ones(100, 100, dtype=bench.dtype, device=bench.device)
    first, twin, second = (mask.float().cpu() for mask in (*compiled(ones), compiled(ones)[0]))
    if torch.equal(first, second) or torch.equal(first, twin):
        raise Mismatch("two dropouts drew the same mask, or none")
    if abs((first == 0).float().mean() - 0.25) > 0.03 or abs(first.mean() - 1) > 0.05:
        raise Mismatch("dropout(0.25) must zero a quarter of the elements, and scale the others up to keep the mean")
    twins = bench.compile(lambda x: [(torch.rand_like(x), torch.randn_like(x), torch.rand(9).to(x)) for _ in range(2)])
    if any(torch.equal(one.cpu(), other.cpu()) for one, other in zip(*twins(ones), strict=True)):
        raise Mismatch("two calls of rand with the same arguments drew the same numbers")


@functools.cache
def _custom_op() -> Any:
    @torch.library.custom_op("compilehub::shift", mutates_args=())
    def shift(x: Tensor) -> Tensor:
        return x + 3

    shift.register_fake(torch.empty_like)
    return shift


@check("custom_ops")
def custom_ops(bench: Bench) -> None:
    shift = _custom_op()
    bench.compare(lambda x: shift(x.sin()) * 2, [bench.floats((4, 5)) for _ in range(2)])


@check("collectives", platforms=("cpu",))
def collectives(bench: Bench) -> None:
    def total(x: Tensor) -> Tensor:
        y = x * 2
        distributed.all_reduce(y)
        return y + 1

    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        compiled = bench.compile(total)
        bench.compare(total, [bench.floats((4, 5)) for _ in range(2)], compiled=compiled)
        before = _torch.collectives_so_far()  # on one rank the values cannot tell
        compiled(*bench.floats((4, 5)))
        if (count := _torch.collectives_so_far() - before) != 1:
            raise Mismatch(f"a graph with one all_reduce ran {count} collectives")
    finally:
        distributed.destroy_process_group()


@check()
def warming_up(bench: Bench) -> None:
    """Inside the backend's own context, where it declares one."""
    compiled, calls = bench.compile(_mix, dynamic=False), [bench.floats((4, 8)), bench.floats((6, 8))]
    with torch.no_grad():
        warmup(compiled, [[x.to(bench.device)] for (x,) in calls])
    bench.compare(_mix, calls, compiled=compiled)


@check()
def threads(bench: Bench) -> None:
    model = bench.place(_mlp())
    compiled, start = bench.compile(model), threading.Barrier(4)
    batches = [[x.to(bench.device) for x in bench.floats(*[(64, 8)] * 40)] for _ in range(start.parties)]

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
        bench.same(outputs, [[model(x) for x in inputs] for inputs in batches], "with four threads, [thread][call]")
    bench.require_served(compiled)
