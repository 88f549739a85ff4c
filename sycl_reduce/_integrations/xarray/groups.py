"""xarray's `groupby`, `groupby_bins` and `resample`, both with flox and without it."""

import copy
import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray

from ..._functions import extremes, totals
from ..patches import thresholds
from ..patches.mechanism import LeftError, Offer
from .arrays import TWINS, Taken, is_across_rows, joint_labels, only, skips_nan, with_enough
from .reductions import SPREADS, name_of, result_type

GROUPED = "sum", "prod", "mean", "var", "std", "min", "max", "median", "quantile", "count"
ENDS = {"first": extremes.first, "last": extremes.last}


def take_flox(
    offer: Offer,
    array: Any,
    /,
    *codes: Any,
    func: Any,
    expected_groups: Any,
    axis: Any,
    **named: Any,
) -> Any:
    """flox has the keys' axes last, and puts one axis for each key in their place."""
    if np.any(named.pop("isbin", None)):
        raise LeftError("flox is to make the bins")
    for hint in ("method", "engine", "reindex", "sort"):
        named.pop(hint, None)
    options = only(named, "fill_value", "min_count", "finalize_kwargs")
    name, skips = str(func).removeprefix("nan"), str(func).startswith("nan")
    if name not in (*GROUPED, *ENDS) or not all(
        isinstance(each, pd.RangeIndex) for each in expected_groups
    ):
        raise LeftError(f"we have no {func} for such groups")
    is_fast = name not in ("median", "quantile") and not is_across_rows(array, axis)
    taken, counts = (
        Taken(offer, array, thresholds.ALONG_ROWS if is_fast else thresholds.GROUPED, floats=True),
        list(map(len, expected_groups)),
    )
    finishing = only(
        options.get("finalize_kwargs") or {},
        *{"quantile": ["q"]}.get(name, ["ddof"] * (name in SPREADS)),
    )
    fill, least = options.get("fill_value"), options.get("min_count")
    if fill is not None and (
        name == "count" or not (name in ENDS or (isinstance(fill, float) and np.isnan(fill)))
    ):
        raise LeftError("it has a fill_value")
    if any(each.start or each.step != 1 for each in expected_groups) or (
        (least or 0) > 1 and name != "sum"
    ):
        raise LeftError("flox has its own rules for such groups")
    labels, axes = joint_labels(codes, counts), tuple(range(array.ndim - len(axis), array.ndim))
    if tuple(sorted(number % array.ndim for number in axis)) != axes or labels.ndim > len(axes):
        raise LeftError("a key has a dimension that is kept")
    labels = np.broadcast_to(labels, array.shape[axes[0] :])
    run = partial(taken.run, "reduce_groups", axis=axes, num_groups=int(np.prod(counts)))
    op = partial(ENDS[name], skipna=skips) if name in ENDS else TWINS[name][skips]
    is_total = name in ("sum", "prod", "count")
    is_split = taken.is_lazy and any(len(array.chunks[number]) > 1 for number in axes)
    if is_split and name in ("median", "quantile") and (np.diff(labels.ravel()) < 0).any():
        raise LeftError("flox refuses a quantile of groups that span chunks")
    filling = {} if is_total and fill is None else {"fill_value": np.nan}
    result = run(op, labels, **finishing, **filling)
    if is_total and (least := int(fill is not None) if least is None else least):
        result = with_enough(result, run(totals.count, labels), least)
    return result.reshape(*result.shape[:-1], *counts), *(
        each.to_numpy() for each in expected_groups
    )


def _first_of(indices: Any) -> Any:
    return (
        slice(indices.start, indices.start + 1)
        if isinstance(indices, slice) and indices.start is not None
        else indices[:1]
    )


def labelled_by_xarray(
    grouped: Any,
    dims: Sequence[Hashable],
    results: Mapping[Hashable, Any],
    func: Callable[..., Any],
    keep_attrs: Any,
    **mapping: Any,
) -> Any:
    """xarray reduces one row of each group, which holds that group's result, and joins them.

    Each result has its variable's axes, with the groups along theirs and an extent of 1 for the
    other `dims`. `func` is for the variables that have none of those.
    """
    rows, numbers = copy.copy(grouped), itertools.count()
    rows.encoded = copy.copy(grouped.encoded)
    rows.encoded.group_indices = tuple(
        _first_of(each) for each in grouped.encoded.group_indices if each
    )

    def only_value(values: Any, axis: Any = None, **options: Any) -> Any:
        if axis == ():
            return func(values, axis=axis, **options)
        return values.reshape(()) if axis is None else values.squeeze(axis)

    def of_group(row: Any) -> Any:
        number, row = next(numbers), row.isel(dict.fromkeys(dims, slice(1)))

        def data_of(name: Hashable, variable: Any) -> Any:
            if name not in results:
                return variable.data
            place = variable.get_axis_num(grouped._group_dim)
            return results[name][(slice(None),) * place + (slice(number, number + 1),)]

        is_dataset = isinstance(row, xarray.Dataset)
        data = (
            {name: data_of(name, row[name]) for name in row.data_vars}
            if is_dataset
            else data_of(None, row)
        )
        return row.copy(deep=False, data=data).reduce(only_value, dim=dims, keep_attrs=keep_attrs)

    return rows.map(of_group, **mapping)


def occupied_labels(grouped: Any) -> tuple[np.ndarray, int]:
    """Each row's number among the groups that xarray goes through, and how many those are."""
    labels = np.full(grouped._obj.sizes[grouped._group_dim], -1)
    members = [each for each in grouped.encoded.group_indices if each]
    if sum(
        len(range(len(labels))[each]) if isinstance(each, slice) else len(each) for each in members
    ) > len(labels):
        raise LeftError("its groups overlap")
    for number, each in enumerate(members):
        labels[each] = number
    return labels, len(members)


def _grouped(
    offer: Offer,
    name: str,
    variable: Any,
    dims: list,
    grouped: Any,
    labels: np.ndarray,
    count: int,
    skipna: Any,
    options: dict,
) -> Any:
    taken = Taken(offer, variable.data, thresholds.GROUPED, floats=True)
    present = [dim for dim in variable.dims if dim in dims]
    spread = xarray.Variable(grouped._group_dim, labels).set_dims(
        {dim: variable.sizes[dim] for dim in present}
    )
    skips, axes = skips_nan(variable, skipna), variable.get_axis_num(present)
    run = partial(taken.run, "reduce_groups", axis=axes, num_groups=count)
    min_count, labels = options.pop("min_count", None), spread.transpose(*present).data
    result = run(TWINS[name][skips], labels, **options)
    if min_count is not None and skips:
        result = with_enough(result, run(totals.count, labels), min_count)
    is_scalar = len(present) == variable.ndim
    if is_scalar and min_count is not None:
        raise LeftError("xarray has its own dtype for one result with a min_count")
    if skips and (
        dtype := result_type(
            name, taken, is_scalar=is_scalar and (name == "median" or len(present) == 1)
        )
    ):
        result = result.astype(dtype)
    kept = [
        grouped._group_dim if dim == present[0] else dim
        for dim in variable.dims
        if dim not in present[1:]
    ]
    others = {dim: 1 for dim in present if dim != grouped._group_dim}
    found = xarray.Variable(kept, result)
    return found.set_dims({**others, **found.sizes}).transpose(*variable.dims).data


def take_groups(
    offer: Offer,
    grouped: Any,
    func: Any,
    dim: Any = None,
    *,
    keep_attrs: Any = None,
    skipna: Any = None,
    **named: Any,
) -> Any:
    name, whole, group_dim = name_of(func), grouped._obj, grouped._group_dim
    is_dataset, shortcut = isinstance(whole, xarray.Dataset), named.pop("shortcut", True)
    named.pop("numeric_only", None)
    options = only(named, *["ddof"] * (name in SPREADS), *["min_count"] * (name in ("sum", "prod")))
    dims = (
        [group_dim]
        if dim is None
        else list(whole.dims)
        if dim is ...
        else [dim]
        if isinstance(dim, str)
        else list(dim)
    )
    if name not in GROUPED or group_dim not in dims or not set(dims) <= set(whole.dims):
        raise LeftError("it is not a reduction of each group")
    if options.get("ddof") and not skips_nan(np.empty(0), skipna):
        raise LeftError("a small group may need the original's warning")
    variables = dict(whole.data_vars.variables) if is_dataset else {None: whole.variable}
    results, any_size = {}, offer._replace(min_size=0)
    offer.require_size(
        max((each.size for each in variables.values()), default=-1), thresholds.GROUPED
    )
    labels, count = occupied_labels(grouped)
    for key, variable in variables.items():
        if group_dim in variable.dims:
            results[key] = _grouped(
                any_size, name, variable, dims, grouped, labels, count, skipna, dict(options)
            )
        elif set(dims) & set(variable.dims) or variable.dtype.kind not in "biuf":
            raise LeftError(f"the variable {key} lacks the groups' dimension")
    keep_attrs = (
        xarray.core.options._get_keep_attrs(default=True) if keep_attrs is None else keep_attrs
    )
    plain = partial(func, **options, **{} if name == "count" else {"skipna": skipna})
    return labelled_by_xarray(
        grouped, dims, results, plain, keep_attrs, **{} if is_dataset else {"shortcut": shortcut}
    )
