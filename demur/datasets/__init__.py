"""Users' labelled data: an npz, a folder for each class, or a table."""

from demur.datasets.base import DataOptions, Dataset, Split
from demur.datasets.loading import evaluation_split, load_dataset

__all__ = ["DataOptions", "Dataset", "Split", "evaluation_split", "load_dataset"]
