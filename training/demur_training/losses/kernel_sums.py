"""Sums of Gaussian kernels centred on N points, read at those same points.

Points are measured in bandwidths. Given R rows of N weights, a `KernelSums` returns two tensors of
shape (R, N): the density Σₙ wₙ φ(xₙ − xₖ) and the mass above, Σₙ wₙ Φ(xₙ − xₖ).
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

KernelSums = Callable[[Tensor], tuple[Tensor, ...]]

_CELLS_PER_BANDWIDTH = 4


def gaussian(offsets: Tensor) -> Tensor:
    """The normal density φ and distribution function Φ, stacked on a new first axis."""
    # Further out both are flat, and their underflow is slow on a CPU.
    scaled = offsets.clamp(-8, 8) * -math.sqrt(0.5)
    return torch.stack([(-scaled.square()).exp() / math.sqrt(2 * math.pi), scaled.erfc() / 2])


def pairwise_sums(points: Tensor) -> KernelSums:
    """Exact sums, in time and memory that grow as N²."""
    kernels = gaussian(points - points[:, None])[:, None]
    return lambda weights: (kernels * weights[:, None]).sum(-1).unbind()


def gridded_sums(points: Tensor, max_span: float) -> KernelSums:
    """Close sums, in about linear time, for sorted points no more than `max_span` apart.

    Each weight is shared between the two nearest nodes of an even grid, the grid is convolved with
    the kernels, and the result is interpolated back. The grid's size follows from `max_span`, so no
    shape depends on the data; its step follows from the points, so it is usually much finer than
    the worst case needs.
    """
    nodes = 2 ** math.ceil(math.log2(_CELLS_PER_BANDWIDTH * max_span + 2))
    step = ((points[-1] - points[0]) / (nodes - 1)).clamp_min(1e-12)
    position = (points - points[0]) / step
    # Clamping the integers also keeps a NaN in range, so that it gives a NaN loss and no crash.
    left = position.long().clamp(0, nodes - 2)
    neighbours = torch.cat([left, left + 1])
    fraction = position - left
    shares = torch.stack([1 - fraction, fraction])

    # In float32 the rounding of a crowded node drowns a lone point. Apple's GPUs have no float64.
    precision = torch.float32 if points.is_mps else torch.float64
    # Twice the grid's length, so that the circular convolution does not wrap around.
    offsets = torch.arange(nodes, -nodes, -1, dtype=precision, device=points.device) * step
    spectra = torch.fft.rfft(gaussian(offsets))[:, None]

    def sums(weights: Tensor) -> tuple[Tensor, ...]:
        grid = weights.new_zeros(len(weights), 2 * nodes, dtype=precision)
        grid.index_add_(1, neighbours, (weights[:, None] * shares).flatten(1).to(precision))
        smoothed = torch.fft.irfft(torch.fft.rfft(grid) * spectra)[..., nodes:].to(weights.dtype)
        at_neighbours = torch.gather(smoothed, 2, neighbours.expand(2, len(weights), -1))
        return (torch.unflatten(at_neighbours, 2, (2, -1)) * shares).sum(2).unbind()

    return sums
