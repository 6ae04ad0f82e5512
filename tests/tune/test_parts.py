"""Tuning the parts of a model that does not export whole, and those that its methods call."""

import copy
import pickle

import pytest
import torch
from torch import nn

import compilehub
from compilehub import CompilehubError, FallbackWarning

pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.usefixtures("inference")
NAME = "onnxruntime"


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(4, 1)

    def forward(self, x):
        scores = self.score(x)
        return scores.exp() if scores.max() > 0 else scores


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Sequential(nn.Linear(4, 4), nn.ReLU()), Head()

    def forward(self, x):
        assert type(self.body) is nn.Sequential
        return self.head(self.body(x))


class Coder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.Sequential(nn.Linear(4, 2), nn.Tanh()), nn.Linear(2, 4)

    def forward(self, x):
        return self.decoder(self.encoder(x))

    def encode(self, x):
        return self.encoder(x).sign()


def calls_by_frame(tuned):
    return {graph.frame.split()[0]: graph.calls for graph in compilehub.report(tuned).graphs if graph.backend == NAME}


def tuned_for(model, use, is_given):
    tuned = compilehub.tune(model, use if is_given else None, backend=NAME)
    if not is_given:
        use(tuned)
        compilehub.warmup(tuned)
    return tuned


@pytest.mark.parametrize("is_given", [True, False])
@pytest.mark.slow
def test_the_largest_parts_that_export_serve(is_given, tmp_path):
    model, x = Detector().eval(), torch.randn(5, 4)
    pickled = pickle.dumps({name: list(vars(module)) for name, module in model.named_modules()})
    with pytest.warns(FallbackWarning, match=r"test_parts.py:\d+: return scores.exp"):
        tuned = tuned_for(model, lambda m: m(torch.randn(3, 4)), is_given)
    compilehub.save(tuned, tmp_path / "saved")
    for each in (tuned, copy.deepcopy(tuned), compilehub.load(tmp_path / "saved", model)):
        torch.testing.assert_close(each(x), model(x))
        assert calls_by_frame(each) == {"body": 1, "head.score": 1}
    assert pickled == pickle.dumps({name: list(vars(module)) for name, module in model.named_modules()})
    with pytest.raises(CompilehubError, match="only parts"):
        compilehub.load(tmp_path / "saved")

    hook = model.body.register_forward_hook(lambda module, args, output: output + 1)
    torch.testing.assert_close(tuned(x), model(x))
    hook.remove()
    assert calls_by_frame(tuned) == {"body": 1, "head.score": 2}


@pytest.mark.parametrize("is_given", [True, False])
@pytest.mark.slow
def test_a_part_that_a_method_calls(is_given):
    model, x = Coder().eval(), torch.randn(5, 4)
    tuned = tuned_for(model, lambda m: (m.encode(x), m(x)), is_given)
    torch.testing.assert_close((tuned.encode(x), tuned(x)), (model.encode(x), model(x)))
    assert calls_by_frame(tuned) == {"encoder": 1, "Coder.forward": 1}


@pytest.mark.slow
def test_strict_and_a_model_without_a_part_raise():
    with pytest.raises(CompilehubError, match="does not export whole"):
        compilehub.tune(Detector().eval(), [(torch.randn(3, 4),)], backend=NAME, strict=True)
    head = Head().eval()
    head.score = nn.Identity().eval()
    with pytest.raises(CompilehubError, match="does not export whole"):
        compilehub.tune(head, [(torch.randn(3, 4),)], backend=NAME)


@pytest.mark.slow
def test_a_part_that_was_not_called_since_an_edit_is_left_out_of_a_folder(tmp_path):
    model = Coder().eval()
    x = torch.randn(3, 4)
    tuned = tuned_for(model, lambda each: (each(x), each.encode(x)), is_given=False)
    model.encoder[0].bias.add_(1)
    tuned(x)
    compilehub.warmup(tuned)
    compilehub.save(tuned, tmp_path / "saved")
    loaded = compilehub.load(tmp_path / "saved", model)
    torch.testing.assert_close((loaded(x), loaded.encode(x)), (model(x), model.encode(x)))
    assert calls_by_frame(loaded) == {"Coder.forward": 1}
