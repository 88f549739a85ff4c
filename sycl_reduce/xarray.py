"""Importing this adds the accessor `.sr` to xarray's `DataArray` and `Dataset`.

Example:
    >>> import xarray, sycl_reduce.xarray
    >>> rain = xarray.DataArray([1.0, np.nan, 3, 8], {"month": ("day", [1, 1, 1, 2])}, "day")
    >>> print(rain.sr.mean().values)
    4.0
    >>> print(rain.sr.max("day", by="month").values)
    [3. 8.]
"""

import xarray

from ._integrations.xarray.accessor import Accessor

__all__: list[str] = []

xarray.register_dataarray_accessor("sr")(Accessor)
xarray.register_dataset_accessor("sr")(Accessor)
