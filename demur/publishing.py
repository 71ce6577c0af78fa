"""The last steps of training and of importing: run the ONNX file, certify it, write the bundle."""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import JsonValue

from demur.bundle import DEFAULT_VARIANT, Bundle, Contents, Variant
from demur.calibration import calibrate
from demur.classifier import Classifier
from demur.coc import Curve
from demur.datasets import Dataset, Split
from demur.deciding import decide, rule_for
from demur.errors import ModelError, SettingError
from demur.fitting import fit_threshold
from demur.held_out import HeldOut, Sample
from demur.items import Preprocessing
from demur.operating_point import Goal, OperatingPoint
from demur.outcomes import Outcome
from demur.runtime import Device
from demur.shortfall import unsupported_cap, with_supported_caps
from demur.store import Store, check_model_name

MODEL_FILE = "model.onnx"


class Summary(NamedTuple):
    """How the bundle does on its test items or, where it has none, on its certifying items."""

    split: Literal["test", "certifying"]
    outcome: Outcome
    curve: Curve


class Published(NamedTuple):
    bundle: Bundle
    summary: Summary


def check_goal(goal: Goal, dataset: Dataset) -> None:
    """Refuse a goal that no model could meet on this data. Call it before the costly steps."""
    goal.check_classes(dataset.classes)
    counts = np.bincount(dataset.certifying.labels, minlength=len(dataset.classes))
    members = dict(zip(dataset.classes, counts.tolist(), strict=True))
    if unsupported := unsupported_cap(goal, members, len(dataset.certifying)):
        supported = with_supported_caps(goal, members)
        raise SettingError(f"{unsupported[0]} This data is enough to try for {supported}.")


def publish(
    model_file: Path,
    *,
    name: str,
    preprocessing: Preprocessing,
    dataset: Dataset,
    goal: Goal,
    store: Store,
    extra_files: Iterable[Path] = (),
    provenance: Mapping[str, JsonValue] | None = None,
    device: Device = "auto",
) -> Published:
    """A goal that this model cannot be shown to meet still gives a bundle, which defers all."""
    check_model_name(name)
    check_goal(goal, dataset)
    classifier = Classifier(model_file, preprocessing, device)
    classes = dataset.classes
    held_out = HeldOut(
        run_sample(classifier, dataset.tuning, len(classes)),
        run_sample(classifier, dataset.certifying, len(classes)),
        run_sample(classifier, dataset.test, len(classes)) if dataset.test else None,
    )
    calibration = calibrate(held_out.tuning.logits, held_out.tuning.labels)
    variant = Variant(
        model_file=MODEL_FILE,
        outputs_file=f"outputs-{DEFAULT_VARIANT}.npz",
        calibration=calibration,
    )
    threshold = fit_threshold(goal, calibration, held_out, classes)
    contents = Contents(
        classes=classes,
        preprocessing=preprocessing,
        variants={DEFAULT_VARIANT: variant},
        operating_point=OperatingPoint.of(goal, {DEFAULT_VARIANT: threshold}),
        provenance={"data": dataset.description, **(provenance or {})},
    )
    with tempfile.TemporaryDirectory() as scratch:
        outputs_file = Path(scratch, variant.outputs_file)
        held_out.save(outputs_file)
        files = {path.name: path for path in (*extra_files, outputs_file)}
        bundle = store.publish(name, contents, {**files, MODEL_FILE: model_file})
    return Published(bundle, summarize(bundle))


def summarize(bundle: Bundle) -> Summary:
    manifest, held_out = bundle.manifest, HeldOut.of(bundle)
    calibration = manifest.variants[DEFAULT_VARIANT].calibration
    rule = rule_for(calibration, manifest.operating_point, DEFAULT_VARIANT, bundle.classes)
    sample = held_out.test or held_out.certifying
    decided = decide(sample.logits, rule)
    return Summary(
        "test" if held_out.test else "certifying",
        Outcome.of(sample, rule, bundle.classes),
        Curve.of(decided.score, decided.predicted == sample.labels),
    )


def run_sample(classifier: Classifier, split: Split, classes: int) -> Sample:
    logits, doubts = classifier.run_split(split)
    if logits.shape[1:] != (classes,):
        raise ModelError(
            f"The model gives {logits[0].size} scores for an item, and there are {classes} classes."
        )
    return Sample(logits, split.labels, doubts)
