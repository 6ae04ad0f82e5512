"""`check_generation`: a decoder, warmed up on several shapes, must generate eager's tokens on each."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn

from .._api.reporting import report
from .._api.warmup import warming
from .._errors import BadInput, summarize
from .._fuzz.lockstep import as_eager
from .._fuzz.problem import Problem
from .._fuzz.subject import Subject
from .._verify.compare import plain_tolerance
from .._verify.observation import precision_of, snapshot
from .._verify.state import state_kept
from ._inputs import require_whole

Shape = tuple[int, int, int]  # batch, prompt length, new tokens

_PASSES = 3
_MASKED = -1e4  # a logit down there rules its token out, and says nothing of the others' scale


def check_generation(
    model: Any,
    shapes: Iterable[Shape],
    *,
    backend: Any = None,
    device: torch.device | str | None = None,
    vocab_size: int | None = None,
    seed: int = 0,
    **keywords: Any,
) -> None:
    """Warm one compiled decoder up on `shapes`, then generate on each three times, in changing order.

    Greedy tokens must be eager's. Where they are not, eager's tokens are fed in and the logits are compared, so
    that a near tie is no failure. The check fails on a fallback, and if anything is compiled after the warm-up.

    Args:
        model: One with transformers' `generate`, or any callable from tokens to logits of (batch, length, vocabulary).
        shapes: Each is (batch, prompt length, new tokens).
        vocab_size: Prompts are drawn below it. By default it is read from the model.
        keywords: They go to `compile`.

    Raises:
        AssertionError: Naming the smallest failing shape.
    """
    __tracebackhide__ = True
    require_whole("seed", seed, least=0)
    if vocab_size is not None:
        require_whole("vocab_size", vocab_size, least=1)
    shapes = list(shapes)
    _require_shapes(shapes)
    _require_no_dropout(model)
    subject = Subject(model, backend, device, keywords)
    _require_decoder(subject.plain)

    vocab_size = vocab_size or _vocab_size_of(subject.plain)
    generator = torch.Generator().manual_seed(seed)
    prompts = {}
    for batch, length, new in shapes:
        prompts[batch, length, new] = torch.randint(vocab_size, (batch, length), generator=generator).to(subject.device)
    with torch.no_grad(), state_kept(subject.plain):
        problems = _GenerationCheck(subject, prompts).run()
    if problems:
        smallest = min(problems, key=lambda shape: (_count_tokens(shape), shape))
        batch, length, new = smallest
        raise AssertionError(
            f"{problems[smallest].text}\nThe smallest failing shape is {smallest}: batch={batch}, "
            f"prompt length={length}, new tokens={new}. {len(problems)} of {len(prompts)} shapes fail."
        )
    subject.require_answers()


def _require_shapes(shapes: Sequence[object]) -> None:
    for shape in shapes or [None]:
        is_valid = isinstance(shape, tuple | list) and len(shape) == 3 and all(type(n) is int and n > 0 for n in shape)
        if not is_valid:
            raise BadInput(f"each shape is (batch, prompt length, new tokens), all above 0, and {shape!r} is not")


def _require_no_dropout(model: Any) -> None:
    is_training = getattr(model, "training", False)
    if is_training and any(isinstance(module, nn.Dropout) and module.p for module in model.modules()):
        raise BadInput("the model is in training mode, where its dropout is random; call model.eval()")


def _require_decoder(model: Any) -> None:
    takes = getattr(model, "main_input_name", "input_ids")
    if takes != "input_ids":
        raise BadInput(f"check_generation prompts a model with tokens, and this one takes {takes}; use assert_matches")
    if hasattr(model, "can_generate") and not model.can_generate():
        raise BadInput("this model has no head that generates; load it with AutoModelForCausalLM, or use check_shapes")


def _vocab_size_of(model: Any) -> int:
    if hasattr(model, "get_input_embeddings"):
        model = model.get_input_embeddings()
    if isinstance(model, nn.Module):
        for module in model.modules():
            if isinstance(module, nn.Embedding):
                return module.num_embeddings
    raise BadInput("the model has no nn.Embedding to read the vocabulary's size from; pass vocab_size")


def _count_tokens(shape: Shape) -> int:
    batch, length, new = shape
    return batch * (length + new)


class _Generation(NamedTuple):
    tokens: torch.Tensor  # the prompt's and the new ones
    logits: torch.Tensor  # (batch, new tokens, vocabulary)


class _GenerationCheck:
    """One run of `check_generation`, with eager's tokens and logits for each shape."""

    def __init__(self, subject: Subject, prompts: dict[Shape, torch.Tensor]) -> None:
        self._subject = subject
        self._prompts = prompts
        subject.compile()
        self._compiled = subject.compiled
        self._references = {shape: self._generate_in_eager(shape) for shape in prompts}

    def run(self) -> dict[Shape, Problem]:
        """The first problem of each shape that has one."""
        problems: dict[Shape, Problem] = {}
        order = list(self._prompts)
        with warming(self._compiled):
            for shape in order * 2:  # a later, more general graph may take over an earlier shape
                problem = self._attempt(self._warm_up, shape)
                if problem:
                    problems.setdefault(shape, problem)
        for _ in range(_PASSES):
            for shape in order:
                problem = problems.get(shape) or self._compare(shape)
                if problem:
                    problems[shape] = problem
            order.reverse()
        return problems

    def _compare(self, shape: Shape) -> Problem | None:
        problem = self._attempt(self._compare_tokens, shape)
        if problem and problem.code == "other_tokens":  # on all ranks alike, so all compare the logits
            return self._attempt(self._compare_logits, shape)
        return problem

    def _attempt(self, action: Callable[[Shape], Problem | None], shape: Shape) -> Problem | None:
        """The problem that `action` has on any rank. A call that the backend declines has none."""
        run_eager = functools.partial(self._generate, self._subject.plain, shape)
        problem = self._subject.on_any_rank(self._subject.attempt(functools.partial(action, shape), run_eager))
        if problem and problem.code == "declined":
            return None
        return problem

    def _generate_in_eager(self, shape: Shape) -> _Generation:
        try:
            with as_eager():
                return self._generate(self._subject.plain, shape)
        except Exception as error:
            raise BadInput(f"eager itself fails on the shape {shape}: {summarize(error)}") from error

    def _warm_up(self, shape: Shape) -> None:
        self._generate(self._compiled, shape)

    def _compare_tokens(self, shape: Shape) -> Problem | None:
        graph_count = len(report(self._compiled).graphs)
        tokens = self._generate(self._compiled, shape).tokens
        new_graphs = report(self._compiled).graphs[graph_count:]
        if new_graphs:
            return Problem("recompiled", f"{new_graphs[0].frame} was compiled again after the warm-up")
        if not torch.equal(tokens, self._references[shape].tokens):
            return Problem("other_tokens", "the tokens differ")
        return None

    def _compare_logits(self, shape: Shape) -> Problem | None:
        tokens, want = self._references[shape]
        got = self._generate(self._compiled, shape, forced=tokens).logits
        tolerance = plain_tolerance(precision_of(self._subject.plain, [want]))  # of a step's largest logit
        error = (got.float() - want.float()).abs().masked_fill(got == want, 0).nan_to_num(math.inf, math.inf)
        sizes = want.float().nan_to_num(0, 0, 0).abs()
        scale = sizes.masked_fill(want <= _MASKED, 0).amax(-1, keepdim=True)
        excess = (error - tolerance * torch.maximum(sizes, scale)).amax(-1)
        wrong_places = (excess.T > 0).nonzero().tolist()  # the earliest step first
        if not wrong_places:
            return None
        step, row = wrong_places[0]
        text = "the generated tokens are not eager's, and with eager's tokens fed in, the logits of new token"
        return Problem("wrong", f"{text} {step} in row {row} are off by {float(error[row, step].max()):.3g}")

    def _generate(self, model: Any, shape: Shape, forced: torch.Tensor | None = None) -> _Generation:
        """Generate from the shape's prompt: greedily, or else taking each token from `forced`."""
        _, _, count = shape
        generate = _call_generate if hasattr(model, "generation_config") else _generate_stepwise
        tokens, logits = generate(model, self._prompts[shape], count, forced)
        return _Generation(**snapshot({"tokens": tokens, "logits": logits}))


def _call_generate(model: Any, prompt: torch.Tensor, count: int, forced: torch.Tensor | None) -> _Generation:
    """Generate `count` tokens with transformers' `generate`."""

    def forced_token(row: int, so_far: torch.Tensor) -> list[int]:
        assert forced is not None
        return [int(forced[row, len(so_far)])]

    output = model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        max_new_tokens=count,
        min_new_tokens=count,
        do_sample=False,
        num_beams=1,
        output_logits=True,
        return_dict_in_generate=True,
        pad_token_id=0,
        prefix_allowed_tokens_fn=None if forced is None else forced_token,
    )
    return _Generation(output.sequences, torch.stack(list(output.logits), dim=1))


def _generate_stepwise(model: Any, prompt: torch.Tensor, count: int, forced: torch.Tensor | None) -> _Generation:
    """Generate `count` tokens with a callable from tokens to logits."""
    tokens = prompt
    steps = []
    for _ in range(count):
        logits = _logits_in(model(tokens))[:, -1].clone()
        steps.append(logits)
        chosen = logits.argmax(-1) if forced is None else forced[:, tokens.shape[1]].to(tokens.device)
        tokens = torch.cat([tokens, chosen[:, None]], dim=1)
    return _Generation(tokens, torch.stack(steps, dim=1))


def _logits_in(output: Any) -> Any:
    """The logits in a model's output. A DTensor is gathered."""
    logits = output
    if hasattr(output, "logits"):
        logits = output.logits
    elif isinstance(output, tuple):
        logits = output[0]
    return logits.full_tensor() if hasattr(logits, "full_tensor") else logits
