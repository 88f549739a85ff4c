"""Run dpnp's own tests of its reductions, from its wheel, under `patch_dpnp()`.

A test that fails is run again without the patch, and must fail there too, apart from DIFFERENCES.
This module is also the pytest plugin that applies the patch and records outcomes.
"""

import argparse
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

WHOLE = ["test_sum", "test_statistics", "test_nanfunctions", "test_search"]
MODULES = [
    *WHOLE,
    *(f"test_mathematical::Test{name}" for name in ("CumLogSumExp", "CumProdCumSum", "LogSumExp")),
    *(f"test_histogram::Test{name}" for name in ("Histogram", "Bincount")),
    "test_linalg::TestNorm",
    "test_product::TestVecdot",
    "test_logic::TestAllAny",
    "test_counting",
]
# These expect `where=` or `initial=` to raise NotImplementedError; we implement both.
DIFFERENCES = re.compile(
    r"NotImplemented$|Test(MaxMin|StdVar|NanMaxNanMin|NanMean|NanStdVar)::test_error|all_any_error"
)
UNRAISED = re.compile(r"DID NOT RAISE.*NotImplementedError|NotImplementedError not raised")
# These expect `overwrite_input=True` to change the input; we leave it as it is.
INPUT_KEPT = "TestMedian::test_overwrite_input", "assert not dpnp.all(ia == ib)"
SAMPLED_SHARE = 8
SHARDS = 2

failures: dict[str, str] = {}
counts: Counter[str] = Counter()


class RouteCounter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        counts["calls of ours" if "ran in" in record.getMessage() else "calls left to dpnp"] += 1


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--shard", type=int, help="patch dpnp, and run this share of the tests")
    parser.addoption("--share", type=int, help="outside WHOLE, run one in so many parameter sets")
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
        and (
            i.path.stem in WHOLE
            or "[" not in i.name
            or zlib.crc32(i.name.encode()) % config.getoption("share") == 0
        )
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


def _run(*options: str) -> tuple[dict[str, str], dict[str, int]]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pytest", "--tb=short", "-p", "tools.dpnp_suite", *options]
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


def _is_deliberate(name: str, failure: str) -> bool:
    if DIFFERENCES.search(name):
        return bool(UNRAISED.search(failure))
    return INPUT_KEPT[0] in name and INPUT_KEPT[1] in failure


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", action="store_true", help="thin out all but the core modules")
    share = SAMPLED_SHARE if parser.parse_args().sample else 1
    options = [(f"--shard={shard}", f"--share={share}") for shard in range(SHARDS)]
    with ThreadPoolExecutor(SHARDS) as pool:
        for failed, counted in pool.map(lambda own: _run(*own), options):
            failures.update(failed)
            counts.update(counted)
    broken = {name: text for name, text in failures.items() if not _is_deliberate(name, text)}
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
