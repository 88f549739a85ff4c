"""An analysis of several netCDF files on Dask, which knows nothing of us. Its tests run it."""

import dask
import numpy as np
import xarray as xr

# With several threads, Python's filters of warnings change under each other's feet.
dask.config.set(scheduler="synchronous")

data = xr.open_mfdataset("tas-*.nc", chunks={"time": 200}, data_vars="minimal")
tas = data.tas
by_month = tas.groupby("time.month")
anomalies = by_month - by_month.mean()
series = anomalies.weighted(np.cos(np.deg2rad(tas.lat))).mean(["lat", "lon"])
results = {
    "spread": anomalies.std("time"),
    "series": series.rolling(time=30, center=True).mean(),
    "smooth": tas.rolling(time=9, min_periods=3).mean().max("time"),
    "annual": data.resample(time="YS").max().tas,
    "hot": tas.chunk(time=-1).quantile(0.9, "time"),
    "wet": (data.pr > 1).sum("time"),
    "link": xr.corr(anomalies, series, "time"),
}
for name, result in results.items():
    print(name, result.name, result.dims, result.dtype, result.chunks, result.attrs)
    found = result.compute()
    print(list(found.coords), int(found.count()), f"{float(abs(found).mean()):.3g}")
print(tas.equals(tas.chunk(time=77)))
