"""Reductions of masked arrays. The functions of `np.ma`, but for its median, call these methods."""

from functools import partial
from typing import Any

import numpy as np

from ....deferred import ours
from ... import costs
from ...admission import Admitted, axes_of, check_ddof, only
from ...mechanism import LeftError, Offer, Seam
from ...reductions import POWERS, SPREADS
from ...trials import tiny_like, trial


def _size(x: Any) -> int:
    is_masked = type(x) is np.ma.MaskedArray and x.baseclass is np.ndarray
    return x.size if is_masked or type(x) is np.ndarray else -1


def _like(model: Any, shape: Any, data: Any, mask: Any) -> Any:
    """It has the model's fill value, kind of mask and order in memory."""
    array = np.empty_like(model, shape=shape)
    array.data[...], array._mask, array._fill_value = data, np.ma.nomask, model._fill_value
    if model.mask is not np.ma.nomask:
        array._mask = np.empty_like(model.mask, shape=shape)
        array._mask[...] = mask
    return array


def take(name: str, offer: Offer, **arguments: Any) -> Any:
    if type(x := arguments.pop(next(iter(arguments)))) is np.ndarray:
        return None  # `np.ma.median` hands it to `np.median`.
    options = only(arguments, "axis", "keepdims", "ddof")
    admitted = Admitted(offer, x.data, costs.MASKED[name], swapped=True)
    if x.dtype == bool or x.hardmask:
        raise LeftError("NumPy has different ways for bools and for hard masks")
    if x.mask.all():
        raise LeftError("every value is masked")
    check_ddof(options.get("ddof", 0))
    place = {key: value for key, value in options.items() if key != "ddof"}
    tiny = partial(_like, x, tiny_like(x.data).shape, 1)
    tried = trial(offer, offer.original, tiny(False), **place)
    axes = axes_of(options.get("axis"), x.ndim)
    costs.check_depth(offer, depth := np.prod([x.shape[axis] for axis in axes]))
    # NumPy masks some of the results that are not finite, and sorts NaNs among the masked values.
    admitted.require_moderate(depth, POWERS.get(name, 1), values=x, nans=False)
    if (
        name == "median"
        and x.dtype.kind != "f"
        and admitted.run(ours.max, x) == np.iinfo(x.dtype).max
    ):
        raise LeftError("NumPy sorts the largest integer among the masked values")
    if name in SPREADS and np.result_type(tried) == np.float64:
        options["dtype"] = np.float64  # NumPy's deviations are then that wide too.
    options |= {"axis": axes, "keepdims": bool(options.get("keepdims"))}
    found = admitted.run(getattr(ours, name), x, **options)
    is_empty = np.ma.getmaskarray(found)
    if not np.isfinite(np.ma.filled(found, 0)).all():
        raise LeftError("a slice has no more values than its ddof")
    if not isinstance(tried, np.ndarray):
        return type(tried)(found)
    hidden = offer.ask(offer.original, tiny(True), **place) if is_empty.any() else None
    if not (isinstance(tried, np.ma.MaskedArray) and tried.ndim == np.ndim(found) > 0):
        raise LeftError("the original gives another kind of result")
    result = _like(tried if hidden is None else hidden, found.shape, np.ma.getdata(found), is_empty)
    if hidden is not None:
        result.data[is_empty] = hidden.data.flat[0]
    return result


SEAMS = [
    Seam(
        f"numpy.ma:{'' if name == 'median' else 'MaskedArray.'}{name}",
        partial(take, name),
        _size,
        threshold,
        is_private=True,
    )
    for name, threshold in costs.MASKED.items()
]
