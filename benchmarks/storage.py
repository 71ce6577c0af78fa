"""What the service holds, and how fast it stays, as decisions and cases pile up.

python -m benchmarks.storage photos|memory|queue|refusals [--count N]
"""

import argparse
import io
import json
import os
import statistics
import struct
import tempfile
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import redis
from PIL import Image

from tests.support.bundles import picture, publish_colours, publish_echo, sure, unsure
from tests.support.server import Server, eventually, run_demur

BATCH = 1000
MB = 10**6


def private_redis(server):
    return redis.Redis(unix_socket_path=str(server.folder / "state/run/redis.sock"))


def used(server):
    with private_redis(server) as client:
        return client.info()["used_memory"] / MB


def resident(server, named="worker"):
    return max(child.memory_info().rss for child in server.children(named)) / MB


def send_rows(server, row, count):
    body = json.dumps({"items": [{"values": row}] * min(count, BATCH)})
    for _ in range(max(count // BATCH, 1)):
        response = server.admin.post("/v1/models/echo/batch", content=body).raise_for_status()
        assert b'"error"' not in response.content


def photos(server, count=2000):
    """Redis's memory with photos of 3 MB waiting. Each is a small JPEG padded with noise."""
    file = io.BytesIO()
    Image.new("RGB", (640, 480), (90, 90, 90)).save(file, "JPEG")
    photo, before = file.getvalue() + os.urandom(3 * MB), used(server)
    for _ in range(count):
        assert server.admin.predict("colours", photo)["status"] == "deferred"
    print(f"{count:,} waiting photos add {used(server) - before:.1f} MB to Redis")


def memory(server, count=2_000_000):
    """Memory as decisions go by. One in 500 is deferred, and a reviewer answers it."""
    done = threading.Event()

    def review():
        while not done.is_set():
            if case := server.admin.claim("echo"):
                server.admin.act(case, "verdict", label="cat").raise_for_status()
            else:
                done.wait(0.1)

    print("decisions | Redis used | Redis resident | worker | supervisor | archive (MB)")
    with ThreadPoolExecutor() as pool:
        reviewing = pool.submit(review)
        try:
            for tenth in range(1, 11):
                most = 0
                for _ in range(count // 10 // 10_000):
                    send_rows(server, sure(0), 9000)
                    send_rows(server, sure(1), 980)
                    send_rows(server, unsure(), 20)
                    most = max(most, used(server))
                supervisor = psutil.Process(server.process.pid).memory_info().rss / MB
                archive = sum(path.stat().st_size for path in server.folder.rglob("*.parquet")) / MB
                sizes = (most, resident(server, "redis"), resident(server), supervisor, archive)
                print(f"{count * tenth // 10:>9,}", *(f"{size:.1f}" for size in sizes), sep=" | ")
        finally:
            done.set()
        reviewing.result()
    assert server.admin.call("GET", "/models/echo/stats")["decisions"] == count


def queue(server, count=200_000):
    """Claim plus verdict with few cases waiting and with many, then a backup of the many."""

    def time_reviews(waiting):
        times = []
        for _ in range(200):
            started = time.perf_counter()
            server.admin.review("echo", "cat")
            times.append(1000 * (time.perf_counter() - started))
            server.admin.predict("echo", unsure())
        median, tail = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(f"{waiting:,} waiting: claim plus verdict p50 {median:.1f} ms, p95 {tail:.1f} ms")

    server.configure("echo", max_open_cases=2 * count)
    send_rows(server, unsure(), 200)
    time_reviews(200)
    before = used(server)
    send_rows(server, unsure(), count)
    with private_redis(server) as client:
        totals = "demur:model:echo:totals"
        eventually(lambda: int(client.hget(totals, "archived") or 0) >= count - 100_000, 300)
        eventually(lambda: not client.info()["aof_rewrite_in_progress"], 300)
        time_reviews(count + 200)
        print(f"A waiting case takes {(used(server) - before) * MB / count:.0f} bytes of Redis")

        started = time.perf_counter()
        oldest = server.admin.call("GET", "/models/echo/cases")
        print(f"Listing the {len(oldest)} oldest cases: {time.perf_counter() - started:.3f} s")
        started = time.perf_counter()
        for case in oldest:
            server.admin.decision(case)
        each = 1000 * (time.perf_counter() - started) / len(oldest)
        print(f"Reading an archived decision: {each:.1f} ms")

        # Work goes on during the backup, which makes its last step the longest.
        client.slowlog_reset()
        backup, started = server.folder / "backup.tar", time.perf_counter()
        with ThreadPoolExecutor() as pool:
            backing_up = pool.submit(lambda: server.admin.get("/v1/backup").raise_for_status())
            while not backing_up.done():
                server.admin.predict("echo", unsure())
                server.admin.review("echo", "cat")
                time.sleep(0.05)
        seconds, size = (
            time.perf_counter() - started,
            backup.write_bytes(backing_up.result().content),
        )
        pause = max((each["duration"] for each in client.slowlog_get(128)), default=0) / 1000
    print(f"Backup: {size / MB:.0f} MB in {seconds:.1f} s; Redis's longest pause {pause:.0f} ms")
    started = time.perf_counter()
    run_demur(
        "restore", backup, "--state", server.folder / "new", "--store", server.store
    ).check_returncode()
    print(f"Restore: {time.perf_counter() - started:.1f} s")


def refusals(server, count=5):
    """How long it takes to refuse what is too large, and the worker's memory meanwhile."""
    small = picture((250, 0, 0))
    header = b"IHDR" + struct.pack(">II", 32_000, 32_000) + small[24:29]
    gigapixel = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    whole, (worker,) = bytes(200 * MB), server.children("worker")
    peak = 0

    def chunks():
        nonlocal peak
        for at in range(0, len(whole), MB):
            yield whole[at : at + MB]
            peak = max(peak, worker.memory_info().rss)

    server.admin.predict("colours", small)
    for title, body, headers in [
        ("A gigapixel header", lambda: gigapixel, {}),
        ("200 MB, declared", chunks, {"content-length": str(len(whole))}),
        ("200 MB, chunked", chunks, {}),
    ]:
        before = peak = worker.memory_info().rss
        started = time.perf_counter()
        for _ in range(count):
            response = server.admin.post(
                "/v1/models/colours/predict", content=body(), headers=headers
            )
            assert response.status_code == 413
        seconds, after = (time.perf_counter() - started) / count, worker.memory_info().rss
        print(
            f"{title}: refused in {seconds:.3f} s; the worker grew by "
            f"{(max(peak, after) - before) / MB:.0f} MB, and kept {(after - before) / MB:.0f}"
        )


def main():
    measures = {measure.__name__: measure for measure in (photos, memory, queue, refusals)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--count", type=int)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        publish_echo(Path(folder, "store"))
        publish_colours(Path(folder, "store"))
        with Server(folder, audit_rate=None) as server:
            measures[given.measure](server, *filter(None, [given.count]))


if __name__ == "__main__":
    main()
