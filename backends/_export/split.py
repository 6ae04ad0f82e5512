"""Splitting a graph into a core of tensors in and fresh tensors out, and a tail that torch still runs.

The tail makes the outputs that no other runtime can: sizes, and views of an input or of another output.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from torch._subclasses import FakeTensorMode
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves


def lift_tensors(module: GraphModule) -> tuple[GraphModule, list[torch.Tensor]]:
    """The graph with the tensors that it holds as further inputs, and those tensors."""
    graph, copies, tensors = Graph(), {}, list[torch.Tensor]()
    for node in module.graph.find_nodes(op="placeholder"):
        copies[node] = graph.node_copy(node)
    for node in module.graph.find_nodes(op="get_attr"):
        owner, _, name = str(node.target).rpartition(".")
        if isinstance(value := getattr(module.get_submodule(owner), name), torch.Tensor):
            copies[node] = graph.placeholder(f"held_{len(tensors)}")
            tensors.append(value.detach())
    graph.output(graph.graph_copy(module.graph, copies))
    return GraphModule(module, graph), tensors


def with_more_inputs(module: GraphModule, count: int) -> GraphModule:
    """The graph, edited to take `count` further inputs that it does not use."""
    with module.graph.inserting_before(next(node for node in module.graph.nodes if node.op != "placeholder")):
        for number in range(count):
            module.graph.placeholder(f"carrier_{number}")
    module.recompile()
    return module


def find_tail(module: GraphModule, args: Sequence[Any], numbers: Mapping[int, Any]) -> list[str]:
    """The names of the tail's nodes. "a=b" says that a is the very tensor that b is."""
    interpreter = torch.fx.Interpreter(module, garbage_collect_values=False)
    inputs = module.graph.find_nodes(op="placeholder")
    floats = {user: v for index, v in numbers.items() if isinstance(v, float) for user in inputs[index].users}
    with FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True) as mode:
        fakes = [mode.from_tensor(value) if isinstance(value, torch.Tensor) else value for value in args]
        interpreter.run(*fakes, initial_env=floats)
    memory = {
        node: {StorageWeakRef(t.untyped_storage()) for t in tree_leaves(value) if isinstance(t, torch.Tensor)}
        for node, value in interpreter.env.items()
    }
    outputs = module.graph.output_node().all_input_nodes
    holders = Counter(s for node in {*outputs, *inputs} for s in memory[node])

    tail, pending = [], list(outputs)
    while pending:
        node = pending.pop()
        if node.op == "placeholder" or node.name in tail:
            continue
        sources = node.all_input_nodes
        shared = {storage for storage in memory[node] if holders[storage] > 1}
        base = next((source for source in sources if shared & memory[source]), None)
        if base is not None and interpreter.env[base] is interpreter.env[node]:  # an in-place op, or one that is idle
            tail.append(f"{node.name}={base.name}")
            pending.append(base)
        elif base is not None or not memory[node]:
            tail.append(node.name)
            pending += sources
    return tail


def split(
    module: GraphModule, tail: Collection[str], numbers: Mapping[int, Any], sizes: Mapping[int, tuple[int, int]]
) -> tuple[GraphModule, list[int], GraphModule]:
    """The core, the positions of its inputs, and the tail, which takes the arguments and then the core's outputs.

    In the core the inputs in `numbers` are constants, and those in `sizes` are read as (position, dimension).
    """
    inputs = module.graph.find_nodes(op="placeholder")
    same_as = dict(entry.split("=") for entry in tail if "=" in entry)
    rest, by_name = Graph(), {node.name: node for node in module.graph.nodes}
    in_rest = {node: rest.placeholder(node.name) for node in inputs}
    from_core, results = rest.placeholder("from_core"), list[Node]()

    def fetch(node: Node) -> Node:
        if node not in in_rest:
            if node.name in same_as:
                in_rest[node] = fetch(by_name[same_as[node.name]])
            elif node.name in tail:
                in_rest[node] = rest.node_copy(node, fetch)
            else:
                in_rest[node] = rest.call_method("__getitem__", (from_core, len(results)))
                results.append(node)
        return in_rest[node]

    rest.node_copy(module.graph.output_node(), fetch)

    core, in_core = Graph(), dict[Node, Any]()
    sources = {position for position, _ in sizes.values()}
    positions = [i for i, n in enumerate(inputs) if (n.users or i in sources) and i not in numbers and i not in sizes]
    for index in positions:
        in_core[inputs[index]] = core.placeholder(f"input_{index}")
    for index, (position, dimension) in sizes.items():
        in_core[inputs[index]] = core.call_method("size", (in_core[inputs[position]], dimension))
    for index, value in numbers.items():
        in_core.update(dict.fromkeys(inputs[index].users if isinstance(value, float) else [inputs[index]], value))
    for node in module.graph.nodes:
        if node.op not in ("placeholder", "output") and node not in in_core:
            in_core[node] = core.node_copy(node, in_core.__getitem__)
            in_core[node].meta = {}
    core.output(tuple(in_core[node] for node in results))
    return GraphModule(module, core), positions, GraphModule(module, rest)
