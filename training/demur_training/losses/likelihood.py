"""Primary losses: the negative log-likelihood, plain or with easy items weighted down."""

import torch
from torch import Tensor

from demur_training.losses.base import ClassificationLoss, at_labels, non_negative


class CrossEntropyLoss(ClassificationLoss):
    """The mean of −log p, where p is the true class's probability."""

    def compute(self, logits: Tensor, labels: Tensor) -> Tensor:
        return -_log_likelihood(logits, labels).mean()


class FocalLoss(ClassificationLoss):
    """The mean of −(1 − p)^γ log p (Lin et al., 2017)."""

    def __init__(self, gamma: float = 3.0) -> None:
        super().__init__()
        self.gamma = non_negative("focal exponent", gamma)

    def compute(self, logits: Tensor, labels: Tensor) -> Tensor:
        return _focal(_log_likelihood(logits, labels), self.gamma)


class AdaptiveFocalLoss(ClassificationLoss):
    """AdaFL53: focal loss with γ = 5 where p < 0.2, and 3 elsewhere (Mukhoti et al., 2020)."""

    def compute(self, logits: Tensor, labels: Tensor) -> Tensor:
        log_likelihood = _log_likelihood(logits, labels)
        return _focal(log_likelihood, gamma=3 + 2 * (log_likelihood.exp() < 0.2))


def _log_likelihood(logits: Tensor, labels: Tensor) -> Tensor:
    return at_labels(logits.log_softmax(1), labels)


def _focal(log_likelihood: Tensor, gamma: Tensor | float) -> Tensor:
    # For γ < 1 the power's slope is infinite at p = 1.
    miss = (-log_likelihood.expm1()).clamp_min(torch.finfo(log_likelihood.dtype).eps)
    return -(miss.pow(gamma) * log_likelihood).mean()
