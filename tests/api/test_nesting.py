"""Compiled and tuned code inside other compiled and tuned models."""

import functools

import pytest
import torch
from small_models import Net, backend_calls, compiled, tuned
from torch import nn

import compilehub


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


@pytest.mark.filterwarnings("error:Dynamo")
@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize("how", [torch.compile, compilehub.compile])
@torch.no_grad()
def test_a_compiled_child_is_tuned_with_its_parent(how, is_warm):
    child = Net()
    model = nn.Sequential(how(child, backend="aot_eager"), nn.Tanh()).eval()
    x = torch.randn(3, 4)
    if is_warm:
        model(x)
    fast = tuned(model)
    torch.testing.assert_close(fast(x), child(x).tanh())
    assert backend_calls(fast) == 1
    child.layer.bias.add_(1)
    with pytest.raises(compilehub.CompilehubError, match="bias has changed"):
        fast(x)


@torch.no_grad()
def test_a_function_compiled_with_fullgraph_is_tuned_with_its_caller():
    sine = torch.compile(lambda x: x.sin(), backend="eager", fullgraph=True)

    class Caller(Net):
        def forward(self, x):
            return sine(self.layer(x))

    model = Caller()
    fast = tuned(model)
    x = torch.randn(3, 4)
    torch.testing.assert_close(fast(x), model.layer(x).sin())
    assert backend_calls(fast) == 1


class Scaled(Net):
    def __init__(self):
        super().__init__()
        self.factor = 2.0
        self.shift = torch.zeros(2)

    def forward(self, x):
        return self.layer(x) * self.factor + self.shift


@pytest.mark.parametrize("edit", [lambda child: setattr(child, "factor", 7.0), lambda child: child.shift.add_(1)])
@pytest.mark.parametrize(
    "how", [torch.compile, compilehub.compile, functools.partial(compilehub.compile, inplace=True)]
)
@torch.no_grad()
def test_a_tuned_model_notices_an_edit_of_a_compiled_childs_attribute(how, edit):
    child = Scaled()
    fast = tuned(nn.Sequential(how(child, backend="aot_eager")).eval())
    x = torch.randn(3, 4)
    torch.testing.assert_close(fast(x), Scaled.forward(child, x))
    assert backend_calls(fast) == 1
    edit(child)
    with pytest.raises(compilehub.CompilehubError, match="has changed since it was tuned"):
        fast(x)


@torch.no_grad()
def test_a_model_that_was_compiled_in_place_can_be_tuned():
    model = compilehub.compile(Net(), backend="aot_eager", inplace=True)
    fast = tuned(model)
    x = torch.randn(3, 4)
    torch.testing.assert_close(fast(x), model.layer(x))
    assert backend_calls(fast) == 1


class Bound(functools.partial):
    pass


@pytest.mark.parametrize("wrap", [Bound, functools.partial(compilehub.compile, backend="aot_eager")])
@pytest.mark.parametrize("method", ["forward", "__call__"])
@torch.no_grad()
def test_a_tuned_model_watches_the_owner_of_a_wrapped_method(wrap, method):
    layer = nn.Linear(4, 2)
    function = wrap(getattr(layer, method))

    class Caller(Net):
        def forward(self, x):
            return function(x)

    fast = tuned(Caller())
    x = torch.randn(3, 4)
    torch.testing.assert_close(fast(x), layer(x))
    assert backend_calls(fast) == 1
    layer.bias.add_(1)
    with pytest.raises(compilehub.CompilehubError, match="bias has changed"):
        fast(x)


def test_a_compiled_function_follows_edits_of_its_defaults_and_code():
    def shifted(x, by=1.0, *, times=1.0):
        return (x + by) * times

    fast = compiled(shifted)
    x = torch.zeros(1)
    results = [fast(x)]
    shifted.__defaults__ = (2.0,)
    results.append(fast(x))
    shifted.__kwdefaults__ = {"times": 3.0}
    results.append(fast(x))
    shifted.__code__ = (lambda x, by, *, times: x - by * times).__code__
    results.append(fast(x))
    assert torch.cat(results).tolist() == [1, 2, 6, -6]
    assert backend_calls(fast) == 4


@pytest.mark.parametrize("wrap", [functools.partial, functools.cache, compilehub.compile])
@torch.no_grad()
def test_a_tuned_model_watches_the_attributes_of_a_wrapped_function(wrap):
    function = wrap(lambda: None)
    function.factor = 2.0

    class Reader(Net):
        def forward(self, x):
            return self.layer(x) * function.factor

    model = Reader()
    fast = tuned(model)
    x = torch.randn(3, 4)
    torch.testing.assert_close(fast(x), model.layer(x) * 2)
    assert backend_calls(fast) == 1
    function.factor = 7.0
    with pytest.raises(compilehub.CompilehubError, match="factor has changed"):
        fast(x)


@torch.no_grad()
def test_a_model_with_torch_cond_is_refused_with_the_cause():
    class Branching(Net):
        def forward(self, x):
            return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (self.layer(x),))

    with pytest.raises(compilehub.CompilehubError, match="it calls cond, whose functions cannot be watched"):
        tuned(Branching())
