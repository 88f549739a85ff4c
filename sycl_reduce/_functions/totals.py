"""Sums, products and counts."""

from typing import Any

from .._backends.device import Array
from .._planning.policy import TilePolicy
from . import recipes
from .arguments import Axes, checked_initial
from .shortcuts import remembered
from .sources import Source, source_of


def _total(
    source: Source, dtype: Any, out: Array, initial: Any, *, skip_nan: bool, exact: bool = False
) -> Any:
    result = source.types.chosen(dtype, recipes.widened(source.types.dtype), out)
    request = recipes.total(source.types, result, skip_nan, initial is not None, bool(exact))
    return source.one(request, checked_initial(initial, result))


def _product(source: Source, dtype: Any, out: Array, initial: Any, *, skip_nan: bool) -> Any:
    result = source.types.chosen(dtype, recipes.widened(source.types.dtype), out)
    request = recipes.product(source.types, result, skip_nan, initial is not None)
    return source.one(request, checked_initial(initial, result))


@remembered
def sum(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    exact: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """The sum, within 4 eps of the sum of magnitudes on any axis.

    With `exact=True` it is the true sum rounded once, for float32 and float64, and has the same
    bits on every device and for every order of the data.

    Example:
        >>> print(sr.sum([[1, 2], [3, 4]], axis=0), sr.sum([1e16, 3, -1e16, 4], exact=True))
        [4 6] 7.0
    """
    source = source_of(
        a, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
    )
    return _total(source, dtype, out, initial, skip_nan=False, exact=exact)


@remembered
def nansum(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    exact: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """`sum`, skipping NaNs.

    Example:
        >>> print(sr.nansum([1, np.nan, 2]))
        3.0
    """
    source = source_of(
        a, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
    )
    return _total(source, dtype, out, initial, skip_nan=True, exact=exact)


@remembered
def prod(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """The product, rounded about once. It overflows or underflows only if the result does.

    Example:
        >>> print(sr.prod([2.0**600, 2.0**600, 2.0**-1000, 2.0**-198]))
        4.0
    """
    source = source_of(
        a, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
    )
    return _product(source, dtype, out, initial, skip_nan=False)


@remembered
def nanprod(
    a: Any,
    axis: Axes = None,
    dtype: Any = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    *,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """`prod`, skipping NaNs.

    Example:
        >>> print(sr.nanprod([3, np.nan, 2]))
        6.0
    """
    source = source_of(
        a, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
    )
    return _product(source, dtype, out, initial, skip_nan=True)


@remembered
def any(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """Whether some value is not zero. NaN is not zero.

    Example:
        >>> print(sr.any([[0, 0], [0, 3]], axis=1))
        [False  True]
    """
    source = source_of(
        a, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
    )
    return source.one(recipes.truth("any"))


@remembered
def all(
    a: Any,
    axis: Axes = None,
    out: Array = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """Whether no value is zero.

    Example:
        >>> print(sr.all([[1, 2], [0, 3]], axis=1))
        [ True False]
    """
    source = source_of(
        a, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
    )
    return source.one(recipes.truth("all"))


@remembered
def count_nonzero(
    a: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    out: Array = None,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """How many values are not zero.

    Example:
        >>> print(sr.count_nonzero([0.0, -0.0, 2.0, np.nan]))
        2
    """
    source = source_of(a, axis=axis, keepdims=keepdims, out=out, device=device, policy=policy)
    return source.one(recipes.truth("count"))
