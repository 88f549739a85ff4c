"""The fewest values for which a patch takes a call, unless it is given a `min_size`.

Each is the size at which we save the 10 ms that a kernel takes to load from disk, in the layout
that suits the original best. `python -m benchmarks.thresholds` measures them.
"""

from .mechanism import NEVER

_BY_EXPONENT = {
    27: "sum prod ptp nanmin nanmax mean average",
    25: "cumprod cumulative_prod",
    24: "count nansum nanprod nanargmin nanargmax",
    23: "var std nanmean nancumprod bincount",
    22: "nanvar nanstd quantile percentile cumsum nancumsum cumulative_sum",
    21: "median nanmedian nanquantile nanpercentile histogram",
    18: "histogram2d histogramdd",
}
THRESHOLDS = {
    name: 1 << exponent for exponent, names in _BY_EXPONENT.items() for name in names.split()
}
# NumPy reads these at about the speed of memory, or stops at the first value that decides them.
THRESHOLDS |= dict.fromkeys(("min", "max", "argmin", "argmax", "count_nonzero"), NEVER)
THRESHOLDS |= dict.fromkeys(("any", "all"), NEVER)

# xarray's other work, beside flox, numbagg and Bottleneck.
GROUPED = ROLLING = WEIGHTED = DECAYED = FILLED = 1 << 22
PAIRED, RANKED = 1 << 21, 1 << 20
# numbagg is slow across the rows of an array, and fast along them.
ACROSS_ROWS, ALONG_ROWS, DECAYED_ALONG_ROWS = 1 << 22, 1 << 26, 1 << 27
# With fewer values behind each result, a cheap reduction is mostly the writing of its results.
MIN_DEPTH = 8
