"""Faults from bug reports and from probing. Each file in cases/ has `check(compile)`, and may have an `ENV`."""

import functools
import importlib

import pytest
from helpers import TESTS, python, served

import compilehub

# Inductor serves the others. These fall back wherever torch still has the fault.
FALL_BACK = ("backward_", "cache_", "lowering_", "runtime_", "toolchain_", "trace_", "wrong_snapshot", "wrong_nan")
NO_GRAPH = ("guard_exception_after_append", "guard_iterator_consumed_once")


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@pytest.mark.parametrize("name", sorted(path.stem for path in (TESTS / "regressions" / "cases").glob("*.py")))
def test_case(name, tmp_path):
    case = importlib.import_module(f"cases.{name}")
    if hasattr(case, "ENV"):
        code = f"import cases.{name} as c, compilehub, helpers; c.check(compilehub.compile); print(*helpers.served())"
        env = {key: value.format(tmp=tmp_path) for key, value in case.ENV.items()}
        servers = python(code, env={**env, "PYTHONWARNINGS": "ignore"}, cwd=TESTS / "regressions").split()
    else:
        case.check(functools.partial(compilehub.compile, verify="always" if name == "wrong_nan_times_zero" else None))
        servers = served()
    if name.startswith(FALL_BACK):
        assert servers
    elif name not in NO_GRAPH:
        assert "inductor" in servers
