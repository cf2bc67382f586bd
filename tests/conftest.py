import os

import pytest
from hypothesis import HealthCheck, settings

from support import Project

# Tests run side by side, and torch's threads spin while they wait for a core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_spool(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
