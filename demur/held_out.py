"""A model's outputs on items that it was not trained on, and how a bundle keeps them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from demur.arrays import Ints, Logits
from demur.bundle import DEFAULT_VARIANT, Bundle
from demur.errors import ModelError
from demur.reasons import Reason

if TYPE_CHECKING:
    from demur.classifier import Classifier
    from demur.datasets import Dataset, Split

_SPLITS = ("tuning", "certifying", "test")


@dataclass(frozen=True)
class Sample:
    """Labelled items as the model saw them. It holds nothing of their content."""

    logits: Logits
    labels: Ints
    doubts: Sequence[Reason | None] | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Ints) -> Self:
        doubts = None if self.doubts is None else [self.doubts[row] for row in rows]
        return type(self)(self.logits[rows], self.labels[rows], doubts)


@dataclass(frozen=True)
class HeldOut:
    tuning: Sample
    certifying: Sample
    test: Sample | None = None

    @classmethod
    def of(cls, bundle: Bundle, variant: str = DEFAULT_VARIANT) -> Self:
        path = bundle.folder / bundle.manifest.variants[variant].outputs_file
        with np.load(path, allow_pickle=False) as arrays:
            samples = {
                split: Sample(
                    arrays[f"{split}_logits"],
                    arrays[f"{split}_labels"],
                    [Reason(name) if name else None for name in arrays[f"{split}_doubts"].tolist()],
                )
                for split in _SPLITS
                if f"{split}_labels" in arrays
            }
        return cls(**samples)

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {}
        for split in _SPLITS:
            if (sample := getattr(self, split)) is not None:
                doubts = [str(doubt or "") for doubt in sample.doubts or [None] * len(sample)]
                arrays[f"{split}_logits"] = sample.logits
                arrays[f"{split}_labels"] = sample.labels
                arrays[f"{split}_doubts"] = np.array(doubts, dtype=str)
        np.savez_compressed(path, **arrays)


def outputs_file(variant: str) -> str:
    return f"outputs-{variant}.npz"


def run_sample(classifier: "Classifier", split: "Split", classes: int) -> Sample:
    if not len(split):
        return Sample(np.zeros((0, classes), np.float32), split.labels)
    logits, doubts = classifier.run_split(split)
    if logits.shape[1:] != (classes,):
        raise ModelError(
            f"The model gives {logits[0].size} scores for an item, and there are {classes} classes."
        )
    return Sample(logits, split.labels, doubts)


def run_held_out(
    classifier: "Classifier", dataset: "Dataset", tuning: Sample | None = None
) -> HeldOut:
    """`tuning` is its outputs on the tuning items, if they are known already."""
    classes = len(dataset.classes)
    return HeldOut(
        tuning or run_sample(classifier, dataset.tuning, classes),
        run_sample(classifier, dataset.certifying, classes),
        run_sample(classifier, dataset.test, classes) if dataset.test else None,
    )
