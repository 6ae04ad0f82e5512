"""Making the `autograd.Function`s in a graph differentiable twice. Dynamo traces their backwards without gradients."""

import ast
import linecache
import re

from torch.fx import GraphModule

from .. import _torch
from . import fx, own_operators

# Inside a backward, these leave no mark on its trace.
_STOPS_GRADIENTS = re.compile("no_grad|once_differentiable|set_grad_enabled|enable_grad|inference_mode")


def differentiable_twice(module: GraphModule) -> GraphModule | None:
    """The graph with eager's second derivatives, or None where those cannot be told."""
    module = fx.copy_graph(module)
    for node in list(fx.all_nodes(module)):
        if _torch.operator_name(node.target) == ("higher_order", "autograd_function_apply"):
            backward = fx.attribute(node.all_input_nodes[1])
            switches = list(filter(_torch.switches_modes, backward.graph.nodes))
            steps = [step for step in backward.graph.nodes if step.op.startswith("call") and step not in switches]
            lines = {(file, line) for step in steps for file, line, _ in _torch.source_lines_of(step)}
            if len(switches) > 2 or any(_may_stop_gradients(*line) for line in lines):
                return None
            for switch in switches:
                backward.graph.erase_node(switch)
            backward.recompile()
        elif own_operators.is_grouped_mm(node.target):  # it has no second derivative, and eager would not use it
            node.target = own_operators.grouped_mm
            owner = node.graph.owning_module
            assert owner
            owner.recompile()
    return module


def _may_stop_gradients(file: str, line: int) -> bool:
    """Whether the function around a line might run it without gradients."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:
        return True
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    around = [each for each in functions if each.lineno <= line <= (each.end_lineno or 0)]
    return not tree.body or any(_STOPS_GRADIENTS.search(ast.unparse(each)) for each in around[-1:])
