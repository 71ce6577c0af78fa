"""Secondary losses that penalise miscalibration: the baselines that AUCOCLoss is compared with."""

import math

import torch
from torch import Tensor

from demur.errors import SettingError
from demur_training.losses.base import ClassificationLoss, at_labels, positive

_MMCE_KERNEL_WIDTH = 0.4
_EPSILON = 1e-6
_LEAST_LOG_PROBABILITY = -80.0


class MMCELoss(ClassificationLoss):
    """Maximum mean calibration error, right and wrong items weighing alike (Kumar et al., 2018)."""

    def compute(self, logits: Tensor, labels: Tensor) -> Tensor:
        confidence, correct = _confidence_and_correctness(logits, labels)
        alike = correct * correct.sum() + (1 - correct) * (1 - correct).sum()
        residual = (correct - confidence) / alike

        # In sorted order exp(−|a − b|) is exp(a) / exp(b), so a running sum covers all N² pairs.
        confidence, order = confidence.sort()
        residual = residual.gather(0, order)
        growth = (confidence / _MMCE_KERNEL_WIDTH).exp()
        up_to_here = (residual * growth).cumsum(0) / growth
        return _root((residual * (2 * up_to_here - residual)).sum())


class SoftECELoss(ClassificationLoss):
    """Root-mean-square calibration error over soft bins (Karandikar et al., 2021)."""

    def __init__(self, bins: int = 15, temperature: float = 0.01) -> None:
        super().__init__()
        positive("number of bins", bins)
        self.bins = bins
        self.temperature = positive("temperature", temperature)

    def compute(self, logits: Tensor, labels: Tensor) -> Tensor:
        confidence, correct = _confidence_and_correctness(logits, labels)
        bins = torch.arange(self.bins, dtype=logits.dtype, device=logits.device)
        distance = confidence[:, None] - (bins + 0.5) / self.bins
        membership = (-distance.square() / self.temperature).softmax(1)
        size = membership.sum(0)
        gap = (membership * (correct - confidence)[:, None]).sum(0) / size.clamp_min(_EPSILON)
        return _root((size * gap.square()).sum() / len(labels))


class SoftAvUCLoss(ClassificationLoss):
    """Soft accuracy-versus-uncertainty calibration (Karandikar et al., 2021).

    It is low when right items are certain and wrong ones uncertain. An item counts as half
    uncertain when its entropy is `threshold` (κ) of the most that it could be.
    """

    def __init__(self, threshold: float = 0.5, temperature: float = 1.0) -> None:
        super().__init__()
        if not 0 < threshold < 1:
            raise SettingError(f"The entropy threshold must lie between 0 and 1, not {threshold}.")
        self.threshold = threshold
        self.temperature = positive("temperature", temperature)

    def compute(self, logits: Tensor, labels: Tensor) -> Tensor:
        # A class masked with −inf would otherwise add 0 · inf to the entropy.
        log_probabilities = logits.log_softmax(1).clamp_min(_LEAST_LOG_PROBABILITY)
        entropy = -(log_probabilities.exp() * log_probabilities).sum(1)
        log_odds = (entropy / math.log(logits.shape[1])).logit(_EPSILON)
        above_threshold = log_odds - math.log(self.threshold / (1 - self.threshold))
        uncertainty = (above_threshold / self.temperature).sigmoid()

        uncertain = uncertainty * entropy.tanh()
        certain = (1 - uncertainty) * (1 - entropy.tanh())
        correct = _is_correct(logits, labels)
        wanted = torch.where(correct, certain, uncertain).sum()
        unwanted = torch.where(correct, uncertain, certain).sum()
        return (unwanted / wanted.clamp_min(_EPSILON)).log1p()


def _confidence_and_correctness(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    return logits.softmax(1).max(1).values, _is_correct(logits, labels).to(logits.dtype)


def _is_correct(logits: Tensor, labels: Tensor) -> Tensor:
    """Looked up, not compared, so that a label which is no class fails and is not called wrong."""
    classes = torch.arange(logits.shape[1], device=logits.device)
    return at_labels(classes == logits.argmax(1, keepdim=True), labels)


def _root(square: Tensor) -> Tensor:
    """A square root whose slope stays finite on a perfectly calibrated batch."""
    return square.clamp_min(_EPSILON**2).sqrt()
