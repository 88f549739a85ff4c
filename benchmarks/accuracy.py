"""Relative errors on hard float32 inputs, beside NumPy and dpnp. The reference is long double."""

import warnings
from typing import Any

import dpnp
import numpy as np
from tabulate import tabulate

import sycl_reduce as sr


def cases() -> list[tuple[str, str, np.ndarray, Any]]:
    rng = np.random.default_rng(0)
    gappy = np.full((1 << 20, 2), 3001.0)
    gappy[::1000] = np.nan
    return [
        ("sum", "2^24 rows of 0.1, by column", np.full((1 << 24, 2), 0.1), 0),
        ("sum", "2^24 uniform values", rng.random(1 << 24), None),
        ("mean", "four values of 2e38", np.full(4, 2e38), None),
        ("nanmean", "2^20 rows of 3001 with gaps, by column", gappy, 0),
        ("var", "mean 1e6, deviation 1, by column", 1e6 + rng.standard_normal((1 << 20, 2)), 0),
        ("var", "mean 1e6, deviation 1", 1e6 + rng.standard_normal(1 << 22), None),
        ("std", "-3e20 and 3e20", np.array([-3e20, 3e20]), None),
        ("prod", "1e30, 1e30, 1e-30, 1e-30", np.array([1e30, 1e30, 1e-30, 1e-30]), None),
        ("vector_norm", "3e25 and 4e25", np.array([3e25, 4e25]), None),
        ("vector_norm", "3e-25 and 4e-25", np.array([3e-25, 4e-25]), None),
    ]


def main() -> None:
    warnings.simplefilter("ignore")
    rows = []
    for name, label, values, axis in cases():
        x = values.astype("f4")
        numpy, theirs = (getattr(m, name, None) or getattr(m.linalg, name) for m in (np, dpnp))
        truth = numpy(np.asfortranarray(x, np.longdouble), axis=axis)
        results = [
            getattr(sr, name)(x, axis=axis),
            numpy(x, axis=axis),
            dpnp.asnumpy(theirs(dpnp.asarray(x), axis=axis)),
        ]
        rows.append([name, label, *(f"{float(np.max(abs(r / truth - 1))):.0e}" for r in results)])
    print(
        tabulate(
            rows, ["op", "input", "sycl_reduce", "NumPy", "dpnp"], "github", disable_numparse=True
        )
    )


if __name__ == "__main__":
    main()
