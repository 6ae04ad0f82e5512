"""`compilehub check NAME --write-manifest FILE`."""

import json

import pytest
import tomli
from helpers import cli, install

import compilehub
from compilehub._catalog.manifest_reader import parse_manifest
from compilehub._conformance import CHECKS
from compilehub._sweep import sweep

pytestmark = pytest.mark.slow

SHAKY = """
    import os
    import torch

    aten = torch.ops.aten

    def with_faults(module):
        for node in module.graph.nodes:
            value = node.meta.get("val")
            if node.target is aten.add.Tensor:
                node.kwargs = {}  # it ignores alpha
            if node.target is aten.cos.default:
                node.target = aten.sin.default
            if node.target is aten.select.int and node.args[2] < 0:
                node.update_arg(2, 0)
            if node.target is aten.abs.default and value.dtype == torch.int8:
                raise NotImplementedError("no int8")
            if node.target is aten.neg.default and value.dim() == 0:
                os.abort()
            if node.target is aten.relu.default and value.is_floating_point():
                node.target = lambda x: x.relu().nan_to_num(0, torch.inf)
        module.recompile()
        return module.forward

    def compile_graph(graph, example_inputs):
        return with_faults(graph)

    def build(program, examples):
        return with_faults(program.graph_module)
"""
MANIFEST = """
    schema = 2
    summary = "Shaky"  # the author's own remark
    {entry}

    [devices]
    cpu = 0

    [operators]
    supported = ["aten.add.Tensor", "aten.cos", "aten.select.int", "aten.abs", "aten.neg", "aten.relu", "aten.tahn"]
"""
COMPILES = 'compile = "shaky:compile_graph"'
EXPORTS = 'export = { build = "shaky:build" }'


def install_shaky(site, entry):
    files = {"shaky/__init__.py": SHAKY, "shaky/shaky.toml": MANIFEST.format(entry=entry)}
    install(site, "shaky", files, "[compilehub.backends]\nshaky = shaky\n")


@pytest.fixture
def few_checks(monkeypatch):
    monkeypatch.setattr(sweep, "CHECKS", {name: CHECKS[name] for name in ("first_graph", "nan_through_maxima")})


def limits_of(table, name):
    limits = [each for each in table["operators"]["limits"] if name in each["operators"]]
    return {key: value for each in limits for key, value in each.items() if key != "operators"}


@pytest.mark.exhaustive
@pytest.mark.parametrize("entry", [COMPILES, EXPORTS], ids=["compile", "export"])
def test_it_claims_what_passed_and_says_why_not_the_rest(site, tmp_path, few_checks, entry):
    install_shaky(site, entry)
    path = tmp_path / "measured.toml"
    cli("check", "shaky", "--write-manifest", path)
    text = path.read_text()
    table = tomli.loads(text)
    assert not parse_manifest(table).unknown_keys
    assert limits_of(table, "aten.add.Tensor") == {"default_arguments": ["alpha"]}
    assert limits_of(table, "aten.select.int") == {"non_negative": ["index"]}
    assert limits_of(table, "aten.neg.default") == {"zero_dim": False}
    assert "int8" not in limits_of(table, "aten.abs.default")["tensor_dtypes"]
    assert "int16" in limits_of(table, "aten.abs.default")["tensor_dtypes"]
    assert ("aten.relu.default" in table["operators"]["supported"]) == (entry == EXPORTS)
    assert "aten.relu.default" not in table.get("values", {}).get("non_finite", [])
    for remark in ("the author's own remark", "# not aten.cos.default: wrong", "SIGABRT", "no int8", "not aten.tahn"):
        assert remark in text
    assert [each.name for each in tmp_path.glob("measured*")] == ["measured.toml"]

    compilehub.register("measured", table)
    (row,) = json.loads(cli("check", "measured", "--only=declared_operators", "--json").out)
    assert row["status"] == "passed"


@pytest.mark.exhaustive
@pytest.mark.parametrize("entry", [COMPILES, EXPORTS], ids=["compile", "export"])
def test_the_written_manifest_passes_the_whole_suite(site, tmp_path, entry):
    install_shaky(site, entry)
    cli("check", "shaky", "--write-manifest", tmp_path / "measured.toml")
    compilehub.register("measured", tomli.loads((tmp_path / "measured.toml").read_text()))
    assert "failed" not in cli("check", "measured").out.splitlines()[-1]


def test_it_resumes_and_overwrites_nothing_unasked(tmp_path, few_checks):
    handed = []

    def compile_graph(graph, example_inputs):
        names = {str(node.target) for node in graph.graph.nodes}
        if "aten.relu.default" in names and "interrupted" not in handed:
            handed[:] = ["interrupted"]
            raise KeyboardInterrupt
        handed.extend(names)
        return graph.forward

    operators = {"supported": ["aten.cos", "aten.relu"]}
    compilehub.register("mine", {"schema": 3, "compile": compile_graph, "devices": {"cpu": 0}, "operators": operators})
    path = tmp_path / "mine.toml"
    command = ["check", "mine", "--in-process", "--write-manifest", path]
    cli(*command, status=130)
    assert not path.exists()
    cli(*command)
    assert "aten.cos.default" not in handed
    assert tomli.loads(path.read_text())["operators"]["supported"] == ["aten.cos.default", "aten.relu.default"]

    path.write_text("my own")
    assert "--force" in cli(*command, status=2).err
    assert path.read_text() == "my own"
    (tmp_path / "mine.toml.partial").write_text("my own too")
    assert "is in the way" in cli(*command, "--force", status=2).err
