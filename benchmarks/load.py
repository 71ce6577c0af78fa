"""Load from wrk, which costs the cores that it shares with the server very little."""

import asyncio
import json
import subprocess
from pathlib import Path
from typing import NamedTuple

from demur_service.processes.programs import find_program

SCRIPT = Path(__file__).with_suffix(".lua")


class Measured(NamedTuple):
    rate: float
    """Answers with status 2xx, a second."""
    p50_ms: float
    p99_ms: float
    failed: int


def load(url, files, connections, seconds, token="none", headers=None):
    """POST the files in turn, each connection sending its next as soon as it has an answer."""
    wrk = asyncio.run(find_program("wrk", "wrk"))
    flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "60s", "-s", SCRIPT]
    content_type = "text/plain" if files[0].suffix == ".txt" else "application/octet-stream"
    flags += [f"--header={name}: {value}" for name, value in (headers or {}).items()]
    command = [wrk, *flags, url, "--", token, content_type, *files]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return Measured(*json.loads(output.splitlines()[-1]))
