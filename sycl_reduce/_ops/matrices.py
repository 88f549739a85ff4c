"""Matrices of covariances and correlations."""

import operator
from functools import partial
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from .._inputs.computed import Operand
from .._pack import store
from .._planning.requests import Request
from .higher_moments import PAIRS, of_pairs
from .operation import Reduction
from .types import Types


def _matrix(
    name: str, types: Types, skipna: bool, min_count: int, is_symmetric: bool, ddof: float = 0
) -> Request:
    if (min_count := operator.index(min_count)) < 0:
        raise ValueError(f"min_count must not be negative, as {min_count} is")
    request = of_pairs(name, types, skipna, ddof)
    spec = store.catalog()[f"matrix_moments-{request.spec.element}"]
    return request._replace(
        spec=spec, min_count=max(1, min_count), is_symmetric=is_symmetric, decayed=""
    )


def _as_pairs(views: dict[str, Operand], axis: Any, keepdims: bool) -> int:
    """Give each operand the axes (others..., observations, variables of x, variables of y)."""
    x, y = views["x"], views["y"]
    if (rank := len(x.shape)) < 2:
        raise ValueError(f"a matrix needs a table of at least two axes, not the shape {x.shape}")
    if len(y.shape) != rank:
        raise ValueError(f"x of shape {x.shape} and y of shape {y.shape} need as many axes")
    axis = normalize_axis_index(axis, rank)
    *others, variables = (number for number in range(rank) if number != axis)
    leading = [*others, axis]
    if any(x.shape[number] != y.shape[number] for number in leading):
        raise ValueError(
            f"x of shape {x.shape} and y of shape {y.shape} may differ only in their variables"
        )
    shape = *(x.shape[number] for number in leading), x.shape[variables], y.shape[variables]
    views["x"] = x.with_axes([*leading, variables, None]).broadcast_to(shape, "x")
    views["y"] = y.with_axes([*leading, None, variables])
    if weights := views.get("weights"):
        if weights.shape == (x.shape[axis],):
            views["weights"] = weights.with_axes([*[None] * len(others), 0, None, None])
        elif len(weights.shape) == rank and weights.shape[variables] == 1:
            views["weights"] = weights.with_axes([*leading, variables, None])
        else:
            raise ValueError(
                f"weights need one value for each of x's {x.shape[axis]} observations, which all "
                f"its variables share, and not the shape {weights.shape}"
            )
    return len(others)


COVARIANCE_MATRIX = Reduction(partial(_matrix, "covariance"), PAIRS, _as_pairs)
CORRELATION_MATRIX = Reduction(partial(_matrix, "correlation"), PAIRS, _as_pairs)
