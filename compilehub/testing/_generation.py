"""`check_generation`: a decoder, warmed up on several shapes, must generate eager's tokens on each."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from .._api.reporting import report
from .._api.warmup import warming
from .._errors import BadInput, summarize
from .._fuzz.lockstep import as_eager
from .._fuzz.subject import Problem, Subject
from .._verify.compare import plain_tolerance
from .._verify.observation import precision_of, snapshot
from .._verify.state import state_kept
from ._inputs import require_whole

Shape = tuple[int, int, int]

_PASSES = 3
_MASKED = -1e4  # a logit down there rules its token out, and says nothing of the others' scale


def check_generation(
    model: Any,
    shapes: Iterable[Shape],
    *,
    backend: Any = None,
    device: Any = None,
    vocab_size: int | None = None,
    seed: int = 0,
    **keywords: Any,
) -> None:
    """Warm one compiled decoder up on `shapes`, then generate on each three times, in changing order.

    Greedy tokens must be eager's. Where they are not, eager's tokens are fed in and the logits are compared, so
    that a near tie is no failure. A fallback, or a compile after the warm-up, is one.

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
    require_whole("vocab_size", 1 if vocab_size is None else vocab_size, least=1)
    shapes = list(shapes)
    for shape in shapes or [None]:  # type: ignore[list-item]
        if not (isinstance(shape, tuple | list) and len(shape) == 3 and all(type(n) is int and n > 0 for n in shape)):
            raise BadInput(f"each shape is (batch, prompt length, new tokens), all above 0, and {shape!r} is not")
    if getattr(model, "training", False) and any(isinstance(m, nn.Dropout) and m.p for m in model.modules()):
        raise BadInput("the model is in training mode, where its dropout is random; call model.eval()")
    subject = Subject(model, backend, device, keywords)
    if (takes := getattr(subject.plain, "main_input_name", "input_ids")) != "input_ids":
        raise BadInput(f"check_generation prompts a model with tokens, and this one takes {takes}; use assert_matches")
    if not getattr(subject.plain, "can_generate", lambda: True)():
        raise BadInput("this model has no head that generates; load it with AutoModelForCausalLM, or use check_shapes")
    vocabulary, generator = vocab_size or _vocab_size(subject.plain), torch.Generator().manual_seed(seed)
    prompts = {
        (batch, length, new): torch.randint(vocabulary, (batch, length), generator=generator).to(subject.device)
        for batch, length, new in shapes
    }
    with torch.no_grad(), state_kept(subject.plain):
        problems = _Check(subject, prompts).run()
    if problems:
        batch, length, new = smallest = min(problems, key=lambda shape: (shape[0] * (shape[1] + shape[2]), shape))
        raise AssertionError(
            f"{problems[smallest].text}\nThe smallest failing shape is {smallest}: batch={batch}, "
            f"prompt length={length}, new tokens={new}. {len(problems)} of {len(prompts)} shapes fail."
        )
    subject.require_answers()


class _Check:
    """One run of `check_generation`, with eager's tokens and logits for each shape."""

    def __init__(self, subject: Subject, prompts: dict[Shape, torch.Tensor]) -> None:
        self._subject, self._prompts = subject, prompts
        self._compiled = subject.compile()
        self._references = {shape: self._reference(shape) for shape in prompts}

    def run(self) -> dict[Shape, Problem]:
        problems: dict[Shape, Problem] = {}
        order = list(self._prompts)

        def attempt(shape: Shape, action: Any) -> None:
            eager = functools.partial(self._generate, self._subject.plain, shape)
            problem = self._subject.attempt(self._compiled, functools.partial(action, shape), eager)
            problem = self._subject.on_any_rank(problem)
            if problem and problem.code != "declined":
                problems.setdefault(shape, problem)

        with warming(self._compiled):
            for shape in order * 2:  # a later, more general graph may take over an earlier shape
                attempt(shape, self._warm_up)
        for _ in range(_PASSES):
            for shape in order:
                if shape not in problems:
                    attempt(shape, self._compare_tokens)
                    if shape in problems and problems[shape].code == "other_tokens":
                        del problems[shape]  # on all ranks alike, so all run the second level
                        attempt(shape, self._compare_logits)
            order.reverse()
        return problems

    def _reference(self, shape: Shape) -> tuple[torch.Tensor, torch.Tensor]:
        try:
            with as_eager():
                return self._generate(self._subject.plain, shape)
        except Exception as error:
            raise BadInput(f"eager itself fails on the shape {shape}: {summarize(error)}") from error

    def _warm_up(self, shape: Shape) -> None:
        self._generate(self._compiled, shape)

    def _compare_tokens(self, shape: Shape) -> Problem | None:
        known = len(report(self._compiled).graphs)
        tokens, _ = self._generate(self._compiled, shape)
        for decision in report(self._compiled).graphs[known:]:
            return Problem("recompiled", f"{decision.frame} was compiled again after the warm-up")
        return None if torch.equal(tokens, self._references[shape][0]) else Problem("other_tokens", "the tokens differ")

    def _compare_logits(self, shape: Shape) -> Problem | None:
        tokens, want = self._references[shape]
        _, got = self._generate(self._compiled, shape, forced=tokens)
        tolerance = plain_tolerance(precision_of(self._subject.plain, [want]))  # of a step's largest logit
        error = (got.float() - want.float()).abs().masked_fill(got == want, 0).nan_to_num(math.inf, math.inf)
        sizes = want.float().nan_to_num(0, 0, 0).abs()
        scale = sizes.masked_fill(want <= _MASKED, 0).amax(-1, keepdim=True)
        excess = (error - tolerance * torch.maximum(sizes, scale)).amax(-1)
        for step, row in (excess.T > 0).nonzero().tolist():
            text = "the generated tokens are not eager's, and with eager's tokens fed in, the logits of new token"
            return Problem("wrong", f"{text} {step} in row {row} are off by {float(error[row, step].max()):.3g}")
        return None

    def _generate(self, model: Any, shape: Shape, forced: torch.Tensor | None = None) -> tuple[Any, Any]:
        """All the tokens, and the logits as (batch, new tokens, vocabulary)."""
        tokens, count = self._prompts[shape], shape[2]
        if hasattr(model, "generation_config"):
            force = None if forced is None else lambda row, so_far: [int(forced[row, len(so_far)])]
            output = model.generate(
                tokens,
                attention_mask=torch.ones_like(tokens),
                **{"max_new_tokens": count, "min_new_tokens": count, "do_sample": False, "num_beams": 1},
                **{"output_logits": True, "return_dict_in_generate": True, "pad_token_id": 0},
                prefix_allowed_tokens_fn=force,
            )
            tokens, steps = output.sequences, list(output.logits)
        else:
            steps = []
            for _ in range(count):
                output = model(tokens)
                logits: Any = getattr(output, "logits", output[0] if isinstance(output, tuple) else output)
                steps.append((logits.full_tensor() if hasattr(logits, "full_tensor") else logits)[:, -1].clone())
                chosen = steps[-1].argmax(-1) if forced is None else forced[:, tokens.shape[1]].to(tokens.device)
                tokens = torch.cat([tokens, chosen[:, None]], dim=1)
        found = snapshot({"tokens": tokens, "logits": torch.stack(steps, dim=1)})
        return found["tokens"], found["logits"]


def _vocab_size(model: Any) -> int:
    if hasattr(model, "get_input_embeddings"):
        model = model.get_input_embeddings()
    for module in model.modules() if isinstance(model, nn.Module) else ():
        if isinstance(module, nn.Embedding):
            return module.num_embeddings
    raise BadInput("the model has no nn.Embedding to read the vocabulary's size from; pass vocab_size")
