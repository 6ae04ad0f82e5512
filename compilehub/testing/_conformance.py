"""The conformance suite as a pytest class."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from .._conformance import CHECKS, TIMEOUT, Examination, Unusable
from .._errors import BadInput, unknown


class BackendConformance:
    """Subclass it as `TestSomething`, and set `backend`. Each check of `compilehub check` becomes a test.

    Attributes:
        backend: The backend's name. By default, that of `--compile-backend`.
        device: By default that of `--compile-device`, else the first that the backend can use here.
        timeout: The seconds that one check may take.
        known_failures: The reason for each check that is expected to fail. One that passes is an error.
    """

    backend: ClassVar[str | None] = None
    device: ClassVar[str | None] = None
    timeout: ClassVar[float] = TIMEOUT
    known_failures: ClassVar[Mapping[str, str]] = {}
    _examination: ClassVar[Examination]

    @classmethod
    def _begin(cls, request: Any) -> Examination:
        if "_examination" not in vars(cls):
            backend = cls.backend or request.config.getoption("compile_backend", None)
            if not backend:
                raise BadInput(f'{cls.__name__} names no backend; set backend = "NAME", or pass --compile-backend')
            for name in cls.known_failures.keys() - CHECKS.keys():
                raise BadInput(f"known_failures: {unknown('check', name, CHECKS)}")
            device = cls.device or request.config.getoption("compile_device", None)
            cls._examination = Examination(backend, device, cls.timeout)
            request.node.parent.addfinalizer(cls._end)
        return cls._examination

    @classmethod
    def _end(cls) -> None:
        cls._examination.close()
        del cls._examination


def _as_test(name: str) -> Callable[..., None]:
    def test(self: BackendConformance, request: Any) -> None:
        import pytest

        try:
            result = self._begin(request).run(name)
        except Unusable as reason:
            pytest.skip(str(reason))
        if result.status == "skipped":
            pytest.skip(result.detail)
        elif result.status == "failed" and name in self.known_failures:
            pytest.xfail(self.known_failures[name])
        elif result.status == "failed":
            pytest.fail(result.detail, pytrace=False)
        elif name in self.known_failures:
            pytest.fail(f"{name} passes now; take it out of known_failures", pytrace=False)

    test.__name__ = f"test_{name}"
    return test


for _name in CHECKS:
    setattr(BackendConformance, f"test_{_name}", _as_test(_name))
