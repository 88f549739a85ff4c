"""`sycl-reduce tune`"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

from tabulate import tabulate
from tqdm import tqdm

from .._api import extremes, statistics, totals
from .._api.plans import plan
from .._backends import select
from .._execution import tuning_file
from .._planning.candidates import candidates
from .measuring import median_seconds, on_device, random_values, shaped

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sum": totals.sum,
    "max": extremes.max,
    "argmax": extremes.argmax,
    "var": statistics.var,
    "describe": statistics.describe,
    "nanmean": statistics.nanmean,
}
OPS = tuple(FUNCTIONS)
# A problem in each of the planner's regimes.
REGIMES = {
    "few rows": ((), None),
    "rows": ((4096,), 1),
    "columns": ((4096,), 0),
    "short rows": ((8,), 1),
}
# A smaller gain is likely noise, and not worth changing the results' last bits.
MIN_GAIN = 1.05


def run(device: str | None, mib: int, ops: Sequence[str], dtype: str) -> None:
    limits = select.for_host_data(device).limits
    if dtype == "float64" and not limits.has_fp64:
        raise ValueError(f"{limits.name} has no float64")
    values, wait = on_device(random_values(mib, dtype), device)
    winners: tuning_file.Winners = {}
    rows = []
    for name, regime in tqdm(list(product(ops, REGIMES)), leave=False, disable=None):
        op, (trailing, axis) = FUNCTIONS[name], REGIMES[regime]
        x = shaped(values, trailing)
        current, calls = plan(op, x, axis=axis), {}
        for policy in candidates(current.policy, is_cpu=limits.is_cpu):
            with suppress(ValueError):  # it does not fit this device
                # The reducer's other variants may have room for only half the largest group.
                if (
                    plan(op, x, axis=axis, policy=policy).launches[0].group_size
                    > limits.max_group_size // 2
                ):
                    continue
                op(x, axis=axis, policy=policy)
                calls[policy] = partial(op, x, axis=axis, policy=policy)
        fastest = min((first := median_seconds(calls, wait, repeats=3)), key=first.__getitem__)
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
                *(x.nbytes / seconds[p] / 1e9 for p in (current.policy, fastest)),
                fastest,
            ]
        )
    tuning_file.save(limits, winners)
    print(tabulate(rows, ["op", "regime", "GB/s before", "GB/s after", "policy"], floatfmt=".1f"))
    print(f"saved {len(winners)} new policies for {limits.name} in {tuning_file.path()}")
