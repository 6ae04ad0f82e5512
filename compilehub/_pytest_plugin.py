"""The pytest plugin. Every suite on the machine loads it, so it imports nothing heavy until a fixture is used."""

import argparse
from collections.abc import Iterator
from typing import Any

import pytest

import compilehub


class _Joined(argparse.Action):
    """Reads a repeated option as one with commas."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option: Any = None) -> None:
        setattr(namespace, self.dest, ",".join(filter(None, [getattr(namespace, self.dest, None), value])))


def _names(config: pytest.Config) -> list[str]:
    return list(dict.fromkeys((config.getoption("compile_backend", None) or "").replace(",", " ").split()))


def chosen_backend(request: pytest.FixtureRequest) -> str | None:
    """The one of --compile-backend's names that this test is for, or None."""
    parameters = getattr(getattr(request.node, "callspec", None), "params", {})
    names = _names(request.config)
    return parameters["compile_backend"] if parameters.get("compile_backend") in names else next(iter(names), None)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if len(names := _names(metafunc.config)) > 1:
        if getattr(metafunc.cls, "_compilehub_conformance", False) and not getattr(metafunc.cls, "backend", None):
            metafunc.fixturenames.append("compile_backend")
        marks = metafunc.definition.iter_markers("parametrize")
        if "compile_backend" in metafunc.fixturenames and not any(
            "compile_backend" in m.args[0] for m in marks if m.args
        ):
            metafunc.parametrize("compile_backend", names, scope="session")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("compilehub")
    about = "the backend to test, or several, with commas or repeated (default: the device's preferred)"
    group.addoption("--compile-backend", metavar="NAME", action=_Joined, help=about)
    group.addoption("--compile-device", metavar="DEVICE", help="the device to test on (default: cpu)")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    backend, device = config.getoption("compile_backend"), config.getoption("compile_device")
    if backend or device:  # the options apply to every test, whether or not it names a fixture
        try:
            for name in reversed(_names(config) or [None]):  # type: ignore[list-item]
                compilehub.set_preferred_backend(device or "cpu", name)
        except compilehub.CompilehubError as error:
            raise pytest.UsageError(f"--compile-backend, --compile-device: {error}") from None
    for item in items:
        fixtures = getattr(item, "fixturenames", [])
        if backend or device or "compile_device" in fixtures:
            fixtures.insert(0, "clean_compiler")


@pytest.fixture
def clean_compiler(request: pytest.FixtureRequest) -> Iterator[None]:
    """No graphs, decisions or spent recompile budgets from other tests, and no preferences left behind."""
    import torch

    from ._catalog.selection import preferences_kept
    from ._records.report import process_decisions

    torch.compiler.reset()
    process_decisions.clear()
    with preferences_kept():
        if name := chosen_backend(request):
            compilehub.set_preferred_backend(request.config.getoption("compile_device") or "cpu", name)
        yield
    torch.compiler.reset()


@pytest.fixture(scope="session")  # Hypothesis refuses fixtures of a function's scope
def compile_device(pytestconfig: pytest.Config) -> str:
    """The device of --compile-device, as torch names it, with its vendor's package imported."""
    from ._catalog.selection import prepare_device
    from ._util.device import as_device

    device = as_device(pytestconfig.getoption("compile_device") or "cpu")
    prepare_device(device)
    return device.for_torch


@pytest.fixture(scope="session")
def compile_backend(pytestconfig: pytest.Config, compile_device: str) -> str:
    """The name of --compile-backend, else of the device's preferred backend."""
    return next(iter(_names(pytestconfig)), None) or compilehub.preferred_backend(compile_device)
