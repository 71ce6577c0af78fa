"""A model's saved outputs: `labels` with `logits` or `probs`, in an npz or a table."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from demur.arrays import Bools, Floats, Ints, Logits
from demur.datasets import DataOptions
from demur.errors import DataError
from demur.labels import are_numbers, encode_labels, listed, numbered_classes
from demur.npz import Npz

if TYPE_CHECKING:
    from demur.tables import Table

# logit_0, probs[1], "prob cat": the kind of output, then the class.
_OUTPUT_COLUMN = re.compile(
    r"(?:(logits?)|probabilit(?:y|ies)|prob[as]?|p)(?:[\s_.:\[(-]+(.+?)[\])]?|(\d+))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class SavedOutputs:
    logits: Floats  # (items, classes). Probabilities come as their logarithms, -inf for 0.
    labels: Ints
    classes: tuple[str, ...]


def read_outputs(path: Path | str, options: DataOptions | None = None) -> SavedOutputs:
    path = Path(path)
    if not path.is_file():
        raise DataError(f"There is no file {path}.")
    if path.suffix.lower() == ".npz":
        return _read_npz(path)
    return _read_table(path, options or DataOptions())


def are_probabilities(outputs: Logits) -> Bools:
    """Which rows are probabilities, allowing for rounding. One column is the second class's."""
    within = ((outputs >= -1e-5) & (outputs <= 1 + 1e-5)).all(axis=1)
    if outputs.shape[1] > 1:
        within &= np.abs(outputs.sum(axis=1) - 1) <= min(0.1, 0.0051 * outputs.shape[1])
    return np.asarray(within)


def _read_npz(path: Path) -> SavedOutputs:
    npz = Npz(path)
    name = next((name for name in ("logits", "probs") if name in npz), None)
    if name is None:
        raise DataError(f"{path} needs logits or probs. It has: {listed(npz.names) or 'nothing'}.")
    outputs = npz[name]
    if outputs.ndim not in (1, 2) or outputs.dtype.kind not in "biuf" or not outputs.size:
        raise DataError(
            f"{path}: {name} holds {outputs.dtype} of shape {outputs.shape}. "
            "It must be numbers of shape (items, classes)."
        )
    logits = _as_logits(
        outputs.reshape(len(outputs), -1), name == "probs", lambda row: f"{path}: {name}[{row}]"
    )
    names = npz.class_names() or numbered_classes(logits.shape[1])
    if len(names) != logits.shape[1]:
        raise DataError(f"{path} has {len(names)} class_names for {logits.shape[1]} classes.")
    classes, labels = encode_labels(npz.labels("labels", len(logits)), names, str(path))
    return SavedOutputs(logits, labels, classes)


def _read_table(path: Path, options: DataOptions) -> SavedOutputs:
    from demur.datasets import columns
    from demur.tables import column_key, read_numbers, read_table

    table = read_table(path, columns.expected_names(options))
    values, codes = table.categories(columns.required_label_column(table, options))
    class_of, is_logits = _output_columns(table, columns.free_columns(table, options))
    if are_numbers(list(class_of.values())):
        class_of = dict(sorted(class_of.items(), key=lambda column: int(column[1])))
    outputs = read_numbers(table, list(class_of), options.decimal)
    if is_logits is None:
        # The majority decides, so that a slip among probabilities is named and not read as logits.
        is_logits = bool(are_probabilities(outputs).mean() < 0.5)
    logits = _as_logits(outputs, not is_logits, table.locate)

    # NumPy and pandas write the class number 1 as 1.0.
    values = [_whole_number(value) if value not in class_of.values() else value for value in values]
    names = tuple(class_of.values())
    if len(names) == 1:
        others = [value for value in values if column_key(value) != column_key(names[0])]
        names = (others[0], names[0]) if len(others) == 1 < len(values) else numbered_classes(2)
    # The labels' spelling stands, where a header has another letter case.
    spelling = {column_key(value): value for value in values}
    names = tuple(
        name if name in values else spelling.get(column_key(name), name) for name in names
    )
    classes, labels = encode_labels(np.array(values, object), names, str(path))
    return SavedOutputs(logits, labels[codes], classes)


def _output_columns(table: "Table", free: list[str]) -> tuple[dict[str, str], bool | None]:
    """Each column's class, and whether they are logits: None if their names do not say."""
    from demur.tables import is_numeric

    matches = [match for name in free if (match := _OUTPUT_COLUMN.fullmatch(name))]
    logits = [match for match in matches if match[1]]
    if chosen := logits or matches:
        # A bare "prob" beside a column for each class is the top class's.
        chosen = [match for match in chosen if match[2] or match[3]] or chosen
        return {match[0]: match[2] or match[3] or "1" for match in chosen}, bool(logits)
    numeric = [name for name in free if is_numeric(table, name)]
    if len(numeric) < 2:
        raise DataError(
            f"{table.path} needs a column for each class, named like logit_0 or prob_cat, or for "
            f"two classes one named logit or prob. It has: {listed(table.names)}."
        )
    return {name: name for name in numeric}, None


def _whole_number(label: str) -> str:
    return str(int(float(label))) if re.fullmatch(r"\d\.\d+e\+0\d|\d+\.0+", label) else label


def _as_logits(outputs: NDArray[Any], probabilities: bool, locate: Callable[[int], str]) -> Floats:
    outputs = np.asarray(outputs, np.float64)
    if not probabilities:
        return np.hstack([np.zeros_like(outputs), outputs]) if outputs.shape[1] == 1 else outputs
    # A NaN is the model's own failure, and is scored as one.
    wrong = ~are_probabilities(outputs) & ~np.isnan(outputs).any(axis=1)
    if wrong.any():
        row = outputs[wrong.argmax()]
        raise DataError(
            f"{locate(int(wrong.argmax()))}: these are not probabilities, as they run from "
            f"{row.min():g} to {row.max():g} and sum to {row.sum():g}. Name logits as logits."
        )
    if outputs.shape[1] == 1:
        outputs = np.hstack([1 - outputs, outputs])
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(outputs, 0))
