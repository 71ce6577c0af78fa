"""From a batch of items to a batch of decisions. Nothing here waits on Redis."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.deciding import Decided, decide
from demur.errors import DemurError, ItemError, ModelError
from demur.items import Item
from demur_service.deployments import Deployment, Served
from demur_service.records import ShadowRow

log = logging.getLogger(__name__)


class Inferred(NamedTuple):
    """`decided` and `shadows` have a row for each item that is not in `errors`, in order."""

    errors: dict[int, ItemError]
    decided: Decided | None
    shadows: list[ShadowRow | None] | None = None


def infer(deployment: Deployment, items: Sequence[Item]) -> Inferred:
    errors, decided, _ = _decide(deployment.live, items)
    if decided is None or deployment.shadow is None:
        return Inferred(errors, decided)
    readable = [item for index, item in enumerate(items) if index not in errors]
    return Inferred(errors, decided, _shadow(deployment.shadow, readable))


def _decide(served: Served, items: Sequence[Item]) -> Inferred:
    errors, prepared = {}, []
    for index, item in enumerate(items):
        try:
            prepared.append(served.runner.prepare(item))
        except ItemError as error:
            errors[index] = error
    if not prepared:
        return Inferred(errors, None)
    arrays, doubts = zip(*prepared, strict=True)
    return Inferred(errors, decide(_logits(served, arrays), served.rule, doubts))


def _logits(served: Served, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """An item on which the model itself fails gets NaN, which sends it to a person."""
    try:
        return served.runner.logits(arrays)
    except ModelError:
        if len(arrays) > 1:
            return np.concatenate([_logits(served, [array]) for array in arrays])
        # The error is left out: onnxruntime may quote the input.
        log.error("%s/%s failed on an item", served.bundle.name, served.bundle.version)
        return np.full((1, len(served.bundle.classes)), np.nan, dtype=np.float32)


def _shadow(served: Served, items: Sequence[Item]) -> list[ShadowRow | None] | None:
    try:
        errors, decided, _ = _decide(served, items)
    except DemurError:
        return None
    if decided is None:
        return None
    columns = (decided.predicted, decided.confidence, decided.score, decided.accepted)
    rows = map(ShadowRow, *(column.tolist() for column in columns))
    return [None if index in errors else next(rows) for index in range(len(items))]
