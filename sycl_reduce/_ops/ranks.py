"""Ranks and modes, which sort each slice."""

from typing import Any, NamedTuple

import numpy as np

from .._kernels.abi.order import Ties
from .._kernels.catalog import primitive
from .._planning.order_statistics import Mode, Ranks
from .._planning.requests import Request
from .extremes import ordered
from .operation import Reduction
from .quantiles import ranked, refuse_complex
from .types import F64, I64, Types

METHODS = {ties.name.lower(): ties for ties in Ties}


class ModeResult(NamedTuple):
    """The named tuple that `mode` returns.

    Attributes:
        mode: The most frequent value.
        count: How often that value occurs.

    Example:
        >>> print(sr.mode([7, 1, 7, 7]).count)
        3
    """

    mode: Any
    count: Any


# Pickles name the class by this, so it must be the public one.
ModeResult.__module__ = "sycl_reduce"


def _rank(types: Types, method: str, length: int) -> Request:
    refuse_complex(types, "rank")
    if method not in METHODS:
        raise ValueError(f"{method!r} is not a valid method. Use one of: {', '.join(METHODS)}")
    return types.request(
        "top",
        ordered(types.available(types.dtype)),
        {"rank": types.available(F64)},
        skip_nan=True,
        statistic=Ranks(METHODS[method]),
        each=(length,),
        each_at="axis",
    )


def of_windows(request: Request, has_fp64: bool, *, are_groups: bool) -> Request:
    """The rank of each place's value within its own window."""
    assert isinstance(request.statistic, Ranks)
    if request.statistic.ties == Ties.DENSE and not are_groups:
        raise ValueError('a moving rank has no method "dense"')
    types = Types(np.dtype(request.spec.element), has_fp64)
    return request._replace(
        spec=primitive("ranks", ranked(types, types.available(F64))),
        statistic=request.statistic._replace(of_whole_groups=are_groups),
        each=(),
    )


def _mode(types: Types, skipna: bool) -> Request:
    refuse_complex(types, "mode")
    dtype = types.available(types.dtype)
    results = {"mode": dtype, "count": I64}
    options: Any = {"skip_nan": skipna, "statistic": Mode(), "gather": ModeResult._make}
    return types.request("modes", ordered(dtype), results, **options)


RANK = Reduction(_rank, {"x": "x"})
MODE = Reduction(_mode, {"x": "x"})
