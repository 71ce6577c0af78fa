"""What every kind of item has in common."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

from numpy.typing import NDArray

from demur.reasons import Reason

Kind = Literal["image", "text", "values"]

# An image file's bytes or uint8 pixels, a text, or a row of numbers.
Item = bytes | str | NDArray[Any]

# A model's inputs by name, each with the batch on its first axis.
Feeds = dict[str, NDArray[Any]]

# The key of the feed for a model with a single input, whatever its graph calls that input.
SOLE_INPUT = "input"


class Prepared(NamedTuple):
    array: NDArray[Any]
    # Set when the model cannot see all of the item, which must then go to a person.
    doubt: Reason | None = None


class Preprocessor(Protocol):
    def prepare(self, item: Item) -> Prepared:
        """Do all that can fail for one item, so that it fails alone. Raises ItemError."""

    def collate(self, arrays: Sequence[NDArray[Any]]) -> Feeds:
        """Join prepared arrays into one batch."""
