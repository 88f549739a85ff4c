"""The arithmetic of flox's groups. flox keeps its graphs, its labels and its rules for filling."""

from operator import itemgetter
from typing import Any

import numpy as np
from flox import aggregations

from ...deferred import ours
from .. import costs
from ..admission import Admitted, size_of
from ..mechanism import LeftError, Offer, Patch, Seam
from ..reductions import QUANTILES
from ..trials import trial

FUNCTIONS = "sum", "mean", "min", "max", "median", "quantile", "len"
FOR_INTEGERS = "sum", "mean", "len"


class Groups:
    """The groups along the last axis of an array."""

    def __init__(
        self, offer: Offer, array: Any, labels: Any, axis: Any, size: Any, name: str
    ) -> None:
        self.admitted = Admitted(offer, array, costs.GROUPED, labels)
        if array.dtype.kind != "f" and name not in FOR_INTEGERS:
            raise LeftError(f"the dtype is {array.dtype}")
        if axis != -1 or labels.shape != array.shape[-1:] or labels.dtype.kind != "i":
            raise LeftError("the groups are not along the last axis")
        if not isinstance(size, int | np.integer) or not 0 <= labels.min() <= labels.max() < size:
            raise LeftError("flox has its own rules for such labels")
        self.array, self.labels, self.size = array, labels, size
        if name != "len":
            self.admitted.require_moderate(labels.size, 1 + (name == "var"))

    def reduce(self, op: Any, **options: Any) -> Any:
        arguments = op, self.array, self.labels, self.size
        return self.admitted.run(ours.reduce_groups, *arguments, axis=-1, **options)


def _check_dtype(dtype: Any, array: Any) -> None:
    is_total = array.dtype.kind != "f" and np.dtype(dtype) in (np.int64, np.uint64, np.float64)
    if dtype is not None and dtype != array.dtype and not is_total:
        raise LeftError(f"it asks for {np.dtype(dtype)}")


def _special_groups(groups: Groups, found: np.ndarray, name: str) -> list[tuple[list, np.ndarray]]:
    """A group of each kind that has no plain result, and where the results of that kind are."""
    members = np.bincount(groups.labels, minlength=groups.size)
    is_doubtful = found == 0 if name in ("sum", "len") else np.isnan(found)
    if not is_doubtful.any():
        return [([1, np.nan], np.isnan(found))] if np.isnan(found).any() else []
    if groups.array.dtype.kind != "f":
        return [] if members.all() else [([], members == 0)]
    counts = found if name == "len" else groups.reduce(ours.count)
    kinds = [
        ([np.nan], (counts == 0) & (members > 0)),
        ([], members == 0),
        ([1, np.nan], np.isnan(found) & (counts > 0)),
    ]
    return [(values, places) for values, places in kinds if places.any()]


def take_aggregate(
    offer: Offer,
    group_idx: Any,
    array: Any,
    engine: str,
    func: Any,
    axis: Any,
    size: Any,
    fill_value: Any,
    dtype: Any,
    q: Any = None,
) -> Any:
    """flox's engines each have their own results for a group without values, so we ask for them."""
    if not isinstance(func, str) or (name := func.removeprefix("nan")) not in FUNCTIONS:
        raise LeftError(f"we have no {func} for flox")
    if engine == "numbagg" and func.startswith("nan") and name not in QUANTILES:
        return None
    if func == "len" or engine not in ("flox", "numpy") or (name in QUANTILES and engine != "flox"):
        raise LeftError(f"we have no {func} for the engine {engine}")
    is_wide_quantile = name in QUANTILES and dtype == np.float64
    if name != "len" and not is_wide_quantile:
        _check_dtype(dtype, array)
    shares = {} if q is None else {"q": q}
    options = {"engine": engine, "func": func, "fill_value": fill_value, "dtype": dtype} | shares
    trial(offer, offer.original, np.zeros(1, int), np.ones(1, array.dtype), size=1, **options)
    groups = Groups(offer, array, group_idx, axis, size, name)
    filling: dict[str, Any] = {} if name in ("sum", "len") else {"fill_value": np.nan}
    shares = {key: np.asarray(value, float) for key, value in shares.items()}
    if array.dtype.kind != "f" and name == "sum":
        filling["dtype"] = dtype or array.dtype
    found = groups.reduce(getattr(ours, "count" if name == "len" else func), **shares, **filling)
    special = _special_groups(groups, found, name)
    samples = [*(values for values, _ in special), [1]]
    labels = np.repeat(range(len(samples)), list(map(len, samples)))
    row = np.concatenate(samples).astype(array.dtype)[(None,) * (array.ndim - 1)]
    tried = offer.ask(offer.original, labels, row, size=len(samples), **options)
    found = found.astype(tried.dtype, copy=False)
    for number, (_, places) in enumerate(special):
        np.copyto(found, tried[..., number].flat[0], where=places)
    # flox gives one quantile an axis of its own, unless some group is absent.
    return found[None] if tried.ndim > found.ndim else found


def take_variance(
    offer: Offer,
    group_idx: Any,
    array: Any,
    skipna: bool,
    engine: str,
    axis: Any,
    size: Any,
    fill_value: Any,
    dtype: Any,
) -> Any:
    """The squared deviations, the sums and the counts, for which flox copies the array twice."""
    if not skipna:
        raise LeftError("flox has its own rules for a variance that keeps NaNs")
    _check_dtype(dtype, array)
    groups = Groups(offer, array, group_idx, axis, size, "var")
    counts, sums = groups.reduce(ours.count).astype(array.dtype), groups.reduce(ours.nansum)
    squares = np.nan_to_num(groups.reduce(ours.nanvar), copy=False) * counts
    return aggregations.MultiArray((squares, sums, counts))


PATCH = Patch(
    "flox",
    ("0.10", "0.11"),
    [
        Seam(
            f"flox.aggregations:{name}",
            take,
            size_of,
            costs.GROUPED,
            itemgetter(1),
            is_private=True,
        )
        for name, take in (("generic_aggregate", take_aggregate), ("var_chunk", take_variance))
    ],
)
