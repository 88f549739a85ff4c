"""Yearly indices of heat, frost and rain, and their trends."""

import sys

import xarray as xr
import xclim

weather = xr.load_dataset(sys.argv[1])

hot_threshold = weather.tasmax.sel(time=slice("1991", "2000")).quantile(0.9, "time")
indices = xr.merge(
    [
        xclim.atmos.tx_days_above(weather.tasmax, thresh="25 degC", freq="YS"),
        xclim.atmos.frost_days(weather.tasmin, freq="YS"),
        xclim.atmos.tx_mean(weather.tasmax, freq="YS"),
        xclim.atmos.tn_min(weather.tasmin, freq="YS"),
        xclim.atmos.wetdays(weather.pr, thresh="1 mm/day", freq="YS"),
        xclim.atmos.max_n_day_precipitation_amount(weather.pr, window=5, freq="YS"),
        (weather.tasmax > hot_threshold).resample(time="YS").sum().rename("hot_days"),
    ]
)
trends = indices.polyfit("time", 1)

indices.to_netcdf("indices.nc")
trends.to_netcdf("trends.nc")
print(*(float(index.mean()) for index in indices.values()), sep="\n")
