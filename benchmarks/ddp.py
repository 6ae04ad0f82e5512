"""A DDP training step against torch.compile's, interleaved. Run it with:

torchrun --nproc-per-node=2 --master-addr=127.0.0.1 benchmarks/ddp.py
"""

import statistics
import time
from collections.abc import Callable

import torch
from torch import distributed, nn

import compilehub

WARMUP_STEPS = 5
TIMED_STEPS = 300


class Network(nn.Module):
    """An MLP with its own `forward`: under DDP, torch.compile leaves a bare `nn.Sequential` uncompiled."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(512, 512), nn.LayerNorm(512), nn.GELU()) for _ in range(6))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for block in self.blocks:
            x = block(x)
        return x


def make_timed_step(compiler: Callable[[nn.Module], nn.Module]) -> Callable[[torch.Tensor], float]:
    """Return a function that runs one training step of a compiled DDP model, and returns its seconds."""
    torch.manual_seed(0)
    model = compiler(nn.parallel.DistributedDataParallel(Network(), bucket_cap_mb=2))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def timed_step(batch: torch.Tensor) -> float:
        distributed.barrier()
        start = time.perf_counter()
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        return time.perf_counter() - start

    return timed_step


def main() -> None:
    distributed.init_process_group("gloo")
    steps = {"torch.compile": make_timed_step(torch.compile), "compilehub": make_timed_step(compilehub.compile)}
    batch = torch.randn(64, 512)
    order = list(steps)
    ratios = []
    for _ in range(WARMUP_STEPS + TIMED_STEPS):
        seconds = {name: steps[name](batch) for name in order}
        ratios.append(seconds["compilehub"] / seconds["torch.compile"])
        order.reverse()  # so that neither always goes first

    report = compilehub.gather_reports()
    if distributed.get_rank() == 0:
        low, middle, high = statistics.quantiles(ratios[WARMUP_STEPS:])
        print(f"{report}\n\na step takes {middle:.3f} times torch.compile's (quartiles {low:.3f} and {high:.3f})")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
