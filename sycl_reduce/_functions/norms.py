"""Norms, dot products and logsumexp."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._backends.device import Array
from .._backends.select import namespace_of
from .._planning.policy import TilePolicy
from . import recipes
from .arguments import Axes, as_array, checked_dtype
from .shortcuts import remembered
from .sources import Watched, Wrapped, source_of


@remembered
def vector_norm(
    x: Any,
    /,
    *,
    axis: Axes = None,
    keepdims: bool = False,
    ord: float = 2,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """As `numpy.linalg.vector_norm`, for any order. It overflows only if the norm does.

    Example:
        >>> print(sr.vector_norm(np.array([300, 400], "f2")), sr.vector_norm([3, -4], ord=1))
        500.0 7.0
    """
    source = source_of(x, axis=axis, keepdims=keepdims, device=device, policy=policy)
    ord = 2 if ord is None else ord
    if not isinstance(ord, Real) or math.isnan(ord):
        raise ValueError(f"Invalid norm order {ord!r} for vectors")
    # The largest magnitude starts from 0, so that an empty vector has a norm.
    return source.one(
        recipes.norm(source.types, float(ord)), 0.0 if ord == math.inf else float(ord)
    )


@remembered
def logsumexp(
    x: Any,
    /,
    axis: Axes = None,
    *,
    dtype: Any = None,
    out: Array = None,
    keepdims: bool = False,
    where: Any = True,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """`log(sum(exp(x)))` in one read, without overflow. An empty slice gives -inf.

    Example:
        >>> print(sr.logsumexp([-np.inf, 1000.0]))
        1000.0
    """
    source = source_of(
        x, axis=axis, keepdims=keepdims, out=out, where=where, device=device, policy=policy
    )
    if source.types.dtype.kind == "c":
        raise TypeError(f"logsumexp needs real numbers, not {source.types.dtype}")
    result = source.types.chosen(dtype, source.types.inexact, out)
    return source.one(recipes.logsumexp(source.types, result))


def _vectors_last(array: Array, axis: int) -> Array:
    if array.ndim == 0:
        raise ValueError("vecdot needs inputs with at least one dimension")
    axis = normalize_axis_index(axis, array.ndim)
    return array if axis == array.ndim - 1 else namespace_of(array).moveaxis(array, axis, -1)


def vecdot(
    x1: Any,
    x2: Any,
    /,
    out: Array = None,
    *,
    axis: int = -1,
    dtype: Any = None,
    keepdims: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Any:
    """`sum(conj(x1) * x2)` along `axis`, with the other axes broadcast, and no temporary.

    Example:
        >>> print(sr.vecdot([[1, 2], [3, 4]], [10, 1]))
        [12 34]
    """
    if isinstance(x1, Wrapped) and not isinstance(x1, Watched):
        raise TypeError("vecdot has two inputs, so it cannot reduce a collection")
    watched = x1 if isinstance(x1, Watched) else None
    first, second = (
        _vectors_last(as_array(x)[0], axis) for x in (watched.a if watched else x1, x2)
    )
    if first.shape[-1] != second.shape[-1]:
        raise ValueError(
            f"vecdot needs vectors of one length, not {first.shape[-1]} and {second.shape[-1]}"
        )
    result = np.result_type(checked_dtype(first.dtype), checked_dtype(second.dtype))
    if dtype is not None and not np.can_cast(result, checked_dtype(dtype), "same_kind"):
        raise TypeError(f"cannot compute a vecdot of {result} in {np.dtype(dtype)}")
    shape = np.broadcast_shapes(first.shape, second.shape)
    if first.shape != shape:
        first = namespace_of(first).broadcast_to(first, shape)
    place = axis % len(shape)
    if place != len(shape) - 1 and keepdims:
        second = namespace_of(second).broadcast_to(second, shape)
        first, second = (namespace_of(x).moveaxis(x, -1, place) for x in (first, second))
    source = source_of(
        watched.of(first) if watched else first,
        axis=place if keepdims else -1,
        keepdims=keepdims,
        out=out,
        device=device,
        policy=policy,
    )
    types = source.types._replace(dtype=result)
    result = types.available(result if dtype is None else checked_dtype(dtype))
    if out is not None and not np.can_cast(result, out.dtype, "same_kind"):
        raise TypeError(f"cannot store a vecdot of {result} in out of {out.dtype}")
    if dtype is None:
        result = types.no_narrower_than(out, result)
    return source.one(recipes.dot(types, result), None, second)
