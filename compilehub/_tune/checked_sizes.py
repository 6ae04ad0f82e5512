"""The range of sizes in which a loaded build has matched the model that it was loaded with.

That model may have another threshold on sizes than the saved one, kept where `load` does not find it. If it lies
between two sizes, the model and the build differ at one of them.
"""

import operator
from collections.abc import Callable, Sequence

from .._errors import summarize
from .reads import Instructions, same_branches
from .trees import NotCovered


class CheckedSizes:
    """The smallest and the largest of the free sizes that were checked.

    With several sizes, many calls may be largest: neither of (8, 20) and (4, 50) is larger than the other.

    Args:
        branches: The instructions that the model runs at one size that the export serves, and so at all of them.
    """

    def __init__(self, branches: Instructions) -> None:
        self._branches = branches
        self._smallest: list[Sequence[int]] = []
        self._largest: list[Sequence[int]] = []

    def surround(self, sizes: Sequence[int]) -> bool:
        """Whether one checked call was no larger in any size, and one was no smaller."""
        return self._has_smaller(sizes) and self._has_larger(sizes)

    def require_same_branches(self, call: Callable[[], object]) -> None:
        """Raise `NotCovered` if the plain call raises or takes another branch. Its values may not show that."""
        try:
            with same_branches(self._branches, "at these sizes than the saved model did"):
                call()
        except Exception as error:
            raise NotCovered("sizes", f"the model is not like the build here ({summarize(error, 200)})") from None

    def add(self, sizes: Sequence[int]) -> None:
        if not self._has_smaller(sizes):
            self._smallest = [sizes, *(each for each in self._smallest if not _is_at_most(sizes, each))]
        if not self._has_larger(sizes):
            self._largest = [sizes, *(each for each in self._largest if not _is_at_most(each, sizes))]

    def _has_smaller(self, sizes: Sequence[int]) -> bool:
        return any(_is_at_most(each, sizes) for each in self._smallest)

    def _has_larger(self, sizes: Sequence[int]) -> bool:
        return any(_is_at_most(sizes, each) for each in self._largest)


def _is_at_most(sizes: Sequence[int], others: Sequence[int]) -> bool:
    return all(map(operator.le, sizes, others))
