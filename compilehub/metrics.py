"""Metrics for `tune`'s accuracy budget. Each takes the model's own outputs, `(got, want)`."""

from typing import Any

import torch

__all__ = ["kl_divergence"]


def kl_divergence(got: Any, want: Any) -> float:
    """How far a decoder's next-token distributions are from the plain model's: the mean, in nats for each position.

    Unlike a count of changed tokens, it is not thrown by near ties, and it tells how sampling would change.
    """
    mine, theirs = (getattr(output, "logits", output).float().log_softmax(-1) for output in (got, want))
    terms = torch.where(theirs == -torch.inf, 0, theirs.exp() * (theirs - mine))
    return float(terms.sum(-1).mean())
