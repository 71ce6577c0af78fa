import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, whose licences keep them out of the repository."""
    if not os.environ.get("DEMUR_TEST_DATA"):
        pytest.skip("DEMUR_TEST_DATA is not set")
    return Path(os.environ["DEMUR_TEST_DATA"])


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("no CUDA device")
