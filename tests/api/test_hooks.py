"""The hooks and the own `__call__` of a compiled or tuned model are handed the plain model."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from exporting import exporter
from helpers import backend, served
from torch import nn
from torch.nn.modules import module as every_module

import compilehub


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 2)
        self.eval()

    def forward(self, x, scale=1.0):
        return self.layer(x) * scale


def compiled(model):
    backend("plain", devices={"cpu": 90})
    return compilehub.compile(model, strict=True)


def tuned(model):
    exporter()
    return compilehub.tune(model, [(torch.ones(3, 4),)], backend="plain", strict=True)


def calls(model):
    assert served(model) == ["plain"]
    return compilehub.report(model).graphs[0].calls


@pytest.mark.parametrize("make", [compiled, tuned])
@torch.no_grad()
def test_a_forward_hook_may_test_the_modules_type(make):
    model = Net()
    fast = make(model)
    model.register_forward_pre_hook(lambda module, args: args[0] + 1 if type(module) is Net else None)
    model.register_forward_hook(lambda module, args, kwargs, y: y * 3 if module is model else None, with_kwargs=True)
    x = torch.randn(3, 4)
    torch.testing.assert_close(fast(x), model.forward(x + 1) * 3)
    assert calls(fast) == 1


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
    assert calls(fast) == 1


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
    assert calls(fast) == 1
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
    assert calls(fast) == 10
    assert set(vars(model)) == state


class Exact(Net):
    def forward(self, x):
        return self.layer(x) + (1 if type(self) is Exact else 0)


@pytest.mark.parametrize("make", [compiled, tuned])
@pytest.mark.parametrize("outer", [torch.compile, compilehub.compile])
@torch.no_grad()
def test_inside_a_compiled_parent_the_plain_model_is_traced(make, outer):
    model = Exact()
    parent = nn.Sequential(make(model), nn.Tanh())
    model.register_forward_hook(lambda module, args, y: y / 4 if module is model else None)
    graphs = []
    fast = outer(parent, backend=lambda graph, inputs: graphs.append(graph) or graph, fullgraph=True)
    x = torch.randn(3, 4)
    torch.testing.assert_close(fast(x), torch.tanh((model.layer(x) + 1) / 4))
    assert len(graphs) == 1
