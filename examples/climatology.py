"""The mean of each calendar month over 30 years, with missing values. The data is synthetic."""

from functools import partial

import dask.array as da
import numpy as np
import xarray

import sycl_reduce as sr
import sycl_reduce.dask

rng = np.random.default_rng(0)
seasons = 288 + 10 * np.sin(np.arange(12) * np.pi / 6)
kelvin = (seasons[:, None, None] + rng.standard_normal((30, 12, 18, 36))).astype("f4")
kelvin[rng.random(kelvin.shape) < 0.1] = np.nan

record = xarray.DataArray(da.from_array(kelvin, (8, 12, 18, 36)), dims=["year", "month", "y", "x"])
climatology = record.reduce(partial(sr.dask.reduce, sr.nanmean), dim="year")
print(climatology[:, 0, 0].values)
np.testing.assert_allclose(climatology, np.nanmean(kelvin, axis=0, dtype="f8"), rtol=1e-6)
