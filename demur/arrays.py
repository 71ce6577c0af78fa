"""Names for the arrays that the mathematics passes around."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Logits = NDArray[np.floating[Any]]

_CHUNK_VALUES = 1 << 18


def row_chunks(logits: Logits) -> Iterator[slice]:
    """Slices of rows that fit the processor's cache, so that temporaries stay small."""
    rows = max(1, _CHUNK_VALUES // logits.shape[1])
    return (slice(start, start + rows) for start in range(0, max(1, len(logits)), rows))
