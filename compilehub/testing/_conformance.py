"""The conformance suite as a pytest class."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from .._conformance import CHECKS, TIMEOUT, Examination, Unusable
from .._conformance.programs import GENERATED
from .._errors import BadInput, unknown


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
    def _begin(cls, request: Any) -> Examination:
        from .._pytest_plugin import chosen_backend

        backend = cls.backend or chosen_backend(request)
        if not backend:
            raise BadInput(f'{cls.__name__} names no backend; set backend = "NAME", or pass --compile-backend')
        if "_examinations" not in vars(cls):
            cls._examinations = {}
        if backend not in cls._examinations:
            operators = [key for key in cls.known_failures if "." in key]
            for name in {key.removesuffix(":refused") for key in cls.known_failures}.difference(CHECKS, operators):
                raise BadInput(f"known_failures: {unknown('check', name, CHECKS)}")
            device = cls.device or request.config.getoption("compile_device", None)
            cls._examinations[backend] = Examination(backend, device, cls.timeout, cls.in_process, operators)
            request.node.parent.addfinalizer(lambda: cls._examinations.pop(backend).close())
        return cls._examinations[backend]


def _as_test(name: str) -> Callable[..., None]:
    def test(self: BackendConformance, request: Any) -> None:
        import pytest

        try:
            result = self._begin(request).run(name)
        except Unusable as reason:
            pytest.skip(str(reason))
        known = self.known_failures
        if result.status == "skipped":
            pytest.skip(result.detail)
        elif result.status == "failed":
            if (key := name if name in known else f"{name}:{result.kind}") in known:
                pytest.xfail(known[key])
            pytest.fail(f"{result.detail}\n{result.evidence}", pytrace=False)
        elif name in known or f"{name}:refused" in known:
            message = f"{name} passes now; take it out of known_failures"
            # What a generated check meets depends on the release, and on how many programs there was time for.
            warnings.warn(message, stacklevel=1) if name in GENERATED else pytest.fail(message, pytrace=False)

    test.__name__ = f"test_{name}"
    return test


for _name in CHECKS:
    setattr(BackendConformance, f"test_{_name}", _as_test(_name))
