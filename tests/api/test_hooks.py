"""What runs around a compiled or tuned `forward`: hooks, and an own `__call__`."""

import contextlib
import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import backend, falls_back
from small_models import Net, backend_calls, compiled, tuned
from torch import nn
from torch.nn.modules import module as every_module

import compilehub


@pytest.mark.parametrize("make", [compiled, tuned])
@torch.no_grad()
def test_a_forward_hook_may_test_the_modules_type(make):
    model = Net()
    fast = make(model)
    model.register_forward_pre_hook(lambda module, args: args[0] + 1 if type(module) is Net else None)
    model.register_forward_hook(lambda module, args, kwargs, y: y * 3 if module is model else None, with_kwargs=True)
    x = torch.randn(3, 4)
    torch.testing.assert_close(fast(x), model.forward(x + 1) * 3)
    assert backend_calls(fast) == 1


def test_global_and_backward_hooks_are_handed_the_plain_model():
    model = Net()
    fast = compiled(model)
    seen = []

    def note(module, *_):
        if not torch.compiler.is_compiling() and isinstance(module, Net):
            seen.append(module)

    registers = [
        every_module.register_module_forward_pre_hook,
        every_module.register_module_forward_hook,
        model.register_full_backward_pre_hook,
        model.register_full_backward_hook,
    ]
    with contextlib.ExitStack() as stack:
        for register in registers:
            stack.enter_context(register(note))
        fast(torch.randn(3, 4, requires_grad=True)).sum().backward()
    assert [module is model for module in seen] == [True] * 4
    assert backend_calls(fast) == 1


@pytest.mark.parametrize("make", [compiled, tuned])
@torch.no_grad()
def test_hooks_may_add_and_remove_hooks_and_run_after_an_error(make):
    model = Net()
    fast = make(model)
    seen = []

    def add_once(module, args):
        handle.remove()
        module.register_forward_hook(lambda module, args, y: seen.append(module), always_call=True)

    handle = model.register_forward_pre_hook(add_once)
    fast(torch.ones(3, 4))
    assert backend_calls(fast) == 1
    model.register_forward_pre_hook(lambda module, args: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fast(torch.ones(3, 4))
    assert [module is model for module in seen] == [True, True]


def is_exact(module):
    return type(module) is ThroughTorch


class ThroughTorch(Net):
    def __call__(self, x):
        return super().__call__(x) + (1 if is_exact(self) else 0)


class PastTorch(Net):
    def __call__(self, x):
        return self.forward(x) + 1


@pytest.mark.parametrize("kind", [ThroughTorch, PastTorch])
def test_an_own_call_around_a_build_answers_as_on_the_plain_model(kind):
    model = kind()
    x = torch.randn(3, 4)
    with torch.no_grad():
        fast = tuned(model)
    state = set(vars(model))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(torch.no_grad()(lambda each: each(x)), [fast, model] * 10))
    torch.testing.assert_close(results, [model.forward(x) + 1] * 20)
    assert backend_calls(fast) == 10
    assert set(vars(model)) == state


class PastForward(Net):
    def __call__(self, x):
        return super().forward(x) + 1


@torch.no_grad()
def test_an_own_call_that_bypasses_forward_is_served_by_parts():
    model = PastForward()
    fast = tuned(model)
    x = torch.randn(3, 4)
    torch.testing.assert_close(fast(x), model(x))
    assert backend_calls(fast) == 1


class Outer(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = Net()

    def forward(self, x):
        return self.inner(x * 2).sin()


@pytest.mark.filterwarnings("ignore:Using a non-full backward hook")
@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("hooked", ["", "inner"])
def test_a_hook_on_the_last_operator_gets_eagers_gradients_and_only_pauses_compiling(hooked, inplace):
    backend("plain", devices={"cpu": 90})
    model = Outer()
    plain = copy.deepcopy(model)
    fast = compilehub.compile(model, inplace=inplace)
    x = torch.randn(3, 4)
    fast(x)

    def clamp(module, inputs, outputs):
        return tuple(each if each is None else each.clamp(-0.1, 0.1) for each in inputs)

    plain.get_submodule(hooked).register_backward_hook(clamp)
    plain(x).sum().backward()
    with model.get_submodule(hooked).register_backward_hook(clamp), falls_back("register_full_backward_hook"):
        fast(x).sum().backward()
    torch.testing.assert_close([p.grad for p in model.parameters()], [p.grad for p in plain.parameters()])
    before = backend_calls(fast)
    fast(x)
    assert backend_calls(fast) > before
