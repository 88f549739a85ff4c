"""The public functions that begin and end the patches."""

import operator
from contextlib import AbstractContextManager, ExitStack
from importlib import import_module
from typing import Any

from .libraries import LIBRARIES, WITH_HELPERS
from .mechanism import Library, Settings

__all__ = [
    "patch",
    "patch_dpnp",
    "patch_numpy",
    "patch_xarray",
    "unpatch",
    "unpatch_dpnp",
    "unpatch_numpy",
    "unpatch_xarray",
]

libraries = {name: Library(name) for name in WITH_HELPERS}
_extension = ExitStack()


def _named(names: tuple[str, ...]) -> list[Library]:
    for name in names:
        if not isinstance(name, str) or name not in LIBRARIES:
            raise ValueError(f"the libraries that can be patched are {[*LIBRARIES]}, not {name!r}")
    return [libraries[each] for name in names or LIBRARIES for each in (name, *LIBRARIES[name])]


def patch(
    *libraries: str, min_size: int | None = None, device: Any = None
) -> AbstractContextManager[Any]:
    """Send other libraries' reductions of large arrays through our kernels.

    The patch is for the whole process. It imports none of the libraries: each is patched as soon as
    it has been imported. A library keeps every call that we cannot do exactly, or cannot do faster.

    Args:
        *libraries: Any of "numpy", "scipy", "pandas", "xarray", "astropy" and "dpnp". With no name,
            all are patched.
        min_size: The fewest values for which a call is taken; on Dask, those of a chunk. By default
            it is a measured figure for each function, and 0 takes every call that we can. dpnp's
            calls are taken at any size.
        device: The device for host data, which is by default the CPU.

    Returns:
        A context manager. In a `with` statement, the patch lasts to the end of the block. Otherwise
        it lasts until `unpatch` is called.

    Example:
        >>> x = np.full((1 << 20, 2), 0.1, "float32")
        >>> with sr.patch("numpy", min_size=0):
        ...     print(np.mean(x, axis=0))
        [0.1 0.1]
    """
    if min_size is not None and (min_size := operator.index(min_size)) < 0:
        raise ValueError(f"min_size must not be negative, as {min_size} is")
    use, ending = Settings(min_size, device), ExitStack()
    for library in _named(libraries):
        library.begin(use)
        ending.callback(library.end, use)
    return ending


def unpatch(*libraries: str) -> None:
    """End every patch of those libraries. It does nothing to one that is not patched.

    Args:
        *libraries: Names as for `patch`. With no name, all are meant.

    Returns:
        None.

    Example:
        >>> _ = sr.patch()
        >>> sr.unpatch()
    """
    for library in _named(libraries):
        library.end()


def patch_numpy(min_size: int | None = None, device: Any = None) -> AbstractContextManager[Any]:
    """Patch NumPy's functions, such as `np.nanmedian` and `np.std`, as `patch("numpy")` does.

    Args:
        min_size: The fewest values for which a call is taken. By default it is a measured figure.
        device: The device for host data, which is by default the CPU.

    Returns:
        A context manager. In a `with` statement, the patch lasts to the end of the block.

    Example:
        >>> with sr.patch_numpy(min_size=0):
        ...     print(np.nanmedian(np.array([1, np.nan, 5])))
        3.0
    """
    return patch("numpy", min_size=min_size, device=device)


def patch_xarray(min_size: int | None = None, device: Any = None) -> AbstractContextManager[Any]:
    """Patch xarray's reductions, groups, windows and weighted means, as `patch("xarray")` does.

    Args:
        min_size: The fewest values for which a call is taken. By default it is a measured figure.
        device: The device for host data, which is by default the CPU.

    Returns:
        A context manager. In a `with` statement, the patch lasts to the end of the block.

    Example:
        >>> import xarray
        >>> with sr.patch_xarray(min_size=0):
        ...     print(xarray.DataArray([1, np.nan, 5], dims="x").mean().item())
        3.0
    """
    return patch("xarray", min_size=min_size, device=device)


def patch_dpnp() -> AbstractContextManager[Any]:
    """Patch dpnp's reductions, functions and array methods alike, as `patch("dpnp")` does.

    Returns:
        A context manager. In a `with` statement, the patch lasts to the end of the block.

    Example:
        >>> import dpnp
        >>> with sr.patch_dpnp():
        ...     print(dpnp.full(4, 2e38, dtype="f4").mean() < np.inf)
        True
    """
    return patch("dpnp")


def unpatch_numpy() -> None:
    """End every patch of NumPy, as `unpatch("numpy")` does.

    Returns:
        None.

    Example:
        >>> _ = sr.patch_numpy()
        >>> sr.unpatch_numpy()
    """
    unpatch("numpy")


def unpatch_xarray() -> None:
    """End every patch of xarray, as `unpatch("xarray")` does.

    Returns:
        None.

    Example:
        >>> _ = sr.patch_xarray()
        >>> sr.unpatch_xarray()
    """
    unpatch("xarray")


def unpatch_dpnp() -> None:
    """End every patch of dpnp, as `unpatch("dpnp")` does.

    Returns:
        None.

    Example:
        >>> _ = sr.patch_dpnp()
        >>> sr.unpatch_dpnp()
    """
    unpatch("dpnp")


def load_ipython_extension(shell: Any) -> None:
    """IPython calls this for `%load_ext sycl_reduce`."""
    _extension.enter_context(patch())
    shell.register_magic_function(import_module(".notebook", __package__).magic_for(shell), "cell")


def unload_ipython_extension(_shell: Any) -> None:
    """IPython calls this for `%unload_ext sycl_reduce`."""
    _extension.close()
