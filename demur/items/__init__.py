"""From an item to a model's input: the one path that training, evaluation and serving share."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from demur.items.base import Feeds, Item, Kind, Prepared, Preprocessor
from demur.items.pixels import ImagePreprocessing, ImagePreprocessor
from demur.items.texts import TextPreprocessing, TextPreprocessor
from demur.items.values import ValuesPreprocessing, ValuesPreprocessor

__all__ = [
    "Feeds",
    "ImagePreprocessing",
    "Item",
    "Kind",
    "Prepared",
    "Preprocessing",
    "Preprocessor",
    "TextPreprocessing",
    "ValuesPreprocessing",
    "preprocessor_for",
]

Preprocessing = Annotated[
    ImagePreprocessing | TextPreprocessing | ValuesPreprocessing, Field(discriminator="kind")
]


def preprocessor_for(preprocessing: Preprocessing, folder: Path) -> Preprocessor:
    """`folder` holds the files that the preprocessing names, such as a tokenizer."""
    match preprocessing:
        case ImagePreprocessing():
            return ImagePreprocessor(preprocessing)
        case TextPreprocessing():
            return TextPreprocessor(preprocessing, folder)
        case ValuesPreprocessing():
            return ValuesPreprocessor(preprocessing)
