"""Running sums about a group of decisions, in the form in which Redis adds them up.

A book is one Redis hash. It holds a sheet for each cell, in fields named "CELL|MEASURE".
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Self

from demur.estimation import Band, Outcome, Sums, Tally

_CASE_MEASURES = {outcome: [f"{outcome}:{name}" for name in Sums._fields] for outcome in Outcome}


class Sheet(defaultdict[str, float]):
    def __init__(self) -> None:
        super().__init__(float)

    def add_item(self, confidence: float, probability: float) -> None:
        self["confidence"] += confidence
        # With audits switched off an item has no weight, for no case could ever stand for it.
        weight = 1 / max(probability, 1e-15)
        band = int(math.log2(weight))
        self[f"items:{band}"] += 1
        self[f"weight:{band}"] += weight

    def add_case(
        self, outcome: Outcome, confidence: float, probability: float, times: int = 1
    ) -> None:
        weight = 1 / probability
        sums = Sums(1, weight, weight * weight, weight * confidence)
        for measure, amount in zip(_CASE_MEASURES[outcome], sums, strict=True):
            self[measure] += times * amount

    def absorb(self, other: Mapping[str, float]) -> None:
        for measure, amount in other.items():
            self[measure] += amount

    def count(self, measure: str) -> int:
        return round(self.get(measure, 0))

    def tally(self) -> Tally:
        bands = tuple(
            Band(items, self[measure.replace("items", "weight")])
            for measure, items in sorted(self.items())
            if measure.startswith("items:")
        )
        # Cases that have all moved on leave rounding error behind, which must not count.
        cases = {
            str(outcome): Sums(*(max(self[measure], 0) for measure in measures))
            for outcome, measures in _CASE_MEASURES.items()
            if self.count(measures[0])
        }
        return Tally(self.get("confidence", 0), bands, **cases)


class Book(defaultdict[str, Sheet]):
    def __init__(self) -> None:
        super().__init__(Sheet)

    @classmethod
    def of_hashes(cls, hashes: Iterable[Mapping[bytes, bytes]]) -> Self:
        """The sum of some stored books."""
        book = cls()
        for fields in hashes:
            for field, amount in fields.items():
                cell, _, measure = field.decode().partition("|")
                book[cell][measure] += float(amount)
        return book

    def fields(self) -> dict[str, float]:
        return {
            f"{cell}|{measure}": amount
            for cell, sheet in self.items()
            for measure, amount in sheet.items()
        }
