"""xarray's `polyfit` of a straight line."""

from typing import Any

import numpy as np

from ....deferred import ours
from ... import costs
from ...admission import Admitted
from ...mechanism import LeftError, Offer

MARGIN = 100  # by which any two places must be further apart than `rcond` needs for a full rank


def take_line(offer: Offer, lhs: Any, rhs: Any, rcond: Any, skipna: Any) -> Any:
    """The columns of `lhs` are the places and a constant, each scaled to a length of 1."""
    admitted = Admitted(offer, rhs, costs.FITTED, lhs)
    if lhs.shape[1] != 2 or len(lhs) < 3 or (lhs[:, 1] != lhs[0, 1]).any():
        raise LeftError("it is no unweighted line through three places or more")
    places, constant = lhs[:, 0], lhs[0, 1]
    closest = MARGIN * max(rcond or 0, len(lhs) * np.finfo(float).eps) * abs(places).max()
    if not np.diff(np.sort(places)).min() > closest:
        raise LeftError("some of its places are equal or nearly so")
    admitted.require_moderate(len(lhs), 2, nans=bool(skipna))
    x, y = places.reshape(-1, *[1] * (rhs.ndim - 1)), ours.lazy(rhs).astype(np.float64)
    line = admitted.run(ours.linregress, y=y, x=x, axis=0, skipna=True)
    errors = y - ours.lazy(x) * line.slope - line.intercept
    coefficients = np.stack([line.slope, line.intercept / constant])
    residuals = np.array(admitted.run(ours.nansum, errors * errors, axis=0), ndmin=1 - skipna)
    if skipna:
        counts = admitted.run(ours.count, rhs, axis=0)
        residuals[counts == 0] = np.nan
        # xarray has its own results and warnings for one or two values.
        if (is_few := (counts > 0) & (counts < 3)).any():
            theirs = offer.ask(offer.original, lhs, rhs[:, is_few], rcond, skipna)
            coefficients[:, is_few], residuals[is_few] = theirs
    return coefficients, residuals
