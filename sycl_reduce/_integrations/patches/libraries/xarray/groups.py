"""xarray's `groupby`, `groupby_bins` and `resample`, where it does not use flox."""

import copy
import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray

from ....deferred import ours
from ....xarray.conventions import listed_dims, with_enough
from ... import costs
from ...admission import Admitted, check_ddof
from ...mechanism import LeftError, Offer
from ...reductions import SPREADS
from .reductions import XarrayReduction, in_memory, name_of

GROUPED = "sum", "mean", "var", "std", "min", "max", "median", "count"


def _first_of(indices: Any) -> Any:
    return (
        slice(indices.start, indices.start + 1)
        if isinstance(indices, slice) and indices.start is not None
        else indices[:1]
    )


def labelled_by_xarray(
    offer: Offer,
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
        if axis == () or not values.ndim:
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

    return offer.ask(rows.map, of_group, **mapping)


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


class _Grouped:
    """One variable's reduction of each group. Making one raises if we may not do it."""

    def __init__(
        self, offer: Offer, variable: Any, dims: Any, func: Any, options: dict[str, Any]
    ) -> None:
        self.offer, self.variable, values = offer, variable, in_memory(variable)
        self.admitted = Admitted(offer, values, 0, devices=True)
        self.reduction = XarrayReduction(func, values, options)
        plain, skips = self.reduction.plain, self.reduction.skips
        is_plain_sum = plain in ("sum", "mean") and not skips and values.dtype.kind == "f"
        is_fast = self.admitted.is_host and (is_plain_sum or plain in ("min", "max"))
        offer.require_gain(not is_fast, "NumPy reads each group at the speed of memory")
        if values.dtype == bool and plain not in ("sum", "mean", "min", "max", "count"):
            raise LeftError("NumPy has a different way for bools")
        self.dims = [dim for dim in variable.dims if dims is ... or dim in dims]
        self.axes = variable.get_axis_num(self.dims)
        # It is the axis that xarray passes for one group.
        axis = None if dims is ... else self.axes if self.axes[1:] else self.axes[0]
        self.tried = self.reduction.trial(offer, values, axis=axis)

    def result(self, group_dim: Hashable, labels: np.ndarray, count: int) -> Any:
        """With the variable's axes. The groups lie along theirs, and the others have one place."""
        variable, reduction, values = self.variable, self.reduction, self.admitted.data
        sizes = {dim: variable.sizes[dim] for dim in self.dims}
        spread = xarray.Variable(group_dim, labels).set_dims(sizes).transpose(*self.dims).data
        if not reduction.skips and "ddof" in reduction.options:
            fewest = np.bincount(labels[labels >= 0]).min() * (spread.size // labels.size)
            check_ddof(reduction.options["ddof"], fewest)
        check_ddof(reduction.options.get("ddof", 0))
        self.admitted.require_moderate(spread.size, 1 + (reduction.plain in SPREADS))

        def grouped(name: str, **options: Any) -> Any:
            arguments = getattr(ours, name), values, spread, count
            return self.admitted.run(ours.reduce_groups, *arguments, axis=self.axes, **options)

        name, options = reduction.widened(self.tried, values)
        self.found = grouped(name, **options)
        if reduction.min_count is not None:
            self.found = with_enough(self.found, grouped("count"), reduction.min_count)
        first, *others = self.dims
        kept = [group_dim if dim == first else dim for dim in variable.dims if dim not in others]
        found = xarray.Variable(kept, self.found.astype(self.tried.dtype, copy=False))
        ones = {dim: 1 for dim in self.dims if dim != group_dim}
        return found.set_dims({**ones, **found.sizes}).transpose(*variable.dims).data

    def warn(self) -> None:
        if self.admitted.is_host:
            self.reduction.warn(self.offer, self.admitted.data, self.axes, self.found)


def take_groups(
    offer: Offer, self: Any, func: Any, dim: Any, keep_attrs: Any, shortcut: Any, **options: Any
) -> Any:
    whole, group_dim = self._obj, self._group_dim
    is_dataset = isinstance(whole, xarray.Dataset)
    dims = [group_dim] if dim is None else listed_dims(dim, whole.dims)
    if name_of(func) not in GROUPED or group_dim not in dims or not set(dims) <= set(whole.dims):
        raise LeftError("it is not a reduction of each group")
    if self._by_chunked:
        raise LeftError("the groups are not known yet")
    if is_dataset:
        options.pop("numeric_only", None)
    variables = dict(whole.data_vars.variables) if is_dataset else {None: whole.variable}
    offer.require_size(max((each.size for each in variables.values()), default=-1), costs.GROUPED)
    work = {}
    for key, variable in variables.items():
        if group_dim in variable.dims:
            # A Dataset names a variable's dimensions, unless they are all that it has.
            is_whole = set(variable.dims) <= set(dims) and variable.ndim > 1
            is_all = is_whole if is_dataset else dim is ...
            work[key] = _Grouped(offer, variable, ... if is_all else dims, func, options)
        elif set(dims) & set(variable.dims) or variable.dtype.kind not in "biuf":
            raise LeftError(f"the variable {key} lacks the groups' dimension")
    labels, count = occupied_labels(self)
    if not count:
        raise LeftError("no group has a member")
    results = {key: each.result(group_dim, labels, count) for key, each in work.items()}
    if keep_attrs is None:
        keep_attrs = xarray.get_options()["keep_attrs"] is not False
    mapping = {} if is_dataset else {"shortcut": shortcut}
    found = labelled_by_xarray(
        offer, self, dims, results, partial(func, **options), keep_attrs, **mapping
    )
    for each in work.values():
        each.warn()
    return found
