"""Time AUCOCLoss against its plain autograd form, and measure how close its gradient is.

Run from the repository's root: python -m benchmarks.loss_speed [--device cuda] [OUTPUTS.npz ...]
"""

import argparse
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.benchmark import Timer

from demur_training.losses import LOSS_NAMES, AUCOCLoss, make_loss
from tests.support.aucoc_reference import (
    cosine,
    hard_batches,
    plain_aucoc_loss,
    random_batch,
    value_and_gradient,
)

Loss = Callable[[Tensor, Tensor], Tensor]
Batch = tuple[Tensor, Tensor]

LARGEST_PLAIN_BATCH = 4096
ROUNDS = 5


def milliseconds(losses: list[Loss], count: int, device: str) -> list[float]:
    """Median time of forward plus backward. The losses take turns, so drift hits all alike."""
    batch = [part.to(device) for part in random_batch(count)]
    timers = [
        Timer(
            "step(loss, *batch)",
            globals={"step": value_and_gradient, "loss": loss, "batch": batch},
            num_threads=torch.get_num_threads(),
        )
        for loss in losses
    ]
    rounds = [
        [timer.blocked_autorange(min_run_time=0.05).median for timer in timers]
        for _ in range(ROUNDS)
    ]
    return [1000 * statistics.median(times) for times in zip(*rounds, strict=True)]


def report_speed(device: str) -> None:
    print("| batch | AUCOCLoss, ms | plain autograd, ms | ratio |\n|---|---|---|---|")
    for count in (128, 256, 512, 1024, 4096, 65536):
        if count > LARGEST_PLAIN_BATCH:
            print(f"| {count:,} | {milliseconds([AUCOCLoss()], count, device)[0]:.2f} | | |")
            continue
        ours, plain = milliseconds([AUCOCLoss(), plain_aucoc_loss], count, device)
        print(f"| {count:,} | {ours:.2f} | {plain:.2f} | {ours / plain:.3f} |")

    print("\n| loss | ms at batch 128 |\n|---|---|")
    times = milliseconds([make_loss(name) for name in LOSS_NAMES], 128, device)
    for name, time in zip(LOSS_NAMES, times, strict=True):
        print(f"| {name} | {time:.2f} |")


def sampled_batches(paths: list[Path], count: int) -> Iterator[tuple[str, Batch]]:
    for path in paths:
        with np.load(path) as saved:
            labels = torch.as_tensor(saved["labels"]).long()
            if "logits" in saved:
                logits = torch.as_tensor(saved["logits"]).float()
            else:
                logits = torch.as_tensor(saved["probs"]).float().log()
        rows = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))[:count]
        yield path.stem, (logits[rows], labels[rows])


def report_agreement(paths: list[Path], count: int, device: str) -> None:
    print(f"\n| batch of {count:,} | gradient cosine | gradient error | value error |")
    print("|---|---|---|---|")
    for name, batch in [*hard_batches(count).items(), *sampled_batches(paths, count)]:
        logits, labels = (part.to(device) for part in batch)
        value, gradient = value_and_gradient(AUCOCLoss(), logits, labels)
        true_value, true_gradient = value_and_gradient(plain_aucoc_loss, logits.double(), labels)
        error = (gradient - true_gradient).norm() / true_gradient.norm()
        print(
            f"| {name} | {cosine(gradient, true_gradient):.6f} | {error:.1e} "
            f"| {abs(value - true_value):.1e} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outputs", nargs="*", type=Path, help="saved outputs to draw batches from")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", choices=["speed", "agreement"])
    arguments = parser.parse_args()

    print(f"torch {torch.__version__}, {arguments.device}, {torch.get_num_threads()} threads\n")
    if arguments.only != "agreement":
        report_speed(arguments.device)
    if arguments.only != "speed":
        for count in (512, LARGEST_PLAIN_BATCH):
            report_agreement(arguments.outputs, count, arguments.device)


if __name__ == "__main__":
    main()
