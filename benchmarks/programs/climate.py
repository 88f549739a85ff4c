"""Climatology, variability and extremes of daily temperatures."""

import sys

import numpy as np
import xarray as xr

tas = xr.load_dataset(sys.argv[1]).tas

climatology = tas.groupby("time.month").mean()
variability = tas.groupby("time.month").std()
annual_maximum = tas.resample(time="YS").max()
hot_threshold = tas.quantile(0.95, "time")
warmest_month = tas.rolling(time=30, min_periods=20).mean().max("time")
global_mean = tas.weighted(np.cos(np.deg2rad(tas.lat))).mean(["lat", "lon"])
correlation = xr.corr(tas, global_mean, "time")

for field in (climatology, variability, annual_maximum, hot_threshold, warmest_month, correlation):
    print(float(field.mean()))
