"""The three jobs of `examples`, beside the usual way. Each pair's results are compared first."""

import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import dpnp
import numpy as np
import xarray as xr
from astropy.stats import sigma_clipped_stats

import sycl_reduce as sr
from examples import climate, imaging, kmeans

from .peers import OURS
from .tables import Bench, Work, main


def _usual_climate(data: xr.Dataset) -> dict[str, xr.DataArray]:
    """xarray takes up flox, numbagg and Bottleneck by itself."""
    observed, area = data.observed, np.cos(np.deg2rad(data.lat)).astype("f4")
    return {
        "climatology": observed.groupby("time.month").mean(),
        "mean": observed.weighted(area).mean(["lat", "lon"]),
        "deviation": observed.weighted(area).std(["lat", "lon"]),
        "rmse": np.sqrt(((observed - data.model) ** 2).mean("time")),
        "smooth": observed.rolling(time=30, min_periods=20).mean(),
        "hot": observed.quantile(0.9, "time"),
        "correlation": xr.corr(observed, data["index"], "time"),
    }


def _usual_imaging(stack: np.ma.MaskedArray) -> tuple:
    mean, median, _ = sigma_clipped_stats(stack, sigma=3, maxiters=3, axis=0)
    return (
        mean,
        median,
        np.histogram(stack.compressed(), 256, (imaging.SKY - 64, imaging.SKY + 64))[0],
    )


def _usual_kmeans(points: Any, clusters: int, steps: int = 3) -> tuple:
    """With matrix products, which are the fastest way in dpnp."""
    standard = (points - points.mean(axis=0)) / points.std(axis=0)
    centres = standard[:clusters]
    for _ in range(steps):
        labels = dpnp.argmin((centres**2).sum(axis=1) - 2 * standard @ centres.T, axis=1)
        members = (labels == dpnp.arange(clusters)[:, None]).astype("f4")
        centres = members @ standard / members.sum(axis=1)[:, None]
    return labels, centres


def _fetched(job: Any, *arguments: Any) -> list[np.ndarray]:
    return list(map(dpnp.asnumpy, job(*arguments)))


def jobs(_: Bench) -> Work:
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        climate.write_cubes(path := Path(folder, "cubes.nc"), years=5, rows=91)
        data = xr.load_dataset(path)
    calls = {OURS: partial(climate.analyse, data), "xarray": partial(_usual_climate, data)}
    for ours, theirs in zip(*(call().values() for call in calls.values()), strict=True):
        xr.testing.assert_allclose(ours, theirs, rtol=1e-3)
    yield "climate, 1825 x 91 x 182", calls

    stack = imaging.make_stack(31, 1001)
    calls = {OURS: partial(imaging.combine, stack), "astropy": partial(_usual_imaging, stack)}
    for ours, theirs in zip(*(call() for call in calls.values()), strict=True):
        # A value within rounding of a bound may fall on either side.
        assert np.isclose(ours, theirs, rtol=1e-5).mean() > 0.999
    yield "imaging, 31 x 1001 x 1001", calls

    points = kmeans.make_points(1_000_000, 24, 10)
    calls = {
        OURS: partial(_fetched, kmeans.cluster, points, 10),
        "dpnp": partial(_fetched, _usual_kmeans, points, 10),
    }
    for ours, theirs in zip(*(call() for call in calls.values()), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
    yield "k-means, 1,000,000 x 24 in 10", calls


def norm(_: Bench) -> Work:
    x = dpnp.ones((8191, 4099), dtype="f4")

    def patched(x: dpnp.ndarray, axis: int | None) -> dpnp.ndarray:
        with sr.patch_dpnp():
            return dpnp.linalg.norm(x, axis=axis)

    for label, axis in (("all", None), ("rows", 1)):
        calls = {
            name: lambda own=own, axis=axis: dpnp.asnumpy(own(x, axis=axis))
            for name, own in ((OURS, patched), ("dpnp", dpnp.linalg.norm))
        }
        yield f"patched linalg.norm of {label}", calls


if __name__ == "__main__":
    main(__doc__, {"jobs": jobs, "norm": norm}, {})
