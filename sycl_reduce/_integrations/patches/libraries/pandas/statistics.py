"""pandas' ranks, quantiles, and matrices of correlations and covariances."""

from functools import partial
from typing import Any

import numpy as np
import pandas

from ....deferred import ours
from ... import costs
from ...admission import Admitted, axes_of, check_ddof, host_size, only
from ...mechanism import LeftError, Offer, Seam
from ...reductions import reduced
from ...trials import conformed, tiny_like, trial
from .tables import admitted_floats, has_gaps, numeric_dtypes, require_finite, table_size

TIES = {name: name for name in ("average", "min", "max", "dense")} | {"first": "ordinal"}


def _ordered(values: np.ndarray, ascending: Any) -> Any:
    if ascending:
        return values
    return -ours.lazy(values) if values.dtype.kind == "f" else ~values


def take_rank(
    offer: Offer, values: Any, axis: Any, method: Any, ascending: Any, pct: Any, na_option: Any
) -> Any:
    admitted = Admitted(offer, values, costs.RANKED)
    if values.dtype == bool or na_option != "keep" or method not in TIES or values.ndim > 2:
        raise LeftError("it ranks bools or NaNs, or has an unknown method")
    axis = axis if values.ndim == 2 else 0
    is_lean = values.shape[axis] < values.size
    offer.require_gain(is_lean, "the ranks of one column would take more memory")
    costs.check_gain_of_ranks(offer, values, axes_of(axis, values.ndim))
    ranks = admitted.run(ours.rank, _ordered(values, ascending), axis=axis, method=TIES[method])
    if pct:
        highest = ours.nanmax if method == "dense" else ours.count
        with np.errstate(invalid="ignore"):
            ranks /= admitted.run(highest, ranks, axis=axis, keepdims=True)
    return ranks


def _grouped_size(groups: Any) -> int:
    return table_size(groups.obj)


def take_ranks_in_groups(
    offer: Offer, self: Any, method: Any, ascending: Any, na_option: Any, pct: Any
) -> Any:
    is_plain = na_option == "keep" and {type(ascending), type(pct)} == {bool}
    if not (is_plain and method in [*TIES]) or getattr(self, "axis", 0) != 0:
        raise LeftError("it ranks NaNs or along the rows, or has an unknown method")
    table = offer.ask(getattr, self, "_obj_with_exclusions")
    offer.require_size(table_size(table), costs.RANKED)
    if len(dtypes := numeric_dtypes(table)) > 1 and any(d.char in "lLqQ" for d in dtypes):
        raise LeftError("no one type holds all its columns")
    dtype = np.result_type(np.uint8, *dtypes)
    if dtype.char in "lLqQ" and self._grouper.has_dropped_na:
        dtype = np.dtype(np.float64)  # pandas then rounds the integers, and so ties some.
    admitted = Admitted(offer, table.to_numpy(dtype), 0)
    # The labels have another name from pandas 3 on.
    labels = self._grouper.ids if hasattr(self._grouper, "ids") else self._grouper.group_info[0]
    if self.ngroups < costs.RANKED_GROUPS:
        costs.require_rough(offer, admitted.data, (0,))
    values = _ordered(admitted.data, ascending)
    ranks = admitted.run(ours.rank, values, 0, groups=labels, method=TIES[method])
    if pct:
        highest = ours.nanmax if method == "dense" else ours.count
        count = max(1, self.ngroups)
        ranks /= admitted.run(ours.reduce_groups, highest, ranks, labels, count, fill_value=1)[
            labels
        ]
    if table.ndim == 1:
        return pandas.Series(ranks, table.index, name=table.name, copy=False)
    return pandas.DataFrame(ranks, table.index, table.columns, copy=False)


def take_quantile(offer: Offer, values: Any, qs: Any, interpolation: Any) -> Any:
    """pandas goes through the columns in Python if there are NaNs."""
    admitted = Admitted(offer, values, costs.THRESHOLDS["nanquantile"], qs)
    if values.dtype.kind != "f" or admitted.run(ours.count, values) == values.size:
        return None  # pandas hands it to `np.quantile`.
    tiny = tiny_like(values)
    tiny[(0,) * tiny.ndim] = np.nan
    tried = trial(offer, offer.original, tiny, qs, interpolation)
    found = reduced(admitted, "nanquantile", q=qs, axis=-1, method=interpolation)
    return conformed(tried, found.T)


def take_median(offer: Offer, values: Any, axis: Any, skipna: Any) -> Any:
    admitted = Admitted(offer, values, costs.TABLE_MEDIANS, floats=True)
    if not skipna:
        raise LeftError("it keeps NaNs")
    tried = trial(offer, offer.original, tiny_like(values), axis=axis)
    return conformed(tried, reduced(admitted, "nanmedian", axis=axis))


def _shared_rows(a: Any, b: Any, **options: Any) -> Any:
    return ours.count_nonzero((ours.lazy(a) == a) & (ours.lazy(b) == b), **options)


def take_pairs(
    name: str,
    offer: Offer,
    self: Any,
    min_periods: Any,
    numeric_only: Any,
    method: Any = "pearson",
    ddof: Any = 1,
) -> Any:
    if type(method) is not str or method not in ("pearson", "spearman") or ddof != 1:
        raise LeftError("its method is neither Pearson's nor Spearman's, or its ddof is not 1")
    least = 1 if min_periods is None and method == "pearson" else min_periods
    if not (isinstance(least, int | np.integer) and least > 0):
        raise LeftError("its min_periods is no positive integer")
    table = self._get_numeric_data() if numeric_only else self
    admitted = admitted_floats(offer, table, costs.of_matrix(len(table.columns)))
    x = admitted.data
    offer.require_gain(x.shape[1] >= costs.MATRIX_COLUMNS, "pandas is as fast for so few columns")
    skips = has_gaps(x)
    if name == "cov" and not skips:
        raise LeftError("without gaps, it is one product of matrices")
    if method == "spearman" and skips:
        raise LeftError("with gaps, pandas ranks each pair of columns anew")
    require_finite(admitted)
    if method == "spearman":
        x = admitted.run(ours.rank, x, axis=0)
    op = ours.correlation_matrix if name == "corr" else ours.covariance_matrix
    matrix = admitted.run(op, x, ddof=1, skipna=skips, min_count=least)
    found = pandas.DataFrame(matrix, table.columns.copy(), table.columns, copy=False)
    return found.__finalize__(self, method=name)


def take_pair(name: str, offer: Offer, a: Any, b: Any, min_periods: Any, **options: Any) -> Any:
    """Of two `Series`, which pandas has aligned and turned into floats."""
    admitted = Admitted(offer, a, costs.PAIRED, b, floats=True)
    if options.pop("method", "pearson") != "pearson":
        raise LeftError("its method is not Pearson's")
    if not (a.shape == b.shape == (a.size,) and b.dtype == float):
        raise LeftError("it is not of two columns of floats")
    check_ddof(ddof := only(options, "ddof").get("ddof", 1))
    for values in (a, b):
        admitted.require_moderate(a.size, 4, values=values)
    op = ours.correlation if name == "corr" else partial(ours.covariance, ddof=ddof)
    found = admitted.run(op, a, b, skipna=True)
    if np.isnan(found) or (min_periods and admitted.run(_shared_rows, a, b) < min_periods):
        raise LeftError("it has too few pairs, or a constant, of which NumPy may warn")
    return np.float64(found)


_private = partial(Seam, is_private=True)
SEAMS = [
    _private("pandas.core.algorithms:rank", take_rank, host_size, costs.RANKED),
    _private(
        "pandas.core.groupby.groupby:GroupBy.rank",
        take_ranks_in_groups,
        _grouped_size,
        costs.RANKED,
    ),
    _private(
        "pandas.core.array_algos.quantile:quantile_compat",
        take_quantile,
        host_size,
        costs.THRESHOLDS["nanquantile"],
    ),
    *(
        _private(f"pandas:DataFrame.{name}", partial(take_pairs, name), table_size, costs.SMALLEST)
        for name in ("corr", "cov")
    ),
    *(
        _private(f"pandas.core.nanops:nan{name}", partial(take_pair, name), host_size, costs.PAIRED)
        for name in ("corr", "cov")
    ),
    _private(
        "pandas.core.nanops:nanmedian",
        take_median,
        host_size,
        costs.TABLE_MEDIANS,
        is_wrapper=True,
    ),
]
