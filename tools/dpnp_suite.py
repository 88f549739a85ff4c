"""Run dpnp's own tests of its reductions, from its wheel, under `patch_dpnp()`.

A test that fails is run again without the patch, and must fail there too, apart from DIFFERENCES.
This module is also the pytest plugin that applies the patch and records outcomes.
"""

import json
import logging
import os
import re
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sycl_reduce as sr

MODULES = [
    "test_sum",
    "test_statistics",
    "test_nanfunctions",
    "test_search",
    *(f"test_mathematical::Test{name}" for name in ("CumLogSumExp", "CumProdCumSum", "LogSumExp")),
    *(f"test_histogram::Test{name}" for name in ("Histogram", "Bincount")),
    "test_linalg::TestNorm",
    "test_product::TestVecdot",
    "test_logic::TestAllAny",
    "test_counting",
]
# These expect `where=` or `initial=` to raise NotImplementedError; we implement both.
DIFFERENCES = re.compile(
    r"NotImplemented$|Test(MaxMin|StdVar|NanMaxNanMin|NanMean|NanStdVar)::test_error"
)
SHARDS = 2

failures: dict[str, str] = {}
counts: Counter[str] = Counter()


class RouteCounter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        counts["calls of ours" if "ran in" in record.getMessage() else "calls left to dpnp"] += 1


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--shard", type=int, help="patch dpnp, and run this share of the tests")
    parser.addoption("--only", help="a file of the test names to run, without the patch")
    parser.addoption("--outcomes")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if only := config.getoption("only"):
        names = json.loads(Path(only).read_text())
        items[:] = [item for item in items if item.nodeid in names]
        return
    items[:] = [
        i
        for i in items
        if zlib.crc32(i.name.partition("[")[0].encode()) % SHARDS == config.getoption("shard")
    ]
    logger = logging.getLogger("sycl_reduce")
    logger.setLevel(logging.INFO)
    logger.addHandler(RouteCounter())
    sr.patch_dpnp()


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.failed:
        failures[report.nodeid] = report.longreprtext
    elif report.when == "call" and report.passed:
        counts["tests passed"] += 1


def pytest_unconfigure(config: pytest.Config) -> None:
    Path(config.getoption("outcomes")).write_text(json.dumps([failures, counts]))


def _run(option: str) -> tuple[dict[str, str], dict[str, int]]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pytest", "--tb=short", "-p", "tools.dpnp_suite", option]
        done = subprocess.run(
            [*command, "--outcomes=outcomes", "--pyargs", *(f"dpnp.tests.{m}" for m in MODULES)],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            sys.exit(done.stdout + done.stderr)
        failed, counted = json.loads(Path(folder, "outcomes").read_text())
    return failed, counted


def main() -> int:
    with ThreadPoolExecutor(SHARDS) as pool:
        for failed, counted in pool.map(_run, [f"--shard={shard}" for shard in range(SHARDS)]):
            failures.update(failed)
            counts.update(counted)
    broken = {
        name: text
        for name, text in failures.items()
        if not (
            DIFFERENCES.search(name) and "DID NOT RAISE" in text and "NotImplementedError" in text
        )
    }
    counts["deliberate differences"] = len(failures) - len(broken)
    if broken:
        with tempfile.NamedTemporaryFile("w") as names:
            json.dump(list(broken), names)
            names.flush()
            for name in _run(f"--only={names.name}")[0]:
                del broken[name]
    for name, text in broken.items():
        print(name, text, sep="\n")
    print(f"dpnp's tests under the patch: {dict(counts)}; {len(broken)} broken by it")
    return bool(broken) or not counts["calls of ours"]


if __name__ == "__main__":
    sys.exit(main())
