"""Batches that never wait: whatever has arrived is decided together, then stored, then answered."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from demur_service.deployments import Deployment
from demur_service.inference import Inferred, infer
from demur_service.recording import Recorder, StaleError, Stored
from demur_service.records import Location
from demur_service.submissions import Submission

MAX_BATCH = 256
# A slow model gains nothing from a large batch, and its first item would wait for the last.
_BATCH_SECONDS = 0.15
# Up to here, holding up the event loop costs less than a hand-over to a thread and back.
_INLINE_SECONDS_AN_ITEM = 0.001
_INLINE_BYTES = 1024 * 1024
_TURNS_TO_READ_A_REQUEST = 3
# New work is refused while more than this waits, unless it is only a few items.
MAX_BACKLOG_SECONDS = 1.0
FEW_WAITING, MAX_WAITING = 64, 8192


class _Waiting(NamedTuple):
    submission: Submission
    deployment: Deployment
    reply: asyncio.Future[Stored | Location]


class Batcher:
    """Decides for one model. One batch is inferred while the one before it is being stored."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._waiting: deque[_Waiting] = deque()
        self._inferring: asyncio.Task[None] | None = None
        self._storing: asyncio.Task[None] | None = None
        self._seconds_an_item = 0.0  # Until the first item, which runs alone, has been timed.

    @property
    def backlog_seconds(self) -> float:
        return len(self._waiting) * self._seconds_an_item

    @property
    def is_overloaded(self) -> bool:
        waiting = len(self._waiting)
        return waiting > FEW_WAITING and (
            waiting > MAX_WAITING or self.backlog_seconds > MAX_BACKLOG_SECONDS
        )

    @property
    def _batch_size(self) -> int:
        return min(MAX_BATCH, max(1, int(_BATCH_SECONDS / (self._seconds_an_item or math.inf))))

    def submit(
        self, submission: Submission, deployment: Deployment
    ) -> asyncio.Future[Stored | Location]:
        reply = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(submission, deployment, reply))
        if self._inferring is None:
            self._inferring = asyncio.create_task(self._drain())
        return reply

    async def _drain(self) -> None:
        while batch := await self._take():
            try:
                inferred = await self._infer(batch)
            except Exception as error:
                _fail(batch, error)
                continue
            for index, unreadable in inferred.errors.items():
                _fail([batch[index]], unreadable)
            readable = [each for index, each in enumerate(batch) if index not in inferred.errors]
            if self._storing:
                await self._storing
            self._storing = asyncio.create_task(self._store(readable, inferred))
            # A batch has a fixed cost, so a small one is not started while more may join it.
            if len(self._waiting) < self._batch_size:
                await self._storing
        self._inferring = None

    async def _take(self) -> list[_Waiting]:
        """The next items under one deployment, but for those whose callers have gone."""
        size, seen = self._batch_size, -1
        # No timer: this only lets the loop send its replies and read what has already arrived.
        while seen < min(len(self._waiting), size):
            seen = len(self._waiting)
            for _ in range(_TURNS_TO_READ_A_REQUEST):
                await asyncio.sleep(0)
        batch: list[_Waiting] = []
        while self._waiting and len(batch) < size:
            if batch and self._waiting[0].deployment is not batch[0].deployment:
                break
            waiting = self._waiting.popleft()
            if not waiting.reply.cancelled():
                batch.append(waiting)
        return batch

    async def _infer(self, batch: list[_Waiting]) -> Inferred:
        items = [each.submission.item for each in batch]
        is_light = (
            0 < self._seconds_an_item < _INLINE_SECONDS_AN_ITEM
            and sum(map(len, items)) < _INLINE_BYTES
        )
        started = time.perf_counter()
        if is_light:
            inferred = infer(batch[0].deployment, items)
        else:
            inferred = await asyncio.to_thread(infer, batch[0].deployment, items)
        measured = (time.perf_counter() - started) / len(items)
        self._seconds_an_item = (measured + (self._seconds_an_item or measured)) / 2
        return inferred

    async def _store(self, batch: list[_Waiting], inferred: Inferred) -> None:
        if inferred.decided is None:
            return
        submissions = [each.submission for each in batch]
        try:
            outcomes = await self._recorder.record(
                batch[0].deployment, submissions, inferred.decided, inferred.shadows
            )
        except Exception as error:
            _fail(batch, error)
            # They would each wait out the same fault in turn.
            if not isinstance(error, StaleError):
                _fail(self._waiting, error)
                self._waiting.clear()
            return
        for each, outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, Exception):
                _fail([each], outcome)
            elif not each.reply.done():
                each.reply.set_result(outcome)


def _fail(batch: Iterable[_Waiting], error: Exception) -> None:
    for each in batch:
        if not each.reply.done():
            each.reply.set_exception(error)
