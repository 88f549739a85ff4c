"""CUTLASS's TensorRefArray: one launch's view of arrays in unrelated allocations."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._backends import select
from .._backends.device import Array, Device
from .._execution import collections
from .._planning.problem import Recipe
from .arguments import as_array, checked_dtype
from .recipes import Types
from .sources import readable


class TensorRefArray(Sequence):
    """Arrays of one dtype and one queue, of any shapes and strides, for `reduce_batch`.

    It keeps them alive, and keeps on the device the tables of their addresses, extents and
    strides, so that using it again costs two launches and no more. Each reduction reads the
    members' present values; their shapes are those they had when it was made. It follows memory,
    not names: make a new one when a member is replaced, as PyTorch's `zero_grad()` does.

    Example:
        >>> refs = sr.TensorRefArray([np.ones((2, 3)), np.arange(4.0)[::-1]])
        >>> print(len(refs), refs[1], sr.reduce_batch(sr.sum, refs))
        2 [3. 2. 1. 0.] [6. 6.]
    """

    def __init__(self, arrays: Iterable[Any], *, device: Any = None) -> None:
        located = [as_array(array) for array in arrays]
        self._members = tuple(array for array, _ in located)
        home = located[0][1] if located else None
        dtype = checked_dtype(self._members[0].dtype) if located else np.dtype("f8")
        for number, (array, own_home) in enumerate(located):
            if own_home is not home:
                raise ValueError(f"members 0 and {number} are on different queues or devices")
            if checked_dtype(array.dtype) != dtype:
                raise TypeError(
                    f"member {number} has dtype {array.dtype}, but member 0 has {dtype}"
                )
        self._home, self._named_device = home, device
        self._device = select.device_for(home, device, needs_fp64=True)
        self._types = Types(dtype, self._device.limits.has_fp64)
        # Views, since NumPy lets an array change its shape in place.
        self._views = tuple(array if home else array.view() for array in self._members)
        self._prepared: dict[Recipe, collections.Prepared] = {}
        self._dtypes = {view.dtype: view for view in self._views}

    def __len__(self) -> int:
        return len(self._members)

    def __getitem__(self, index: Any) -> Any:
        return self._members[index]

    def __repr__(self) -> str:
        return f"<TensorRefArray of {len(self)} {self._types.dtype} on {self._device.limits.name}>"

    def __reduce__(self) -> tuple:
        # The tables hold addresses, which mean nothing to a copy.
        device = self._named_device if isinstance(self._named_device, str) else None
        return partial(TensorRefArray, device=device), (self._members,)

    def _tables(
        self, device: Device, recipe: Recipe, convert_to: np.dtype | None
    ) -> tuple[collections.Prepared, tuple[Array, ...]]:
        is_in_place = all(
            readable(device, self._home, self._types, v) for v in self._dtypes.values()
        )
        if not is_in_place or convert_to is not None:
            dtype = self._types.available(self._types.dtype) if convert_to is None else convert_to
            copies = tuple(device.stage(view, dtype) for view in self._views)
            return collections.prepare_batch(device, recipe, copies), copies
        if recipe not in self._prepared:
            self._prepared[recipe] = collections.prepare_batch(device, recipe, self._views)
        return self._prepared[recipe], self._views
