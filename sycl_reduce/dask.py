"""Our functions on Dask arrays, as lazy Dask arrays. It needs the extra `dask`.

An input, `y`, `weights` and `where` may each be an expression of Dask arrays. Each worker uses its
own default device. `options` go to `op`, and `split_every` to Dask.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from ._functions import collections, running
from ._functions.public import apply, reductions_only
from ._inputs.arguments import Axes
from ._integrations.dask.graphs import lazily

__all__ = [
    "reduce",
    "reduce_decayed",
    "reduce_groups",
    "reduce_prefixes",
    "reduce_segments",
    "reduce_windows",
]


def _lazily(function: Callable[..., Any], split_every: Any, *arguments: Any, **options: Any) -> Any:
    return apply(function, partial(lazily, split_every=split_every), *arguments, **options)


def reduce(
    op: Callable[..., Any],
    array: Any,
    axis: Axes = None,
    *,
    split_every: Any = None,
    **options: Any,
) -> Any:
    """`op` of a Dask array, or a tuple of results. It is a reduction, an order statistic or a scan.

    Example:
        >>> import dask.array as da, sycl_reduce.dask
        >>> x = da.arange(10.0, chunks=3)
        >>> print(sr.dask.reduce(sr.var, x).compute(), sr.dask.reduce(sr.cumsum, x)[-1].compute())
        8.25 45.0
    """
    options |= {} if axis is None else {"axis": axis}
    use = reductions_only(op, partial(lazily, split_every=split_every), or_scans=True)
    return apply(op, use, array, **options)


def reduce_groups(
    op: Callable[..., Any],
    array: Any,
    labels: Any,
    num_groups: int | None = None,
    *,
    split_every: Any = None,
    **options: Any,
) -> Any:
    """As `sycl_reduce.reduce_groups`. The labels are read at once, unless `num_groups` is given.

    Example:
        >>> import dask.array as da, sycl_reduce.dask
        >>> print(sr.dask.reduce_groups(sr.sum, da.arange(4, chunks=3), [0, 1, 1, 0]).compute())
        [3 3]
    """
    return _lazily(collections.reduce_groups, split_every, op, array, labels, num_groups, **options)


def reduce_segments(
    op: Callable[..., Any], array: Any, offsets: Any, *, split_every: Any = None, **options: Any
) -> Any:
    """As `sycl_reduce.reduce_segments`. The offsets are read at once.

    Example:
        >>> import dask.array as da, sycl_reduce.dask
        >>> print(sr.dask.reduce_segments(sr.max, da.arange(5, chunks=2), [0, 3, 5]).compute())
        [2 4]
    """
    return _lazily(collections.reduce_segments, split_every, op, array, offsets, **options)


def reduce_windows(op: Callable[..., Any], array: Any, window: Any, **options: Any) -> Any:
    """As `sycl_reduce.reduce_windows`.

    Example:
        >>> import dask.array as da, sycl_reduce.dask
        >>> print(sr.dask.reduce_windows(sr.sum, da.arange(5.0, chunks=2), 2).compute())
        [nan  1.  3.  5.  7.]
    """
    return _lazily(running.reduce_windows, None, op, array, window, **options)


def reduce_prefixes(op: Callable[..., Any], array: Any, **options: Any) -> Any:
    """As `sycl_reduce.reduce_prefixes`.

    Example:
        >>> import dask.array as da, sycl_reduce.dask
        >>> print(sr.dask.reduce_prefixes(sr.mean, da.arange(5.0, chunks=2)).compute())
        [0.  0.5 1.  1.5 2. ]
    """
    return _lazily(running.reduce_prefixes, None, op, array, **options)


def reduce_decayed(op: Callable[..., Any], array: Any, alpha: float, **options: Any) -> Any:
    """As `sycl_reduce.reduce_decayed`.

    Example:
        >>> import dask.array as da, sycl_reduce.dask
        >>> print(sr.dask.reduce_decayed(sr.sum, da.ones(3, chunks=2), 0.5).compute())
        [1.   1.5  1.75]
    """
    return _lazily(running.reduce_decayed, None, op, array, alpha, **options)
