"""A state machine that tunes a drawn model, and then calls, edits, copies, saves and loads it in any order."""

import collections
import contextlib
import copy
import importlib.util
import shutil
import tempfile
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import torch
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import compilehub

SOURCE = """
import types, numpy, torch
from torch import nn

GAIN = 1.5
TABLE = {{"gain": 0.5, "unread": 0}}


def helper(h):
    return h.tanh()


def make_closure():
    gain = 0.75

    def set_gain(value):
        nonlocal gain
        gain = value

    return (lambda h: h * gain), set_gain


scaled, set_closure = make_closure()


class Model(nn.Module):
    shift = 0.25

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed, self.first, self.second = nn.Embedding(9, 4), nn.Linear(4, 4), nn.Linear(4, 4)
        self.norm, self.drop = nn.LayerNorm(4), nn.Dropout(0.0)
        self.register_buffer("offset", torch.randn(4))
        self.loose, self.flag, self.gains = torch.randn(4), True, [0.5, 2.0]
        self.config = types.SimpleNamespace(inner=types.SimpleNamespace(gain=2.0), unread=0)
        self.array = numpy.array([1.25])

    def act(self, h):
        return h.relu()

    def forward(self, x, ids, **extra):
        b, n = ids.shape
        h = self.drop(self.first(x) + self.embed(ids))
        {body}
"""
STEPS = """
    h = self.norm(h)
    h = self.second(h)
    h = self.act(h)
    h = helper(h)
    h = scaled(h)
    h = h * GAIN
    h = h * TABLE["gain"]
    h = h + self.shift
    h = h + self.offset
    h = h + self.loose
    h = h * self.gains[1]
    h = h * self.config.inner.gain
    h = h * float(self.array[0])
    h = h.sin() if self.flag else h.cos()
    h = h + sum(value * (number + 1) for number, value in enumerate(extra.values()))
    h = h + h[:, -n // 2 :].sum(1, keepdim=True)
    h = h + h[:, : (n + 1) // 2].mean(1, keepdim=True)
    h = h + h.flatten(0, 1)[:4].mean(0)
    h = h + (n - 7) // 2
    h = h * (1 + (5 - n) % 3)
    h = h / n**0.5
    h = h + min(b * n, 4)
    h = h + h[:, ::2].amax(1, keepdim=True)
    h = h + nn.functional.pad(h, (0, 0, 0, -n % 4)).mean(1, keepdim=True)
    h = h + h[:, 1:].squeeze().dim()
    h = h + torch.arange(n).view(n, 1) % 3
    h = h.roll(n // 2, 1)
    h = h * 2 if b * n > 3 else -h
    h = h * 2 if b * n > 10 else -h
    h = h + 1 if n % 2 else h
    h = h * (3 if b > 1 or n > 4 else 1)
    h = (h.softmax(-1) + 1e-8).log()
    h = h + (h @ h.transpose(1, 2)).softmax(-1) @ h
    h = h + h.cumsum(1)
    h = h + (ids * 70000 * 70000 % 7)[..., None]
    torch._assert_async((ids != 8).all(), "eight")
    x.mul_(2)
"""
RETURNS = [
    "h",
    "h, h[:, :1], h.transpose(0, 1)",
    "{'h': h, 'x': x, 'row': x[0], 'flag': self.flag}",
    "[h.sum(1), h, h]",
]
# Each is a line that makes a change, and one that undoes it.
EDITS = [
    ("module.GAIN = 3.0", "module.GAIN = 1.5"),
    ("module.TABLE['gain'] = 4", "module.TABLE['gain'] = 0.5"),
    ("module.set_closure(2.0)", "module.set_closure(0.75)"),
    ("module.old, module.helper = module.helper, torch.sigmoid", "module.helper = module.old"),
    ("module.Model.shift = 1.0", "module.Model.shift = 0.25"),
    ("model.shift = 2.0", "del model.shift"),
    ("model.act = torch.sigmoid", "del model.act"),
    ("model.flag = False", "model.flag = True"),
    ("model.gains.reverse()", "model.gains.reverse()"),
    ("model.config.inner.gain = -1.0", "model.config.inner.gain = 2.0"),
    ("model.array *= 2", "model.array /= 2"),
    ("model.loose.neg_()", "model.loose.neg_()"),
    ("model.offset = -model.offset", "model.offset = -model.offset"),
    ("model.norm.eps = 0.5", "model.norm.eps = 1e-5"),
    ("model.norm.__dict__ = dict(vars(model.norm), eps=0.25)", "model.norm.eps = 1e-5"),
    ("model.first.weight.data[1] *= 2", "model.first.weight.data[1] /= 2"),
    ("model.embed.weight.detach().numpy()[2] *= -1", "model.embed.weight.detach().numpy()[2] *= -1"),
    ("model.second.weight.data = model.second.weight.data.t()",) * 2,
    ("model.first, model.second = model.second, model.first",) * 2,
    ("model.first.register_forward_hook(lambda *call: call[2] + 1)", "model.first._forward_hooks.clear()"),
    ("model.train()", "model.eval()"),
]
HARMLESS = ["module.TABLE['unread'] += 1", "model.config.unread += 1", "model.note = 1", "model.first.bias.data_ptr()"]
VALUES = {
    "ordinary": lambda x, ids: (x, ids),
    "strided": lambda x, ids: (x.transpose(0, 1).contiguous().transpose(0, 1), ids),
    "large": lambda x, ids: (x * 1e30, ids),
    "nan": lambda x, ids: (x.index_fill(2, torch.tensor(0), torch.nan), ids),
    "eights": lambda x, ids: (x, ids * 0 + 8),
    "beyond": lambda x, ids: (x, ids + 9),
    "negative": lambda x, ids: (x, -1 - ids),
}
MODES = {"no_grad": torch.no_grad, "inference": torch.inference_mode, "grad": torch.enable_grad}
MODES["autocast"] = lambda: torch.autocast("cpu")
EXAMPLE_SIZES = [(2, 6), (3, 9), (1, 5), (4, 8)]


def mostly(usual, choices):
    return st.sampled_from([usual] * 2 * len(choices) + list(choices))


def arguments(batch, length, values="ordinary", keywords="ab"):
    generator = torch.Generator().manual_seed(batch * 100 + length)
    x, ids = torch.randn(batch, length, 4, generator=generator), torch.randint(8, (batch, length), generator=generator)
    return VALUES[values](x, ids), {name: torch.full((4,), ord(name) / 100) for name in keywords}


def outcome(model, mode, *call):
    """The call's result with its arguments afterwards, or its error."""
    args, kwargs = arguments(*call)
    try:
        with MODES[mode]():
            return model(*args, **kwargs), args
    except Exception as error:
        return error


def sharing(result):
    """For each tensor, the first one that it shares memory with."""
    tensors = [leaf for leaf in torch.utils._pytree.tree_leaves(result) if torch.is_tensor(leaf) and leaf.numel()]
    addresses = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    return [
        (addresses.index(address), tensor.requires_grad) for address, tensor in zip(addresses, tensors, strict=True)
    ]


@dataclass
class Served:
    plain: torch.nn.Module
    fast: torch.nn.Module
    is_bare: bool = False
    undo: list = field(default_factory=list)
    was_edited: bool = False  # when a bare one was first saved; its `plain` has no edit


class TunedMachine(RuleBasedStateMachine):
    backend = ""
    counts = collections.Counter()  # of the ordinary calls of an unchanged model, by who answered

    def __init__(self):
        super().__init__()
        self.stack = contextlib.ExitStack()
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        self.served, self.shared_undo = [], []

    def teardown(self):
        self.stack.close()

    def import_model(self):
        spec = importlib.util.spec_from_file_location("drawn", self.folder / "drawn.py")
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module

    @initialize(
        steps=st.lists(st.sampled_from(STEPS.strip().split("\n    ")), min_size=2, max_size=6),
        returned=st.sampled_from(RETURNS),
        sizes=st.lists(st.sampled_from(EXAMPLE_SIZES), min_size=1, max_size=3),
    )
    def tune(self, steps, returned, sizes):
        (self.folder / "drawn.py").write_text(SOURCE.format(body="\n        ".join([*steps, f"return {returned}"])))
        self.module = self.import_model()
        model, calls = self.module.Model().eval(), [arguments(*each) for each in sizes]
        fast = compilehub.tune(model, lambda m: [m(*a, **k) for a, k in calls], backend=self.backend, verify=True)
        self.served.append(Served(model, fast))
        self.sizes = sizes

    def pick(self, which):
        return self.served[which % len(self.served)]

    @rule(
        which=st.integers(0, 5),
        batch=st.sampled_from([2, 1, 3, 4, 1, 2, 0]),
        length=st.integers(1, 12),
        values=mostly("ordinary", VALUES),
        keywords=mostly("ab", ["ba", "a"]),
        mode=mostly("no_grad", MODES),
    )
    def call(self, which, batch, length, values, keywords, mode):
        each = self.pick(which)
        for call in ((batch, length, values, keywords), (*self.sizes[0], values, keywords)):
            answered = self.answered(each)
            got, want = outcome(each.fast, mode, *call), outcome(each.plain, mode, *call)
            is_unchanged = each.is_bare or not (each.undo or self.shared_undo)
            if is_unchanged and (values, keywords, mode) == ("ordinary", "ab", "no_grad") and batch:
                self.counts["build" if self.answered(each) > answered else "plain"] += 1
            note(f"{call}\n{compilehub.report(each.fast)}")
            self.compare(got, want, each.is_bare)

    def answered(self, each):
        return sum(graph.calls for graph in compilehub.report(each.fast).graphs if graph.backend == self.backend)

    def compare(self, got, want, is_bare):
        if is_bare and isinstance(got, compilehub.CompilehubError):
            assert got.code
        elif isinstance(want, Exception):
            assert type(got) is type(want), (got, want)
        elif isinstance(got, Exception):
            raise got
        else:
            finite = [t.nan_to_num(0, 0, 0) for t in torch.utils._pytree.tree_leaves(want[0]) if torch.is_tensor(t)]
            scale = max([1.0, *(float(each.abs().max()) for each in finite if each.numel())])
            torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-3 * scale, equal_nan=True)
            assert type(got[0]) is type(want[0]) and sharing(got) == sharing(want)

    def run(self, line, each):
        with torch.no_grad():
            exec(line, {"torch": torch, "module": self.module, "model": each.plain})

    @rule(which=st.integers(0, 5), edit=st.sampled_from(EDITS), is_undone=st.booleans())
    def edit(self, which, edit, is_undone):
        each = self.pick(which)
        undo = self.shared_undo if edit[0].startswith("module") else each.undo
        if not each.is_bare and edit[1] not in undo:
            self.run(edit[0], each)
            undo.append(edit[1])
            self.call(which, *self.sizes[0], "ordinary", "ab", "no_grad")
            if is_undone:
                self.undo_edits(which)

    @rule(which=st.integers(0, 5))
    def undo_edits(self, which):
        each = self.pick(which)
        for undo in (each.undo, self.shared_undo):
            while undo:
                self.run(undo.pop(), each)

    @rule(which=st.integers(0, 5), line=st.sampled_from(HARMLESS))
    def do_no_harm(self, which, line):
        self.run(line, self.pick(which))

    @rule(which=st.integers(0, 5))
    def copy(self, which):
        each = self.pick(which)
        if not each.is_bare:
            twin = copy.deepcopy(each.fast)
            self.served.append(Served(twin._orig_mod, twin, undo=list(each.undo)))

    @rule(which=st.integers(0, 5), is_bare=st.booleans())
    def save_and_load(self, which, is_bare):
        each, path = self.pick(which), self.folder / f"saved{len(self.served)}"
        try:
            compilehub.save(each.fast, path)
        except compilehub.CompilehubError:
            assert each.undo or self.shared_undo or self.backend != compilehub.report(each.fast).graphs[0].backend
            return
        model = self.import_model().Model().eval().requires_grad_(False) if is_bare else copy.deepcopy(each.plain)
        try:
            loaded = compilehub.load(path, None if is_bare else model)
        except compilehub.CompilehubError:
            has_only_parts = compilehub.report(each.fast).graphs[0].backend != self.backend
            # A change that no call reads may be one of the weights' checksum.
            assert has_only_parts if is_bare else each.undo or each.was_edited
            loaded = None
        shutil.rmtree(path)
        if loaded is not None and not (each.is_bare and not is_bare):  # that one's module is not the edited one
            was_edited = is_bare and bool(each.undo or each.was_edited)
            self.served.append(Served(model, loaded, is_bare, [] if is_bare else list(each.undo), was_edited))
