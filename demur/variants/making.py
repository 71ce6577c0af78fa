"""Making a model's faster variants, and running each on the held-out items."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from demur.bundle import DEFAULT_VARIANT, Trial, Variant, Variants
from demur.calibration import Calibration, calibrate
from demur.classifier import Classifier
from demur.datasets import Dataset, Split
from demur.deciding import Decided
from demur.held_out import HeldOut, Sample, outputs_file, run_held_out, run_sample
from demur.items import ImagePreprocessing, Item, Preprocessing, TextPreprocessing
from demur.variants import trials
from demur.variants.probes import Probes

# Below this a model takes microseconds, and its variants would only make publishing slow.
_LEAST_MODEL_BYTES = 128 * 1024
# A model that was certified on a GPU may be far too slow to certify on the CPU as well.
_MOST_CPU_SECONDS = 3_600
_RANGE_ITEMS = 64
_TIMED_ITEMS = 32
_DRIFT_ITEMS = 16
# Each try at INT8 leaves more of the most sensitive layers in float32.
_SPARED_SHARES = (0, 0.2, 0.4)
_JPEG = b"\xff\xd8\xff"


class Made(NamedTuple):
    variant: Variant
    held_out: HeldOut


class _Way(NamedTuple):
    """A way to run the model, before it is known to be any good."""

    model_file: Path
    preprocessing: Preprocessing
    device: Literal["cpu", "cuda"]
    method: str | None = None


class _Tried(NamedTuple):
    way: _Way
    tuning: Sample
    calibration: Calibration
    trial: Trial


class _NotWorthMakingError(Exception):
    pass


@dataclass
class Maker:
    """`float32` lies in a folder of its own, where the other variants' files go too."""

    float32: Path
    preprocessing: Preprocessing
    device: Literal["cpu", "cuda"]
    dataset: Dataset
    decided: Decided  # By float32, on the tuning items.
    wanted: Variants
    made: dict[str, Made] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

    def make(self) -> None:
        if self.wanted == "none" or self.preprocessing.kind == "values":
            return
        bases = {DEFAULT_VARIANT: _Way(self.float32, self.preprocessing, self.device)}
        if self.wanted == "all" or self.float32.stat().st_size >= _LEAST_MODEL_BYTES:
            for name, ways in (("int8", self._int8()), ("float16", self._float16())):
                if way := self._add(name, ways):
                    bases[name] = way
        if isinstance(self.preprocessing, ImagePreprocessing) and self._has_large_jpegs():
            reduced = self.preprocessing.model_copy(update={"reduced_jpeg": True})
            for name, way in bases.items():
                prefix = "" if name == DEFAULT_VARIANT else f"{name}+"
                self._add(f"{prefix}reduced-jpeg", [way._replace(preprocessing=reduced)])

    def _int8(self) -> Iterator[_Way]:
        from demur.variants.int8 import Quantizer

        float32 = Classifier(self.float32, self.preprocessing, "cpu", threads=1)
        if self.device != "cpu" and self.wanted == "auto":
            [seconds] = trials.seconds_an_item([float32], self._items(1))
            if seconds * sum(map(len, self._splits)) > _MOST_CPU_SECONDS:
                raise _NotWorthMakingError("the model is too slow to certify on a CPU")
        # One item at a time, so that no padding token has a say in the ranges.
        examples = [float32.feeds([float32.prepare(x).array]) for x in self._items(_RANGE_ITEMS)]
        quantizer = Quantizer(self.float32, examples, self.float32.parent)
        preprocessing = self.preprocessing
        if isinstance(preprocessing, TextPreprocessing):
            preprocessing = preprocessing.model_copy(update={"unpadded": True})
        for number, share in enumerate(_SPARED_SHARES):
            path = self.float32.with_name(f"try-int8-{number}.onnx")
            yield _Way(path, preprocessing, "cpu", quantizer.write(path, share))

    def _float16(self) -> Iterator[_Way]:
        """Only where CUDA runs it: on a CPU it would be certified on other arithmetic."""
        if self.device == "cuda":
            path = write_float16(self.float32, self.float32.with_name("try-float16.onnx"))
            yield _Way(path, self.preprocessing, "cuda")

    def _has_large_jpegs(self) -> bool:
        """Whether the held-out items are all JPEG files, and some decode smaller when asked."""
        from demur.items.images import read_picture

        assert isinstance(self.preprocessing, ImagePreprocessing)
        splits = (self.dataset.tuning, self.dataset.certifying)
        items = (split[index] for split in splits for index in range(len(split)))
        if not all(isinstance(item, bytes) and item.startswith(_JPEG) for item in items):
            return False
        least = 2 * self.preprocessing.least_side
        return any(min(read_picture(item).image.size) >= least for item in self._items(8))

    def _add(self, name: str, ways: Iterable[_Way]) -> _Way | None:
        """Keep the first way that passes its trial, or else the closest."""
        tried: list[_Tried] = []
        try:
            for way in ways:
                tried.append(self._try(way))
                if tried[-1].trial.passed or tried[-1].trial.speedup < trials.LEAST_SPEEDUP:
                    break
        except (
            Exception
        ) as error:  # Converters raise anything, and float32 must still be published.
            if not tried:
                self.left_out[name] = str(error).strip().partition("\n")[0]
        if not tried:
            return None
        best = max(tried, key=lambda each: (each.trial.passed, each.trial.agreement))
        self.made[name] = self._finish(name, best)
        return best.way

    def _try(self, way: _Way) -> _Tried:
        # One thread, as each of a server's workers has.
        rivals = [
            Classifier(self.float32, self.preprocessing, way.device, threads=1),
            Classifier(way.model_file, way.preprocessing, way.device, threads=1),
        ]
        before, after = trials.seconds_an_item(rivals, self._items(_TIMED_ITEMS))
        if self.wanted == "auto" and before / after < trials.LEAST_SPEEDUP:
            raise _NotWorthMakingError("it is not measurably faster")
        classifier = Classifier(way.model_file, way.preprocessing, way.device)
        tuning = run_sample(classifier, self.dataset.tuning, len(self.dataset.classes))
        calibration = calibrate(tuning.logits, tuning.labels)
        drift = trials.batch_drift(classifier, calibration, self._items(_DRIFT_ITEMS))
        trial = trials.judge(tuning, calibration, self.decided, before / after, drift)
        return _Tried(way, tuning, calibration, trial)

    def _finish(self, name: str, tried: _Tried) -> Made:
        way = tried.way
        classifier = Classifier(way.model_file, way.preprocessing, way.device)
        is_converted = way.model_file != self.float32
        model_file = f"model-{name.partition('+')[0]}.onnx" if is_converted else self.float32.name
        if is_converted:
            shutil.copyfile(way.model_file, self.float32.with_name(model_file))
        variant = Variant(
            model_file=model_file,
            outputs_file=outputs_file(name),
            calibration=tried.calibration,
            device=way.device if is_converted else None,
            preprocessing=None if way.preprocessing == self.preprocessing else way.preprocessing,
            method=way.method,
            trial=tried.trial,
            probes_file=(probes_file := f"probes-{name}.npz"),
        )
        Probes.of(classifier, way.preprocessing).save(self.float32.with_name(probes_file))
        return Made(variant, run_held_out(classifier, self.dataset, tried.tuning))

    @property
    def _splits(self) -> list[Split]:
        splits = (self.dataset.tuning, self.dataset.certifying, self.dataset.test)
        return [split for split in splits if split]

    def _items(self, count: int) -> list[Item]:
        """Tuning items from all over the split, which may be sorted by class."""
        tuning = self.dataset.tuning
        return [
            tuning[index] for index in np.random.default_rng(0).permutation(len(tuning))[:count]
        ]


def write_float16(model_file: Path, path: Path) -> Path:
    """Its inputs and outputs keep their types."""
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(model_file), keep_io_types=True), path)
    return path
