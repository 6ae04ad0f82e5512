"""The methods and properties of a compiled or tuned model: they answer as on the plain one, with compiled calls."""

import asyncio
import copy
import functools
import inspect
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from exporting import exporter
from helpers import backend
from small_models import Net, backend_calls, compiled, tuned

import compilehub

pytestmark = pytest.mark.usefixtures("inference")
views = pytest.mark.parametrize("make", [compiled, tuned])
X = torch.arange(12.0).view(3, 4)


def scale_of(model):
    return 3 if type(model) is Asking else 1


def scaled(method):
    @functools.wraps(method)
    def wrapper(*args):
        return method(*args) * scale_of(args[0])

    return wrapper


def passed_through(method):
    return functools.wraps(method)(lambda model: method(model))


class Decorator:
    def __init__(self, method):
        self.method = method

    def __get__(self, model, owner=None):
        return functools.partial(self.method, model)


class Base(Net):
    def inherited(self, x):
        return self(x) * scale_of(self)


class Asking(Base):
    count = 0

    def by_type(self, x):
        return self(x) * {Asking: 3}.get(type(self), 1)

    def by_helper(self, x):
        return self(x) * scale_of(self)

    def by_alias(self, x):
        model = self
        return model(x) * scale_of(model)

    def by_closure(self, x):
        return self(x) * next(scale_of(self) for _ in range(1))

    def by_private(self, x):
        return self.forward(x) * self._scale()

    def by_property(self, x):
        return self.forward(x) * self.scale

    def by_cached_property(self, x):
        return self.forward(x) * self.cached_scale

    def by_classmethod(self, x):
        return self.forward(x) * self.class_scale()

    def by_index(self, x):
        return self(x) * self[0]

    @scaled
    def by_decorator(self, x):
        return self(x)

    @torch.no_grad()
    def without_gradients(self, x):
        return self(x) * scale_of(self)

    def by_result_of_eval(self, x):
        model = self.to("cpu").eval()
        return model(x) * scale_of(model)

    def by_own_result(self, x):
        return self(x) * scale_of(self._itself())

    def _itself(self):
        return self.eval()

    def by_hidden_result(self, x):
        return self.forward(x) * scale_of(self._itself_from_list())

    def _itself_from_list(self):
        return [self][0]

    def by_locals(self, x):
        return self(x) * scale_of(locals()["self"])

    @functools.singledispatchmethod
    def by_dispatch(self, x):
        return self(x) * scale_of(self)

    by_cache = functools.cache(by_helper)
    by_descriptor = Decorator(by_helper)
    by_partial = functools.partialmethod(by_helper)

    def inherited(self, x):
        return super().inherited(x)

    def _scale(self):
        return scale_of(self)

    def __getitem__(self, index):
        return scale_of(self)

    @property
    def scale(self):
        return scale_of(self)

    @scale.setter
    def scale(self, value):
        self.was_set_on = type(self)

    @functools.cached_property
    def cached_scale(self):
        return scale_of(self)

    @classmethod
    def class_scale(cls):
        return 3 if cls is Asking else 1

    @passed_through
    def counted(self):
        type(self).count += 1
        return self

    def clone(self):
        new = object.__new__(type(self))
        vars(new).update(vars(self), _modules={"layer": torch.nn.Identity()})
        return new

    def past_call(self, x):
        return self.forward(x) * scale_of(self)

    def stream(self, x):
        yield self(x) * scale_of(self)

    async def serve(self, x):
        return self(x) * scale_of(self)


@views
def test_a_method_that_asks_for_the_type_answers_as_on_the_plain_model(make):
    model = Asking()
    fast = make(model)
    names = [name for name in vars(Asking) if name.startswith("by_")] + ["without_gradients", "inherited"]
    for calls, name in enumerate(names, start=1):
        torch.testing.assert_close(getattr(fast, name)(X), model(X) * 3, msg=name)
        assert backend_calls(fast) == calls, name
    assert not compilehub.report(fast).notes


@views
def test_a_method_or_a_setter_writes_to_the_models_own_class(make, monkeypatch):
    monkeypatch.setattr(Asking, "count", 0)
    fast = make(Asking())
    assert fast.counted() is fast and Asking.count == 1
    fast.scale = 2
    assert fast.was_set_on is Asking


@views
def test_the_report_names_a_method_whose_calls_cannot_be_compiled(make):
    model = Asking()
    fast = make(model)
    assert inspect.iscoroutinefunction(fast.serve)
    results = [fast.past_call(X), asyncio.run(fast.serve(X)), next(fast.stream(X))]
    torch.testing.assert_close(results, [model(X) * 3] * 3)
    assert [note.partition("(")[0] for note in compilehub.report(fast).notes] == ["past_call", "serve", "stream"]


class Ordinary(Net):
    steps = 0

    @torch.no_grad()
    def generate(self, x):
        self.steps += 1
        if isinstance(self, Net) and hasattr(self, "layer"):
            self.last = getattr(self, "missing", x)
        return [self.forward(each) for each in (x, x)]

    def stream(self, x):
        self.to(x.device).eval()
        yield self(x)
        yield self.forward(x if self.steps else -x)


@views
def test_an_ordinary_method_has_every_call_compiled(make):
    fast = make(Ordinary())
    fast.generate(X)
    assert backend_calls(fast) == 2


@views
@pytest.mark.skipif(sys.version_info < (3, 11), reason="its bytecode does not show that `self` is only called")
def test_an_ordinary_generator_has_every_call_compiled(make):
    fast = make(Ordinary())
    list(fast.stream(X))
    assert backend_calls(fast) == 2


@views
def test_a_method_follows_a_patch_of_its_class(make, monkeypatch):
    model = Asking()
    fast = make(model)
    monkeypatch.setattr(Net, "predict", Asking.by_helper)
    torch.testing.assert_close(fast.predict(X), model(X) * 3)
    assert backend_calls(fast) == 1


def test_a_routed_method_is_an_ordinary_bound_method():
    model = Asking()
    fast = compiled(model)
    assert fast.by_helper == fast.by_helper
    assert inspect.signature(fast.by_helper) == inspect.signature(model.by_helper)
    copied = copy.deepcopy(fast.by_helper)
    expected = model(X) * 3
    model.layer.weight.zero_()
    torch.testing.assert_close(copied(X), expected)
    assert backend_calls(copied.__self__) == 1


def test_a_routed_method_can_be_compiled_whole():
    backend("plain", devices={"cpu": 90})
    model = Asking()
    whole = compilehub.compile(compilehub.compile(model).by_helper, fullgraph=True, strict=True)
    torch.testing.assert_close(whole(X), model(X) * 3)
    assert backend_calls(whole) == 1


@views
def test_a_clone_that_a_method_makes_of_the_models_dict_answers_for_itself(make):
    clone = make(Asking()).clone()
    torch.testing.assert_close(clone(X), X)
    fast = compilehub.compile(clone, backend="aot_eager")
    torch.testing.assert_close(fast.by_helper(X), X * 3)
    assert compilehub.report(fast).graphs[0].calls == 1


@views
def test_another_thread_is_served_while_a_method_runs_on_the_plain_model(make):
    class Threaded(Net):
        def elsewhere(self, pool):
            assert type(self) is Threaded
            return pool.submit(torch.no_grad()(lambda: fast(X))).result()

    fast = make(Threaded())
    with ThreadPoolExecutor(1) as pool:
        fast.elsewhere(pool)
    assert backend_calls(fast) == 1


def test_a_cached_method_keeps_its_attributes():
    fast = compiled(Asking())
    fast.by_cache(X)
    fast.by_cache.cache_clear()
    assert fast.by_cache.cache_info().currsize == 0


class Factory(Net):
    def __init__(self):
        super().__init__()
        self.kind = self.__class__.__name__


def test_an_instance_of_the_views_type_is_a_plain_model():
    made = type(compiled(Factory()))()
    assert made.kind == "Factory" and not isinstance(made, int)
    torch.testing.assert_close(made.predict(X), made.layer(X).argmax(-1))


@views
def test_a_forward_that_was_put_back_can_be_deleted(make):
    model = Net()
    fast = make(model)
    own = fast.forward
    fast.forward = lambda x: own(x) * 3
    fast.forward = own
    del fast.forward
    torch.testing.assert_close(fast(X), model(X))
    assert backend_calls(fast) == 1


def test_a_descriptor_that_forward_reads_is_compiled():
    class Setting:
        def __get__(self, model, owner=None):
            return model.stored

        def __set__(self, model, value):
            model.stored = value

    class Scaled(Net):
        scale = Setting()

        def forward(self, x):
            return x * self.scale

    fast = compiled(Scaled())
    for scale in (2, 3):
        fast.scale = scale
        torch.testing.assert_close(fast(X), X * scale)
    assert backend_calls(fast) == 2


class Editing(Net):
    factor = 2

    def forward(self, x):
        return self.layer(x) * self.factor

    def restore(self):
        state = dict(self.__dict__)
        self.factor = 8
        self.__dict__ = state

    def restore_on_plain(self):
        Editing.restore(self)

    def doubled(self, x):
        return self.layer(x) * 2

    def fuse(self):
        self.forward = self.doubled

    def remember(self):
        self.callback = self.doubled

    def traced(self, x):
        return torch.jit.trace(self, x)

    def parameter_names(self):
        return self.forward.__code__.co_varnames


@pytest.mark.parametrize("method", ["restore", "restore_on_plain"])
def test_a_replaced_dict_stays_shared(method):
    model = Editing()
    fast = compiled(model)
    getattr(fast, method)()
    assert vars(fast) is vars(model) and model.factor == 2
    model.__dict__ = dict(vars(model))
    fast.factor = 5
    torch.testing.assert_close(fast(X), model.layer(X) * 5)
    assert backend_calls(fast) == 1


@pytest.mark.parametrize("method", ["fuse", "remember"])
@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
def test_a_tuned_model_that_holds_its_own_method_can_be_copied(method):
    model = Editing()
    exporter()
    fast = compilehub.tune(model, [(X,)], backend="plain")
    getattr(fast, method)()
    expected = model(X)
    copies = [copy.deepcopy(fast), copy.deepcopy(model)]
    model.layer.weight.zero_()
    torch.testing.assert_close([each(X) for each in copies], [expected] * 2)


@views
def test_a_method_may_trace_or_inspect_forward(make):
    model = Editing()
    fast = make(model)
    torch.testing.assert_close(fast.traced(X)(X), model(X))
    assert fast.parameter_names() == ("self", "x")
