"""The conformance suite as a pytest class."""

import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, ClassVar

from .._conformance import CHECKS, GENERATED, TIMEOUT, Examination, Result, Unusable
from .._errors import BadInput, unknown

if TYPE_CHECKING:  # the rest of compilehub.testing works without pytest
    import pytest


class BackendConformance:
    """Subclass it as `TestSomething`, and set `backend`. Each check of `compilehub check` becomes a test.

    Attributes:
        backend: The backend's name. By default, that of `--compile-backend`.
        device: By default that of `--compile-device`, else the first that the backend can use here.
        timeout: The seconds that one check may take.
        known_failures: The reason for each expected failure. A key is a check's name; or that and ":refused", which
            excuses no wrong answer; or an operator's pattern, such as "aten.sign", for generated programs to leave out.
        in_process: Use no child process, so that a debugger works.
    """

    backend: ClassVar[str | None] = None
    device: ClassVar[str | None] = None
    timeout: ClassVar[float] = TIMEOUT
    known_failures: ClassVar[Mapping[str, str]] = {}
    in_process: ClassVar[bool] = False
    _compilehub_conformance = True  # for the pytest plugin, which must not import this
    _examinations: ClassVar[dict[str, Examination]]

    @classmethod
    def _examination(cls, request: "pytest.FixtureRequest") -> Examination:
        """The examination of the backend that this test is for. The class's tests share it."""
        from .._pytest_plugin import chosen_backend  # it imports pytest

        backend = cls.backend or chosen_backend(request)
        if not backend:
            raise BadInput(f'{cls.__name__} names no backend; set backend = "NAME", or pass --compile-backend')
        if "_examinations" not in vars(cls):
            cls._examinations = {}
        if backend not in cls._examinations:
            excused = _excused_operators(cls.known_failures)
            device = cls.device or request.config.getoption("compile_device", None)
            cls._examinations[backend] = Examination(backend, device, cls.timeout, cls.in_process, excused)
            request.node.parent.addfinalizer(lambda: cls._examinations.pop(backend).close())
        return cls._examinations[backend]


def _excused_operators(known_failures: Mapping[str, str]) -> list[str]:
    """The operators' patterns among the keys. Any other key must name a check."""
    operators = []
    for key in known_failures:
        name = key.removesuffix(":refused")
        if "." in key and key == name:
            operators.append(key)
        elif name not in CHECKS:
            raise BadInput(f"known_failures: {unknown('check', name, CHECKS)}")
    return operators


def _tell_pytest(result: Result, known_failures: Mapping[str, str]) -> None:
    """End the running test as `result` calls for."""
    import pytest

    name = result.check
    if result.status == "skipped":
        pytest.skip(result.detail)
    if result.status == "failed":
        for key in (name, f"{name}:{result.kind}"):
            if key in known_failures:
                pytest.xfail(known_failures[key])
        pytest.fail(f"{result.detail}\n{result.evidence}", pytrace=False)
    if name in known_failures or f"{name}:refused" in known_failures:
        message = f"{name} passes now; take it out of known_failures"
        # What a generated check meets depends on the release, and on how many programs there was time for.
        if name in GENERATED:
            warnings.warn(message, stacklevel=1)
        else:
            pytest.fail(message, pytrace=False)


def _as_test(name: str) -> Callable[..., None]:
    """The test method that runs the check of this name."""

    def test(self: BackendConformance, request: "pytest.FixtureRequest") -> None:
        try:
            result = self._examination(request).run(name)
        except Unusable as reason:
            result = Result(name, "skipped", str(reason))
        _tell_pytest(result, self.known_failures)

    test.__name__ = f"test_{name}"
    return test


for _name in CHECKS:
    setattr(BackendConformance, f"test_{_name}", _as_test(_name))
