"""From a path to checked splits."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from demur.datasets.archives import list_archive
from demur.datasets.base import DataOptions, Dataset, Indices, Listing, Part, Split
from demur.datasets.carving import carve
from demur.datasets.inspection import Inspection, inspect
from demur.errors import DataError
from demur.labels import listed, positions_in

if TYPE_CHECKING:
    from demur.bundle import Bundle

KIND_NAMES = {"image": "images", "text": "texts", "values": "rows of numbers"}


def load_dataset(
    path: Path | str,
    *,
    seed: int = 0,
    group: str | None = None,
    options: DataOptions | None = None,
    training: bool | None = None,
    classes: Sequence[str] | None = None,
) -> Dataset:
    """Read and check every item, and make the splits that are missing.

    With `training=False` all items outside train and test are held out, for a model made
    elsewhere; that is the default for data with only val or test. `classes` fixes their order.
    """
    options = options or DataOptions()
    listing = list_data(Path(path), replace(options, group=group or options.group))
    if classes:
        listing = with_classes(listing, classes, str(path))
    if training is None:
        training = bool(np.isin(listing.parts, (Part.TRAIN, Part.UNSPLIT)).any())
    return make_splits(listing, seed=seed, training=training, group=group or options.group)


def evaluation_split(
    path: Path | str, bundle: "Bundle", options: DataOptions | None = None
) -> Split:
    """The items to measure a bundle on: the test split, else val, else all.

    Given the very data that the bundle was trained on, it is the test split made at that time.
    """
    manifest = bundle.manifest
    made = manifest.provenance.get("data")
    made = made if isinstance(made, dict) else {}
    options = options or DataOptions()
    listing = with_classes(list_data(Path(path), options), bundle.classes, str(path))
    if listing.kind != manifest.preprocessing.kind:
        raise DataError(
            f"{path} holds {KIND_NAMES[listing.kind]}, and {bundle.name} takes "
            f"{KIND_NAMES[manifest.preprocessing.kind]}."
        )
    part = next(
        part for part in (Part.TEST, Part.VAL, Part.UNSPLIT, Part.TRAIN) if part in listing.parts
    )
    return _split(listing, np.flatnonzero(listing.parts == part))


def list_data(path: Path, options: DataOptions) -> Listing:
    if not path.exists():
        raise DataError(f"There is no file or folder {path}.")
    listing = list_archive(path, options)
    if not len(listing.labels):
        raise DataError(f"{path} holds no items.")
    return listing


def with_classes(listing: Listing, classes: Sequence[str], origin: str) -> Listing:
    """Number the labels as a model numbers its outputs."""
    used, labels = np.unique(listing.labels, return_inverse=True)
    positions = positions_in(classes, [listing.classes[label] for label in used], origin)
    return replace(listing, classes=tuple(classes), labels=positions[labels])


def make_splits(listing: Listing, *, seed: int, training: bool, group: str | None) -> Dataset:
    if len(np.unique(listing.labels)) < 2:
        only = listed([listing.classes[listing.labels[0]]])
        raise DataError(f"Every item has the label {only}, and at least two classes are needed.")
    inspection = inspect(listing)
    carving = carve(listing, inspection.digests, seed, training)
    return Dataset(
        kind=listing.kind,
        classes=listing.classes,
        train=_split(listing, carving.train) if training else None,
        tuning=_split(listing, carving.tuning),
        certifying=_split(listing, carving.certifying),
        test=_split(listing, carving.test) if len(carving.test) else None,
        columns=listing.columns,
        image_shape=inspection.image_shape,
        notes=carving.notes,
        description={
            "fingerprint": _fingerprint(inspection),
            "seed": seed,
            "group": group,
            "items": {name: len(getattr(carving, name)) for name in carving._fields[:4]},
        },
    )


def _fingerprint(inspection: Inspection) -> str:
    return hashlib.sha256(inspection.digests.tobytes()).hexdigest()


def _split(listing: Listing, positions: Indices) -> Split:
    return Split(listing.items, positions, listing.labels[positions])
