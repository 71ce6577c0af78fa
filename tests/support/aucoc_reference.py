"""AUCOCLoss written the slow way, and batches that are hard to approximate.

The tests and benchmarks/loss_speed.py both measure against these.
"""

import math

import torch
from torch.special import ndtr


def plain_aucoc_loss(logits, labels, bandwidth_factor=1.0):
    """The N × N form, with the paper's gradient left to autograd by detaching."""
    probabilities = logits.softmax(1)
    r = probabilities.max(1).values
    s = probabilities[torch.arange(len(labels)), labels]
    h = (bandwidth_factor * r.detach().std() * len(r) ** -0.2).clamp_min(1e-4)
    z = (r.detach().sort().values[:, None] - r) / h
    below = ndtr(z)
    tau = below.mean(1) - ndtr(-r / h).mean()
    right = ((s * ndtr((1 - r) / h)).sum() - below @ s) / len(r)
    with torch.no_grad():
        kernel = (-0.5 * z.square()).exp()
        accuracy_at_threshold = kernel @ s / kernel.sum(1)
    height = (right + accuracy_at_threshold * (tau - tau.detach())) / (1 - tau.detach())
    origin = r.new_zeros(1)
    return -torch.trapezoid(torch.cat([origin, height]), torch.cat([origin, tau.detach()])).log()


def value_and_gradient(loss, logits, labels):
    logits = logits.detach().requires_grad_()
    value = loss(logits, labels)
    return value.detach(), torch.autograd.grad(value, logits)[0]


def cosine(a, b):
    a, b = a.double().flatten(), b.double().flatten()
    return float(a @ b / (a.norm() * b.norm()))


def random_batch(count, classes=10, scale=3.0, seed=0):
    """Logits of a calibrated network: each label is drawn from its row's own probabilities."""
    generator = torch.Generator().manual_seed(seed)
    logits = scale * torch.randn(count, classes, generator=generator)
    return logits, torch.multinomial(logits.softmax(1), 1, generator=generator).squeeze(1)


def hard_batches(count, seed=0):
    """Batches by name, whose confidences bunch, tie, saturate or lie far from the rest."""
    generator = torch.Generator().manual_seed(seed)
    even = torch.rand(count, generator=generator, dtype=torch.float64)
    index = torch.arange(count)

    def with_doubt(doubt, error_rate=0.1):
        logits = torch.zeros(count, 10)
        logits[:, 0] = ((1 - doubt) / doubt).log() + math.log(9)
        return logits, (torch.rand(count, generator=generator) < error_rate).long()

    logits, labels = random_batch(count, seed=seed)
    return {
        "calibrated": (logits, labels),
        "overconfident": (20 * logits, labels),
        "untrained": random_batch(count, classes=100, scale=0.05, seed=seed),
        "two classes": random_batch(count, classes=2, seed=seed),
        "all equal": with_doubt(torch.full_like(even, 0.3)),
        "three values": with_doubt(0.01 + 0.3 * (index % 3)),
        "two clusters": with_doubt(0.001 * even + 0.001 + 0.7 * (index % 2)),
        "memorised": with_doubt(10 ** (-2 - 6 * even), error_rate=0),
        "all saturated": with_doubt(10 ** (-6 - 3 * even)),
        "saturated but one": with_doubt(torch.where(index == 0, 0.8, 1e-9 + 1e-6 * even)),
        "bunched, one low": with_doubt(torch.where(index == 0, 0.8, 0.001 + 0.003 * even)),
        "tied, one high": with_doubt(torch.where(index == 0, 0.01, 0.8), error_rate=0.7),
        "one at each end": with_doubt(
            torch.where(index < 2, 0.01 + 0.8 * index, 0.4 + 0.002 * even), error_rate=0.4
        ),
    }
