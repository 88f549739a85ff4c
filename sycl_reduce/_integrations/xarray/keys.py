"""What the accessor's `by=` means: the groups of each key, in xarray's order."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from xarray import Coordinates, DataArray
from xarray.groupers import Grouper, UniqueGrouper

from ..._inputs.grouping import Grouping


class Key(NamedTuple):
    name: Hashable  # of the result's new dimension
    codes: DataArray  # Each row's group is a number from 0, or -1 for none.
    coords: Coordinates

    @property
    def size(self) -> int:
        return self.coords.sizes[self.name]


def _key(values: DataArray, grouper: Grouper | None) -> Key:
    values = values.compute().rename("group" if values.name is None else values.name)
    if grouper is None and isinstance(values.dtype, np.dtype):
        # A grouper would list the rows of each group in a Python loop.
        grouping = Grouping(values.values.ravel())
        name, codes, index = values.name, np.asarray(grouping.labels), grouping.keys
    else:
        groups = (grouper or UniqueGrouper()).reset().factorize(values)
        (name,), codes, index = groups.unique_coord.dims, groups.codes.values, groups.full_index
    coords = Coordinates({name: (name, index, values.attrs)})
    return Key(name, values.copy(data=codes.reshape(values.shape).astype(np.intp)), coords)


def keys_of(labelled: Any, by: Any) -> list[Key]:
    if isinstance(by, Mapping):
        pairs = list(by.items())
    else:
        pairs = [(each, None) for each in (by if isinstance(by, list) else [by])]
    for key, grouper in pairs:
        is_named = isinstance(key, DataArray | Hashable) and not isinstance(key, Grouper)
        if not is_named or not isinstance(grouper, Grouper | None):
            raise TypeError(
                "by must be a name such as 'time.month', a DataArray, a list of those, "
                f"or a dict from names to xarray's groupers, not {by!r}"
            )
    return [_key(k if isinstance(k, DataArray) else labelled[k], grouper) for k, grouper in pairs]
