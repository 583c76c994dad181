"""Fixtures for every test. Whatever needs a heavy package or a server lives in interop/."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# No library may look for a cloud metadata service or for its own updates.
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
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


def pytest_addoption(parser):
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
