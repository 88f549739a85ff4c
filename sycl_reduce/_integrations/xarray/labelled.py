"""From named dimensions to axes. xarray then labels the result, as it would one of its own."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
import xarray
from xarray import DataArray

from .arrays import compute, is_lazy, joint_labels
from .conventions import data_along, listed_dims
from .keys import Key

Dims = Hashable | Iterable[Hashable] | None
OPERANDS = "y", "weights", "where"


@dataclass(frozen=True)
class Run:
    """It applies an operation over the axes, groups or windows that a method was asked for."""

    kind: str
    arguments: tuple
    options: dict[str, Any]
    lazily: bool

    def __call__(self, op: Callable[..., Any], x: Any, **options: Any) -> Any:
        options = self.options | options
        return compute(self.kind, op, x, *self.arguments, lazily=self.lazily, **options)


# It takes a Run, the data and the method's options, and returns the result's data.
Statistic = Callable[[Run, Any, dict[str, Any]], Any]


class StatisticCall(NamedTuple):
    statistic: Statistic
    options: dict[str, Any]
    keys: list[Key]
    window: dict[str, Any]  # the arguments of reduce_windows, if there is one
    is_scan: bool

    @property
    def is_plain(self) -> bool:
        return not (self.keys or self.window or self.is_scan)

    def dims(self, dim: Dims, present: Iterable[Hashable]) -> list[Hashable]:
        present = list(present)
        if dim is None and self.keys:
            dim = [name for key in self.keys for name in key.codes.dims]
        wanted = listed_dims(dim, present)
        if missing := [name for name in wanted if name not in present]:
            raise ValueError(f"dimensions {missing} are not among {present}")
        return [name for name in present if name in wanted]

    def operands(self) -> dict[str, DataArray]:
        given = {name: self.options[name] for name in OPERANDS if name in self.options}
        for name, operand in given.items():
            if not isinstance(operand, DataArray) and np.ndim(operand):
                raise TypeError(f"{name} must be a DataArray, so that its dimensions have names")
        return {name: each for name, each in given.items() if isinstance(each, DataArray)}


def _hollow(shape: Iterable[int]) -> np.ndarray:
    """It takes no memory, and stands in for the data while xarray works out the labels."""
    return np.broadcast_to(False, tuple(shape))


def _labels_of(arrays: Mapping[str, DataArray], sizes: dict[Hashable, int]) -> DataArray:
    """The labels of x, with those of y and of the dimensions that x lacks."""
    x = arrays["x"]
    labels = x.copy(deep=False, data=_hollow(x.shape))
    labels = labels.expand_dims({n: size for n, size in sizes.items() if n not in x.dims})
    for name, other in arrays.items():
        lent = other.coords if name == "y" else other.xindexes
        unwanted = [n for n in other.coords if n in labels.coords or n not in lent]
        labels = labels.assign_coords(other.coords.to_dataset().drop_vars(unwanted).coords)
    return labels.transpose(*sizes)


def _without(labels: DataArray, dims: list[Hashable]) -> DataArray:
    kept = [size for name, size in labels.sizes.items() if name not in dims]
    return labels.reduce(lambda *_, **__: _hollow(kept), dims, keep_attrs=False)


def _filled(labels: DataArray, result: Any, options: dict[str, Any]) -> DataArray:
    if "q" in options:
        labels = labels.expand_dims(quantile=options["q"])
    filled = labels.copy(deep=False, data=result)
    filled.attrs, filled.encoding = {}, {}
    return filled


def _by_groups(
    labels: DataArray, chosen: list[Hashable], request: StatisticCall, apply: Callable[..., Any]
) -> DataArray:
    keys = request.keys
    key_dims = tuple(dict.fromkeys(name for key in keys for name in key.codes.dims))
    if not set(key_dims) <= set(chosen) or request.window or request.is_scan:
        raise ValueError(f"by= reduces its key's dimensions, {key_dims}, and takes no window")
    axes, counts = labels.get_axis_num(chosen), [key.size for key in keys]
    rows = joint_labels([data_along(key.codes.variable, chosen) for key in keys], counts)
    is_occupied = np.bincount(rows.ravel() + 1, minlength=prod(counts) + 1)[1:] > 0
    rows = np.broadcast_to(rows, [labels.sizes[name] for name in chosen])
    fill = {} if is_occupied.all() else {"fill_value": 0}
    result = apply("reduce_groups", (rows, prod(counts)), {"axis": axes} | fill)

    sizes = {key.name: key.size for key in keys}
    labels = _without(labels, chosen).drop_vars(sizes, errors="ignore")
    labels = labels.expand_dims(sizes, list(range(axes[0], axes[0] + len(keys))))
    for key in keys:
        labels = labels.assign_coords(key.coords)
    quantiles = result.shape[: "q" in request.options]
    filled = _filled(labels, result.reshape(quantiles + labels.shape), request.options)
    # As in xarray, a group with no member is NaN, whatever the statistic.
    return (
        filled.where(DataArray(is_occupied.reshape(counts), dims=list(sizes))) if fill else filled
    )


def reduced(x: DataArray, dim: Dims, request: StatisticCall) -> DataArray:
    """The result has no attributes."""
    arrays = {"x": x} | request.operands()
    aligned = xarray.align(
        *arrays.values(), *(key.codes for key in request.keys), join="inner", copy=False
    )
    keys = zip(request.keys, aligned[len(arrays) :], strict=True)
    request = request._replace(keys=[key._replace(codes=codes) for key, codes in keys])
    arrays = dict(zip(arrays, aligned, strict=False))
    sizes = {name: size for array in aligned for name, size in array.sizes.items()}
    labels, chosen = _labels_of(arrays, sizes), request.dims(dim, sizes)
    values = arrays.pop("x").variable.set_dims(sizes).data
    operands = {name: data_along(array.variable, list(sizes)) for name, array in arrays.items()}
    lazily = any(map(is_lazy, [values, *operands.values()]))

    def apply(kind: str, arguments: tuple, options: dict[str, Any]) -> Any:
        run = Run(kind, arguments, options, lazily)
        return request.statistic(run, values, request.options | operands)

    if request.keys:
        return _by_groups(labels, chosen, request, apply)
    axes = labels.get_axis_num(chosen)
    if request.is_plain:
        result = apply("reduce", (), {"axis": axes})
        return _filled(_without(labels, chosen), result, request.options)
    if len(axes) != 1:
        raise ValueError(f"a window or a scan goes along one dimension, not {chosen}")
    options = {"axis": axes[0]} | request.window
    kind, arguments = (
        ("reduce_windows", (options.pop("window"),)) if request.window else ("reduce", ())
    )
    return _filled(labels, apply(kind, arguments, options), request.options)
