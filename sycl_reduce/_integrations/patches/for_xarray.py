"""The patch of xarray. Its seams are imported only when it is applied, since they need xarray."""

from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any

from .mechanism import Patch

XARRAY = Patch("xarray", lambda: import_module("..xarray.seams", __package__).SEAMS)


def patch_xarray(min_size: int | None = None, device: Any = None) -> AbstractContextManager[Any]:
    """Send xarray's reductions, groups, windows and weighted means through our kernels.

    Only the arithmetic is replaced, so the labels are xarray's own. The data may be NumPy, Dask,
    dpnp or CuPy arrays. xarray gets every call that we cannot do exactly.

    Args:
        min_size: The fewest values for which a call is taken; on Dask, those of a chunk. By default
            it is a measured figure for each function, and 0 takes every call that we can.
        device: The device for host data, which is by default the CPU.

    Returns:
        A context manager. In a `with` statement, the patch lasts to the end of the block.

    Example:
        >>> import xarray
        >>> with sr.patch_xarray(min_size=0):
        ...     print(xarray.DataArray([1, np.nan, 5], dims="x").mean().item())
        3.0
    """
    return XARRAY.apply(min_size, device)


def unpatch_xarray() -> None:
    """Give xarray its own functions back. It does nothing if xarray is not patched.

    Returns:
        None.

    Example:
        >>> _ = sr.patch_xarray()
        >>> sr.unpatch_xarray()
    """
    XARRAY.end()
