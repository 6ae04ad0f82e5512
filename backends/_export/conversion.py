"""Exporting a graph and converting it for another runtime, kept on disk beside torch's own compile cache.

Weights are always inputs here, so a stored conversion is small and fits any weights. A runtime bakes them in later.
"""

import contextlib
import hashlib
import json
import logging
import os
import tempfile
import threading
import types
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch._dynamo.convert_frame import compile_lock
from torch._guards import tracing
from torch._inductor.runtime.cache_dir_utils import cache_dir
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule
from torch.fx.experimental import proxy_tensor
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, SymExprPrinter

Files = Mapping[str, bytes]

_CHATTY = ("torch.export", "torch.onnx", "onnx_ir", "onnxscript", "openvino")


@dataclass(frozen=True)
class Conversion:
    """A converted core. Its conditions and sizes are Python expressions over `sizes`, the dimensions that vary."""

    files: Files
    tail: list[str]
    conditions: list[str]  # what the export assumed
    outputs: list[dict[str, Any]]  # dtype, order of dimensions in memory, and shape (None where the data decides)

    def output_shapes(self, sizes: Sequence[int]) -> list[list[int] | None] | None:
        """None where the conversion does not hold for these sizes."""
        scope = {**SYMPY_INTERP, "sizes": sizes}
        if not all(eval(condition, scope) for condition in self.conditions):
            return None
        return [eval(output["shape"], scope) for output in self.outputs]


def export(
    core: GraphModule,
    args: Sequence[torch.Tensor],
    varying: Sequence[tuple[int, int] | None],
    convert: Callable[[torch.export.ExportedProgram], Files],
) -> tuple[Files, list[str], list[dict[str, Any]]]:
    """A `Conversion`'s files, conditions and outputs. `varying` has (position, dimension) pairs."""
    places = {index: place for index, place in enumerate(varying) if place}
    dims = tuple({d: torch.export.Dim.AUTO for p, d in places.values() if p == i} for i in range(len(args)))
    program = torch.export.export(core, tuple(args), dynamic_shapes=dims if places else None, strict=False)
    nodes = {node.name: node for node in program.graph.nodes}
    inputs = [nodes[name].meta["val"] for name in program.graph_signature.user_inputs]
    sizes = {index: inputs[position].shape[dimension] for index, (position, dimension) in places.items()}
    results = [node.meta["val"] for node in program.graph.output_node().args[0]]
    files = convert(program)  # before the guards are read, since a converter's decompositions add their own
    names = {size.node.expr: f"sizes[{i}]" for i, size in sizes.items() if isinstance(size, torch.SymInt)}

    class Printer(SymExprPrinter):
        def _print_Symbol(self, symbol: Any) -> str:
            return names[symbol]

    def show(value: Any) -> str | None:
        expression = value.node.expr if isinstance(value, torch.SymInt) else value
        known = set(getattr(expression, "free_symbols", ())) <= names.keys()
        return str(Printer().doprint(expression)) if known else None

    def hint(size: Any) -> int:
        return int((size.node.hint or 1) if isinstance(size, torch.SymInt) else size)

    conditions = [(f"sizes[{i}] == {{}}", show(size)) for i, size in sizes.items()]
    for shapes in {size.node.shape_env for size in sizes.values() if isinstance(size, torch.SymInt)}:
        conditions += [("{}", show(shapes.simplify(guard.expr))) for guard in shapes.guards]
    if any(text is None for _, text in conditions):  # what cannot be checked must not vary
        conditions = [(f"sizes[{i}] == {{}}", str(args[p].shape[d])) for i, (p, d) in places.items()]

    outputs = []
    for value in results:
        shape = [show(size) for size in value.shape]
        outputs.append(
            {
                "dtype": str(value.dtype).removeprefix("torch."),
                "order": sorted(range(value.dim()), key=lambda dim: -hint(value.stride(dim))),
                "shape": "None" if None in shape else f"[{', '.join(map(str, shape))}]",
            }
        )
    return files, [form.format(text) for form, text in conditions], outputs


def refusal(cause: BaseException) -> type[Exception]:
    """The type of error for a failed conversion. The hub stores NotImplementedError, as one that will last."""
    return RuntimeError if isinstance(cause, OSError | MemoryError) else NotImplementedError


def stored(identity: Sequence[object], convert: Callable[[], Conversion]) -> Conversion:
    """The conversion from disk, else a new one. The store only saves time, so its faults are ignored."""
    sources = sorted(Path(__file__).parent.parent.rglob("*"))
    adapters = [source.read_bytes() for source in sources if source.suffix in (".py", ".toml")]
    key = hashlib.sha256(repr([torch.__version__, adapters, *identity]).encode()).hexdigest()
    path = None
    with contextlib.suppress(Exception):
        if not torch.compiler.config.force_disable_caches:
            path = Path(cache_dir(), "compilehub", f"{key}.zip")
            with zipfile.ZipFile(path) as archive:
                files = {name: archive.read(name) for name in archive.namelist()}
            return Conversion(files, **json.loads(files.pop("about.json")))
    with exporting():
        conversion = convert()
    if path:
        with contextlib.suppress(OSError):
            path.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                about = {name: value for name, value in vars(conversion).items() if name != "files"}
                with zipfile.ZipFile(draft := Path(folder, "draft"), "w") as archive:
                    for name, data in {**conversion.files, "about.json": json.dumps(about).encode()}.items():
                        archive.writestr(name, data)
                os.replace(draft, path)
    return conversion


@contextlib.contextmanager
def exporting() -> Iterator[None]:
    """The context for an export, which patches torch globally, as a compile does."""
    session = getattr(torch.compiler, "_compile_session_context", contextlib.nullcontext)
    undo = contextlib.ExitStack()
    with compile_lock, session(), tracing(None), torch.inference_mode(False), torch.no_grad(), undo:
        undo.enter_context(unset_fake_temporarily())
        undo.callback(getattr(proxy_tensor, "_FAKE_TENSOR_ID_TO_PROXY_MAP_FOR_EXPORT", {}).clear)  # it keeps weights
        # The exporters' chatter is about a graph that no user wrote. Other threads' warnings and logs still show.
        thread = threading.get_ident()
        in_this_thread: Any = types.SimpleNamespace(match=lambda text: threading.get_ident() == thread)
        warnings.filters.insert(0, rule := ("ignore", in_this_thread, Warning, None, 0))  # type: ignore[attr-defined]
        undo.callback(lambda: rule in warnings.filters and warnings.filters.remove(rule))  # type: ignore[attr-defined]
        for logger in map(logging.getLogger, _CHATTY):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield
