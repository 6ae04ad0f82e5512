"""Having a program compute its matrix products in less precision, for the variants that race under a tolerance."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import GraphModule, Node

from ._hardware import cpu_flags

aten = torch.ops.aten
_PRODUCTS = {
    *(aten.linear, aten.matmul, aten.mm, aten.bmm, aten.addmm, aten.baddbmm, aten.einsum),
    *(aten.conv1d, aten.conv2d, aten.conv3d, aten.convolution),
}
_LEAST_PROCESSORS = 68
_CPU_FLAGS = {"bfloat16": {"avx512_bf16", "amx_bf16", "svebf16"}, "float16": {"avx512_fp16", "amx_fp16", "asimdhp"}}


def narrow_products(module: GraphModule, dtype: torch.dtype) -> None:
    """Cast the operands of each float32 product to `dtype`, and its result back. All else stays as it is."""
    graph = module.graph
    products = [node for node in graph.nodes if getattr(node.target, "overloadpacket", None) in _PRODUCTS]
    products = list(filter(_is_float32, products))
    if not products:
        raise NotImplementedError("it has no matrix product in float32")
    for node in products:
        for operand in filter(_is_float32, node.all_input_nodes):
            with graph.inserting_before(node):
                node.replace_input_with(operand, graph.call_function(aten.to.dtype, (operand, dtype)))
        users = list(node.users)
        with graph.inserting_after(node):
            widened = graph.call_function(aten.to.dtype, (node, torch.float32))
        widened.meta["val"] = node.meta["val"]
        for user in users:
            user.replace_input_with(node, widened)
    module.recompile()


def _is_float32(node: Node) -> bool:
    return getattr(node.meta.get("val"), "dtype", None) == torch.float32


@contextlib.contextmanager
def allowing_tf32() -> Iterator[None]:
    """A context in which the kernels that inductor generates use TF32. They keep to that, whatever is set later."""
    settings = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    precisions = [setting.fp32_precision for setting in settings]
    older = "highest"
    with contextlib.suppress(RuntimeError):  # it cannot be read once the newer settings have been used
        older = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")  # inductor reads this older one too
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(older)
        for setting, precision in zip(settings, precisions, strict=True):
            setting.fp32_precision = precision


def why_no_bfloat16(device: Any) -> str | None:
    return _why_cpu_lacks("bfloat16") if device == "cpu" else _why_before_ampere(device)


def why_no_float16(device: Any) -> str | None:
    return _why_cpu_lacks("float16") if device == "cpu" else None


def why_no_tf32(device: Any) -> str | None:
    is_small = torch.cuda.get_device_properties(device.ordinal).multi_processor_count < _LEAST_PROCESSORS
    why_small = "inductor has no products of its own for so small a GPU" if is_small else None
    return _why_before_ampere(device) or why_small


def _why_before_ampere(device: Any) -> str | None:
    is_old = device == "cuda" and torch.cuda.get_device_capability(device.ordinal) < (8, 0)
    return "this GPU has no bfloat16 or TF32 instructions" if is_old else None


def _why_cpu_lacks(name: str) -> str | None:
    return f"this CPU has no {name} instructions" if _CPU_FLAGS[name].isdisjoint(cpu_flags()) else None
