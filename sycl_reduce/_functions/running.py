"""Scans and moving windows."""

import operator
from collections.abc import Callable
from typing import Any

from .._backends.device import Array
from .._inputs.arguments import axis_number
from .._inputs.expressions import lazy
from .._ops.operation import Arguments
from .._ops.parts import ByWindow
from .._planning.policy import TilePolicy
from . import extremes, norms, totals
from .public import Divided, divides


def _checked_min_count(min_count: int, window: int | None) -> int:
    if (min_count := operator.index(min_count)) < 0 or min_count > (window or min_count):
        raise ValueError(f"min_count must be from 0 to the window, not {min_count}")
    return min_count


@divides
def reduce_windows(
    op: Callable[..., Any],
    x: Any,
    window: int,
    *,
    axis: int = 0,
    min_count: int | None = None,
    center: bool = False,
    fill_value: Any = None,
    **options: Any,
) -> Divided:
    """`op` of the `window` values that end at each place along `axis`, or that lie around it.

    Where fewer than `min_count` values count, which is by default `window`, the result is
    `fill_value`. Without one it is NaN, and integer results are given as floats. `op` is a
    reduction, a `Reducer`, or a quantile for windows of up to 1,024. `options` go to it.

    Example:
        >>> print(sr.reduce_windows(sr.max, [1, np.inf, 3, 5], 2))
        [nan inf inf  5.]
    """
    if (window := operator.index(window)) < 1:
        raise ValueError(f"window must be at least 1, not {window}")
    min_count = window if min_count is None else _checked_min_count(min_count, window)
    return op, x, options, ByWindow(window, min_count, fill_value, axis_number(axis), bool(center))


@divides
def reduce_prefixes(
    op: Callable[..., Any],
    x: Any,
    *,
    axis: int = 0,
    min_count: int | None = None,
    fill_value: Any = None,
    **options: Any,
) -> Divided:
    """`op` of all the values up to each place along `axis`: the scan of any reduction.

    `min_count` is as in `reduce_windows`. It is by default 1 with a `fill_value`, and else 0.

    Example:
        >>> print(sr.reduce_prefixes(sr.var, [1.0, 3, 8]).round(2))
        [0.   1.   8.67]
    """
    least = int(fill_value is not None) if min_count is None else min_count
    parts = ByWindow(0, _checked_min_count(least, None), fill_value, axis_number(axis))
    return op, x, options, parts


def _scan(op: Callable[..., Any], x: Any, arguments: Arguments) -> Divided:
    """`arguments` are the function's own."""
    options = {name: value for name, value in arguments.items() if name not in ("a", "x")}
    axis, reverse = options.pop("axis"), bool(options.pop("reverse"))
    with_initial = bool(options.pop("include_initial", False))
    axis = None if axis is None else axis_number(axis)
    return op, x, options, ByWindow(0, 0, None, axis, reverse=reverse, with_initial=with_initial)


def _one_axis(x: Any, axis: int | None) -> Any:
    if axis is None and lazy(x).ndim > 1:
        raise ValueError("For arrays which have more than one dimension, axis is required.")
    return x


@divides
def cumsum(
    a: Any,
    axis: int | None = None,
    dtype: Any = None,
    out: Array = None,
    *,
    reverse: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """The running sum, each as accurate as `sum`. With no `axis`, it is of the flattened array.

    That of non-negative values never falls. `reverse` starts from the far end. `out` may be `a`.

    Example:
        >>> print(sr.cumsum([[1, 2], [3, 4]]), sr.cumsum([1, 2, 3], reverse=True))
        [ 1  3  6 10] [6 5 3]
    """
    return _scan(totals.sum, a, locals())


@divides
def nancumsum(
    a: Any,
    axis: int | None = None,
    dtype: Any = None,
    out: Array = None,
    *,
    reverse: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """`cumsum`, skipping NaNs.

    Example:
        >>> print(sr.nancumsum([1, np.nan, 2]))
        [1. 1. 3.]
    """
    return _scan(totals.nansum, a, locals())


@divides
def cumprod(
    a: Any,
    axis: int | None = None,
    dtype: Any = None,
    out: Array = None,
    *,
    reverse: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """The running product, as in `cumsum`. It comes back from beyond the range of its dtype.

    Example:
        >>> print(sr.cumprod([2.0**600, 2.0**600, 2.0**-1000, 2.0**-198])[[1, 3]])
        [inf  4.]
    """
    return _scan(totals.prod, a, locals())


@divides
def nancumprod(
    a: Any,
    axis: int | None = None,
    dtype: Any = None,
    out: Array = None,
    *,
    reverse: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """`cumprod`, skipping NaNs.

    Example:
        >>> print(sr.nancumprod([3, np.nan, 2]))
        [3. 3. 6.]
    """
    return _scan(totals.nanprod, a, locals())


@divides
def cumulative_sum(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    out: Array = None,
    include_initial: bool = False,
    reverse: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """`cumsum`, with the array API's arguments.

    Example:
        >>> print(sr.cumulative_sum([1, 2, 3], include_initial=True))
        [0 1 3 6]
    """
    return _scan(totals.sum, _one_axis(x, axis), locals())


@divides
def cumulative_prod(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    out: Array = None,
    include_initial: bool = False,
    reverse: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """`cumprod`, with the array API's arguments.

    Example:
        >>> print(sr.cumulative_prod([2, 3], include_initial=True))
        [1 2 6]
    """
    return _scan(totals.prod, _one_axis(x, axis), locals())


@divides
def cummax(
    x: Any,
    axis: int | None = None,
    *,
    out: Array = None,
    reverse: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """The running maximum, as in `cumsum`. After a NaN it is NaN.

    Example:
        >>> print(sr.cummax([2, 1, 5, np.nan, 7]))
        [ 2.  2.  5. nan nan]
    """
    return _scan(extremes.max, x, locals())


@divides
def cummin(
    x: Any,
    axis: int | None = None,
    *,
    out: Array = None,
    reverse: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """The running minimum, as in `cummax`.

    Example:
        >>> print(sr.cummin([2, 3, 1]))
        [2 2 1]
    """
    return _scan(extremes.min, x, locals())


@divides
def logcumsumexp(
    x: Any,
    axis: int | None = None,
    dtype: Any = None,
    out: Array = None,
    *,
    include_initial: bool = False,
    reverse: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """The running `logsumexp`, as in `cumsum`.

    Example:
        >>> print(sr.logcumsumexp([-np.inf, 0, 1000]))
        [ -inf    0. 1000.]
    """
    return _scan(norms.logsumexp, x, locals())
