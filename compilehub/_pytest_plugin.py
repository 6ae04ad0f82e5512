"""The pytest plugin. Every suite on the machine loads it, so it imports nothing heavy until a fixture is used."""

import argparse
from collections.abc import Iterator

import pytest

import compilehub


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("compilehub")
    group.addoption(
        "--compile-backend",
        metavar="NAME",
        action=_AppendWithComma,
        help="the backend to test, or several, with commas or repeated (default: the device's preferred)",
    )
    group.addoption("--compile-device", metavar="DEVICE", help="the device to test on (default: cpu)")


class _AppendWithComma(argparse.Action):
    """An argparse action that joins the values of a repeated option with commas."""

    def __call__(self, parser: object, namespace: argparse.Namespace, value: object, option: object = None) -> None:
        earlier = getattr(namespace, self.dest, None)
        setattr(namespace, self.dest, f"{earlier},{value}" if earlier else value)


def _backend_names(config: pytest.Config) -> list[str]:
    """The distinct names given to --compile-backend, in order."""
    option = config.getoption("compile_backend", None) or ""
    return list(dict.fromkeys(option.replace(",", " ").split()))


def _device_name(config: pytest.Config) -> str:
    return config.getoption("compile_device") or "cpu"


def chosen_backend(request: pytest.FixtureRequest) -> str | None:
    """The one of --compile-backend's names that this test is for, or None without that option."""
    names = _backend_names(request.config)
    callspec = getattr(request.node, "callspec", None)
    if callspec and callspec.params.get("compile_backend") in names:
        return str(callspec.params["compile_backend"])
    return names[0] if names else None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """With several backends, run each test that uses `compile_backend` once for each."""
    names = _backend_names(metafunc.config)
    if len(names) <= 1:
        return
    is_conformance_suite = getattr(metafunc.cls, "_compilehub_conformance", False)
    if is_conformance_suite and not getattr(metafunc.cls, "backend", None):
        metafunc.fixturenames.append("compile_backend")
    if "compile_backend" not in metafunc.fixturenames:
        return
    marks = metafunc.definition.iter_markers("parametrize")
    is_parametrized = any("compile_backend" in mark.args[0] for mark in marks if mark.args)
    if not is_parametrized:
        metafunc.parametrize("compile_backend", names, scope="session")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Apply the options to every test, whether or not it names a fixture."""
    has_options = config.getoption("compile_backend") or config.getoption("compile_device")
    if has_options:
        _prefer_first_backend(config)
    for item in items:
        fixtures = getattr(item, "fixturenames", [])
        if has_options or "compile_device" in fixtures:
            fixtures.insert(0, "clean_compiler")


def _prefer_first_backend(config: pytest.Config) -> None:
    """Make the first named backend the device's preferred one. A bad device or name is a usage error."""
    device = _device_name(config)
    names = _backend_names(config)
    try:
        if not names:
            compilehub.set_preferred_backend(device, None)  # this checks the device
        for name in reversed(names):  # each is checked, and the first is set last
            compilehub.set_preferred_backend(device, name)
    except compilehub.CompilehubError as error:
        raise pytest.UsageError(f"--compile-backend, --compile-device: {error}") from None


@pytest.fixture
def clean_compiler(request: pytest.FixtureRequest) -> Iterator[None]:
    """Clear other tests' graphs, decisions and recompile counts, and restore the preferred backends afterwards."""
    import torch

    from ._catalog.selection import preferences_kept
    from ._records.report import process_decisions

    torch.compiler.reset()
    process_decisions.clear()
    with preferences_kept():
        name = chosen_backend(request)
        if name:
            compilehub.set_preferred_backend(_device_name(request.config), name)
        yield
    torch.compiler.reset()


@pytest.fixture(scope="session")  # Hypothesis refuses fixtures of a function's scope
def compile_device(pytestconfig: pytest.Config) -> str:
    """The device of --compile-device, as torch names it, with its vendor's package imported."""
    from ._catalog.selection import prepare_device
    from ._util.device import as_device

    device = as_device(_device_name(pytestconfig))
    prepare_device(device)
    return device.for_torch


@pytest.fixture(scope="session")
def compile_backend(pytestconfig: pytest.Config, compile_device: str) -> str:
    """The name of --compile-backend, else of the device's preferred backend."""
    names = _backend_names(pytestconfig)
    return names[0] if names else compilehub.preferred_backend(compile_device)
