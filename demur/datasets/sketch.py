"""A sample of a model's training items, by which to tell that other data holds them too.

It keeps 16 bits of the digests of about a hundred items, and nothing of their content.
"""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

_SAMPLED = 128
_LEAST_EVIDENCE = 3


class Sketch(BaseModel, frozen=True):
    one_in: int
    marks: list[int]

    @classmethod
    def of(cls, digests: NDArray[np.uint64]) -> Self:
        distinct = np.unique(digests)
        one_in = max(1, len(distinct) // _SAMPLED)
        return cls(one_in=one_in, marks=sorted(_marks(distinct, one_in).tolist()))

    def share_of(self, digests: NDArray[np.uint64]) -> float:
        """About how many of these items are among the sketched ones, or 0 if too few show it."""
        found = np.isin(_marks(np.unique(digests), self.one_in), self.marks)
        return float(found.mean()) if found.sum() >= _LEAST_EVIDENCE else 0.0


def _marks(digests: NDArray[np.uint64], one_in: int) -> NDArray[np.uint16]:
    """The choice goes by content, so an item is sampled in every file or in none."""
    return np.asarray(digests[(digests >> 16) % one_in == 0], np.uint16)
