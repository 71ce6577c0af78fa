"""What every loss shares: checked inputs and full precision."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from demur.errors import DataError, SettingError


class ClassificationLoss(nn.Module, ABC):
    """Maps logits of shape (N, C) and N class indices to one number.

    Half-precision logits are raised to float32. Subclasses use no matrix product or convolution,
    so neither autocast nor TF32 can lower that again, and they never read a tensor's value in
    Python, so a GPU never waits for the host.
    """

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        if logits.ndim != 2 or logits.shape[0] < 1 or logits.shape[1] < 2:
            raise DataError(
                "A loss takes logits of shape (items, classes), with at least one item and two "
                f"classes, not {tuple(logits.shape)}."
            )
        if labels.shape != logits.shape[:1] or labels.is_floating_point():
            raise DataError(
                f"A loss takes one integer class index an item, of shape ({len(logits)},), "
                f"not {labels.dtype} of shape {tuple(labels.shape)}."
            )
        precision = torch.promote_types(logits.dtype, torch.float32)
        return self.compute(logits.to(precision), labels.long())

    @abstractmethod
    def compute(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The loss of inputs that are already checked and in full precision."""


def at_labels(per_class: Tensor, labels: Tensor) -> Tensor:
    """Each row's entry for its true class."""
    return per_class.gather(1, labels[:, None]).squeeze(1)


def positive(name: str, value: float) -> float:
    if not 0 < value < math.inf:
        raise SettingError(f"The {name} must be a number above 0, not {value}.")
    return value


def non_negative(name: str, value: float) -> float:
    if not 0 <= value < math.inf:
        raise SettingError(f"The {name} must be a number of 0 or more, not {value}.")
    return value
