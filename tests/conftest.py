import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Test data is small, and test processes share the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A shell's background job ignores Ctrl-C, and so would the processes that tests start and then interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture
def public_data():
    """The folder of public tables, which cannot be distributed with the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public tables are not in ../shared/data")
    return folder
