"""Run the tests that other libraries ship in their wheels, under `sycl-reduce run`.

Every call that we can take is taken, and a fault of ours raises. A test that fails is run again
under plain Python. It must fail there too, unless `suites.py` lists it with a reason. This module
is also the pytest plugin that chooses the tests and records their outcomes.
"""

import argparse
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from .suites import SUITES, Suite

SHARDS = 2
RUN = "-m", "sycl_reduce", "run", "--min-size", "0", "--strict"

failures: dict[str, str] = {}
counts: Counter[str] = Counter()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--shard", type=int, help="run this part of the tests")
    parser.addoption("--share", type=int, help="run one in so many parameter sets")
    parser.addoption("--only", help="a file of the names of the tests to run")
    parser.addoption("--outcomes")


def _count(event: Any) -> None:
    counts[f"calls {event.outcome}"] += event.calls


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("only"):
        # The import patches nothing. Without it, dpnp does not find a CPU runtime from pip.
        importlib.import_module("sycl_reduce")
    else:
        sys.modules["sycl_reduce._integrations.patches.report"].observers.append(_count)


def _is_in_sample(name: str, share: int) -> bool:
    """Tests without parameters differ more from each other, so more of them run."""
    return zlib.adler32(name.encode()) % (share if "[" in name else min(share, 3)) == 0


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if only := config.getoption("only"):
        names = set(json.loads(Path(only).read_text()))
        items[:] = [item for item in items if _name_of(item.location) in names]
        return
    shard, share = map(config.getoption, ("shard", "share"))
    items[:] = [
        item
        for item in items
        if zlib.crc32(item.name.partition("[")[0].encode()) % SHARDS == shard
        and _is_in_sample(item.name, share)
    ]


def pytest_runtest_setup() -> None:
    """A test that compares random results to the last bit must not fail only now and then."""
    np.random.seed(0)


def _name_of(location: tuple[str, int | None, str]) -> str:
    path, _, test = location
    function, bracket, parameters = test.partition("[")
    return f"{Path(path).stem}::{function.replace('.', '::')}{bracket}{parameters}"


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.failed:
        failures[report.nodeid] = report.longreprtext


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.failed:
        failures[_name_of(report.location)] = report.longreprtext
    elif report.when == "call" and report.passed:
        counts["tests passed"] += 1


def pytest_unconfigure(config: pytest.Config) -> None:
    Path(config.getoption("outcomes")).write_text(json.dumps([failures, counts]))


def _run(start: Sequence[str], *options: str) -> tuple[dict[str, str], dict[str, int]]:
    paths = str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, *start, "-m", "pytest", "-q", "--tb=short", "-p", __spec__.name]
        done = subprocess.run(
            [*command, f"--outcomes={folder}/outcomes", "--basetemp=temporary", *options],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if done.returncode not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            sys.exit(done.stdout[-5000:] + done.stderr[-5000:])
        failed, counted = json.loads(Path(folder, "outcomes").read_text())
    return failed, counted


def _is_listed(suite: Suite, name: str, failure: str) -> bool:
    return "SeamFault" not in failure and any(
        re.search(difference.tests, name) and re.search(difference.failure, failure)
        for difference in suite.differences
    )


def check(library: str, *, is_sample: bool) -> bool:
    suite, failed, counted = SUITES[library], dict[str, str](), Counter[str]()
    modules = suite.sample if is_sample else suite.modules
    chosen = [*suite.options, "--continue-on-collection-errors", "--pyargs", *modules]
    thinned = f"--share={suite.share if is_sample else 1}"
    with ThreadPoolExecutor(SHARDS) as pool:
        runs = [pool.submit(_run, RUN, f"--shard={n}", thinned, *chosen) for n in range(SHARDS)]
        for run in runs:
            failed.update(run.result()[0])
            counted.update(run.result()[1])
    broken = {name: text for name, text in failed.items() if not _is_listed(suite, name, text)}
    counted["listed differences"] = len(failed) - len(broken)
    if broken:
        with tempfile.NamedTemporaryFile("w") as names:
            json.dump(list(broken), names)
            names.flush()
            for name in _run((), f"--only={names.name}", *chosen)[0]:
                counted["tests that also fail unpatched"] += broken.pop(name, None) is not None
    for name, text in broken.items():
        print(f"BROKEN {name}", text, sep="\n")
    print(f"{library}'s tests under the patches: {dict(counted)}; {len(broken)} broken by them")
    return bool(counted["calls taken"]) and not (broken or counted["calls failed"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="+", choices=SUITES)
    parser.add_argument("--sample", action="store_true", help="run only a fixed part of each")
    options = parser.parse_args()
    outcomes = [check(library, is_sample=options.sample) for library in options.libraries]
    return not all(outcomes)


if __name__ == "__main__":
    sys.exit(main())
