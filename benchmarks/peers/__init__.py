"""The servers that Demur is timed against, each at the settings that were fastest for it."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import httpx
import psutil

from demur_service.settings import usable_cores
from tests.support.server import eventually, free_port

WORKERS = usable_cores()
ROOT = Path(__file__).parents[2]


def mosec(scratch, port, batch):
    flags = ["--address", "127.0.0.1", "--port", port, "--timeout", 60_000, "--log-level", "error"]
    return [sys.executable, "-m", "benchmarks.peers.mosec_server", *flags], "/inference"


def fastapi(scratch, port, batch):
    flags = ["--port", port, "--workers", WORKERS, "--no-access-log", "--log-level", "error"]
    return [sys.executable, "-m", "uvicorn", "benchmarks.peers.fastapi_server:app", *flags], "/"


def torchserve(scratch, port, batch):
    model = {"modelName": "m", "modelVersion": "1", "handler": "handler.py", "configFile": "c.yaml"}
    config = {"batchSize": batch, "maxBatchDelay": 1, "minWorkers": WORKERS, "maxWorkers": WORKERS}
    with zipfile.ZipFile(scratch / "m.mar", "w") as mar:
        mar.writestr("MAR-INF/MANIFEST.json", json.dumps({"runtime": "python", "model": model}))
        mar.writestr("c.yaml", json.dumps(config))
        mar.write(Path(__file__).with_name("torchserve_handler.py"), "handler.py")
    (scratch / "log.xml").write_text(
        '<Configuration><Loggers><Root level="off"/></Loggers></Configuration>'
    )
    properties = {
        "model_store": scratch,
        "load_models": "m.mar",
        "inference_address": f"http://127.0.0.1:{port}",
        "management_address": f"http://127.0.0.1:{free_port()}",
        "metrics_address": f"http://127.0.0.1:{free_port()}",
        "grpc_inference_port": free_port(),
        "grpc_management_port": free_port(),
        "disable_system_metrics": "true",
        "disable_token_authorization": "true",
        "decode_input_request": "false",
        "job_queue_size": 2000,
    }
    (scratch / "config").write_text("".join(f"{k}={v}\n" for k, v in properties.items()))
    flags = ["--ts-config", "config", "--log-config", "log.xml", "--no-config-snapshots"]
    program = Path(sys.executable).with_name("torchserve")
    return [program, "--start", "--foreground", *flags], "/predictions/m"


PEERS = {"Mosec": mosec, "FastAPI": fastapi, "TorchServe": torchserve}


def available():
    return [name for name in PEERS if name != "TorchServe" or shutil.which("java")]


@contextlib.contextmanager
def running(name, bundle, sample, *, batch, same, device):
    """Give the URL of a peer that has answered `sample`. With `same` it runs Demur's variant."""
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("w") as log:
        port = free_port()
        command, path = PEERS[name](Path(scratch), port, batch)
        work = {"bundle": str(bundle.folder.resolve()), "batch": batch, "same": same}
        variables = {
            "PEER_WORK": json.dumps({**work, "device": device, "workers": WORKERS}),
            "PYTHONPATH": str(ROOT),
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "TOKENIZERS_PARALLELISM": "false",
            "TMPDIR": scratch,
            "TEMP": scratch,
        }
        process = subprocess.Popen(
            list(map(str, command)), cwd=scratch, env=os.environ | variables, stdout=log, stderr=log
        )
        url = f"http://127.0.0.1:{port}{path}"

        def answers():
            assert process.poll() is None, Path(scratch, "log").read_text()
            with contextlib.suppress(httpx.TransportError):
                return "label" in httpx.post(url, content=sample, verify=False, timeout=60).text

        try:
            eventually(answers, 180)
            yield url
        finally:
            is_alive = process.poll() is None
            children = psutil.Process(process.pid).children(recursive=True) if is_alive else []
            for each in [*children, process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
            process.wait()
