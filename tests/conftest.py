"""Fixtures for every test. Whatever needs a heavy package or a server lives in interop/."""

import gc
import importlib
import os
import pkgutil
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import tfreel

# No library may look for a cloud metadata service or for its own updates.
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "TF_CPP_MIN_LOG_LEVEL": "2",
}
settings.register_profile(
    "quick",
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
# Hypothesis draws on the literals of whichever of our modules are loaded. With all of them loaded,
# its examples do not depend on the tests that ran before.
for module in pkgutil.walk_packages(tfreel.__path__, "tfreel."):
    if module.name.split(".")[1] not in ("__main__", "_torch", "keras", "tensorflow", "torch"):
        importlib.import_module(module.name)


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run tests/gpu on a card, not in a loop")
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as failed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    os.environ["TFREEL_CACHE"] = str(tmp_path_factory.mktemp("shared-cache"))


@pytest.fixture(autouse=True)
def no_earlier_threads():
    """A pass that is held by a cycle keeps its threads, and no pass waits for its downloads."""
    if earlier := [thread for thread in threading.enumerate() if thread.name.startswith("tfreel-")]:
        gc.collect()
        for thread in earlier:
            thread.join(30)


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    """An empty cache folder of this test's own."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TFREEL_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def real_data():
    """Files that others wrote: tfrecords/, images/, annotations/ and photos/."""
    if not os.environ.get("TFREEL_TEST_DATA"):
        pytest.skip("TFREEL_TEST_DATA is not set")
    return Path(os.environ["TFREEL_TEST_DATA"]).resolve()
