"""Bundling an ONNX classifier that was made elsewhere."""

from demur.importing.importer import import_model
from demur.importing.settings import ImportSettings

__all__ = ["ImportSettings", "import_model"]
