"""pandas' `rolling`, `expanding` and `ewm`, for all the columns at once."""

from functools import partial
from typing import Any

import numpy as np
import pandas
from pandas.api.typing import Expanding, ExponentialMovingWindow, Rolling

from ....deferred import ours
from ... import costs
from ...admission import check_ddof
from ...mechanism import LeftError, Offer, Seam
from .tables import admitted_floats, has_gaps, require_finite, table_size

INTERPOLATIONS = "linear", "lower", "higher", "midpoint"
ORDERED = "median", "quantile", "rank"
OPEN_ENDED = "left", "neither"


def _table_of(offer: Offer, windows: Any) -> Any:
    if type(windows) not in (Rolling, Expanding, ExponentialMovingWindow):
        raise LeftError(f"its type is {type(windows).__name__}")
    if windows.method != "single" or getattr(windows, "axis", 0) != 0:
        raise LeftError("its windows do not go down each column")
    if pandas.get_option("compute.use_numba"):
        raise LeftError("pandas is set to use Numba")
    return offer.ask(windows._create_data, windows._selected_obj)


def _labelled(windows: Any, table: Any, found: np.ndarray) -> Any:
    if table.ndim == 1:
        return pandas.Series(found, table.index, name=table.name, copy=False)
    columns = table.columns.take(list(range(found.shape[1])))
    return windows._resolve_output(pandas.DataFrame(found, table.index, columns, copy=False), table)


def _traversal(offer: Offer, windows: Any, name: str, x: np.ndarray) -> tuple[Any, dict[str, Any]]:
    """Our function for that kind of window, with its options."""
    options: dict[str, Any] = {"closed": windows.closed or "right"}
    if type(windows) is Expanding:
        function, options, longest = ours.reduce_prefixes, {}, len(x)
    elif windows.step not in (None, 1):
        raise LeftError("it has a step")
    elif windows._win_freq_i8 is not None:
        times, span = windows._index_array, int(windows._win_freq_i8)
        if windows.center or span <= 0 or (times[1:] < times[:-1]).any():
            raise LeftError("its span of time is centred, or runs backwards")
        is_faster = name in ORDERED or costs.gains_on_times(x)
        offer.require_gain(is_faster, "pandas is as fast for a span of time")
        function, longest = ours.reduce_windows, len(x)
        options |= {"window": span, "on": times}
    elif isinstance(windows.window, int | np.integer) and windows.window > (
        windows.closed == "neither"
    ):
        function, longest = ours.reduce_windows, int(windows.window)
        options |= {"window": longest, "center": bool(windows.center)}
    else:
        raise LeftError(f"its window is {type(windows.window).__name__} {windows.window}")
    least = windows.min_periods
    if least is None and "center" not in options:
        raise LeftError("it has no min_periods")
    return function, options | {"min_count": longest if least is None else int(least)}


def _settle(means: np.ndarray, members: np.ndarray) -> None:
    """In pandas, a flat price is exactly its own mean, and programs compare the two.

    So a mean that is within two roundings of a member of its window becomes that value.
    """
    uses: Any = [["readwrite"], ["readonly"]]
    blocks = np.nditer((means, members), ["external_loop", "buffered"], uses, buffersize=1 << 13)
    with blocks, np.errstate(invalid="ignore"):
        for found, own in blocks:
            np.copyto(found, own, where=abs(found - own) <= abs(own) * 2.0**-51)


def take_moving(
    name: str, offer: Offer, self: Any, ddof: Any = 0, q: Any = 0.5, interpolation: Any = "linear"
) -> Any:
    check_ddof(ddof)
    if not (isinstance(q, int | float) and 0 <= q <= 1 and interpolation in INTERPOLATIONS):
        raise LeftError("pandas has its own rules for such a quantile")
    table = _table_of(offer, self)
    admitted = admitted_floats(offer, table, costs.MOVING_TABLES[name])
    function, place = _traversal(offer, self, name, x := admitted.data)
    # Such a window has the place before its own, unless it is centred or spans a time.
    back = int(place.get("closed") in OPEN_ENDED)
    # Finding a member of each window then takes a second pass.
    lacks_members = name == "mean" and (has_gaps(x) or (back and place.get("center", True)))
    is_slow = lacks_members or (name == "mean" and "center" not in place)
    offer.require_gain(not is_slow, "pandas is about as fast for a mean of varying counts")
    require_finite(admitted)
    moving = partial(admitted.run, function, **place)
    if name == "count":
        found = moving(ours.sum, ours.lazy(x) == x, dtype=np.float64)
    elif name == "quantile":
        found = moving(ours.nanquantile, x, q=q, method=interpolation)
    else:
        found = moving(getattr(ours, f"nan{name}"), x, **{"ddof": ddof} if ddof else {})
    if lacks_members:
        _settle(found, moving(ours.last, x, skipna=True))
    elif name == "mean" and len(x) > back:
        _settle(found[back:], x[: len(x) - back])
    return _labelled(self, table, found)


def take_moving_rank(offer: Offer, self: Any, method: Any, ascending: Any, pct: Any) -> Any:
    if method not in ("average", "min", "max") or {type(ascending), type(pct)} != {bool}:
        raise LeftError("pandas has its own rules for such a rank")
    table = _table_of(offer, self)
    admitted = admitted_floats(offer, table, costs.MOVING_TABLES["rank"])
    function, place = _traversal(offer, self, "rank", x := admitted.data)
    if place.get("center") or place.get("closed") in OPEN_ENDED:
        raise LeftError("pandas ranks the last value of a window, which here is not its own")
    require_finite(admitted)
    moving = partial(admitted.run, function, **place)
    found = moving(ours.rank, x if ascending else -ours.lazy(x), method=method)
    if pct:
        found /= moving(ours.sum, ours.lazy(x) == x, dtype=np.float64)
    return _labelled(self, table, found)


def _rate_of(windows: Any) -> dict[str, Any]:
    if windows.times is None:
        if not 0 < (alpha := 1 / (1 + windows._com)) < 1:
            raise LeftError("pandas has its own rules for an alpha of 1")
        return {"alpha": alpha}
    times = pandas.DatetimeIndex(windows.times)
    halflife = pandas.Timedelta(windows.halflife).as_unit(times.unit)._value
    if windows._com != 1 or halflife <= 0 or not times.is_monotonic_increasing:
        raise LeftError("it has two rates of decay, or its times run backwards")
    # pandas rounds the times before it subtracts them.
    return {"halflife": float(halflife), "on": times.asi8.astype(np.float64)}


def take_decayed(offer: Offer, self: Any) -> Any:
    table = _table_of(offer, self)
    if self.ignore_na or type(self.adjust) is not bool:
        raise LeftError("it has ignore_na=True, or an adjust that is no bool")
    admitted, rate = admitted_floats(offer, table, costs.DECAYED_TABLES), _rate_of(self)
    if not self.adjust and rate.get("alpha") == 0.5 and has_gaps(admitted.data):
        raise LeftError("pandas has its own rules for gaps in a recursion with an alpha of 0.5")
    if self.times is None:
        offer.require_gain(self.adjust, "pandas is as fast for a recursion")
    else:
        is_wide = costs.gains_on_times(admitted.data)
        offer.require_gain(is_wide, "pandas is as fast for few columns that decay by time")
    require_finite(admitted)
    options = {"adjust": self.adjust, "min_count": self.min_periods, **rate}
    found = admitted.run(ours.reduce_decayed, ours.nanmean, admitted.data, **options)
    return _labelled(self, table, found)


def _seam(path: str, take: Any, threshold: int) -> Seam:
    return Seam(path, take, table_size, threshold, lambda values: values[0].obj, is_private=True)


MOVING = "pandas.core.window.rolling:RollingAndExpandingMixin"
DECAYED = "pandas.core.window.ewm:ExponentialMovingWindow"
SEAMS = [
    *(
        _seam(
            f"{MOVING}.{name}",
            take_moving_rank if name == "rank" else partial(take_moving, name),
            size,
        )
        for name, size in costs.MOVING_TABLES.items()
    ),
    _seam(f"{DECAYED}.mean", take_decayed, costs.DECAYED_TABLES),
]
