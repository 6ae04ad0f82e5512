"""The pytest plugin. Every suite on the machine loads it, so it imports nothing heavy until a fixture is used."""

from collections.abc import Iterator

import pytest

import compilehub


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("compilehub")
    group.addoption("--compile-backend", metavar="NAME", help="the backend to test (default: the device's preferred)")
    group.addoption("--compile-device", metavar="DEVICE", help="the device to test on (default: cpu)")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    backend, device = config.getoption("compile_backend"), config.getoption("compile_device")
    if backend or device:  # the options apply to every test, whether or not it names a fixture
        try:
            compilehub.set_preferred_backend(device or "cpu", backend)
        except compilehub.CompilehubError as error:
            raise pytest.UsageError(f"--compile-backend, --compile-device: {error}") from None
    for item in items:
        fixtures = getattr(item, "fixturenames", [])
        if backend or device or "compile_device" in fixtures:
            fixtures.insert(0, "clean_compiler")


@pytest.fixture
def clean_compiler() -> Iterator[None]:
    """No graphs, decisions or spent recompile budgets from other tests, and no preferences left behind."""
    import torch

    from ._catalog.selection import preferences_kept
    from ._records.report import process_decisions

    torch.compiler.reset()
    process_decisions.clear()
    with preferences_kept():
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
    return str(pytestconfig.getoption("compile_backend") or compilehub.preferred_backend(compile_device))
