"""The descriptive statistics of `scipy.stats`."""

import math
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np

from ....deferred import ours
from ... import costs
from ...admission import Admitted, axes_of, check_ddof, host_size, largest_safe, starred_data
from ...mechanism import LeftError, Offer, Seam
from ...reductions import reduced
from ...trials import conformed, tiny_like, trial

FEWEST_VALUES = 4  # With fewer, SciPy warns or leaves out its corrections for bias.
NEARLY_CONSTANT = 20  # in rounding errors of the mean. SciPy warns of such slices.


class Sample:
    """An array with SciPy's `axis` and `nan_policy`. Making one raises if we may not reduce it."""

    def __init__(self, offer: Offer, name: str, x: Any, axis: Any, nan_policy: Any) -> None:
        self.admitted = Admitted(offer, x, costs.STATISTICS[name])
        if x.dtype == bool or nan_policy not in ("propagate", "omit", "raise"):
            raise LeftError("SciPy has its own rules for bools, and for such a nan_policy")
        self.offer, self.x, self.axes = offer, x, axes_of(axis, x.ndim)
        self.depth = math.prod(x.shape[axis] for axis in self.axes)
        self.named, self.skips = {"axis": axis, "nan_policy": nan_policy}, nan_policy == "omit"
        if nan_policy == "raise" and self.has_nans:
            raise LeftError("SciPy refuses its NaNs")

    @cached_property
    def counts(self) -> Any:
        """Of the values that are not NaN."""
        return self.admitted.run(ours.count, self.x, axis=self.axes, keepdims=True)

    @property
    def has_nans(self) -> bool:
        return self.x.dtype.kind == "f" and bool((self.counts < self.depth).any())

    def trial(self, **options: Any) -> Any:
        """SciPy's types differ with NaNs, so the tiny sample has one if the real one does."""
        shape = [min(n, 5 if axis in self.axes else 2) for axis, n in enumerate(self.x.shape)]
        tiny = np.empty_like(tiny_like(self.x), shape=shape)
        tiny[...] = np.arange(tiny.size).reshape(shape) % 97
        if self.has_nans:
            tiny[(0,) * tiny.ndim] = np.nan
        return trial(self.offer, self.offer.original, tiny, **self.named, **options)

    def require_values(self, fewest: int) -> None:
        if (self.counts.min() if self.skips and self.has_nans else self.depth) < fewest:
            raise LeftError(f"a slice has fewer than {fewest} values")

    def run(self, op: Any, keepdims: Any = False, **options: Any) -> Any:
        place = {"axis": self.axes, "keepdims": bool(keepdims), "skipna": self.skips}
        return self.admitted.run(op, self.x, **place, **options)

    def described(self, power: int, keepdims: Any = False) -> Any:
        """It leaves the call unless SciPy's moments up to that power are free of trouble."""
        self.require_values(FEWEST_VALUES)
        found = self.run(ours.describe, keepdims)
        dtype = self.x.dtype if self.x.dtype.kind == "f" else np.dtype("f4")
        limits, largest = np.finfo(dtype), largest_safe(dtype, self.depth, power)
        if self.x.dtype.kind == "f" and not self.skips and self.has_nans:
            self.admitted.require_moderate(self.depth, power)
        elif not (np.all(found.min >= -largest) and np.all(found.max <= largest)):
            raise LeftError("an infinity or a huge value may need the original's warning")
        least = np.maximum(
            NEARLY_CONSTANT * limits.eps * abs(found.mean), limits.tiny ** (1 / power)
        )
        if np.any(found.std <= least):
            raise LeftError("SciPy has its own rules for a slice that is nearly constant")
        return found


def take_shape(
    name: str, offer: Offer, a: Any, axis: Any, nan_policy: Any, keepdims: Any, **options: Any
) -> Any:
    sample = Sample(offer, name, a, axis, nan_policy)
    sample.described(4)
    tried = sample.trial(keepdims=keepdims, **options)
    flags = {key: bool(value) for key, value in options.items()}
    return conformed(tried, sample.run(getattr(ours, name), keepdims, **flags))


def take_moment(offer: Offer, a: Any, order: Any, axis: Any, nan_policy: Any, keepdims: Any) -> Any:
    if type(order) is not int or order not in (2, 3, 4):
        raise LeftError("its order is not 2, 3 or 4")
    sample = Sample(offer, "moment", a, axis, nan_policy)
    found = sample.described(order, keepdims).std ** order
    if order == 3:
        found *= sample.run(ours.skew, keepdims)
    elif order == 4:
        found *= sample.run(ours.kurtosis, keepdims, fisher=False)
    return conformed(sample.trial(order=order, keepdims=keepdims), found)


def take_describe(offer: Offer, a: Any, axis: Any, ddof: Any, bias: Any, nan_policy: Any) -> Any:
    sample = Sample(offer, "describe", a, axis, nan_policy)
    if a.dtype.kind != "f" and a.itemsize < 4:
        raise LeftError("SciPy counts the values in their own narrow dtype")
    if sample.skips and sample.has_nans:
        raise LeftError("SciPy masks its NaNs, and hands it to NumPy's masked arrays")
    check_ddof(ddof, FEWEST_VALUES - 1)
    found = sample.described(4)
    tried = sample.trial(ddof=ddof, bias=bias)
    return type(tried)(
        type(tried.nobs)(sample.depth),
        tuple(map(conformed, tried.minmax, (found.min, found.max))),
        conformed(tried.mean, found.mean),
        conformed(tried.variance, found.var * (sample.depth / (sample.depth - int(ddof)))),
        conformed(tried.skewness, sample.run(ours.skew, bias=bool(bias))),
        conformed(tried.kurtosis, sample.run(ours.kurtosis, bias=bool(bias))),
    )


def take_zscore(offer: Offer, a: Any, axis: Any, ddof: Any, nan_policy: Any) -> Any:
    sample = Sample(offer, "zscore", a, axis, nan_policy)
    check_ddof(ddof, FEWEST_VALUES - 1)
    found = sample.described(2, keepdims=True)
    scores = np.empty_like(sample.trial(ddof=ddof), shape=a.shape)
    np.subtract(a, found.mean, out=scores)
    scores /= (found.std * np.sqrt(found.count / (found.count - ddof))).astype(scores.dtype)
    return scores


def take_rankdata(offer: Offer, a: Any, method: Any, axis: Any, nan_policy: Any) -> Any:
    sample = Sample(offer, "rankdata", a, axis, nan_policy)
    tried = sample.trial(method=method)
    offer.require_gain(a.itemsize > 2, "NumPy has a radix sort for narrow integers")
    costs.check_gain_of_ranks(offer, a, sample.axes)
    ranks = sample.admitted.run(ours.rank, a, axis=axis, method=method)
    if sample.has_nans and not sample.skips:
        is_spoilt = sample.counts < sample.depth
        np.copyto(ranks, np.nan, where=is_spoilt.ravel() if axis is None else is_spoilt)
    return conformed(tried, ranks)


def take_mode(offer: Offer, a: Any, axis: Any, nan_policy: Any, keepdims: Any) -> Any:
    sample = Sample(offer, "mode", a, axis, nan_policy)
    if sample.has_nans:
        raise LeftError("SciPy has its own rules for the mode of NaNs")
    offer.require_gain(sample.depth <= costs.VOTERS, f"a slice has over {costs.VOTERS} values")
    costs.check_gain_of_ranks(offer, a, sample.axes)
    tried = sample.trial(keepdims=keepdims)
    return type(tried)(*map(conformed, tried, sample.run(ours.mode, keepdims)))


def _quantiles(sample: Sample, name: str, **options: Any) -> Any:
    sample.require_values(2)
    name = f"nan{name}" if sample.skips and sample.has_nans else name
    return reduced(sample.admitted, name, axis=sample.axes, **options)


def _divisor(scale: Any, normal: float) -> float:
    if isinstance(scale, str) and scale.lower() == "normal":
        return normal
    if not (isinstance(scale, int | float) and 0.1 < scale < 1e6):
        raise LeftError("its scale is unusual")
    return scale


def take_deviation(
    offer: Offer, x: Any, axis: Any, scale: Any, nan_policy: Any, keepdims: Any = False
) -> Any:
    sample = Sample(offer, "median_abs_deviation", x, axis, nan_policy)
    divisor, medians = (
        _divisor(scale, 0.6744897501960817),
        _quantiles(sample, "median", keepdims=True),
    )
    op = ours.nanmedian if sample.skips else ours.median
    distances = abs(ours.lazy(x) - medians)
    found = sample.admitted.run(op, distances, axis=sample.axes, keepdims=bool(keepdims))
    return conformed(sample.trial(**{"keepdims": keepdims} if keepdims else {}), found / divisor)


def take_iqr(
    offer: Offer, x: Any, axis: Any, rng: Any, scale: Any, nan_policy: Any, keepdims: Any
) -> Any:
    sample = Sample(offer, "iqr", x, axis, nan_policy)
    divisor = _divisor(scale, 2 * 0.6744897501960817)
    sample.require_values(2)
    tried = sample.trial(rng=rng, keepdims=keepdims)
    shares = np.sort(np.array(rng, float)) / 100
    low, high = _quantiles(sample, "quantile", q=shares, keepdims=bool(keepdims))
    return conformed(tried, (high - low) / divisor)


def take_binned(offer: Offer, sample: Any, values: Any, statistic: Any, **options: Any) -> Any:
    """SciPy finds the bins, since it must return them. For the sums, that is most of the work."""
    names = {"median": np.median, "min": np.min, "max": np.max}
    name = next((n for n, f in names.items() if statistic is f or statistic == n), None)
    if name is None or options.get("expand_binnumbers"):
        raise LeftError("most of its time goes to finding the bins")
    admitted = Admitted(offer, values, costs.STATISTICS["binned_statistic_dd"], floats=True)
    costs.require_rough(offer, values, (values.ndim - 1,))
    admitted.require_moderate(nans=False)
    counted = offer.ask(offer.original, sample, values, "count", **options)
    if values.ndim > 2 or counted.binnumber.shape != values.shape[-1:]:
        raise LeftError("SciPy refuses such shapes")
    shape = [len(edges) + 1 for edges in counted.bin_edges]  # with a bin beyond each end
    arguments = getattr(ours, name), values, counted.binnumber, math.prod(shape)
    found = admitted.run(ours.reduce_groups, *arguments, axis=-1, fill_value=np.nan)
    counted.statistic[...] = found.reshape(*values.shape[:-1], *shape)[
        ..., *[slice(1, -1)] * len(shape)
    ]
    return counted


def _sample_of(values: tuple) -> Any:
    """Which of its functions SciPy wraps differs between its versions."""
    is_starred = type(values[-1]) is dict and type(values[-2]) is tuple
    return starred_data(values) if is_starred else values[0]


def _seam(name: str, take: Any, data_of: Any = itemgetter(0)) -> Seam:
    threshold, is_wrapper = costs.STATISTICS[name], data_of is _sample_of
    return Seam(f"scipy.stats:{name}", take, host_size, threshold, data_of, is_wrapper=is_wrapper)


SEAMS = [
    _seam("skew", partial(take_shape, "skew"), _sample_of),
    _seam("kurtosis", partial(take_shape, "kurtosis"), _sample_of),
    _seam("moment", take_moment, _sample_of),
    _seam("mode", take_mode, _sample_of),
    _seam("median_abs_deviation", take_deviation, _sample_of),
    _seam("iqr", take_iqr, _sample_of),
    _seam("describe", take_describe),
    _seam("zscore", take_zscore),
    _seam("rankdata", take_rankdata),
    _seam("binned_statistic_dd", take_binned, itemgetter(1)),
]
