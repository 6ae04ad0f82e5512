"""The bugs of inductor and AOTAutograd that we work around: each is avoided under the hub, and there without it."""

import math
import subprocess
import sys
import textwrap

import pytest
import torch
from compilehub_backends import _inductor_workarounds
from helpers import served

import compilehub


@pytest.mark.slow
@pytest.mark.parametrize(
    "package", [compilehub, pytest.param(torch, marks=pytest.mark.exhaustive)], ids=["hub", "torch"]
)
def test_a_varying_float_goes_stale_only_without_the_hub(package):
    def function(x, limit):
        return (x * limit).clamp(max=limit * limit)

    compiled = package.compile(function)
    x = torch.tensor([-2.0, 2.0])
    is_right = all(torch.equal(compiled(x, limit), function(x, limit)) for limit in (9.0, 8.0, 7.0, 1.0, 0.5))
    assert is_right == (package is compilehub)
    assert package is torch or set(served()) == {"inductor"}


@pytest.mark.slow
def test_inductor_refuses_a_fill_value_that_overflows():
    compiled = compilehub.compile(lambda x, value: x.masked_fill(x > 1, value), dynamic=True)
    x = torch.arange(3.0).half()
    assert compiled(x, -2).tolist() == [0, 1, -2]
    assert served() == ["inductor"]
    with pytest.raises(RuntimeError, match="overflow"):
        compiled(x, -100_000)


@pytest.mark.parametrize("package", [compilehub, torch])
def test_padding_of_a_margin_loss_counts_only_without_the_hub(package):
    loss = torch.nn.MultiLabelMarginLoss(reduction="none")
    scores = torch.tensor([[2.0, 1, 0], [5, 4, 3]], requires_grad=True)
    compiled = package.compile(loss, backend="aot_eager")
    compiled(scores, torch.tensor([[0, 1, 2], [2, 2, 1]]))
    padded = torch.tensor([[1, -1, 0], [-1, 0, 0]])
    got, want = compiled(scores, padded), loss(scores, padded)
    assert torch.allclose(got, want) == (package is compilehub or torch.__version__ >= "2.14")
    if package is compilehub:
        torch.testing.assert_close(torch.autograd.grad(got.sum(), scores), torch.autograd.grad(want.sum(), scores))
        assert served() == ["aot_eager"]


@pytest.mark.slow
@pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="the bug is torch 2.13's")
def test_a_mutating_custom_op_reads_its_snapshot():
    """The workaround for this one is in inductor's adapter."""

    @torch.library.custom_op("workarounds::shift", mutates_args=("ring",))
    def shift(ring: torch.Tensor, old: torch.Tensor) -> None:
        for index in range(len(ring)):
            ring[index] = old[index - 1]

    ring = torch.arange(3.0)
    compilehub.compile(lambda ring: shift(ring, ring.clone()))(ring)
    assert ring.tolist() == [2, 0, 1]
    assert served() == ["inductor"]


# By the name of a workaround of inductor's: a function, its first arguments and later ones.
IN_INDUCTOR = {
    "parallel_throw": """
        def function(table, ids, weights):
            torch._assert_async((weights >= 0).all(), "negative")
            return (table[ids] * weights[:, None]).sin()

        first = torch.randn(10, 64), torch.arange(4096) % 10, torch.ones(4096)
        later = [(first[0], first[1] + 1, first[2]), (*first[:2], -first[2]), first]
    """,
    "truncating_division": """
        def function(a, b):
            return torch.div(a, b, rounding_mode="trunc"), a.float().sin()

        first = torch.arange(-50_000, 50_003), torch.full((100_003,), 7)
        later = [(first[0], first[1] * 0), first]
    """,
    "reduction_tail": """
        def function(image):
            active = torch.nn.functional.gelu(image)
            matrices = torch.nn.functional.pad(active, (0, 0, 0, 0, 0, 26), value=1.0)
            return matrices @ torch.nn.functional.pad(active.permute(3, 2, 1, 0), (0, 0, 0, 26), value=1.0)

        first = (torch.randn(1, 8, 34, 34).to(memory_format=torch.channels_last),)
        later = [first]
    """,
    "times_zero": """
        function, first, later = lambda x: 1 + x * 0, (torch.ones(2),), [(torch.tensor([1, torch.inf]),)]
    """,
    "plus_zero": """
        function, first, later = lambda x: 1 / (x + torch.zeros_like(x)), (torch.ones(2),), [(-torch.zeros(2),)]
    """,
    "lost_checks": """
        F = torch.nn.functional
        operators = [
            lambda x, ids: x.index_select(0, ids),
            lambda x, ids: x.clone().index_add_(0, ids, x),
            lambda x, ids: x.index_copy(0, ids, x * 2),
            lambda x, ids: x.index_reduce(0, ids, x, "mean"),
            lambda x, ids: F.max_unpool2d(x[:2, :2].reshape(1, 1, 2, 2), ids.view(1, 1, 2, 2), 2),
            lambda x, ids: F.embedding(ids, x)[0] + 1,
            lambda x, ids: F.embedding_bag(ids[None], x).new_ones(1),
            lambda x, ids: x.gather(1, ids[:, None].expand(4, 2)),
            lambda x, ids: torch.zeros(4, 4).scatter(1, ids[:, None], 1.0) + 1,
            lambda x, ids: F.cross_entropy(x, ids, ignore_index=4),
            lambda x, ids: F.multi_margin_loss(x, ids),
            lambda x, ids: F.multilabel_margin_loss(x[0], ids),
            lambda x, ids: F.one_hot(ids, 4),
            lambda x, ids: F.nll_loss(x, ids, ignore_index=-1),
            lambda x, ids: x.index_fill(0, ids, 2.0),
            lambda x, ids: torch.ones_like(x[:, ids]),
            lambda x, ids: x[0].take(ids)[0] + 1,
            lambda x, ids: (ids // (ids + 1))[0] + 1,
            lambda x, ids: ids / (ids + 1),
            lambda x, ids: F.binary_cross_entropy(ids / 3.5, x[0].sigmoid()),
            lambda x, ids: torch.bernoulli(ids / 3) > 2,
            lambda x, ids: torch.normal(x[0], ids.float()).isnan(),
            lambda x, ids: x.repeat_interleave(ids, 0, output_size=6),
        ]

        def function(x, *ids):
            return [operator(x, each) for operator, each in zip(operators, ids)]

        first = torch.randn(4, 4), *(torch.arange(4) for _ in operators)
        later = [
            (*first[:at], torch.tensor([0, 1, 2, last]), *first[at + 1 :])
            for at in range(1, len(first))
            for last in (-1, 4, -5)
        ]
    """,
}
CALLS = """
torch.set_num_threads(2)
compiled = {0}.compile(function)
compiled(*first)
for call in later:
    try:
        want = function(*call)
    except (RuntimeError, IndexError):
        with pytest.raises((RuntimeError, IndexError)):
            compiled(*call)
    else:
        torch.testing.assert_close(compiled(*call), want, rtol=1e-3, atol=1e-3, equal_nan=True)
assert "{0}" == "torch" or [graph.backend for graph in compilehub.report().graphs] == ["inductor"]
"""


@pytest.mark.slow
@pytest.mark.parametrize("package", ["compilehub", pytest.param("torch", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("bug", _inductor_workarounds.WORKAROUNDS, ids=lambda workaround: workaround.name)
def test_inductor_has_each_bug_only_without_the_hub(bug, package):
    if all(torch.__version__ < version for version in bug.versions):
        pytest.skip("this torch is older than any that the workaround is for")
    code = f"import pytest, torch, compilehub\n{textwrap.dedent(IN_INDUCTOR[bug.name])}{CALLS.format(package)}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode == 0) == (package == "compilehub"), done.stderr or f"torch no longer needs {bug.name!r}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "numbers"),
    [
        (lambda x, n: x * (10 % n), (2, 3, 4, 0)),
        (lambda x, a: x * math.sqrt(1 - a), (0.1, 0.2, 0.3, 1.1)),
        (lambda x, step: x.add(x, alpha=-0.1 / (1 - 0.9**step)), (2, 3, 4, 0)),
        (lambda x, mask: x * (1 / mask.item()), torch.tensor([2.0, 3.0, 0.0])),
    ],
)
def test_arithmetic_on_varying_numbers_raises_as_python_does(function, numbers):
    if torch.is_tensor(numbers) and torch.__version__ < "2.13":
        pytest.skip("older releases need a setting to trace `item`")
    compiled = compilehub.compile(function, fullgraph=torch.is_tensor(numbers))
    x = torch.ones(1)
    for number in numbers[:-1]:
        torch.testing.assert_close(compiled(x, number), function(x, number))
    assert set(served()) == {"inductor"}
    with pytest.raises((ZeroDivisionError, ValueError)):
        compiled(x, numbers[-1])
