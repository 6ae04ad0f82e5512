"""What is public is a promise. These lists may grow, and nothing may leave them."""

import contextlib
import dataclasses
import inspect
import io
import re

import pytest
import tomli
from helpers import ROOT

import compilehub
import compilehub.testing
from compilehub import _cli
from compilehub._catalog import manifest as _manifest
from compilehub._catalog import manifest_reader, settings

SIGNATURES = {
    "compile": "model * backend strict verify frozen inplace torch_kwargs",
    "gather_reports": "compiled * group",
    "is_spmd": "",
    "list_backends": "",
    "load": "path model * strict device",
    "save": "tuned path * metadata",
    "tune": "model calls * backend tolerance metric strict verify",
    "measure": "compiled calls",
    "preferred_backend": "device * usable",
    "register": "name manifest",
    "report": "compiled",
    "set_preferred_backend": "device name",
    "use_spmd": "",
    "warmup": "compiled calls",
}
TESTING_SIGNATURES = {
    "Input": "shape dtype * low high layouts transform optional",
    "Program": "script",
    "assert_matches": "model args kwargs * backend gradients rtol atol options",
    "minimize": "model args kwargs * backend gradients options",
    "programs": "* backend operators max_ops dtypes device",
    "check_generation": "model shapes * backend device vocab_size seed keywords",
    "check_shapes": (
        "model args * dims kwargs backend device gradients max_examples max_elements rtol atol seed keywords"
    ),
    "input_sequences": "specs * dims min_size max_size device max_elements",
    "inputs": "specs * dims device max_elements",
    "tensors": "spec * dims device max_elements",
}
FLAGS = {
    "list": "json",
    "doctor": "json timeout",
    "run": "backend report",
    "check": "device only opinfo write-manifest force in-process timeout json",
    "cache": "json",
    "inspect": "json",
    "bench": "output suite model device backend mode dtype versus warm timeout json",
    "summary": "baseline json",
    "dashboard": "output",
}


def parameters(function):
    found = inspect.signature(function).parameters.values()
    first_keyword = next((p for p in found if p.kind == p.KEYWORD_ONLY), None)
    return " ".join(f"* {p.name}" if p is first_keyword else p.name for p in found)


def fields(record):
    return " ".join(field.name for field in dataclasses.fields(record))


@pytest.mark.parametrize(
    ("module", "signatures", "classes"),
    [
        (
            compilehub,
            SIGNATURES,
            {"Backend", "CompilehubError", "FallbackWarning", "Report", "Decision", "Attempt", "GraphBreak"},
        ),
        (compilehub.testing, TESTING_SIGNATURES, {"BackendConformance"}),
    ],
)
def test_names_and_arguments(module, signatures, classes):
    assert set(module.__all__) == signatures.keys() | classes
    assert {name: parameters(getattr(module, name)) for name in signatures} == signatures


def test_records():
    assert (
        fields(compilehub.Report)
        == "graphs disagreements notes metadata versions weights_hash graph_breaks speedup break_even_calls suggestions"
    )
    assert (
        fields(compilehub.Decision) == "frame device backend verified on_cpu attempts after_warmup rank "
        "pieces eager_ops calls compile_seconds inputs recompile_reason uncovered_calls uncovered check"
    )
    assert fields(compilehub.Attempt) == "backend outcome reason seconds code precision metric_value"
    public = [name for name in dir(compilehub.list_backends()[0]) if not name.startswith("_")]
    assert public == ["capabilities", "devices", "name", "why_unusable"]


def test_manifest_keys_and_settings():
    assert " ".join(manifest_reader.KEYS) == (
        "devices summary compile dynamo_backend imports requires install probe check_options warmup spmd env options "
        "variants weights measure"
    )
    tables = {
        "OPERATORS": "supported unsupported check min_piece whole_first rewrites",
        "LIMITS": (
            "operators dtypes tensor_dtypes empty zero_dim promotion strided dynamic_shapes largest_rank "
            "default_arguments given_arguments non_negative first_result_only"
        ),
        "EXPORT": "build convert load bake build_probe load_probe thread_safe fresh_outputs alignment after_fork",
        "VALUES": "non_finite tiny_numbers largest_integer largest_size checks_indices keeps_asserts",
    }
    assert {name: " ".join(getattr(manifest_reader, f"{name}_KEYS")) for name in tables} == tables
    assert fields(_manifest.Capabilities) == "training dynamic_shapes mutation collectives random custom_ops dtypes"
    assert " ".join(settings._READERS) == "backend strict verify search_seconds cache_gigabytes disable prefer options"
    variables = " ".join(settings._VARIABLES).replace("COMPILEHUB_", "")
    assert variables == "BACKEND STRICT VERIFY SEARCH_SECONDS CACHE_GIGABYTES CONFIG CACHE_DIR"


@pytest.mark.parametrize("command", _cli._COMMANDS)
def test_flags(command):
    with contextlib.redirect_stdout(out := io.StringIO()), pytest.raises(SystemExit):
        _cli.main([command, "--help"])
    assert set(re.findall(r"--([a-z][a-z-]+)", out.getvalue())) == {"help", *FLAGS[command].split()}


def test_private_torch_names_are_in_one_module_and_vendors_in_none():
    tools = ("_bench", "_cli", "_conformance", "_results", "_sweep", "testing")
    for path in (path for path in (ROOT / "compilehub").rglob("*.py") if path.parent.name not in tools):
        code = re.sub(r'(?s)""".*?"""', "", path.read_text())
        assert path.parent.name == "_torch" or not re.search(
            r"(?<!_)torch\._(?!_)|inductor|openvino|xla|hpu|mtia", code
        ), path


def test_a_wheel_would_hold_every_package():
    listed = tomli.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = [path.parent for top in ("compilehub", "backends") for path in (ROOT / top).rglob("__init__.py")]
    names = {".".join(folder.relative_to(ROOT).parts).replace("backends", "compilehub_backends") for folder in folders}
    assert set(listed) == names
