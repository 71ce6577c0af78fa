"""The bundle format: one immutable model version, in a folder with a manifest."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, Field, JsonValue, StringConstraints, ValidationError

from demur.calibration import Calibration
from demur.errors import BundleError
from demur.items import Preprocessing
from demur.operating_point import OperatingPoint

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
DEFAULT_VARIANT = "float32"

# No separator and no leading dot, so a manifest cannot point outside its folder.
FileName = Annotated[str, StringConstraints(pattern=r"^[^./\\][^/\\]*$")]


class Variant(BaseModel, frozen=True):
    """One way to run the model, calibrated on its own outputs."""

    model_file: FileName
    outputs_file: FileName
    calibration: Calibration


class Contents(BaseModel, frozen=True):
    """What a publisher says about a model."""

    classes: tuple[str, ...]
    preprocessing: Preprocessing
    variants: dict[str, Variant]
    operating_point: OperatingPoint
    provenance: dict[str, JsonValue] = Field(default_factory=dict)


class Manifest(Contents, frozen=True):
    """The contents, and what the store adds as it publishes them."""

    format_version: int
    name: str
    version: str
    created_at: datetime
    sha256: dict[FileName, str]


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Read a bundle and check every file against its hash."""
        try:
            manifest = _read_manifest(folder)
            for name, expected in manifest.sha256.items():
                if file_sha256(folder / name) != expected:
                    raise BundleError(f"The bundle {folder} is damaged: {name} has changed.")
        except (OSError, ValidationError) as error:
            raise BundleError(f"The bundle {folder} cannot be read: {error}") from error
        return cls(folder, manifest)

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def version(self) -> str:
        return self.manifest.version

    @property
    def classes(self) -> tuple[str, ...]:
        return self.manifest.classes


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _Format(BaseModel):
    format_version: int


def _read_manifest(folder: Path) -> Manifest:
    text = (folder / MANIFEST_FILE).read_bytes()
    found = _Format.model_validate_json(text).format_version
    if found > FORMAT_VERSION:
        raise BundleError(
            f"The bundle {folder} has format {found}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade Demur."
        )
    return Manifest.model_validate_json(text)
