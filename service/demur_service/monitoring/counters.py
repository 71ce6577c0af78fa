"""What this replica has done since it started. Its workers share these through files."""

import asyncio
import functools
from bisect import bisect_left
from collections import Counter as Tally

from prometheus_client import Counter, Histogram


class _Latency(Histogram):
    """Each write to the shared file is dear, so a batch's replies are counted together."""

    def _metric_init(self) -> None:
        super()._metric_init()
        self._uncounted: list[float] = []

    def observe_soon(self, seconds: float) -> None:
        if not self._uncounted:
            asyncio.get_running_loop().call_soon(self._count)
        self._uncounted.append(seconds)

    def _count(self) -> None:
        times, self._uncounted = self._uncounted, []
        self._sum.inc(sum(times))
        for bucket, count in Tally(bisect_left(self._upper_bounds, each) for each in times).items():
            self._buckets[bucket].inc(count)


_DECISIONS = Counter("demur_decisions", "Decisions stored.", ["model", "version", "status"])
_ERRORS = Counter("demur_request_errors", "Requests that were refused or failed.", ["code"])
_LATENCY = _Latency(
    "demur_predict_seconds",
    "From a prediction's arrival to its reply.",
    ["model"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10),
)


@functools.cache
def _decisions(model: str, version: str) -> tuple[Counter, Counter]:
    accepted, deferred = (_DECISIONS.labels(model, version, s) for s in ("accepted", "deferred"))
    return accepted, deferred


@functools.cache
def _latency(model: str) -> _Latency:
    return _LATENCY.labels(model)


def count_decisions(model: str, version: str, accepted: int, deferred: int) -> None:
    for counter, count in zip(_decisions(model, version), (accepted, deferred), strict=True):
        if count:
            counter.inc(count)


def count_error(status: int) -> None:
    _ERRORS.labels(status).inc()


def time_prediction(model: str, seconds: float) -> None:
    _latency(model).observe_soon(seconds)
