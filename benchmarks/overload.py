"""Answers a second at 1,000 connections against the peak, and the latency right afterwards."""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

from benchmarks import models
from benchmarks.load import load
from tests.support.server import Server


def measure(folder, work):
    files = sorted((folder / "samples" / work).iterdir())[:500]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        shutil.copytree(folder / "store" / work, Path(scratch, "store", work))
        with Server(scratch, workers=None, audit_rate=None) as server:
            url, token = f"{server.url}/v1/models/{work}/predict", server.user("caller").token
            load(url, files, 8, 1, token)
            before = load(url, files, 1, 2, token)
            peak = load(url, files, 64, 6, token)
            time.sleep(1)
            flood = load(url, files, 1000, 10, token)
            time.sleep(1)
            after = load(url, files, 1, 1, token)
    print(
        f"{work}: {peak.rate:,.0f} a second at 64 connections, {flood.rate:,.0f} at 1,000 "
        f"({flood.rate / peak.rate:.0%}, {flood.failed:,} refused). One connection's p50 is "
        f"{before.p50_ms:.1f} ms before, and {after.p50_ms:.1f} ms in the second second after."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a DermaMNIST npz; by default, the demo's data")
    parser.add_argument("--folder", type=Path, default=Path("build/bench"), help="keeps the models")
    options = parser.parse_args()
    models.build(options.folder.resolve(), options.data, ["small", "large"])
    for work in ("small", "large"):
        measure(options.folder.resolve(), work)
