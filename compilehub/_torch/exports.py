"""Reading what `torch.export` assumed."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import sympy
import torch
from torch.export import ExportedProgram
from torch.fx.experimental import proxy_tensor
from torch.utils._sympy.numbers import int_oo


def expression_of(size: int | torch.SymInt) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else size


def assumptions(fakes: Sequence[torch.Tensor], traced: Sequence[Sequence[Any]]) -> list[Any]:
    """The conditions on the inputs' sizes, whose expressions were `traced`, but that each is 2 or more."""
    found = []
    sizes: list[Any] = [
        (size, was)
        for fake, shape in zip(fakes, traced, strict=True)
        for size, was in zip(fake.shape, shape, strict=True)
    ]
    for shapes in {size.node.shape_env for size, _ in sizes if isinstance(size, torch.SymInt)}:
        found += [shapes.simplify(guard.expr) for guard in shapes.guards]
        found += [shapes.simplify(each.expr) for each in shapes.deferred_runtime_asserts.get(None, ())]
        for size, was in sizes:
            found.append(sympy.Eq(expression_of(size), was))
            if bounds := shapes.var_to_range.get(was):
                found += [was >= bounds.lower] * bool(bounds.lower > 2) + [was <= bounds.upper] * (
                    bounds.upper != int_oo
                )
    return [condition for condition in found if condition is not sympy.true]


def drop_guards(program: ExportedProgram) -> None:
    """Take the traced conditions out of `program.module()`. We check them, and torch 2.9 garbles them."""
    getattr(program, "_guards_code", []).clear()


def unchecked(program: ExportedProgram) -> Callable[..., Any]:
    """The program as a function that does not check the sizes of its inputs."""
    held = {**program.state_dict, **program.constants}
    weights = [held[spec.target] for spec in program.graph_signature.input_specs if spec.target]
    return lambda *inputs: program.graph_module(*weights, *inputs)


def assume_equal(first: Any, second: Any) -> None:
    torch._check(first == second)


@contextlib.contextmanager
def exporting(model: torch.nn.Module) -> Iterator[None]:
    """The context for an export of `model`. As under Dynamo, `len(tensor)` in its code then fixes no size."""

    def length(value: Any) -> Any:
        return value.shape[0] if isinstance(value, torch.Tensor) and value.dim() else len(value)

    homes: set[Any] = {sys.modules.get(type(part).__module__) for part in model.modules()} - {None}
    with contextlib.ExitStack() as stack:
        # Other threads' compiled calls refuse to run during an FX trace unless this flag is up.
        stack.enter_context(getattr(torch.compiler, "_compile_session_context", contextlib.nullcontext)())
        stack.callback(getattr(proxy_tensor, "_FAKE_TENSOR_ID_TO_PROXY_MAP_FOR_EXPORT", {}).clear)  # it keeps the model
        # torch would print the graph so far, which buries the error.
        stack.enter_context(mock.patch("torch.export._trace.print", create=True))
        for home in homes:
            if not (hasattr(home, "len") or home.__name__.startswith("torch.")):
                stack.enter_context(mock.patch.object(home, "len", length, create=True))
        yield
