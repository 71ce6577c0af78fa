"""Items in, logits out: the one way that a bundle's model is run."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from demur.errors import BundleError, DataError, ItemError, ModelError
from demur.items import Item, Prepared, Preprocessing, preprocessor_for
from demur.items.base import SOLE_INPUT
from demur.parallel import map_items
from demur.progress import track
from demur.reasons import Reason
from demur.runtime import Device, Session

if TYPE_CHECKING:
    from demur.bundle import Bundle
    from demur.datasets import Split
    from demur.datasets.sources import Source

Logits = NDArray[np.float32]

# Numbers in one run of the model, which bounds its memory: 13 colour images of 224 x 224.
_RUN_SIZE = 2_000_000
# Tokens in one run, padding included.
_RUN_TOKENS = 1_024
# Items prepared at a time offline.
CHUNK = 256


class Classifier:
    """A model whose first output is logits, with the preprocessing that goes before it."""

    def __init__(
        self,
        model_file: Path,
        preprocessing: Preprocessing,
        device: Device = "auto",
        threads: int | None = None,
    ) -> None:
        self.preprocessing = preprocessing
        self._preprocessor = preprocessor_for(preprocessing, model_file.parent)
        self._session = Session(model_file, device, threads)
        self.device = self._session.device
        self._fixed_batch = next(iter(self._session.inputs[0].shape), None)

    @classmethod
    def of(
        cls,
        bundle: "Bundle",
        variant: str = "float32",
        device: Device = "auto",
        threads: int | None = None,
    ) -> Self:
        manifest = bundle.manifest
        if variant not in manifest.variants:
            known = ", ".join(manifest.variants)
            raise BundleError(f"{bundle.name} has no variant {variant!r}, only {known}.")
        model_file = bundle.folder / manifest.variants[variant].model_file
        return cls(model_file, manifest.preprocessing, device, threads)

    def prepare(self, item: Item) -> Prepared:
        """Raises ItemError. What it returns cannot fail a batch."""
        return self._preprocessor.prepare(item)

    def logits(self, arrays: Sequence[NDArray[Any]]) -> Logits:
        """One row for each of any number of prepared arrays."""
        if self.preprocessing.kind != "text":
            step = self._fixed_batch or max(1, _RUN_SIZE // arrays[0].size)
            if len(arrays) <= step:
                return self._run(arrays)
            starts = range(0, len(arrays), step)
            return np.concatenate([self._run(arrays[start : start + step]) for start in starts])
        runs = list(self._runs_of_like_length(arrays))
        logits = np.concatenate([self._run([arrays[index] for index in run]) for run in runs])
        return logits[np.argsort(np.concatenate(runs))]

    def run_split(self, split: "Split") -> tuple[Logits, list[Reason | None]]:
        """The logits of every item, and the doubt about each."""
        logits = []
        doubts: list[Reason | None] = []
        starts = range(0, len(split), CHUNK)
        for start in track(starts, f"Running the model on {len(split):,} items", len(starts)):
            indices = range(start, min(start + CHUNK, len(split)))
            prepared = []
            for index, outcome in zip(indices, self.prepare_each(split, indices), strict=True):
                if isinstance(outcome, ItemError):
                    raise DataError(f"{split.locate(index)}: {outcome}") from outcome
                prepared.append(outcome)
            logits.append(self.logits([each.array for each in prepared]))
            doubts.extend(each.doubt for each in prepared)
        return np.concatenate(logits), doubts

    def prepare_each(self, items: "Source", indices: range) -> list[Prepared | ItemError]:
        def attempt(index: int) -> Prepared | ItemError:
            try:
                return self.prepare(items[index])
            except ItemError as error:
                return error.with_traceback(None)  # Its frames hold the file's bytes.

        return map_items(attempt, indices)

    def _runs_of_like_length(self, arrays: Sequence[NDArray[Any]]) -> Iterator[list[int]]:
        """Texts are padded to the longest of their run, so one long text must not join many."""
        run: list[int] = []
        for index in sorted(range(len(arrays)), key=lambda index: len(arrays[index])):
            too_many_tokens = (len(run) + 1) * len(arrays[index]) > _RUN_TOKENS
            if run and (len(run) == self._fixed_batch if self._fixed_batch else too_many_tokens):
                yield run
                run = []
            run.append(index)
        yield run

    def _run(self, arrays: Sequence[NDArray[Any]]) -> Logits:
        count = len(arrays)
        if self._fixed_batch:
            arrays = [*arrays, *[arrays[0]] * (self._fixed_batch - count)]
        collated = self._preprocessor.collate(arrays)
        feeds = {}
        for name, dtype, _ in self._session.inputs:
            array = collated.get(name, collated.get(SOLE_INPUT))
            if array is None:
                raise ModelError(f"The model takes {name!r}; Demur gives {', '.join(collated)}.")
            feeds[name] = array.astype(dtype, copy=False)
        return self._session.run(feeds)[:count].astype(np.float32, copy=False)
