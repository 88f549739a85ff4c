import os
import sys
import tempfile
import zlib

import pytest
from hypothesis import HealthCheck, settings

from sycl_reduce._integrations.patches import mechanism
from sycl_reduce._pack import disk_cache, toolchain

from . import devices

CONFIG_FOLDER_SETTINGS = ("XDG_CONFIG_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--backend", choices=["sycl", "cuda"], default="sycl")
    parser.addoption(
        "--simulate",
        choices=devices.SIMULATED,
        help="plan for this GPU's limits, and run on the CPU device",
    )
    parser.addoption("--pytorch", action="store_true", help="also compare with PyTorch")
    parser.addoption("--helpers", action="store_true", help="also test with flox and numbagg")
    parser.addoption("--full", action="store_true", help="run every case, and the compiler's tests")
    parser.addoption("--one-in", type=int, default=16, help="of the cases of a sampled test")
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_configure(config):
    # The user's own tuning file must not steer the tests, nor be written by them.
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    os.environ.update(dict.fromkeys(CONFIG_FOLDER_SETTINGS, folder.name))
    # Workers inherit the setting, and so share their kernels.
    os.environ.setdefault(disk_cache.FOLDER_SETTING, folder.name)
    mechanism.is_strict = True
    devices.choose(config.getoption("backend"), config.getoption("simulate"))


def pytest_ignore_collect(collection_path, config):
    is_other_device = config.getoption("backend") != "sycl" or config.getoption("simulate")
    is_left_out = {"sycl": is_other_device, "pytorch": not config.getoption("pytorch")}
    return True if is_left_out.get(collection_path.name) else None


def _mark_those_for_the_full_run(items, share, is_whole_suite):
    seen = set()
    for item in items:
        function, _, case = item.nodeid.partition("[")
        is_in_sample = function not in seen or zlib.crc32(case.encode()) % share == 0
        seen.add(function)
        is_left_out = item.get_closest_marker("sampled") and not is_in_sample
        is_left_out = is_left_out or (is_whole_suite and item.get_closest_marker("long"))
        if is_left_out or item.get_closest_marker("compiles"):
            item.add_marker("full")


@pytest.hookimpl(tryfirst=True)  # so that `-m full` sees the marks
def pytest_collection_modifyitems(config, items):
    is_whole_suite = config.args_source != pytest.Config.ArgsSource.ARGS
    _mark_those_for_the_full_run(items, config.getoption("one_in"), is_whole_suite)

    def applies(item):
        flag = "slow" if item.get_closest_marker("slow") else "full"
        if item.get_closest_marker(flag) and not config.getoption(flag):
            return False
        if item.get_closest_marker("helpers") and not config.getoption("helpers"):
            return False
        if item.get_closest_marker("dask") and config.getoption("backend") == "cuda":
            return False
        if sys.platform != "linux" and any(map(item.get_closest_marker, ("compiles", "linux"))):
            return False
        return devices.has_fp64() or not item.get_closest_marker("fp64")

    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)


def pytest_runtest_setup(item):
    if item.get_closest_marker("compiles"):
        toolchain.install()


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes small arrays take the route of those too large to copy at once."""
    for name in ("CPU", "GPU", "DATASET", "IN_PLACE"):
        monkeypatch.setattr(f"sycl_reduce._planning.cuts.{name}_PIECE_BYTES", 4096)


@pytest.fixture
def small_boxes(monkeypatch):
    """Makes the windows of small arrays take the traversals that are built for their shape."""
    monkeypatch.setattr("sycl_reduce._planning.running.boxes.MIN_RESULTS", 1)
    monkeypatch.setattr("sycl_reduce._execution.cache.entries", {})
