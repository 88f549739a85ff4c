"""Functions that take Dask arrays and return lazy Dask arrays. They need the extra `dask`.

An input, `y`, `weights` and `where` may each be an expression of Dask arrays. Each worker uses its
own default device. `options` go to `op`, and `split_every` to Dask.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from ._functions import collections, running
from ._functions.docstrings import SHARED, F, described_by, documented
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


def _documented_like(eager: Callable[..., Any]) -> Callable[[F], F]:
    """Take the help for the parameters from the function that is not lazy."""
    return lambda function: documented(function, SHARED | described_by(eager))


def _lazily(function: Callable[..., Any], split_every: Any, *arguments: Any, **options: Any) -> Any:
    return apply(function, partial(lazily, split_every=split_every), *arguments, **options)


@documented
def reduce(
    op: Callable[..., Any],
    array: Any,
    axis: Axes = None,
    *,
    split_every: Any = None,
    **options: Any,
) -> Any:
    """Apply a reduction, an order statistic or a scan to a Dask array, lazily.

    Args:
        op: The function to apply, such as `sr.var`, `sr.median`, `sr.cumsum` or a `Reducer`.
        axis: The axis or axes that `op` works along. None leaves it at the default of `op`.
        **options: Keywords for `op`, other than `out`. Each of `y`, `weights` and `where` may be a
            Dask array, a NumPy array or an `Expression` of those.

    Returns:
        A Dask array with the values that `op` would give, or a tuple of them if it has several
        results.

    Example:
        >>> import dask.array as da, sycl_reduce.dask
        >>> x = da.arange(10.0, chunks=3)
        >>> print(sr.dask.reduce(sr.var, x).compute())
        8.25
        >>> print(sr.dask.reduce(sr.cumsum, x)[-1].compute())
        45.0
    """
    options |= {} if axis is None else {"axis": axis}
    use = reductions_only(op, partial(lazily, split_every=split_every), or_scans=True)
    return apply(op, use, array, **options)


@_documented_like(collections.reduce_groups)
def reduce_groups(
    op: Callable[..., Any],
    array: Any,
    labels: Any,
    num_groups: int | None = None,
    *,
    split_every: Any = None,
    **options: Any,
) -> Any:
    """Reduce the rows of a Dask array that share a label, lazily.

    The labels are read at once, unless you give `num_groups`. The chunks' sizes must be known.

    Args:
        **options: `axis` and `fill_value` as in `sycl_reduce.reduce_groups`, and keywords for `op`.

    Returns:
        A Dask array in which the groups take the place of the axis, or a tuple of them if `op` has
        several results.

    Example:
        >>> import dask.array as da, sycl_reduce.dask
        >>> print(sr.dask.reduce_groups(sr.sum, da.arange(4, chunks=3), [0, 1, 1, 0]).compute())
        [3 3]
    """
    return _lazily(collections.reduce_groups, split_every, op, array, labels, num_groups, **options)


@_documented_like(collections.reduce_segments)
def reduce_segments(
    op: Callable[..., Any], array: Any, offsets: Any, *, split_every: Any = None, **options: Any
) -> Any:
    """Reduce each run of rows of a Dask array, `array[offsets[i]:offsets[i + 1]]`, lazily.

    The chunks' sizes must be known.

    Args:
        offsets: Integers that say where each segment starts, and where the last one ends. They are
            read at once.
        **options: `axis` and `fill_value` as in `sycl_reduce.reduce_segments`, and keywords for
            `op`.

    Returns:
        A Dask array in which the segments take the place of the axis, or a tuple of them if `op`
        has several results.

    Example:
        >>> import dask.array as da, sycl_reduce.dask
        >>> print(sr.dask.reduce_segments(sr.max, da.arange(5, chunks=2), [0, 3, 5]).compute())
        [2 4]
    """
    return _lazily(collections.reduce_segments, split_every, op, array, offsets, **options)


@_documented_like(running.reduce_windows)
def reduce_windows(op: Callable[..., Any], array: Any, window: Any, **options: Any) -> Any:
    """Apply `op` to a moving window over a Dask array, lazily.

    The chunks' sizes must be known.

    Args:
        **options: The other arguments of `sycl_reduce.reduce_windows`, such as `axis`, `center`
            and `on`, and keywords for `op`.

    Returns:
        A Dask array in the shape of `array`, or a tuple of them if `op` has several results.

    Example:
        >>> import dask.array as da, sycl_reduce.dask
        >>> print(sr.dask.reduce_windows(sr.sum, da.arange(5.0, chunks=2), 2).compute())
        [nan  1.  3.  5.  7.]
    """
    return _lazily(running.reduce_windows, None, op, array, window, **options)


@_documented_like(running.reduce_prefixes)
def reduce_prefixes(op: Callable[..., Any], array: Any, **options: Any) -> Any:
    """Apply `op` to all the values up to each place along an axis of a Dask array, lazily.

    The chunks' sizes must be known.

    Args:
        **options: `axis`, `min_count`, `fill_value` and `groups` as in
            `sycl_reduce.reduce_prefixes`, and keywords for `op`.

    Returns:
        A Dask array in the shape of `array`, or a tuple of them if `op` has several results.

    Example:
        >>> import dask.array as da, sycl_reduce.dask
        >>> print(sr.dask.reduce_prefixes(sr.mean, da.arange(5.0, chunks=2)).compute())
        [0.  0.5 1.  1.5 2. ]
    """
    return _lazily(running.reduce_prefixes, None, op, array, **options)


@_documented_like(running.reduce_decayed)
def reduce_decayed(
    op: Callable[..., Any], array: Any, alpha: float | None = None, **options: Any
) -> Any:
    """Apply `op` to the values up to each place of a Dask array, with decaying weights, lazily.

    The chunks' sizes must be known.

    Args:
        **options: `halflife`, `on`, `adjust`, `axis`, `min_count`, `fill_value` and `groups` as in
            `sycl_reduce.reduce_decayed`, and keywords for `op`.

    Returns:
        A Dask array of floats in the shape of `array`.

    Example:
        >>> import dask.array as da, sycl_reduce.dask
        >>> print(sr.dask.reduce_decayed(sr.sum, da.ones(3, chunks=2), 0.5).compute())
        [1.   1.5  1.75]
    """
    return _lazily(running.reduce_decayed, None, op, array, alpha, **options)
