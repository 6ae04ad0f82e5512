"""An error inside a `with` block of a compiled function leaves the thread's modes as they were."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.nn.attention import SDPBackend, sdpa_kernel

import compilehub


def in_inference_modes(x, ids):
    with torch.inference_mode(), torch.inference_mode(False), torch.inference_mode():
        return x[ids] * 2


def in_jvp(x, ids):
    return torch.func.jvp(lambda x: x[ids] * 2, (x,), (x + 1,))[1]


def in_dual_level(x, ids):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(forward_ad.make_dual(x, x + 1)[ids] * 2).tangent


def with_one_attention_kernel(x, ids):
    with sdpa_kernel(SDPBackend.MATH):
        return x[ids] * 2


def without_saved_tensor_hooks(x, ids):
    with torch.autograd.graph.disable_saved_tensors_hooks("not here"):
        return x[ids] * 2


def unused_in_vmap(x, ids):
    return torch.vmap(lambda row, ids: (row[ids], row * 2)[1])(x.expand(3, 4), ids.expand(3, 2))


def modes():
    has_hooks = torch._C._autograd._saved_tensors_hooks_is_enabled()
    has_flash = torch.backends.cuda.flash_sdp_enabled()
    return torch.is_inference_mode_enabled(), torch.is_grad_enabled(), has_flash, has_hooks


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize(
    "function",
    [in_inference_modes, in_jvp, in_dual_level, with_one_attention_kernel, without_saved_tensor_hooks, unused_in_vmap],
)
def test_an_error_leaves_no_mode_switched(function, backend):
    compiled = compilehub.compile(function, backend=backend)
    x = torch.arange(4.0)
    ids = torch.tensor([0, 1])
    before = modes()
    for _ in range(2):  # before the trial, and after it
        with pytest.raises((IndexError, RuntimeError)) as raised:  # its traceback stays alive
            compiled(x, ids + 8)
        assert modes() == before, raised
        assert torch.equal(compiled(x, ids), function(x, ids))
    assert {graph.backend for graph in compilehub.report(compiled).graphs} == {backend}
