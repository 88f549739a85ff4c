"""Everyday statistics of a netCDF cube of temperatures with gaps. The data is synthetic."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import sycl_reduce as sr
import sycl_reduce.xarray


def write_cubes(path: Path, years: int, rows: int) -> None:
    rng, time = np.random.default_rng(0), pd.date_range("2001-01-01", periods=365 * years)
    coords = {"time": time, "lat": np.linspace(-88, 88, rows), "lon": np.linspace(0, 358, 2 * rows)}
    index = np.sin(time.day_of_year.to_numpy() * 2 * np.pi / 365).astype("f4")
    truth = 288 + 10 * index[:, None, None] + rng.standard_normal((len(time), rows, 2 * rows), "f4")
    model = truth + 0.5 * rng.standard_normal(truth.shape, "f4")
    observed = np.where(rng.random(truth.shape, "f4") < 0.02, np.nan, truth)
    cubes = {"observed": (list(coords), observed), "model": (list(coords), model)}
    xr.Dataset(cubes | {"index": ("time", index)}, coords).to_netcdf(path)


def analyse(data: xr.Dataset) -> dict[str, xr.DataArray]:
    observed, area = data.observed, np.cos(np.deg2rad(data.lat)).astype("f4")
    squared_error = (sr.lazy(observed.data) - data.model.data) ** 2
    return {
        "climatology": observed.sr.mean(by="time.month"),
        "mean": observed.sr.mean(["lat", "lon"], weights=area),
        "deviation": observed.sr.std(["lat", "lon"], weights=area),
        "rmse": observed[0].drop_vars("time").copy(data=np.sqrt(sr.nanmean(squared_error, axis=0))),
        "smooth": observed.sr.mean("time", window=30, min_periods=20),
        "hot": observed.sr.quantile(0.9, "time"),
        "correlation": observed.sr.correlation(data["index"], "time"),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_cubes(path := Path(folder, "cubes.nc"), years=2, rows=10)
        results = analyse(xr.load_dataset(path))
    for name, result in results.items():
        print(f"{name:<12} {result.sr.mean().item():8.3f}  {dict(result.sizes)}")
    assert abs(results["rmse"].sr.mean() - 0.5) < 0.01
    assert results["climatology"].sr.mean(["lat", "lon"]).idxmax() in (3, 4)
