"""The monthly climatology and anomalies of sea temperatures, from a file for each year."""

import sys

import numpy as np
import xarray as xr

sst = xr.open_mfdataset(f"{sys.argv[1]}/*.nc").sst

by_month = sst.groupby("time.month")
climatology = by_month.mean().compute()
anomaly = by_month - climatology

weights = np.cos(np.deg2rad(sst.lat))
global_anomaly = anomaly.weighted(weights).mean(["lat", "lon"])
pacific = anomaly.sel(lat=slice(-5, 5), lon=slice(190, 240)).mean(["lat", "lon"])

results = xr.Dataset(
    {
        "climatology": climatology,
        "variability": anomaly.std("time"),
        "seasonal_spread": sst.groupby("time.season").std(),
        "heat_threshold": sst.chunk(time=-1, lat=30).quantile(0.9, "time"),
        "global_anomaly": global_anomaly,
        "nino34": pacific.rolling(time=91, center=True).mean(),
    }
).compute()

results.to_netcdf("climatology.nc")
print(*(float(abs(field).mean()) for field in results.values()), sep="\n")
