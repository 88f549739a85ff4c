"""numbagg's functions, which xarray, flox and Dask call. Taking one also spares its compilation."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ...deferred import ours
from .. import costs
from ..admission import Admitted, axes_of, check_ddof, size_of
from ..mechanism import LeftError, Offer, Patch, Seam, minor_version
from ..reductions import POWERS, SPREADS, reduced
from ..trials import conformed, tiny_like

REDUCTIONS = "sum", "mean", "var", "std", "min", "max", "argmin", "argmax"
MOVING = "sum", "mean", "var", "std"
GROUPED = "sum", "mean", "var", "std", "min", "max", "count", "first", "last"


def _name_of(function: Any, prefix: str, names: tuple[str, ...]) -> str:
    if not function.__module__.startswith("numbagg.") or (
        (name := function.__name__.removeprefix(prefix)) not in names
    ):
        raise LeftError(f"we have no {function.__name__}")
    return str(name)


def _admitted(offer: Offer, arrays: tuple, *, floats: bool = True) -> Admitted:
    if len(arrays) != 1:
        raise LeftError("it does not have one array")
    return Admitted(offer, arrays[0], costs.BESIDE_NUMBAGG, floats=floats, devices=True)


def _one_axis(x: Any, axis: Any) -> int:
    if len(axes := axes_of(axis, x.ndim)) != 1 or axis is None:
        raise LeftError("it does not go along one axis")
    return axes[0]


def take_reduction(
    offer: Offer, self: Any, axis: Any, arrays: tuple = (), arr: Any = None, ddof: Any = 1
) -> Any:
    name, arrays = _name_of(self, "nan", REDUCTIONS), arrays or (arr,)
    admitted = _admitted(offer, arrays)
    axes = axes_of(axis, admitted.data.ndim)
    if not admitted.is_host or (name.startswith("arg") and axis is not None and axes[1:]):
        raise LeftError("numbagg has its own rules for it")
    found = reduced(admitted, f"nan{name}", axis=axes, **{"ddof": ddof} if name in SPREADS else {})
    return conformed(np.add.reduce(tiny_like(admitted.data), axes, found.dtype), found)


def take_quantile(offer: Offer, self: Any, a: Any, quantiles: Any, axis: Any) -> Any:
    _name_of(self, "nan", ("quantile",))
    admitted, q = (
        Admitted(offer, a, costs.BESIDE_NUMBAGG, floats=True),
        np.asarray(quantiles),
    )
    if q.dtype != np.float64 or q.ndim > 1 or not (q.size and ((q >= 0) & (q <= 1)).all()):
        raise LeftError("numbagg has its own rules for such quantiles")
    axes = axes_of(axis, a.ndim)
    return reduced(admitted, "nanquantile", q=q, axis=axes)


def check_moving(name: str, admitted: Admitted) -> None:
    """Before 0.10, its mean warns of an empty window, but only on some processors."""
    is_host_mean = name == "mean" and admitted.is_host
    if is_host_mean and minor_version(import_module("numbagg").__version__) < (0, 10):
        raise LeftError("this version of numbagg may warn in a moving mean")


def take_moving(offer: Offer, self: Any, arr: tuple, window: Any, min_count: Any, axis: Any) -> Any:
    name, admitted = _name_of(self, "move_", MOVING), _admitted(offer, arr)
    x, axis, least = arr[0], _one_axis(arr[0], axis), window if min_count is None else min_count
    is_whole = all(isinstance(number, int | np.integer) for number in (window, least))
    if not (is_whole and 0 < least <= window <= x.shape[axis]):
        raise LeftError("numbagg has its own rules for such a window")
    check_moving(name, admitted)
    is_faster = costs.gains_on_moving_sums(admitted.data, axis)
    offer.require_gain(is_faster, "the original is as fast along the rows")
    admitted.require_moderate(window, 2)
    options = {"axis": axis, "min_count": least} | ({"ddof": 1} if name in SPREADS else {})
    return admitted.run(ours.reduce_windows, getattr(ours, f"nan{name}"), x, window, **options)


def take_decay(offer: Offer, self: Any, arr: tuple, alpha: Any, axis: Any) -> Any:
    name, admitted = _name_of(self, "move_exp_nan", MOVING), _admitted(offer, arr)
    if admitted.is_host:
        raise LeftError("numbagg is faster on the host")
    if not (isinstance(alpha, float) and 0 < alpha < 1):
        raise LeftError("numbagg has its own rules for such an alpha")
    options = {"axis": _one_axis(arr[0], axis)} | ({"ddof": 1} if name in SPREADS else {})
    return admitted.run(ours.reduce_decayed, getattr(ours, f"nan{name}"), arr[0], alpha, **options)


def take_groups(
    offer: Offer, self: Any, values: Any, labels: Any, ddof: Any, num_labels: Any, axis: Any
) -> Any:
    name = _name_of(self, "group_nan", GROUPED)
    admitted = _admitted(offer, (values,), floats=False)
    # The types of its other results for integers differ between its versions.
    if values.dtype.kind != "f" and not (values.dtype == np.int64 and name in ("sum", "count")):
        raise LeftError(f"the dtype is {values.dtype}")
    if not admitted.is_host or type(labels) is not np.ndarray or labels.dtype.kind != "i":
        raise LeftError("the labels are no plain integers")
    is_last = _one_axis(values, axis) == values.ndim - 1 and labels.shape == values.shape[-1:]
    if not (is_last and isinstance(num_labels, int | np.integer) and labels.max() < num_labels):
        raise LeftError("numbagg has its own rules for such groups")
    check_ddof(ddof)
    if name in POWERS:
        admitted.require_moderate(labels.size, POWERS[name])
    is_end = name in ("first", "last")
    op = getattr(ours, name if is_end or name == "count" else f"nan{name}")
    options: dict[str, Any] = (
        {"skipna": True} if is_end else {"ddof": ddof} if name in SPREADS else {}
    )
    if name not in ("sum", "count"):
        options["fill_value"] = np.nan
    labels = np.maximum(labels, -1)
    return admitted.run(ours.reduce_groups, op, values, labels, num_labels, axis=-1, **options)


def _data_at(place: int, values: tuple) -> Any:
    """The arrays of a `*args` come last among the values, or before the `**kwargs`."""
    data = values[place]
    return data[0] if type(data) is tuple and data else data


PATCH = Patch(
    "numbagg",
    ("0.9", "0.10"),
    [
        Seam(
            f"numbagg.decorators:{kind}.__call__",
            take,
            size_of,
            costs.BESIDE_NUMBAGG,
            partial(_data_at, place),
            is_private=True,
            compiles=True,
        )
        for kind, take, place in (
            ("ndaggregate", take_reduction, -1),
            ("ndreduce", take_reduction, 1),
            ("ndquantile", take_quantile, 1),
            ("ndmove", take_moving, -2),
            ("ndmoveexp", take_decay, -2),
            ("groupndreduce", take_groups, 1),
        )
    ],
)
