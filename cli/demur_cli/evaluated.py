"""Finding what an OUTPUTS or NAME argument stands for, and running it if it is a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from demur.arrays import Logits
from demur.bundle import Bundle
from demur.datasets import DataOptions, evaluation_split
from demur.errors import SettingError
from demur.items import ImagePreprocessing
from demur.operating_point import Goal
from demur.outputs import read_logits, read_outputs
from demur.store import Store
from demur.subjects import Subject

_OUTPUT_SUFFIXES = (".npz", ".csv", ".tsv", ".parquet")


class Loaded(NamedTuple):
    subject: Subject
    unfamiliar: dict[str, Logits]


def load(
    model: str,
    store: Path,
    data: Path | None,
    options: DataOptions,
    goal: Goal | None,
    *,
    ood: Sequence[Path] = (),
    noise: float = 0,
) -> Loaded:
    """Without a goal, a bundle keeps its own and saved outputs get the default."""
    path, (name, _, version) = Path(model), model.partition("/")
    if not path.is_file() and path.suffix.lower() not in _OUTPUT_SUFFIXES:
        return _run(Store(store).open(name, version or None), data, options, goal, ood, noise)
    if data:
        raise SettingError(f"--data is for a model, and {model} holds outputs with their labels.")
    subject = Subject.of_outputs(path.name, read_outputs(path, options), goal or Goal())
    return Loaded(subject, {str(other): read_logits(other, options) for other in ood})


def _run(
    bundle: Bundle,
    data: Path | None,
    options: DataOptions,
    goal: Goal | None,
    ood: Sequence[Path],
    noise: float,
) -> Loaded:
    # onnxruntime takes a while to load, and saved outputs have no need of it.
    from demur.classifier import Classifier
    from demur.publishing import run_sample
    from demur.unfamiliar import foreign_logits, noisy_logits

    if goal:
        goal.check_classes(bundle.classes)
    if not data and not ood:
        return Loaded(Subject.of_bundle(bundle, goal=goal), {})
    split = evaluation_split(data, bundle, options) if data else None
    classifier, preprocessing = Classifier.of(bundle), bundle.manifest.preprocessing
    unfamiliar = {str(other): foreign_logits(classifier, other, options) for other in ood}
    test = run_sample(classifier, split, len(bundle.classes)) if split else None
    if split and noise and isinstance(preprocessing, ImagePreprocessing):
        noisy = noisy_logits(classifier, preprocessing, split, noise)
        unfamiliar[f"Gaussian noise of {noise:g}"] = noisy
    return Loaded(Subject.of_bundle(bundle, test, goal), unfamiliar)
