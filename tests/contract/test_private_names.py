"""The self-test of torch's private names: it passes here, it covers what we use, and it speaks up for a missing one."""

import ast

import pytest
import torch
from helpers import ROOT, python

from compilehub import _torch
from compilehub._torch import private_names, selftest

SOURCES = sorted((ROOT / "compilehub" / "_torch").glob("*.py"))


def test_this_torch_passes_and_nothing_is_compiled():
    assert _torch.self_test() is None
    assert selftest.dynamo_fault.__wrapped__() is None
    assert not torch._dynamo.utils.counters["frames"]


def listed_paths():
    tables = {**private_names.ATTRIBUTES, **private_names.RARE_ATTRIBUTES, **private_names.NAMES_IN_CODE}
    return [f"{owner}.{name}".replace("()", "") for owner, names in tables.items() for name in names.split()]


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def torch_imports(tree):
    """The dotted path of each name that the module imports from torch."""
    paths = {"torch": "torch"}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level == 0 and node.module.partition(".")[0] == "torch":
            paths.update({alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names})
    return paths


def dotted_path(node, imports):
    """The path of an expression such as `config.disable`, if it starts at something of torch's."""
    if isinstance(node, ast.Name):
        return imports.get(node.id)
    owner = dotted_path(node.value, imports) if isinstance(node, ast.Attribute) else None
    return f"{owner}.{node.attr}" if owner else None


def attributes_used(root):
    """Each attribute that is read or set under `root`, or patched with `mock.patch.object`."""
    for node in ast.walk(root):
        if isinstance(node, ast.Attribute):
            yield node
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("patch.object"):
            owner, name = node.args[:2]
            if isinstance(name, ast.Constant):
                yield ast.Attribute(owner, name.value)


def paths_read_at_import(tree):
    imports = torch_imports(tree)
    paths = [alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names]
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    bodies = [part for node in functions for part in (node.body if isinstance(node.body, list) else [node.body])]
    run_later = {node for body in bodies for node in ast.walk(body)}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node not in run_later:
            paths += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute) and node not in run_later:
            paths.append(dotted_path(node, imports) or "")
    return paths


def uncovered_names(source, covered_paths):
    """The private names in `source` that are neither among `covered_paths` nor its own."""
    tree = ast.parse(source)
    imports = torch_imports(tree)
    listed = listed_paths()
    covered_names = {name for path in listed for name in path.split(".")}
    uncovered = set()
    for node in attributes_used(tree):
        path = dotted_path(node, imports)
        if path:
            is_covered = any(f"{covered}.".startswith(f"{path}.") for covered in covered_paths)
            is_method_of_listed = dotted_path(node.value, imports) in listed and not is_private(node.attr)
            if not (is_covered or is_method_of_listed) and any(map(is_private, path.split("."))):
                uncovered.add(path)
        elif is_private(node.attr) and node.attr not in covered_names:  # an attribute of some object
            is_torchs = ast.unparse(node.value) != "sys" and f"self.{node.attr}" not in source
            if is_torchs:
                uncovered.add(node.attr)
    return uncovered


@pytest.fixture(scope="module")
def covered_paths():
    at_import = [path for source in SOURCES for path in paths_read_at_import(ast.parse(source.read_text()))]
    return {*listed_paths(), *at_import}


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_every_private_name_is_covered(source, covered_paths):
    assert uncovered_names(source.read_text(), covered_paths) == set(), "add these to _torch/private_names.py"


def test_a_new_private_name_would_be_noticed(covered_paths):
    source = """
from torch._dynamo import config
def f(tensor):
    mock.patch.object(config, "patched")
    return torch._C._new(), config.new, tensor._new
"""
    expected = {"torch._C._new", "torch._dynamo.config.new", "torch._dynamo.config.patched", "_new"}
    assert uncovered_names(source, covered_paths) == expected


def test_a_function_that_another_library_has_replaced_is_no_fault(monkeypatch):
    monkeypatch.setattr(torch.nn.Module, "load_state_dict", lambda *args: None)
    assert selftest.dynamo_fault.__wrapped__() is None


RENAME_CLOSURE_CELL = """
call = torch._dynamo.eval_frame._TorchDynamoContext.__call__
def renamed(code):
    if getattr(code, "co_name", None) != "compile_wrapper":
        return code
    return code.replace(co_freevars=tuple("hook" if name == "callback" else name for name in code.co_freevars))
call.__code__ = call.__code__.replace(co_consts=tuple(map(renamed, call.__code__.co_consts)))
"""
DELETE_TWO_NAMES = """
from torch._functorch._aot_autograd import graph_compile
del graph_compile.collect_bw_donated_buffer_idxs
del torch._dynamo.guards.GuardBuilder.EMPTY_NN_MODULE_HOOKS_DICT
"""
DELETE_IMPORTED_NAME = "del torch.utils.checkpoint._StopRecomputationError"
USE_COMPILEHUB = """
import warnings, pytest, compilehub
from compilehub import _torch

model = torch.nn.Linear(4, 2)
x = torch.ones(4)
ways = [lambda: compilehub.compile(model), lambda: compilehub.compile(lambda x: model(x))]
ways.append(lambda: compilehub.compile(torch.jit.script(model)))
if through_torch:
    ways.append(lambda: torch.compile(lambda x: model(x), backend="compilehub"))
for make in ways:
    with pytest.warns(compilehub.FallbackWarning, match="unsupported torch") as warned:
        compiled = make()
        compiled(x).sum().backward()
        torch.testing.assert_close(compiled(x), model(x))
    (message,) = [str(each.message) for each in warned if each.category is compilehub.FallbackWarning]
    assert _torch.self_test() in message
assert {attempt.backend for graph in compilehub.report().graphs for attempt in graph.attempts} == {"dynamo", "eager"}
with pytest.raises(compilehub.CompilehubError, match="unsupported torch"):
    compilehub.compile(model, strict=True)(x)
print(message)
"""


@pytest.mark.parametrize(
    ("damage", "names", "through_torch"),
    [
        (RENAME_CLOSURE_CELL, ["callback in "], True),
        (DELETE_TWO_NAMES, ["collect_bw_donated_buffer_idxs", "EMPTY_NN_MODULE_HOOKS_DICT"], False),
        (DELETE_IMPORTED_NAME, ["_StopRecomputationError"], False),
    ],
    ids=["closure cell", "patched names", "imported name"],
)
@pytest.mark.slow
def test_a_missing_name_is_reported_and_no_backend_is_blamed(damage, names, through_torch):
    prelude = f"import torch, torch._dynamo, torch.utils.checkpoint\nthrough_torch = {through_torch}\n"
    output = python(prelude + damage + USE_COMPILEHUB)
    for expected in (f"unsupported torch {torch.__version__}", "upgrade compilehub", *names):
        assert expected in output
