"""Many runs side by side, to compare recipes. A trial keeps its logits and makes no bundle."""

import hashlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from demur.datasets import Dataset, Split
from demur.items import preprocessor_for
from demur_training.building import as_served, build_model, training_split
from demur_training.examples import Examples
from demur_training.loop import best_epoch, fit, predict
from demur_training.presets import complete
from demur_training.progress import console
from demur_training.recipe import Recipe
from demur_training.team import join_team

# The logits of each split by its name, with the `epoch` kept and the `seconds` of training.
Outputs = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Trials:
    """Trains on `dataset`, scores `splits`, and keeps the outputs in `folder` for the next call."""

    dataset: Dataset
    splits: Mapping[str, Split]
    folder: Path

    def run(self, recipes: Sequence[Recipe], jobs: int = 1) -> list[Outputs]:
        self.folder.mkdir(parents=True, exist_ok=True)
        missing = {
            self.file(recipe): recipe for recipe in recipes if not self.file(recipe).exists()
        }
        threads = max(1, (os.cpu_count() or 1) // jobs)
        # CUDA does not survive a fork.
        context = multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(jobs, context, _start_worker, (threads,))
        try:
            running = {pool.submit(self._run_one, recipe): recipe for recipe in missing.values()}
            for count, future in enumerate(as_completed(running), 1):
                future.result()
                recipe = running[future]
                console.print(f"Run {count}/{len(running)}: {recipe.loss}, seed {recipe.seed}")
        finally:
            pool.shutdown(cancel_futures=True)
        return [dict(np.load(self.file(recipe))) for recipe in recipes]

    def file(self, recipe: Recipe) -> Path:
        settings = sorted(recipe.model_dump(mode="json", exclude_unset=True).items())
        sizes = {name: len(split) for name, split in self.splits.items()}
        trial = repr((settings, self.dataset.description, sizes))
        return self.folder / f"{hashlib.sha256(trial.encode()).hexdigest()[:16]}.npz"

    def _run_one(self, given: Recipe) -> None:
        with join_team() as team, tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            folder, recipe = Path(scratch), complete(given, self.dataset, team)
            model = build_model(self.dataset, recipe, folder)
            preprocessor = preprocessor_for(model.preprocessing, folder)
            training = Examples(training_split(self.dataset), preprocessor, folder)
            tuning = Examples(self.dataset.tuning, preprocessor, folder)
            started = time.perf_counter()
            history = fit(model.network, training, tuning, recipe, team)
            outputs: dict[str, Any] = {
                "seconds": time.perf_counter() - started,
                "epoch": best_epoch(history, recipe),
            }
            served = as_served(model.network)
            for name, split in self.splits.items():
                examples = Examples(split, preprocessor, folder)
                outputs[name] = predict(served, examples, team, recipe.batch_size)
            np.savez(folder / "outputs.npz", **outputs)
            (folder / "outputs.npz").replace(self.file(given))
        torch.cuda.empty_cache()


def _start_worker(threads: int) -> None:
    torch.set_num_threads(threads)
    console.quiet = True
