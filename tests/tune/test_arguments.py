"""A tuned model tells calls apart by all that the plain model can notice of their arguments."""

import collections
import dataclasses
import enum

import pytest
import torch
from helpers import falls_back
from tuned_calls import Calling, answered, tuned, uncovered

import compilehub
from compilehub import CompilehubError

pytestmark = pytest.mark.usefixtures("inference")


def test_the_order_of_keywords_is_part_of_a_call():
    model = Calling(lambda **features: torch.cat(list(features.values())))
    user, item = torch.zeros(2), torch.ones(3)
    fast = tuned(model, {"user": user, "item": item})
    assert fast(user=user, item=item).tolist() == [0, 0, 1, 1, 1] and answered(fast) == 1
    with falls_back("no example has arguments"):
        assert fast(item=item, user=user).tolist() == [1, 1, 1, 0, 0]


@pytest.mark.filterwarnings("ignore::compilehub.FallbackWarning")
@pytest.mark.parametrize(
    ("function", "code"),
    [
        (lambda x: x.contiguous().add_(1) * 2, "layout"),
        (lambda x: x * (2 if x.is_contiguous() else 3), "layout"),
        (lambda x: (y := x * 2, y[0]), "layout"),
        (lambda x: x * 2, None),
    ],
)
def test_an_argument_that_is_not_contiguous_is_treated_as_in_eager(function, code):
    fast = tuned(Calling(function), (torch.ones(3, 4),))
    ours, theirs = (torch.arange(12.0).view(4, 3).t() for _ in range(2))
    torch.testing.assert_close((fast(ours), ours), (function(theirs), theirs), check_stride=True)
    assert uncovered(fast) == ({code: 1} if code else {})


@pytest.mark.parametrize("base", [dict, collections.UserDict, list])
def test_an_attribute_beside_an_arguments_items_is_never_baked_in(base):
    class Batch(base):
        def __init__(self, items, gain=1):
            super().__init__(items)
            self.gain = gain

    x = torch.ones(2, 3)
    batch = Batch([x] if base is list else {0: x}, gain=3)
    with pytest.raises(CompilehubError, match="reads the attribute 'gain' of a Batch"):
        tuned(Calling(lambda batch: batch[0] * batch.gain), (batch,))
    fast = tuned(Calling(lambda batch: batch[0] * 2), (batch,))
    assert torch.equal(fast(batch), x * 2) and answered(fast) == 1


@pytest.mark.parametrize("base", [dict, list, tuple])
def test_an_attribute_that_only_a_later_argument_has_is_heeded(base):
    class Batch(base):
        pass

    x = torch.ones(2, 3)
    batch = Batch({0: x} if base is dict else [x])
    fast = tuned(Calling(lambda batch: batch[0] * getattr(batch, "_gain", 2)), (batch,))
    assert torch.equal(fast(batch), x * 2) and answered(fast) == 1
    batch._gain = 3
    with falls_back("the attribute '_gain'"):
        assert torch.equal(fast(batch), x * 3)


class Doubled(dict):
    def __getitem__(self, key):
        return super().__getitem__(key) * 2


def test_a_plain_mapping_stands_for_another_only_without_the_model(tmp_path):
    items = {"x": torch.ones(2)}
    fast = tuned(Calling(lambda batch: batch["x"] + 1), (items,))
    assert fast(items).tolist() == [2, 2] and answered(fast) == 1
    with falls_back("Doubled, and was a dict"):
        assert fast(Doubled(items)).tolist() == [3, 3]

    compilehub.save(fast, tmp_path / "saved")
    loaded = compilehub.load(tmp_path / "saved")
    assert loaded(collections.UserDict(items)).tolist() == [2, 2]
    with pytest.raises(CompilehubError, match="Doubled"):
        loaded(Doubled(items))


def matching(batch):
    match batch:
        case dict():
            return batch["x"] * 2
    return batch["x"] * 3


@pytest.mark.parametrize("function", [matching, lambda batch: batch["x"] * (2 if isinstance(batch, dict) else 3)])
def test_a_mappings_class_is_heeded_where_the_model_asks_about_it(function, tmp_path):
    items = {"x": torch.ones(2)}
    compilehub.save(tuned(Calling(function), (items,)), tmp_path / "saved")
    with pytest.raises(CompilehubError, match="UserDict"):
        compilehub.load(tmp_path / "saved")(collections.UserDict(items))

    both = tuned(Calling(function), (items,), (collections.UserDict(items),))
    assert both(items).tolist() == [2, 2] and both(collections.UserDict(items)).tolist() == [3, 3]
    assert answered(both) == 2


def test_a_container_that_is_passed_twice_is_left_to_the_plain_model():
    x = torch.ones(2)
    fast = tuned(Calling(lambda first, second: first[0] * (2 if first is second else 3)), ([x], [x]))
    assert fast([x], [x]).tolist() == [3, 3] and answered(fast) == 1
    both = [x]
    with falls_back("the same list is passed twice"):
        assert fast(both, both).tolist() == [2, 2]


@dataclasses.dataclass
class Request:
    x: torch.Tensor

    def features(self):
        return self.x * 2


def test_the_methods_of_an_argument_are_watched(tmp_path, monkeypatch):
    model, request = Calling(lambda request: request.features()), Request(torch.ones(2))
    fast = tuned(model, (request,))
    compilehub.save(fast, tmp_path / "saved")
    both = [fast, compilehub.load(tmp_path / "saved", model)]
    assert [(each(request).tolist(), answered(each)) for each in both] == [([2, 2], 1)] * 2
    monkeypatch.setattr(Request, "features", lambda self: self.x * 3)
    for each in both:
        with falls_back("has changed"):
            assert each(request).tolist() == [3, 3]


def test_without_the_model_an_enum_comes_back_as_its_name(tmp_path):
    Mode = enum.Enum("Mode", "FAST")
    compilehub.save(tuned(Calling(lambda x: (-x, Mode.FAST)), (torch.ones(2),)), tmp_path / "saved")
    assert compilehub.load(tmp_path / "saved")(torch.ones(2))[1].startswith("Mode.FAST")


def test_the_sign_of_a_zero_is_part_of_a_call():
    x = torch.ones(2)
    fast = tuned(Calling(lambda x, zero: (x * zero).signbit()), (x, 0.0))
    assert not fast(x, 0.0).any() and answered(fast) == 1
    with falls_back("is -0.0, and was 0.0"):
        assert fast(x, -0.0).all()


@pytest.mark.parametrize(
    "derive", [lambda batch: batch | {"y": batch["x"] * 2}, lambda batch: [batch.copy(), -batch["x"]]]
)
def test_a_copy_of_a_mapping_has_its_class(derive):
    items = {"x": torch.ones(2)}
    fast = tuned(Calling(derive), (items,))
    assert repr(fast(items)) == repr(derive(items)) and answered(fast) == 1
    ordered = collections.OrderedDict(items)
    with falls_back("OrderedDict"):
        assert repr(fast(ordered)) == repr(derive(ordered))


def test_equal_keys_of_different_types_are_told_apart():
    x = torch.ones(2)
    fast = tuned(Calling(lambda batch: [value * len(str(key)) for key, value in batch.items()]), ({1.0: x},))
    assert fast({1.0: x})[0].tolist() == [3, 3] and answered(fast) == 1
    with falls_back("no example has arguments"):
        assert [fast({key: x})[0][0] for key in (1, True)] == [1, 4]


def test_a_defaultdict_is_refused_with_a_remedy():
    with pytest.raises(CompilehubError, match=r"defaultdict.*pass a dict"):
        tuned(Calling(lambda batch: batch["x"] * 2), (collections.defaultdict(list, x=torch.ones(2)),))


def test_a_model_that_needs_its_arguments_classes_loads(tmp_path):
    transformers = pytest.importorskip("transformers")
    Mode = enum.Enum("Mode", "DOUBLE TRIPLE")
    model = Calling(lambda batch, mode: batch.x * (2 if mode is Mode.DOUBLE else 3))
    items = {"x": torch.ones(2)}
    batch = transformers.BatchEncoding(items)
    compilehub.save(tuned(model, (batch, Mode.DOUBLE)), tmp_path / "saved")
    loaded = compilehub.load(tmp_path / "saved", model)
    assert loaded(batch, Mode.DOUBLE).tolist() == [2, 2] and answered(loaded) == 1
    with falls_back("BatchEncoding"), pytest.raises(AttributeError):
        loaded(items, Mode.DOUBLE)
    assert compilehub.load(tmp_path / "saved")(items, Mode.DOUBLE).tolist() == [2, 2]


def test_an_argument_that_the_model_holds_is_told_from_an_equal_one():
    default = Request(torch.ones(2))
    model = Calling(lambda request, x: request.x * (2 if request is default else 3) + (x is default.x))
    fast = tuned(model, (Request(torch.ones(2)), torch.ones(2)))
    assert fast(Request(torch.ones(2)), torch.ones(2)).tolist() == [3, 3] and answered(fast) == 1
    with falls_back("the model also holds"):
        assert fast(default, torch.ones(2)).tolist() == [2, 2]
        assert fast(Request(torch.ones(2)), default.x).tolist() == [4, 4]


def test_the_methods_of_an_enum_are_watched():
    class Mode(enum.Enum):
        FAST = 1

        def gain(self):
            return 2

    x = torch.ones(2)
    fast = tuned(Calling(lambda x, mode: x * mode.gain()), (x, Mode.FAST))
    assert fast(x, Mode.FAST).tolist() == [2, 2] and answered(fast) == 1
    Mode.gain = lambda self: 7
    with falls_back("has changed"):
        assert fast(x, Mode.FAST).tolist() == [7, 7]


def test_a_result_that_its_constructor_would_not_give_is_refused():
    def tagged(x):
        result = collections.OrderedDict(y=-x)
        result.tag = "extra"
        return result

    with pytest.raises(CompilehubError, match="OrderedDict was changed after it was made"):
        tuned(Calling(tagged), (torch.ones(2),))


def doubled(x):
    return x * 2


def test_a_folder_cannot_choose_a_callback(tmp_path, monkeypatch):
    model, x = Calling(lambda x, callback: callback(x)), torch.ones(2)
    compilehub.save(tuned(model, (x, doubled)), tmp_path / "saved")
    loaded = compilehub.load(tmp_path / "saved", model)
    assert loaded(x, doubled).tolist() == [2, 2] and answered(loaded) == 1
    monkeypatch.setattr("compilehub._tune.trees._by_name", {})
    with pytest.raises(CompilehubError, match="tuned with a function"):
        compilehub.load(tmp_path / "saved", model)
