import re

import pytest
import torch
from helpers import TESTS, backend, run

import compilehub

ON_BARE_DEVICE = TESTS / "isolated" / "on_bare_device.py"


@pytest.mark.skipif(
    not hasattr(torch.utils.backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch cannot make a device in Python",
)
@pytest.mark.slow
def test_on_a_device_without_kernels():
    assert re.search(r"^\d\d passed(, \d+ warnings?)? in", run("-m", "pytest", "-q", ON_BARE_DEVICE), re.MULTILINE)


def test_mtia_takes_the_cpu_path_unless_a_compiler_is_usable():
    assert compilehub.preferred_backend("mtia") == "cpu"
    assert compilehub.preferred_backend("mtia", usable=False) == "inductor"
    backend("vendor", devices={"mtia": 10})
    assert compilehub.preferred_backend("mtia") == "vendor"
