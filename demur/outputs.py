"""A model's saved outputs: `labels` with `logits` or `probs`, in an npz or a table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.errors import DataError
from demur.labels import Labels, encode_labels, numbered_classes
from demur.npz import Npz

# Far enough from 1 for probabilities that were rounded to two decimals.
SUM_TOLERANCE = 0.02
# Stands for a probability of zero, whose logarithm is not finite.
SMALLEST_PROBABILITY = 1e-38


@dataclass(frozen=True)
class SavedOutputs:
    logits: NDArray[np.float64]  # (items, classes). Probabilities come as their logarithms.
    labels: Labels
    classes: tuple[str, ...]


def read_outputs(path: Path | str) -> SavedOutputs:
    path = Path(path)
    if not path.is_file():
        raise DataError(f"There is no file {path}.")
    npz = Npz(path)
    name = next((name for name in ("logits", "probs") if name in npz), None)
    if name is None:
        raise DataError(f"{path} needs logits or probs. It has: {', '.join(npz.names)}.")
    outputs = npz[name]
    if outputs.ndim not in (1, 2) or outputs.dtype.kind not in "biuf" or not outputs.size:
        raise DataError(f"{path}: {name} must be numbers of shape (items, classes).")
    logits = _as_logits(outputs.reshape(len(outputs), -1), name == "probs", path)
    names = npz.class_names() or numbered_classes(logits.shape[1])
    if len(names) != logits.shape[1]:
        raise DataError(f"{path} has {len(names)} class_names for {logits.shape[1]} columns.")
    classes, labels = encode_labels(npz.labels("labels", len(logits)), names, str(path))
    return SavedOutputs(logits, labels, classes)


def _as_logits(outputs: NDArray[Any], are_probabilities: bool, path: Path) -> NDArray[np.float64]:
    outputs = outputs.astype(np.float64)
    if outputs.shape[1] == 1:
        outputs = np.hstack([1 - outputs if are_probabilities else 0 * outputs, outputs])
    return np.log(outputs + SMALLEST_PROBABILITY) if are_probabilities else outputs
