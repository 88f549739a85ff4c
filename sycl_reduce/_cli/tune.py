"""`sycl-reduce tune`"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from tabulate import tabulate
from tqdm import tqdm

import sycl_reduce as sr

from .._backends import select
from .._backends.device import Array, Device
from .._execution import tuning_file
from .._planning.hardware.candidates import candidates
from .measuring import median_seconds, on_device, random_values, shaped

# A problem in each of the planner's regimes over axes.
REGIMES = {
    "few rows": ((), None),
    "rows": ((4096,), 1),
    "columns": ((4096,), 0),
    "short rows": ((8,), 1),
}
# A smaller gain is likely noise, and not worth changing the results' last bits.
MIN_GAIN = 1.05


def _calls(name: str, values: Array, home: Device) -> dict[str, tuple[Any, ...]]:
    """A function and its arguments, for each regime."""
    if name in sr.nn.__all__:
        last = 1024 if name == "layer_norm" else -1
        return {"layer": (getattr(sr.nn, name), shaped(values, (1024,)), last)}
    op, rng = getattr(sr, name), np.random.default_rng(0)
    offsets = home.stage(np.arange(0, values.size, 1000), np.dtype("i8"))
    labels = home.stage(rng.integers(0, 100, values.size, "i1"), np.dtype("i1"))
    calls = {regime: (op, shaped(values, row), axis) for regime, (row, axis) in REGIMES.items()}
    parts: dict[str, tuple] = {"segments": (sr.reduce_segments, op, values, offsets)}
    # Elsewhere groups are sorted, which no policy shapes.
    parts |= {"groups": (sr.reduce_groups, op, values, labels)} if home.limits.is_cpu else {}
    return {**calls, **parts}


def run(device: str | None, mib: int, ops: Sequence[str], dtype: str) -> None:
    limits = select.for_host_data(device).limits
    if dtype == "float64" and not limits.has_fp64:
        raise ValueError(f"{limits.name} has no float64")
    values, home = on_device(random_values(mib, dtype), device)
    winners, rows, wait = {}, [], home.wait
    problems = [(name, *entry) for name in ops for entry in _calls(name, values, home).items()]
    for name, regime, call in tqdm(problems, leave=False, disable=None):
        current, calls = sr.plan(*call), {}
        for policy in candidates(current.policy, is_cpu=limits.is_cpu):
            with suppress(ValueError):  # it does not fit this device
                # The reducer's other variants may have room for only half the largest group.
                first, *_ = sr.plan(*call, policy=policy).launches
                if first.group_size <= limits.max_group_size // 2:
                    partial(*call, policy=policy)()
                    calls[policy] = partial(*call, policy=policy)
        fastest = min((times := median_seconds(calls, wait, repeats=3)), key=times.__getitem__)
        # The fastest of many noisy times is too good to be true, so the pair runs again.
        seconds = median_seconds({p: calls[p] for p in (current.policy, fastest)}, wait, repeats=11)
        if seconds[current.policy] < MIN_GAIN * seconds[fastest]:
            fastest = current.policy
        else:
            winners[current.launches[0].kernel.reducer, regime] = fastest
        rows.append(
            [
                name,
                regime,
                *(values.nbytes / seconds[p] / 1e9 for p in (current.policy, fastest)),
                fastest,
            ]
        )
    tuning_file.save(limits, winners)
    print(tabulate(rows, ["op", "regime", "GB/s before", "GB/s after", "policy"], floatfmt=".1f"))
    print(f"saved {len(winners)} new policies for {limits.name} in {tuning_file.path()}")
