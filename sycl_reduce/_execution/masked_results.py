"""Results that are masked where a slice had no value."""

from typing import Any

import numpy as np

from .._planning.requests import Request

# These say that there was no value, so they are neither filled nor masked.
TALLIES = ("count", "weight", "found")


def lenient(request: Request) -> Request:
    """A slice with no value is no error then."""
    return request._replace(lacks_identity=None, marks_missing="", refuses_zero=None)


def with_masks(request: Request, results: list, is_empty: Any, library: Any = np) -> list:
    """`is_empty` has the results' leading axes. `library` is NumPy or Dask."""
    has_initial = request.initial is not None and request.number is None
    found = []
    for (name, _), result in zip(request.results, results, strict=True):
        mask = is_empty[(..., *[None] * (result.ndim - is_empty.ndim))] & (not has_initial)
        if request.spec.family in ("arg", "top"):
            mask = mask | (results[-1] < 0)
        mask = library.broadcast_to(mask, result.shape)
        mask = mask.copy() if library is np else mask.rechunk(result.chunks)
        found.append(result if name in TALLIES else library.ma.masked_array(result, mask))
    return found
