"""Methods that return `self` or are handed the model: they see the plain model, and their caller keeps the view."""

import functools
import pickle

import pytest
import torch
from small_models import Net, backend_calls, compiled, tuned

pytestmark = [pytest.mark.usefixtures("inference"), pytest.mark.parametrize("make", [compiled, tuned])]
X = torch.arange(12.0).view(3, 4)


def checked(model):
    assert type(model) is Fluent
    return model


def without_wraps(method):
    return lambda *args: method(*args)


class Fluent(Net):
    def in_context(self):
        with torch.no_grad():
            checked(self)
            return self

    def before_finally(self):
        try:
            return self
        finally:
            checked(self)

    def conditionally(self, wanted=True):
        return self if wanted else None

    def from_helper(self):
        return checked(self)

    def from_base_class(self):
        return torch.nn.Module.train(self, False)

    def chained(self):
        return self.from_helper().eval()

    @without_wraps
    def decorated(self):
        return self

    def type_by_name(self):
        return type(getattr(self, "eval", None)())

    def type_by_given_name(self, name="eval"):
        return type(getattr(self, name)())

    def type_by_joined_name(self, end="al"):
        return type(getattr(self, "ev" + end)())

    def type_of_chain(self):
        return type(self.chained())

    def is_same(self, other):
        return other is self

    is_same_by_partial = functools.partialmethod(is_same)

    def doubled(self, module, inputs, output):
        return output * 2

    def add_hook(self):
        self.layer.register_forward_hook(self.doubled)

    def wrap_forward(self):
        self.inner_forward = self.forward
        self.forward = self.doubled_forward

    def doubled_forward(self, x):
        return self.inner_forward(x) * 2


class OwnApply(Net):
    def apply(self, x, scale=1):
        return self(x) * scale


def test_a_method_that_returns_the_model_gives_the_view_back(make):
    fast = make(Fluent())
    names = ["in_context", "before_finally", "conditionally", "from_helper", "from_base_class", "chained", "decorated"]
    for calls, name in enumerate(names, start=1):
        getattr(fast, name)()(X)
        assert backend_calls(fast) == calls, name


def test_a_result_that_is_the_model_has_its_type_inside_a_method(make):
    fast = make(Fluent())
    for name in ["type_by_name", "type_by_given_name", "type_by_joined_name", "type_of_chain"]:
        assert getattr(fast, name)() is Fluent, name


def test_the_view_as_an_argument_is_self(make):
    fast = make(Fluent())
    assert fast.is_same(fast) and fast.is_same(other=fast) and fast.is_same_by_partial(fast)
    assert not fast.is_same(Fluent())


@pytest.mark.parametrize("method", ["add_hook", "wrap_forward"])
def test_a_bound_method_that_is_stored_leaves_the_plain_model_plain(make, method):
    model = Fluent()
    expected = model(X) * 2
    getattr(make(model), method)()
    results = [model(X), pickle.loads(pickle.dumps(model))(X), torch.jit.trace(model, X)(X)]
    torch.testing.assert_close(results, [expected] * 3)


def test_a_models_own_apply_keeps_its_arguments_and_its_result(make):
    model = OwnApply()
    fast = make(model)
    torch.testing.assert_close(fast.apply(X, scale=2), model(X) * 2)
    assert backend_calls(fast) == 1
