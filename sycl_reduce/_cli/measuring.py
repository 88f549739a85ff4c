"""Test arrays and a stopwatch, for `bench` and `tune`."""

import math
import time
from collections.abc import Callable, Hashable, Mapping
from statistics import median
from typing import Any, TypeVar

import numpy as np

from .._backends import select
from .._backends.device import Array, Device

Name = TypeVar("Name", bound=Hashable)

TUNED_OPS = ("sum", "max", "argmax", "var", "describe", "nanmean", "layer_norm", "softmax")
# The shape after the first axis, and the reduced axes.
LAYOUTS: dict[str, tuple[tuple[int, ...], Any]] = {
    "full": ((), None),
    "rows": ((4096,), 1),
    "columns": ((4096,), 0),
    "short rows": ((8,), 1),
    "tall columns": ((8,), 0),
    "NCHW": ((64, 128, 128), (0, 2, 3)),
}


def random_values(mib: int, dtype: str = "float32") -> np.ndarray:
    size = (mib << 20) // np.dtype(dtype).itemsize
    return np.random.default_rng(0).standard_normal(size, "f4").astype(dtype, copy=False)


def shaped(values: Array, trailing: tuple[int, ...]) -> Array:
    """As many of the values as fill that shape."""
    row = math.prod(trailing)
    return values[: values.shape[0] // row * row].reshape((-1, *trailing))


def on_device(values: np.ndarray, device: str | None) -> tuple[Array, Device]:
    """A copy in the device's own kind of array, and that device."""
    target = select.for_host_data(device)
    home = (
        select.backend("sycl_arrays").on_queue(target.queue) if hasattr(target, "queue") else target
    )
    return home.stage(values, values.dtype), home


def median_seconds(
    calls: Mapping[Name, Callable[[], object]],
    wait: Callable[[], None],
    repeats: int,
    pause: float = 0,
) -> dict[Name, float]:
    """Whole calls, waited for. They take turns, so that a noisy moment falls on all of them.

    The pause before each lets the last library's threads stop spinning.
    """
    samples: dict[Name, list[float]] = {name: [] for name in calls}
    for _ in range(1 + repeats):
        for name, call in calls.items():
            if pause:
                time.sleep(pause)
            start = time.perf_counter()
            call()
            wait()
            samples[name].append(time.perf_counter() - start)
    return {name: median(times[1:]) for name, times in samples.items()}
