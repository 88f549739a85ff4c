"""Scans and moving windows."""

import functools
import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._backends.device import Array
from .._inputs.arguments import axis_number, checked_flag, small_on_host
from .._inputs.expressions import lazy
from .._inputs.times import is_duration
from .._kernels.abi.loads import Boundary
from .._kernels.abi.order import MAX_WINDOW_AXES
from .._ops.operation import Arguments
from .._ops.windows import Decay, Scan, TimeSpan, Window
from .._planning.dtypes import checked_dtype
from .._planning.policy import TilePolicy
from . import extremes, norms, totals
from .collections import compare_rows
from .public import Divided, divides, scans
from .quantiles import QUANTILE_FUNCTIONS

# By time, all the values may have their full weight. This alpha only sets the unit of their sums.
SLOWEST_DECAY = 2.0**-32
ENDS = {
    "right": (False, True),
    "left": (True, False),
    "both": (True, True),
    "neither": (False, False),
}


def _checked_min_count(min_count: int, window: int | None) -> int:
    if (min_count := operator.index(min_count)) < 0 or min_count > (window or min_count):
        raise ValueError(f"min_count must be from 0 to the window, not {min_count}")
    return min_count


def _checked_boundary(boundary: str | None) -> Boundary:
    modes = {mode.name.lower(): mode for mode in Boundary if mode}
    if boundary is not None and not (isinstance(boundary, str) and boundary in modes):
        raise ValueError(
            f"boundary must be None or one of {', '.join(map(repr, modes))}, not {boundary!r}"
        )
    return modes[boundary] if boundary else Boundary.NONE


def _for_each_axis(given: Any, axes: int, name: str) -> Sequence[Any]:
    values = given if isinstance(given, tuple | list) else [given] * axes
    if len(values) != axes:
        raise ValueError(f"{name} has {len(values)} entries for a window over {axes} axes")
    return values


def _checked_boundaries(boundary: Any, axes: int) -> tuple[Boundary, ...]:
    return tuple(map(_checked_boundary, _for_each_axis(boundary, axes, "boundary")))


def _leads(lengths: tuple[int, ...], center: bool, origin: Any) -> tuple[int, ...]:
    shifts = map(operator.index, _for_each_axis(origin, len(lengths), "origin"))
    leads = tuple((n - 1) // 2 * center - shift for n, shift in zip(lengths, shifts, strict=True))
    if not all(0 <= lead < length for lead, length in zip(leads, lengths, strict=True)):
        raise ValueError(f"origin={origin} moves a window of {lengths} off its own place")
    return leads


def _dtype_of_quantile(op: Any, options: Arguments) -> np.dtype | None:
    """Take `dtype` out of a quantile's options, since the function has no such parameter."""
    while isinstance(op, functools.partial):
        op = op.func
    dtype = options.pop("dtype", None) if any(op is each for each in QUANTILE_FUNCTIONS) else None
    return None if dtype is None else checked_dtype(dtype)


def _checked_ends(closed: str, axes: int) -> tuple[bool, bool]:
    """Whether a window has the place at its start, and the one at its end."""
    if not (isinstance(closed, str) and closed in ENDS):
        raise ValueError(f"closed must be one of {', '.join(map(repr, ENDS))}, not {closed!r}")
    if closed != "right" and axes > 1:
        raise ValueError("closed= is for a window along one axis; over several, use origin=")
    return ENDS[closed]


def _checked_length(window: Any) -> int:
    if is_duration(window):
        raise ValueError(f"the window {window!r} is a span of time, so it needs the times in on=")
    if isinstance(window, float | np.floating):
        raise TypeError(f"window must be an integer, or a span with on=, not {window}")
    if (length := operator.index(window)) < 1:
        raise ValueError(f"window must be at least 1, not {length}")
    return length


def _lengths_and_axes(window: Any, axis: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    axes = tuple(map(axis_number, axis if isinstance(axis, tuple | list) else [axis]))
    lengths = tuple(
        map(_checked_length, window if isinstance(window, tuple | list) else [window] * len(axes))
    )
    if len(lengths) != len(axes):
        raise ValueError(f"the window {window} needs {len(lengths)} axes, but axis is {axis}")
    if not 1 <= len(axes) <= MAX_WINDOW_AXES:
        raise ValueError(f"a window may have from 1 to {MAX_WINDOW_AXES} axes, not {len(axes)}")
    return lengths, axes


def _checked_alpha(alpha: Any, halflife: Any, on: Any) -> float:
    if (alpha is None) == (halflife is None):
        raise ValueError("give alpha or halflife, and not both")
    if on is not None:
        if halflife is None:
            raise ValueError("a decay by the times in on= needs a halflife, and not an alpha")
        return SLOWEST_DECAY
    if is_duration(halflife):
        raise ValueError(
            f"the halflife {halflife!r} is a span of time, so it needs the times in on="
        )
    name, number = ("halflife", halflife) if alpha is None else ("alpha", alpha)
    if not isinstance(number, numbers.Real):
        raise TypeError(f"{name} must be a real number, not {number!r}")
    if alpha is None:
        if not 0 < float(halflife) < math.inf:
            raise ValueError(f"halflife must be positive and finite, not {halflife}")
        return -math.expm1(-math.log(2) / float(halflife))
    if not 0 < float(alpha) <= 1:
        raise ValueError(f"alpha must be above 0 and at most 1, not {alpha}")
    return float(alpha)


def checked_groups(x: Any, groups: Any, axis: int | None, *, is_plain: bool = True) -> Any:
    if groups is None:
        return None
    if not is_plain:
        raise ValueError("groups= cannot go with a boundary, several axes or include_initial")
    if axis is None and lazy(x).ndim > 1:
        raise ValueError("groups= needs an axis, since the array has more than one")
    compare_rows(x, groups, axis or 0)
    return groups


@divides
def reduce_windows(
    op: Callable[..., Any],
    x: Any,
    window: Any,
    *,
    axis: int | Sequence[int] = 0,
    min_count: int | None = None,
    center: bool = False,
    closed: str = "right",
    origin: int | Sequence[int] = 0,
    fill_value: Any = None,
    boundary: str | Sequence[str | None] | None = None,
    constant: Any = 0,
    on: Any = None,
    groups: Any = None,
    **options: Any,
) -> Divided:
    """Apply `op` to a moving window, which gives a result at every place along the axis.

    Each result depends only on the values in its own window. With `rank` as the `op`, it is the
    rank of the place's own value there. An index counts from the start of the axis.

    A quantile gives floats, unless `dtype=` asks for a type that holds every value of `x`. Integers
    are refused if a result could lie between two values.

    Args:
        window: The number of values in a window, or a tuple with a length for each axis. With `on`,
            it is a span such as "30D", or a number in the unit of the times.
        axis: The axis that the window moves along, or a tuple of up to three, as for an image
            filter.
        min_count: The fewest values that give a result. By default it is the whole window, or 1 for
            a span. A NaN counts unless `op` skips it.
        center: If true, a window starts `window // 2` values before its place. Otherwise it ends
            there.
        closed: Which ends a window along one axis has, as in pandas. "right" has its own place,
            "left" has the one a whole window back instead, "both" has both and "neither" none.
        origin: Moves the window back by so many places, or on if it is negative, as in
            `scipy.ndimage`. It may be a tuple with one for each axis. A window must keep its place.
        fill_value: The result where too few values count. By default it is NaN, and integer results
            become floats to hold that. It cannot be complex.
        boundary: How the values continue beyond the ends: "reflect", "mirror", "nearest", "wrap"
            or "constant", as in `scipy.ndimage`, or a tuple with one for each axis. With None, a
            window there just has fewer values. It cannot go with `groups`.
        constant: What the boundary "constant" supplies. It must be a value of the dtype of `x`.
        on: The time of each place, in order. The window at time t then reaches back to just after
            `t - window`. It cannot go with `center`, `boundary` or several axes.

    Returns:
        An array in the shape of `x`, or a tuple of them if `op` has several results.

    Example:
        >>> print(sr.reduce_windows(sr.max, [1, np.inf, 3, 5], 2))
        [nan inf inf  5.]
    """
    dtype = _dtype_of_quantile(op, options)
    if on is not None:
        if (
            center
            or np.any(origin)
            or any(_checked_boundaries(boundary, 1))
            or isinstance(axis, tuple | list)
        ):
            raise ValueError(
                "a span ends at its place on one axis, so it takes no center, origin or boundary"
            )
        least = _checked_min_count(1 if min_count is None else min_count, None)
        compare_rows(x, on, axis := axis_number(axis))
        groups = checked_groups(x, groups, axis)
        span = window, on, *_checked_ends(closed, 1)
        return op, x, options, TimeSpan(axis, least, fill_value, groups, *span, dtype=dtype)
    lengths, axes = _lengths_and_axes(window, axis)
    area, leads = math.prod(lengths), _leads(lengths, checked_flag(center, "center"), origin)
    has_start, has_end = _checked_ends(closed, len(axes))
    least = area if min_count is None else _checked_min_count(min_count, area + (closed == "both"))
    if closed != "right":
        lengths, leads = (area + has_start + has_end - 1,), (leads[0] + has_end - 1,)
        if not lengths[0]:
            raise ValueError('closed="neither" leaves a window of 1 with no value')
    modes = _checked_boundaries(boundary, len(axes))
    groups = checked_groups(x, groups, axes[0], is_plain=not (any(modes) or axes[1:]))
    if (number := small_on_host(constant)).ndim or number.dtype.kind not in "biufc":
        raise ValueError(f"constant must be one number, not {constant!r}")
    axis, box = axes if axes[1:] else axes[0], (lengths, leads, modes, number.item())
    return op, x, options, Window(axis, least, fill_value, groups, *box, dtype=dtype)


@divides
def reduce_prefixes(
    op: Callable[..., Any],
    x: Any,
    *,
    axis: int = 0,
    min_count: int | None = None,
    fill_value: Any = None,
    groups: Any = None,
    **options: Any,
) -> Divided:
    """Apply `op` to all the values up to each place along an axis, which makes it a scan.

    Args:
        axis: The axis to run along.
        min_count: The fewest values that give a result. By default it is 1 if there is a
            `fill_value`, and 0 otherwise.
        fill_value: The result where too few values count. By default it is NaN, and integer results
            become floats to hold that.

    Returns:
        An array in the shape of `x`, or a tuple of them if `op` has several results.

    Example:
        >>> print(sr.reduce_prefixes(sr.var, [1.0, 3, 8]).round(2))
        [0.   1.   8.67]
    """
    least = int(fill_value is not None) if min_count is None else min_count
    least, axis = _checked_min_count(least, None), axis_number(axis)
    return op, x, options, Scan(axis, least, fill_value, checked_groups(x, groups, axis))


@divides
def reduce_decayed(
    op: Callable[..., Any],
    x: Any,
    alpha: float | None = None,
    *,
    halflife: Any = None,
    on: Any = None,
    adjust: bool = True,
    axis: int = 0,
    min_count: int = 1,
    fill_value: Any = None,
    groups: Any = None,
    **options: Any,
) -> Divided:
    """Apply `op` to all the values up to each place, with weights that decay exponentially.

    The results are those of pandas' `ewm(alpha=alpha)`. Pass `ddof=1` for its unbiased variance. A
    value that is skipped still takes a place, so the values before it go on ageing.

    Args:
        op: One of `sum`, `mean`, `var` and `std`, their forms that skip NaNs, `covariance` and
            `correlation`.
        alpha: The rate of decay, above 0 and at most 1. The value that lies `i` places back has the
            weight `(1 - alpha) ** i`.
        halflife: In the place of `alpha`, the number of places over which a weight halves. With
            `on`, it is a span such as "30D", or a number in the unit of the times.
        on: The time of each place, in order. Weights then decay with the time that has passed.
        adjust: If false, the result is the recursion `y = (1 - alpha) * y + alpha * x`, which
            starts from the first value, as in pandas. A sum has no such form.
        axis: The axis to run along.
        min_count: The fewest values that give a result.
        fill_value: The result where too few values count, which is NaN by default.

    Returns:
        An array of floats in the shape of `x`.

    Example:
        >>> print(sr.reduce_decayed(sr.sum, [8.0, 0, 0, 1], 0.5))
        [8. 4. 2. 2.]
    """
    rate, is_recursive = _checked_alpha(alpha, halflife, on), not checked_flag(adjust, "adjust")
    least, axis = _checked_min_count(min_count, None), axis_number(axis)
    groups = checked_groups(x, groups, axis)
    if on is not None:
        compare_rows(x, on, axis)
    by_time = (None, None) if on is None else (halflife, on)
    return op, x, options, Decay(axis, least, fill_value, groups, rate, is_recursive, *by_time)


def _scan(op: Callable[..., Any], x: Any, arguments: Arguments) -> Divided:
    """`arguments` are the function's own."""
    options = {name: value for name, value in arguments.items() if name not in ("a", "x", "skipna")}
    axis, groups = options.pop("axis"), options.pop("groups")
    reverse, with_initial = (
        checked_flag(options.pop(name, False), name) for name in ("reverse", "include_initial")
    )
    axis = None if axis is None else axis_number(axis)
    groups = checked_groups(x, groups, axis, is_plain=not with_initial)
    parts = Scan(axis, 0, options.pop("fill_value"), groups, reverse, with_initial)
    return op, x, options, parts


def _one_axis(x: Any, axis: int | None) -> Any:
    if axis is None and lazy(x).ndim > 1:
        raise ValueError("For arrays which have more than one dimension, axis is required.")
    return x


@scans
def cumsum(
    a: Any,
    axis: int | None = None,
    dtype: Any = None,
    out: Array = None,
    *,
    reverse: bool = False,
    groups: Any = None,
    fill_value: Any = None,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """Compute the running sum along an axis.

    Each result is as accurate as `sum`, and a running sum of non-negative values never falls.

    Returns:
        The sum of the values up to each place, in the shape of the input, or flat if `axis` is
        None.

    Example:
        >>> print(sr.cumsum([[1, 2], [3, 4]]))
        [ 1  3  6 10]
        >>> print(sr.cumsum([1, 2, 3], reverse=True))
        [6 5 3]
    """
    return _scan(totals.sum, a, locals())


@scans
def nancumsum(
    a: Any,
    axis: int | None = None,
    dtype: Any = None,
    out: Array = None,
    *,
    reverse: bool = False,
    groups: Any = None,
    fill_value: Any = None,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """Compute the running sum along an axis, skipping NaNs.

    Returns:
        The sum of the values up to each place, in the shape of the input, or flat if `axis` is
        None.

    Example:
        >>> print(sr.nancumsum([1, np.nan, 2]))
        [1. 1. 3.]
    """
    return _scan(totals.nansum, a, locals())


@scans
def cumprod(
    a: Any,
    axis: int | None = None,
    dtype: Any = None,
    out: Array = None,
    *,
    reverse: bool = False,
    groups: Any = None,
    fill_value: Any = None,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """Compute the running product along an axis.

    If the product overflows and its true value later comes back into range, so does the result.

    Returns:
        The product of the values up to each place, in the shape of the input, or flat if `axis` is
        None.

    Example:
        >>> print(sr.cumprod([2.0**600, 2.0**600, 2.0**-1000, 2.0**-198])[[1, 3]])
        [inf  4.]
    """
    return _scan(totals.prod, a, locals())


@scans
def nancumprod(
    a: Any,
    axis: int | None = None,
    dtype: Any = None,
    out: Array = None,
    *,
    reverse: bool = False,
    groups: Any = None,
    fill_value: Any = None,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """Compute the running product along an axis, skipping NaNs.

    Returns:
        The product of the values up to each place, in the shape of the input, or flat if `axis` is
        None.

    Example:
        >>> print(sr.nancumprod([3, np.nan, 2]))
        [3. 3. 6.]
    """
    return _scan(totals.nanprod, a, locals())


@scans
def cumulative_sum(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    out: Array = None,
    include_initial: bool = False,
    reverse: bool = False,
    groups: Any = None,
    fill_value: Any = None,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """Compute the running sum along an axis. This is the array API's form of `cumsum`.

    Args:
        axis: The axis to run along. It may be None only if `x` has at most one axis.

    Returns:
        The sum of the values up to each place. With `include_initial`, a 0 comes first.

    Example:
        >>> print(sr.cumulative_sum([1, 2, 3], include_initial=True))
        [0 1 3 6]
    """
    return _scan(totals.sum, _one_axis(x, axis), locals())


@scans
def cumulative_prod(
    x: Any,
    /,
    *,
    axis: int | None = None,
    dtype: Any = None,
    out: Array = None,
    include_initial: bool = False,
    reverse: bool = False,
    groups: Any = None,
    fill_value: Any = None,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """Compute the running product along an axis. This is the array API's form of `cumprod`.

    Args:
        axis: The axis to run along. It may be None only if `x` has at most one axis.

    Returns:
        The product of the values up to each place. With `include_initial`, a 1 comes first.

    Example:
        >>> print(sr.cumulative_prod([2, 3], include_initial=True))
        [1 2 6]
    """
    return _scan(totals.prod, _one_axis(x, axis), locals())


@scans
def cummax(
    x: Any,
    axis: int | None = None,
    *,
    out: Array = None,
    skipna: bool = False,
    reverse: bool = False,
    groups: Any = None,
    fill_value: Any = None,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """Compute the running maximum along an axis.

    After a NaN every result is NaN, unless `skipna` is true.

    Returns:
        The largest value up to each place, in the shape of the input, or flat if `axis` is None.

    Example:
        >>> print(sr.cummax([2, 1, 5, np.nan, 7]))
        [ 2.  2.  5. nan nan]
    """
    return _scan(extremes.nanmax if skipna else extremes.max, x, locals())


@scans
def cummin(
    x: Any,
    axis: int | None = None,
    *,
    out: Array = None,
    skipna: bool = False,
    reverse: bool = False,
    groups: Any = None,
    fill_value: Any = None,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """Compute the running minimum along an axis.

    After a NaN every result is NaN, unless `skipna` is true.

    Returns:
        The smallest value up to each place, in the shape of the input, or flat if `axis` is None.

    Example:
        >>> print(sr.cummin([2, 3, 1]))
        [2 2 1]
    """
    return _scan(extremes.nanmin if skipna else extremes.min, x, locals())


@scans
def logcumsumexp(
    x: Any,
    axis: int | None = None,
    dtype: Any = None,
    out: Array = None,
    *,
    include_initial: bool = False,
    reverse: bool = False,
    groups: Any = None,
    fill_value: Any = None,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Divided:
    """Compute `log(cumsum(exp(x)))` along an axis, without overflow.

    Returns:
        The `logsumexp` of the values up to each place, in the shape of the input, or flat if `axis`
        is None.

    Example:
        >>> print(sr.logcumsumexp([-np.inf, 0, 1000]))
        [ -inf    0. 1000.]
    """
    return _scan(norms.logsumexp, x, locals())
