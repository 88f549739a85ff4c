"""From named dimensions to axes, and from a result back to its labels."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import xarray
from xarray import DataArray, Variable

from ..._functions import collections, running
from ..._inputs.grouping import Grouping

Dims = Hashable | Iterable[Hashable] | None
OPERANDS = "y", "weights", "where"
ROWS = "rows of the groups"
EAGER: dict[str, Any] = {
    "reduce": lambda op, x, **options: op(x, **options),
    "reduce_groups": collections.reduce_groups,
    "reduce_windows": running.reduce_windows,
}


class Step(NamedTuple):
    """`op(x, **options)`, once the arrays among the options are aligned with x."""

    op: Callable[..., Any]
    x: Any
    options: dict[str, Any]


class Asked(NamedTuple):
    step_of: Callable[[Any, dict[str, Any]], Step]  # from x's data and the options
    options: dict[str, Any]
    by: Any
    window: int | None
    keeps_dims: bool  # it is a scan


def dims_of(dim: Dims, present: Iterable[Hashable]) -> list[Hashable]:
    present = list(present)
    if dim is None or dim is ...:
        return present
    wanted = [dim] if isinstance(dim, str) or not isinstance(dim, Iterable) else list(dim)
    if missing := [name for name in wanted if name not in present]:
        raise ValueError(f"dimensions {missing} are not among {present}")
    return [name for name in present if name in wanted]


def key_of(labelled: Any, by: Any) -> DataArray:
    key = by if isinstance(by, DataArray) else labelled[by]
    if not isinstance(key, DataArray):
        raise TypeError(f"by must be one name, such as 'time.month', or a DataArray, not {by!r}")
    return key


def _data(array: Variable, dims: list[Hashable]) -> Any:
    """With an extent of 1 for each dimension that it lacks."""
    own = array.transpose(*(name for name in dims if name in array.dims))
    return own.data[tuple(slice(None) if name in array.dims else None for name in dims) or ...]


def _as_rows(variable: Variable, sizes: Mapping[Hashable, int]) -> Variable:
    """Groups lie along one axis, so these dimensions become one. Several may take a copy."""
    whole = variable.set_dims({**variable.sizes, **sizes})
    if len(sizes) == 1:
        return Variable([ROWS if name in sizes else name for name in whole.dims], whole.data)
    return whole.stack({ROWS: list(sizes)})


def _coordinates(arrays: Iterable[DataArray], dims: list[Hashable]) -> dict[Hashable, Any]:
    found: dict[Hashable, Any] = {}
    for array in arrays:
        for name, coordinate in array.coords.items():
            if set(coordinate.dims) <= set(dims):
                found.setdefault(name, coordinate)
    return found


def _aligned(x: DataArray, options: dict[str, Any], key: DataArray | None) -> dict[str, DataArray]:
    """It takes the arrays out of the options."""
    arrays = {"x": x} | ({} if key is None else {"key": key})
    for name in OPERANDS:
        if isinstance(options.get(name), DataArray):
            arrays[name] = options.pop(name)
        elif np.ndim(options.get(name, 0)):
            raise TypeError(f"{name} must be a DataArray, so that its dimensions have names")
    return dict(zip(arrays, xarray.align(*arrays.values(), join="inner", copy=False), strict=True))


class _Bare(NamedTuple):
    """The operands without their labels."""

    variables: dict[str, Variable]
    dims: list[Hashable]
    options: dict[str, Any]
    asked: Asked

    def run(self, name: str, *arguments: Any, axis: Any) -> Any:
        data = {operand: _data(own, self.dims) for operand, own in self.variables.items()}
        op, x, options = self.asked.step_of(data.pop("x"), self.options | data)
        if any(own.chunks for own in self.variables.values()):
            function = getattr(import_module("sycl_reduce.dask"), name)
        else:
            function = EAGER[name]
        return function(op, x, *arguments, axis=axis, **options)

    def by_key(self, chosen: list[Hashable], key: DataArray) -> tuple[Any, list[Hashable], dict]:
        if (
            not set(key.dims) <= set(chosen)
            or self.asked.window is not None
            or self.asked.keeps_dims
        ):
            raise ValueError(f"by= reduces its key's dimensions, {key.dims}, and takes no window")
        sizes = {name: self.variables["x"].sizes[name] for name in chosen}
        variables = {name: _as_rows(own, sizes) for name, own in self.variables.items()}
        dims = [ROWS if name == chosen[0] else name for name in self.dims if name not in chosen[1:]]
        grouping, axis, group = (
            Grouping(variables.pop("key").values),
            dims.index(ROWS),
            key.name or "group",
        )
        result = self._replace(variables=variables, dims=dims).run(
            "reduce_groups", grouping, axis=axis
        )
        return (
            result,
            [*dims[:axis], group, *dims[axis + 1 :]],
            {group: (group, grouping.keys, key.attrs)},
        )

    def along(self, chosen: list[Hashable]) -> tuple[Any, list[Hashable], dict]:
        axes, window = tuple(map(self.dims.index, chosen)), self.asked.window
        if window is None and not self.asked.keeps_dims:
            return (
                self.run("reduce", axis=axes),
                [name for name in self.dims if name not in chosen],
                {},
            )
        if len(axes) != 1:
            raise ValueError(f"a window or a scan goes along one dimension, not {chosen}")
        call = ("reduce",) if window is None else ("reduce_windows", window)
        return self.run(*call, axis=axes[0]), self.dims, {}


def reduced(x: DataArray, dim: Dims, asked: Asked) -> DataArray:
    options, key = dict(asked.options), None if asked.by is None else key_of(x, asked.by)
    arrays = _aligned(x, options, key)
    sizes = {name: size for own in arrays.values() for name, size in own.sizes.items()}
    variables = {name: own.variable for name, own in arrays.items()}
    bare = _Bare(variables | {"x": variables["x"].set_dims(sizes)}, list(sizes), options, asked)
    chosen = dims_of(key.dims if dim is None and key is not None else dim, sizes)
    result, dims, new = bare.along(chosen) if key is None else bare.by_key(chosen, key)
    inputs = [arrays[name] for name in ("x", "y") if name in arrays]
    kept = _coordinates(inputs, [name for name in dims if name not in new])
    if "q" in options:
        dims, new["quantile"] = ["quantile", *dims], options["q"]
    return DataArray(result, kept | new, dims, x.name)
