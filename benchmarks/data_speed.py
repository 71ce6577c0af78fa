"""Time `demur import` and `demur score` on a long table and on folders of small and large images.

The models only average their input, so the figures are those of reading and deciding.

    python benchmarks/data_speed.py PHOTO.jpg
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.csv
from onnx import helper
from PIL import Image


def write_model(path: Path, shape: list[int]) -> None:
    axes = {"axes": [2, 3]} if len(shape) > 1 else {}
    graph = helper.make_graph(
        [helper.make_node("ReduceMean" if axes else "Identity", ["x"], ["y"], **axes)],
        "benchmark",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", *shape])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def write_table(path: Path, count: int) -> None:
    rows = np.random.default_rng(0).normal(0, 3, (count, 10)).round(4)
    columns = {f"c{position}": rows[:, position] for position in range(10)}
    pyarrow.csv.write_csv(pa.table({**columns, "label": rows.argmax(axis=1)}), path)


def write_images(root: Path, photo: Image.Image, count: int, suffix: str) -> None:
    rng = np.random.default_rng(0)
    for number in range(count):
        folder = root / str(number % 3)
        folder.mkdir(parents=True, exist_ok=True)
        # A patch of noise, so that no image is a duplicate.
        photo.paste(Image.fromarray(rng.integers(0, 256, (24, 24, 3), np.uint8)))
        photo.save(folder / f"{number}{suffix}", quality=92)


def timed(folder: Path, *arguments: str) -> str:
    started = time.perf_counter()
    command = [sys.executable, "-m", "demur_cli", *arguments]
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    return f"{time.perf_counter() - started:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path, help="Any photo. It is resized for each case.")
    photo = Image.open(parser.parse_args().photo).convert("RGB")
    os.environ.pop("DEMUR_STORE", None)
    pixels = ("--mean", "0.5", "--std", "0.25", "--output-kind", "logits", "--allow-near-chance")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_table(folder / "short.csv", 1_000)
        write_table(folder / "long.csv", 500_000)
        write_images(folder / "small", photo.resize((28, 28)), 10_000, ".png")
        write_images(folder / "large", photo.resize((4032, 3024)), 48, ".jpg")
        cases = [
            ("CSV, 1,000 rows of 10 numbers", "short.csv", [10], ()),
            ("CSV, 500,000 rows of 10 numbers", "long.csv", [10], ()),
            ("10,000 PNG files of 28 px", "small", [3, 28, 28], pixels),
            ("48 JPEG files of 12 megapixels", "large", [3, 224, 224], pixels),
        ]
        print("| data | import | score |\n|---|---|---|")
        for title, data, shape, flags in cases:
            write_model(folder / "m.onnx", shape)
            importing = timed(folder, "import", "m.onnx", "--name", "m", "--data", data, *flags)
            print(f"| {title} | {importing} | {timed(folder, 'score', 'm', data)} |", flush=True)


if __name__ == "__main__":
    main()
