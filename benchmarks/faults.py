"""Kills, a Sentinel failover and SIGTERM under load: is all that was acknowledged there, once?

python -m benchmarks.faults [--kills 50] [--seed 0] [--only kills|failover|sigterm]
"""

import argparse
import json
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

from tests.support.bundles import publish_echo, sure
from tests.support.faults import VICTIMS, survive_failover, survive_kills
from tests.support.server import Server


def report(title, load):
    print(
        f"{title}: {len(load.decisions):,} decisions, {len(load.verdicts):,} verdicts and "
        f"{len(load.truths):,} truths acknowledged, each on record once. "
        f"Retries: {dict(load.retries)}"
    )


def stop_under_load(folder, connections=64):
    """Each connection sends request after request, until the service closes it."""
    publish_echo(folder / "store")
    body, answered = json.dumps({"values": sure(0)}), []

    def call(port):
        """Returns when the request that got no reply was sent."""
        sent_at = deadline = time.monotonic() + 60
        with closing(HTTPConnection("127.0.0.1", port)) as connection, suppress(OSError):
            while time.monotonic() < deadline:
                sent_at = deadline
                connection.request("POST", "/v1/models/echo/predict", body, server.admin.headers)
                sent_at = time.monotonic()
                answered.append(json.load(connection.getresponse())["id"])
        return sent_at

    with Server(folder, workers=2) as server, ThreadPoolExecutor(connections) as pool:
        unanswered = pool.map(call, [int(server.settings["port"])] * connections)
        time.sleep(3)
        signalled_at = time.monotonic()
        assert server.stop() == 0
        seconds, unanswered = time.monotonic() - signalled_at, list(unanswered)
        assert min(unanswered) > signalled_at
        assert {row["id"] for row in server.start().admin.export("echo")} == set(answered)
    cut_off = sum(sent_at < signalled_at + seconds for sent_at in unanswered)
    print(
        f"SIGTERM: stopped in {seconds:.1f} s. {len(answered):,} answered, and only those stored. "
        f"None sent before the signal was lost; {cut_off} sent after it got no reply."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=["kills", "failover", "sigterm"])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if given.only in (None, "kills"):
            victims = random.Random(given.seed).choices(VICTIMS, k=given.kills)
            load = survive_kills(Path(folder, "kills"), victims, given.seed)
            report(f"Kills {dict(Counter(victims))}", load)
        if given.only in (None, "failover"):
            load, outage = survive_failover(Path(folder, "failover"), seconds_around=10)
            report(f"Failover (work resumed after {outage:.1f} s)", load)
        if given.only in (None, "sigterm"):
            stop_under_load(Path(folder, "sigterm"))


if __name__ == "__main__":
    main()
