"""What a stretch of decisions and findings adds to the stored sums."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

import numpy as np

from demur.alarms import ITEMS_WATCHED
from demur.estimation import Outcome
from demur.live_curve import LOWEST_LEVEL, level_of
from demur.operating_point import OperatingPoint
from demur.reasons import Reason
from demur.shadow import Meeting
from demur_service.monitoring import layout
from demur_service.monitoring.layout import Keys, Scope
from demur_service.monitoring.sheets import Book, Sheet
from demur_service.records import CANNOT_TELL, Batch, Location, Row, ShadowRow, unpack_batch
from demur_service.registry import ModelState

_UP_TO_THE_THRESHOLD = {None, Reason.LOW_CONFIDENCE, Reason.UNCERTIFIED}


class Finding(NamedTuple):
    """A case's standing label was set or changed, or its recheck ended."""

    at: int
    place: str
    facts: Batch
    label: int
    previous: int | None
    recheck: int | None

    @classmethod
    def parse(cls, entry: str, fields: Mapping[bytes, bytes]) -> Self:
        return cls(
            _milliseconds(entry),
            fields[b"place"].decode(),
            unpack_batch(fields[b"facts"]),
            int(fields[b"label"]),
            int(fields[b"previous"]) if fields[b"previous"] else None,
            int(fields[b"recheck"]) if fields[b"recheck"] else None,
        )


class _Group(NamedTuple):
    """The finest grain of any book."""

    scope: Scope
    slot: int
    accepted: bool


class Changes:
    def __init__(self, state: ModelState, points: Mapping[str, OperatingPoint]) -> None:
        """`points` has every operating point that the decisions and findings will name."""
        self._keys = Keys(state.name)
        self._state = state
        self._points = points
        self._groups: defaultdict[_Group, defaultdict[int, Sheet]] = defaultdict(
            lambda: defaultdict(Sheet)
        )
        self._books: defaultdict[str, Book] = defaultdict(Book)
        self._expiries: dict[str, int] = {}
        self._scopes: dict[str, int] = {}
        self._items: defaultdict[str, list[int]] = defaultdict(list)
        self._drawn: list[tuple[str, int]] = []
        self._answered: list[dict[str, object]] = []

    def add_decisions(self, entry: str, batch: Batch) -> None:
        at, scope = _milliseconds(entry), Scope.of(batch)
        self._scopes[str(scope)] = at
        deferred, accepted = (self._sheets(scope, at, status) for status in (False, True))
        latest = self._items[self._keys.latest_items(scope)]
        for number, (row, level) in enumerate(zip(batch.rows, _levels(batch), strict=True)):
            sheet = (accepted if row.accepted else deferred)[_curve_level(row, level)]
            sheet.add_item(row.confidence, row.probability)
            latest.append(2 * level + row.accepted)
            if row.is_case:
                sheet.add_case(Outcome.UNANSWERED, row.confidence, row.probability)
            if row.audited:
                self._drawn.append((Location.at("", entry, number).place, at))
            for side, answer, _ in self._sides(batch, row):
                side.add_item(answer.confidence, row.probability)
                if row.is_case:
                    side.add_case(Outcome.UNANSWERED, answer.confidence, row.probability)

    def add_finding(self, finding: Finding) -> None:
        batch, [row], [level] = finding.facts, finding.facts.rows, _levels(finding.facts)
        decided_at = _milliseconds(finding.place)
        sheet = self._sheets(Scope.of(batch), decided_at, row.accepted)[_curve_level(row, level)]
        if finding.recheck is not None:
            sheet[f"recheck:{_outcome(finding.recheck, row.suggestion)}"] += 1
            return
        for judged, answer, suggestion in [(sheet, row, row.suggestion), *self._sides(batch, row)]:
            for label, times in ((finding.previous, -1), (finding.label, 1)):
                outcome = _outcome(label, suggestion)
                judged.add_case(outcome, answer.confidence, row.probability, times)
        if finding.previous is None:
            for book in self._slots(finding.at):
                book[layout.QUEUE]["answered"] += 1
        if row.audited:
            audit = f"{finding.place} {batch.share / row.probability:.4f}"
            self._answered.append({
                "key": self._keys.latest_audits(batch.operating_point),
                "place": finding.place,
                "at": decided_at,
                "was": f"{audit} {_outcome(finding.previous, row.suggestion)}",
                "is": f"{audit} {_outcome(finding.label, row.suggestion)}",
            })  # fmt: skip

    def finish(self) -> dict[str, object]:
        """Everything, as fold.lua takes it."""
        for (scope, slot, accepted), by_level in self._groups.items():
            status = layout.ACCEPTED if accepted else layout.DEFERRED
            score = self._points[scope.operating_point].thresholds[scope.variant].score
            levels = self._books[self._keys.levels(scope, score)]
            total = Sheet()
            for level, sheet in by_level.items():
                levels[layout.level_cell(status, level)].absorb(sheet)
                total.absorb(sheet)
            version = self._books[self._keys.version(scope.version)]
            point = self._books[self._keys.point(scope.operating_point)]
            for book in (version, point, *self._slots(slot)):
                book[status].absorb(total)
        return {
            "sums": {key: book.fields() for key, book in self._books.items()},
            "expiries": self._expiries,
            "scopes": self._scopes,
            "items": {key: items[-ITEMS_WATCHED:] for key, items in self._items.items()},
            "drawn": self._drawn,
            "answered": self._answered,
        }

    def _sheets(self, scope: Scope, at: int, accepted: bool) -> defaultdict[int, Sheet]:
        return self._groups[_Group(scope, at - at % layout.FINEST_SLOT, accepted)]

    def _slots(self, at: int) -> Iterator[Book]:
        for length, lifetime in layout.SLOT_LIFETIMES.items():
            start = at - at % length
            key = self._keys.slot(length, start)
            self._expiries[key] = start + lifetime
            yield self._books[key]

    def _sides(self, batch: Batch, row: Row) -> list[tuple[Sheet, Row | ShadowRow, int | None]]:
        """For a shadowed item, each version's sheet, answer, and suggestion as a live class."""
        shadow = row.shadow
        if not (shadow and batch.shadow_version and batch.shadow_operating_point):
            return []
        classes = self._state.version(batch.version).classes
        name = self._state.version(batch.shadow_version).classes[shadow.suggestion]
        suggestion = classes.index(name) if name in classes else None
        meeting = Meeting(row.accepted, shadow.accepted, suggestion == row.suggestion)
        book = self._books[self._keys.shadow(batch.operating_point, batch.shadow_operating_point)]
        return [
            (book[layout.shadow_cell("live", meeting)], row, row.suggestion),
            (book[layout.shadow_cell("shadow", meeting)], shadow, suggestion),
        ]


def _milliseconds(entry_or_place: str) -> int:
    return int(entry_or_place.partition("-")[0])


def _levels(batch: Batch) -> list[int]:
    levels: list[int] = level_of(np.array([row.score for row in batch.rows])).tolist()
    return levels


def _curve_level(row: Row, level: int) -> int:
    """What no threshold would have accepted comes last on the curve."""
    return level if row.reason in _UP_TO_THE_THRESHOLD else LOWEST_LEVEL


def _outcome(label: int | None, suggestion: int | None) -> Outcome:
    if label is None:
        return Outcome.UNANSWERED
    if label == CANNOT_TELL:
        return Outcome.CANNOT_TELL
    return Outcome.RIGHT if label == suggestion else Outcome.WRONG
