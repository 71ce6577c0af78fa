"""Images a second from pixel tensors: the service against a bare onnxruntime loop on one device.

The loop runs the served variant's file on a batch that is already normalised. The service gets
uint8 pixels over the Open Inference Protocol, and has tokens on and a durable Redis.
`--device cpu` rehearses this, with one process that runs the model as on a card.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import models
from benchmarks.interfaces import rate, v2_request
from benchmarks.load import load
from demur.classifier import Classifier
from demur.items.base import SOLE_INPUT
from demur.runtime import Session
from demur.store import Store
from demur_service.settings import usable_cores
from tests.support.server import ADMIN_TOKEN, Server

BATCH, ITEMS_A_REQUEST = 64, 16


def measure(work, options):
    bundle = Store(options.folder / "store").open(work)
    files = [each.read_bytes() for each in sorted((options.folder / "samples" / work).iterdir())]
    preprocessor = Classifier.of(bundle, device="cpu").preprocessor
    pixels = np.stack([preprocessor.prepare(file).array for file in files])
    settings = {"workers": None, "audit_rate": None, "model_process": True}
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        shutil.copytree(bundle.folder, Path(scratch, "store", work, bundle.version))
        bodies = []
        for start in range(0, len(pixels) - ITEMS_A_REQUEST + 1, ITEMS_A_REQUEST):
            some = pixels[start : start + ITEMS_A_REQUEST]
            request = v2_request("UINT8", some.shape, some.tobytes())
            bodies.append(Path(scratch, str(start)))
            bodies[-1].write_bytes(request["content"])

        with Server(scratch, device=options.device, **settings) as server:
            variant = server.admin.predict(work, files[0])["variant"]
            model_file = bundle.folder / bundle.manifest.variants[variant].model_file
            session = Session(model_file, options.device)
            feeds = {session.inputs[0].name: preprocessor.collate(pixels[:BATCH])[SOLE_INPUT]}
            url, connections = f"{server.url}/v2/models/{work}/infer", 4 * usable_cores()

            def one_round(seconds):
                bare = rate(lambda: len(session.run(feeds)), seconds)
                served = load(url, bodies, connections, seconds, ADMIN_TOKEN, request["headers"])
                assert not served.failed
                time.sleep(1)  # What the server still holds must not run into the next round.
                return bare, ITEMS_A_REQUEST * served.rate

            one_round(2)
            rounds = [one_round(options.seconds) for _ in range(options.rounds)]
    bare, served = map(statistics.median, zip(*rounds, strict=True))
    print(f"{work}, {variant}: bare loop {bare:,.0f}, Demur {served:,.0f}, {served / bare:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a DermaMNIST npz; by default, the demo's data")
    parser.add_argument("--folder", type=Path, default=Path("build/bench-gpu"))
    parser.add_argument("--works", nargs="+", choices=["small", "large"], default=["large"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    options = parser.parse_args()
    options.folder = options.folder.resolve()
    models.build(options.folder, options.data, options.works)
    for work in options.works:
        measure(work, options)


if __name__ == "__main__":
    main()
