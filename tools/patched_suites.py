"""Run the tests that dpnp, NumPy or xarray ships in its wheel, under our patch of that library.

A test that fails is run again without the patch. It must fail there too, unless `suites.py` lists
it with a reason. This module is also the pytest plugin that applies the patch and records outcomes.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import sycl_reduce as sr
from sycl_reduce._integrations.patches import mechanism

from .suites import SUITES

SHARDS = 2

failures: dict[str, str] = {}
counts: Counter[str] = Counter()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--library")
    parser.addoption("--shard", type=int, help="patch the library, and run this part of its tests")
    parser.addoption("--share", type=int, help="run one in so many parameter sets")
    parser.addoption("--only", help="a file of the test names to run, without the patch")
    parser.addoption("--outcomes")


def _count(event: mechanism.Event) -> None:
    counts["calls left" if event.reason else "calls taken"] += 1


def pytest_configure(config: pytest.Config) -> None:
    """As under `sycl-reduce run`, the patch comes before the code that uses the library."""
    if not config.getoption("only"):
        library = config.getoption("library")
        mechanism.observers.append(_count)
        getattr(sr, f"patch_{library}")(**SUITES[library].options)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if only := config.getoption("only"):
        names = json.loads(Path(only).read_text())
        items[:] = [item for item in items if _name_of(item.location) in names]
        return
    suite = SUITES[config.getoption("library")]
    items[:] = [
        item
        for item in items
        if zlib.crc32(item.name.partition("[")[0].encode()) % SHARDS == config.getoption("shard")
        and (
            item.path.stem in suite.whole
            or "[" not in item.name
            or zlib.crc32(item.name.encode()) % config.getoption("share") == 0
        )
    ]


def pytest_runtest_setup() -> None:
    """A test that compares random results to the last bit must not fail only now and then."""
    np.random.seed(0)


def _name_of(location: tuple[str, int | None, str]) -> str:
    path, _, test = location
    function, bracket, parameters = test.partition("[")
    return f"{Path(path).stem}::{function.replace('.', '::')}{bracket}{parameters}"


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.failed:
        failures[_name_of(report.location)] = report.longreprtext
    elif report.when == "call" and report.passed:
        counts["tests passed"] += 1


def pytest_unconfigure(config: pytest.Config) -> None:
    Path(config.getoption("outcomes")).write_text(json.dumps([failures, counts]))


def _run(library: str, *options: str) -> tuple[dict[str, str], dict[str, int]]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pytest", "--tb=short", "-p", __spec__.name, *options]
        command += [f"--library={library}", "--outcomes=outcomes"]
        done = subprocess.run(
            [*command, "--pyargs", *SUITES[library].modules],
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


def _is_listed(library: str, name: str, failure: str) -> bool:
    return any(
        re.search(difference.tests, name) and re.search(difference.failure, failure)
        for difference in SUITES[library].differences
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=SUITES)
    parser.add_argument("--sample", action="store_true", help="thin out the parameter sets")
    options = parser.parse_args()
    library = options.library
    share = f"--share={SUITES[library].sampled_share if options.sample else 1}"
    with ThreadPoolExecutor(SHARDS) as pool:
        for failed, counted in pool.map(
            lambda shard: _run(library, f"--shard={shard}", share), range(SHARDS)
        ):
            failures.update(failed)
            counts.update(counted)
    broken = {name: text for name, text in failures.items() if not _is_listed(library, name, text)}
    counts["listed differences"] = len(failures) - len(broken)
    if broken:
        with tempfile.NamedTemporaryFile("w") as names:
            json.dump(list(broken), names)
            names.flush()
            for name in _run(library, f"--only={names.name}")[0]:
                del broken[name]
                counts["tests that also fail unpatched"] += 1
    for name, text in broken.items():
        print(f"BROKEN {name}", text, sep="\n")
    print(f"{library}'s tests under the patch: {dict(counts)}; {len(broken)} broken by it")
    return bool(broken) or not counts["calls taken"]


if __name__ == "__main__":
    sys.exit(main())
