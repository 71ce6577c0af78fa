"""Reading back what is on record about decisions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from demur_service.database import Database, model_key
from demur_service.records import (
    Batch,
    Location,
    Row,
    Step,
    Verdict,
    decode_history,
    decode_verdicts,
    unpack_batch,
)
from demur_service.schemas import CaseKind, CaseState


class CaseRecord(msgspec.Struct):
    kind: CaseKind
    state: CaseState
    verdicts: list[Verdict] = []
    raised_for: Literal["skipped", "expired", "disagreement"] | None = None
    label: int | None = None
    recheck: int | None = None
    erased_at: int | None = None


@dataclass(frozen=True, slots=True)
class Record:
    location: Location
    batch: Batch
    row: Row
    history: list[Step]
    case: CaseRecord | None


class Ledger:
    def __init__(self, database: Database) -> None:
        self._redis = database.redis

    async def read(self, location: Location) -> Record | None:
        stream = model_key(location.model, "decisions")
        entries = await self._redis.xrange(stream, location.entry, location.entry)
        if not entries:
            return None
        batch = unpack_batch(entries[0][1][b"batch"])
        if location.row >= len(batch.rows):
            return None
        return (await self._complete(location.model, [(location, batch)]))[0]

    async def page(self, model: str, after: str, size: int) -> tuple[list[Record], str | None]:
        """About `size` records, in whole entries from `after` on, and the last entry read."""
        found: list[tuple[Location, Batch]] = []
        while len(found) < size:
            entries = await self._redis.xrange(
                model_key(model, "decisions"), f"({after}", count=100
            )
            if not entries:
                return await self._complete(model, found), None
            for entry, fields in entries:
                after, batch = entry.decode(), unpack_batch(fields[b"batch"])
                found += [(Location.at(model, after, row), batch) for row in range(len(batch.rows))]
                if len(found) >= size:
                    break
        return await self._complete(model, found), after

    async def _complete(self, model: str, found: Sequence[tuple[Location, Batch]]) -> list[Record]:
        """Add each decision's history and case."""
        if not found:
            return []
        rows = [batch.rows[location.row] for location, batch in found]
        together = self._redis.pipeline()
        together.hmget(model_key(model, "history"), [location.place for location, _ in found])
        for (location, _), row in zip(found, rows, strict=True):
            if row.is_case:
                together.hmget(model_key(model, "case", location.place), _CASE_FIELDS)
        histories, *stored_cases = await together.execute()
        cases = map(_decode_case, stored_cases)
        return [
            Record(
                location,
                batch,
                row,
                decode_history(history) if history else [],
                next(cases) if row.is_case else None,
            )
            for (location, batch), row, history in zip(found, rows, histories, strict=True)
        ]


_CASE_FIELDS = CaseRecord.__struct_fields__


def _decode_case(values: list[bytes | None]) -> CaseRecord:
    fields = {
        name: decode_verdicts(value) if name == "verdicts" else value.decode()
        for name, value in zip(_CASE_FIELDS, values, strict=True)
        if value is not None
    }
    return msgspec.convert(fields, CaseRecord, strict=False)
