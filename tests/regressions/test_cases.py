"""Faults from bug reports and from probing.

Each file in cases/ has `check(compile)`, and may have an `ENV`. Inductor serves it, unless it has a `FALLBACK`: the
code with which torch 2.13 sends it to eager. Other versions of torch may lack that fault, or meet it at another step.
"""

import importlib

import pytest
import torch
from helpers import TESTS, python

import compilehub

CODES = "{f'{a.backend}:{a.code}' for graph in compilehub.report().graphs for a in graph.attempts}"
NAMES = sorted(path.stem for path in (TESTS / "regressions" / "cases").glob("*.py"))
SLOW = {
    "autograd_retain_graph_later",
    "wrong_frozen_weights_reloaded",
    "wrong_checkpoint_two_lengths",
    "runtime_transformer_strided_input",
    "cache_cleared_during_build",
}


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow) if name in SLOW else name for name in NAMES]
)
def test_case(name, tmp_path):
    case = importlib.import_module(f"cases.{name}")
    if hasattr(case, "ENV"):
        code = f"import cases.{name} as case, compilehub; case.check(compilehub.compile); print(*{CODES})"
        env = {key: value.format(tmp=tmp_path) for key, value in case.ENV.items()}
        attempts = set(python(code, env={**env, "PYTHONWARNINGS": "ignore"}, cwd=TESTS / "regressions").split())
    else:
        case.check(compilehub.compile)
        attempts = eval(CODES)
    if hasattr(case, "FALLBACK") and torch.__version__.startswith("2.13."):
        assert "eager:served" in attempts and attempts & {f"inductor:{case.FALLBACK}", f"dynamo:{case.FALLBACK}"}
    elif hasattr(case, "FALLBACK") or (name == "guard_iterator_consumed_once" and torch.__version__ >= "2.14"):
        assert attempts & {"eager:served", "inductor:served"}
    elif name != "guard_exception_after_append":  # it raises before any graph runs
        assert "inductor:served" in attempts and "eager:served" not in attempts
