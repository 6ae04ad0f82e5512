"""The patch for torch's arithmetic on symbolic sizes, which an export needs as much as Dynamo does."""

from collections.abc import Callable
from typing import Any

import sympy
from torch.utils._sympy.functions import FloorDiv, IntTrueDiv, Max, TruncToInt


def truncate_toward_zero(simplify: Callable[..., Any]) -> Callable[..., Any]:
    """Keep `ShapeEnv.simplify` from turning `int(a / b)` into `a // b` where the quotient may be negative."""

    def simplify_exactly(shapes: Any, expression: Any, *args: Any, **kwargs: Any) -> Any:
        def may_be_negative(part: Any) -> bool:
            if not isinstance(part, TruncToInt) or not isinstance(part.args[0], IntTrueDiv):
                return False
            return any(shapes.bound_sympy(operand).lower < 0 for operand in part.args[0].args)

        if hasattr(expression, "has") and expression.has(TruncToInt):
            expression = expression.replace(may_be_negative, _with_floor_divisions)
        return simplify(shapes, expression, *args, **kwargs)

    return simplify_exactly


def _with_floor_divisions(truncation: Any) -> Any:
    dividend, divisor = truncation.args[0].args
    zero = sympy.Integer(0)
    return Max(FloorDiv(dividend, divisor), zero) - Max(FloorDiv(-dividend, divisor), zero)
