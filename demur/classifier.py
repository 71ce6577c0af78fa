"""Items in, logits out: the one way that a bundle's model is run."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from demur.errors import BundleError, DataError, ItemError, ModelError
from demur.items import Feeds, ImagePreprocessing, Item, Prepared, Preprocessing, preprocessor_for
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


class _RunLimits(NamedTuple):
    """What one run of the model may hold, which bounds its memory."""

    numbers: int
    tokens: int  # Padding included.


# Two colour images of 224 x 224: with more, a layer's output no longer fits a core's cache.
_ON_CPU = _RunLimits(numbers=320_000, tokens=1_024)
_ON_GPU = _RunLimits(numbers=10_000_000, tokens=16_384)
# A GPU plans its convolutions and its memory for each batch size, so it gets only these.
BUCKETS = (1, 2, 4, 8, 16, 32, 64)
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
        *,
        as_on_gpu: bool = False,
    ) -> None:
        """`as_on_gpu` binds and pads batches as on a GPU, so that any machine can check that."""
        self.model_file = model_file
        self.preprocessing = preprocessing
        self.preprocessor = preprocessor_for(preprocessing, model_file.parent)
        self._session = Session(model_file, device, threads)
        self.device = self._session.device
        self._fixed_batch = next(iter(self._session.inputs[0].shape), None)
        on_gpu = as_on_gpu or self.device == "cuda"
        self._limits = _ON_GPU if on_gpu else _ON_CPU
        self._run_session = self._session.run_bound if on_gpu else self._session.run
        # The batch sizes that runs are padded to. With none, a run has any size.
        self._sizes: tuple[int, ...] = (self._fixed_batch,) if self._fixed_batch else ()
        if on_gpu and isinstance(preprocessing, ImagePreprocessing):
            self._warm_up(preprocessing)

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
        return cls(model_file, manifest.preprocessing_of(variant), device, threads)

    def prepare(self, item: Item) -> Prepared:
        """Raises ItemError. What it returns cannot fail a batch."""
        return self.preprocessor.prepare(item)

    def logits(self, arrays: Sequence[NDArray[Any]]) -> Logits:
        """One row for each of any number of prepared arrays."""
        if self.preprocessing.kind != "text":
            step = self._sizes[-1] if self._sizes else self._most_items(arrays[0])
            if len(arrays) <= step:
                return self._run(arrays)
            starts = range(0, len(arrays), step)
            return np.concatenate([self._run(arrays[start : start + step]) for start in starts])
        runs = list(self._runs_of_like_length(arrays))
        logits = np.concatenate([self._run([arrays[index] for index in run]) for run in runs])
        return logits[np.argsort(np.concatenate(runs))]

    def feeds(self, arrays: Sequence[NDArray[Any]]) -> Feeds:
        """The model's inputs for one run. Copies of the first item pad it, where that is needed."""
        size = next((size for size in self._sizes if size >= len(arrays)), len(arrays))
        collated = self.preprocessor.collate([*arrays, *[arrays[0]] * (size - len(arrays))])
        feeds = {}
        for name, dtype, _ in self._session.inputs:
            array = collated.get(name, collated.get(SOLE_INPUT))
            if array is None:
                raise ModelError(f"The model takes {name!r}; Demur gives {', '.join(collated)}.")
            feeds[name] = array.astype(dtype, copy=False)
        return feeds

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
        unpadded = self.preprocessing.kind == "text" and self.preprocessing.unpadded
        run: list[int] = []
        for index in sorted(range(len(arrays)), key=lambda index: len(arrays[index])):
            length = len(arrays[index])
            is_full = len(run) >= (self._fixed_batch or self._limits.tokens // length)
            if run and (is_full or (unpadded and length != len(arrays[run[0]]))):
                yield run
                run = []
            run.append(index)
        yield run

    def _most_items(self, array: NDArray[Any]) -> int:
        most = max(1, self._limits.numbers // array.size)
        # Small images fill that cache too, through their many feature maps.
        return min(most, BUCKETS[-1]) if self.preprocessing.kind == "image" else most

    def _warm_up(self, images: ImagePreprocessing) -> None:
        """Run each batch size once, so that no request pays for its planning."""
        blank = np.zeros((images.height, images.width, images.channels), np.uint8)
        most = self._most_items(blank)
        self._sizes = self._sizes or tuple(size for size in BUCKETS if size <= most)
        for size in reversed(self._sizes):  # The largest first, whose memory the others reuse.
            self._run([blank] * size)

    def _run(self, arrays: Sequence[NDArray[Any]]) -> Logits:
        logits = self._run_session(self.feeds(arrays))
        return logits[: len(arrays)].astype(np.float32, copy=False)
