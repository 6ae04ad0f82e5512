"""A DDP training step against torch.compile's, interleaved. Run it with:

torchrun --nproc-per-node=2 --master-addr=127.0.0.1 benchmarks/ddp.py
"""

import statistics
import time

import torch
from torch import distributed, nn

import compilehub


class Network(nn.Module):
    """With a `forward` of its own: under DDP, torch.compile leaves a bare `nn.Sequential` uncompiled."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(512, 512), nn.LayerNorm(512), nn.GELU()) for _ in range(6))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for block in self.blocks:
            x = block(x)
        return x


distributed.init_process_group("gloo")
models = {}
for name, compiler in {"torch.compile": torch.compile, "compilehub": compilehub.compile}.items():
    torch.manual_seed(0)
    model = compiler(nn.parallel.DistributedDataParallel(Network(), bucket_cap_mb=2))
    models[name] = model, torch.optim.SGD(model.parameters(), lr=1e-3)

batch, times = torch.randn(64, 512), {name: [] for name in models}
for done in range(305):
    for name in list(models)[:: -1 if done % 2 else 1]:
        model, optimizer = models[name]
        distributed.barrier()
        start = time.perf_counter()
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        times[name].append(time.perf_counter() - start)

report = compilehub.gather_reports()
if distributed.get_rank() == 0:
    ratios = [ours / theirs for ours, theirs in zip(times["compilehub"], times["torch.compile"], strict=True)][5:]
    low, middle, high = statistics.quantiles(ratios)
    print(f"{report}\n\na step takes {middle:.3f} times torch.compile's (quartiles {low:.3f} and {high:.3f})")
distributed.destroy_process_group()
