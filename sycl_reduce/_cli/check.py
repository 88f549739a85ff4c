"""`sycl-reduce check`"""

import json
import platform
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import distributions
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from .. import __version__
from .._backends import select
from .._errors import KernelError
from .cases import CASES, Case, make_inputs
from .measuring import median_seconds, on_device

# Of the largest value in a result. It is the bound of a float32 variance, the widest we promise.
TOLERANCE = 1e-5
PACKAGES = ("numpy", "dpctl", "dpnp", "intel", "cupy")


class Verdict(NamedTuple):
    name: str
    passed: bool
    problem: str | None = None
    gb_per_second: float | None = None
    first_call_seconds: float | None = None


def _fields(result: Any) -> tuple:
    return result if isinstance(result, tuple) else (result,)


def _fetched(result: Any) -> np.ndarray:
    home = select.home_of(result)
    return np.asarray(result) if home is None else home.to_host(result)


def _difference(found: np.ndarray, expected: np.ndarray) -> str | None:
    if found.shape != expected.shape:
        return f"the shape is {found.shape}, not {expected.shape}"
    allowed = TOLERANCE * abs(expected).max() if found.dtype.kind in "fc" else 0
    wrong = np.flatnonzero(~np.isclose(found, expected, rtol=0, atol=allowed))
    if not wrong.size:
        return None
    first = f"value {wrong[0]} is {found.flat[wrong[0]]}, not {expected.flat[wrong[0]]}"
    return f"{wrong.size} of {found.size} are wrong; {first}"


def problem_with(case: Case, result: Any, inputs: dict[str, np.ndarray]) -> str | None:
    arrays = [inputs[name] for name in case.inputs]
    wide = [a.astype(np.result_type(a, "f8")) if a.dtype.kind in "fc" else a for a in arrays]
    pairs = zip(_fields(result), _fields(case.reference(*wide)), strict=True)
    problems = (_difference(_fetched(found), np.asarray(expected)) for found, expected in pairs)
    return next(filter(None, problems), None)


def bound(case: Case, inputs: dict[str, np.ndarray], device: Any) -> Callable[[], Any]:
    arrays = [inputs[name] for name in case.inputs]
    if case.on_host:
        return partial(case.call, *arrays, device)
    return partial(case.call, *(on_device(array, device)[0] for array in arrays))


def _outcome(case: Case, inputs: dict[str, np.ndarray], device: str | None) -> Verdict:
    wait = on_device(np.zeros(1, "f4"), device)[1].wait
    call, start = bound(case, inputs, device), time.perf_counter()
    result = call()
    wait()
    first_call = time.perf_counter() - start
    problem = problem_with(case, result, inputs)
    seconds = median_seconds({case.name: call}, wait, repeats=3)[case.name]
    speed = sum(inputs[name].nbytes for name in case.inputs) / seconds / 1e9
    speed = float(f"{speed:.3g}")  # Fixed decimals would make a slow case's speed 0.
    return Verdict(case.name, problem is None, problem, speed, round(first_call, 2))


def _line(outcome: Verdict) -> str:
    speed = "" if outcome.gb_per_second is None else f"{outcome.gb_per_second:.1f} GB/s"
    flag = "pass" if outcome.passed else "FAIL"
    return f"{flag}  {outcome.name:<36}{speed:>12}  {outcome.problem or ''}".rstrip()


def run(device: str | None, mib: int, as_json: bool) -> None:
    limits, inputs, outcomes = select.for_host_data(device).limits, make_inputs(mib), []
    if not as_json:
        print(f"{limits.name} ({limits.driver}), {mib} MiB")
    for case in tqdm(CASES, leave=False, disable=None if as_json else True):
        try:
            outcomes.append(_outcome(case, inputs, device))
        except Exception as error:  # whatever a driver raises belongs in the report
            outcomes.append(Verdict(case.name, False, repr(error)))
        if not as_json:
            # At once, so that a crash in the driver leaves the lines before it.
            print(_line(outcomes[-1]), flush=True)
    if as_json:
        report = {
            "sycl_reduce": __version__,
            "python": platform.python_version(),
            "platform": platform.platform(),
            "packages": {d.name: d.version for d in distributions() if d.name.startswith(PACKAGES)},
            "device": limits._asdict(),
            "mib": mib,
            "cases": [outcome._asdict() for outcome in outcomes],
        }
        print(json.dumps(report, indent=1), flush=True)
    if failed := sum(not outcome.passed for outcome in outcomes):
        raise KernelError(f"{failed} of {len(outcomes)} checks failed on {limits.name}")
