"""Stored arrays whose attributes say what their numbers mean. They are decoded a window at a time.

xarray applies the CF conventions, so netCDF, HDF5 and Zarr give one answer. astropy scales FITS.
"""

import base64
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

FILLS = ("_FillValue", "missing_value")
SCALING = {"scale_factor": 1, "add_offset": 0}
BOUNDS = ("valid_range", "valid_min", "valid_max")


def _decoded(values: np.ndarray, **attributes: Any) -> np.ndarray:
    if not attributes:
        return values
    xarray = import_module("xarray")
    axes = [f"axis {number}" for number in range(values.ndim)]
    stored = xarray.Dataset({"values": (axes, values, attributes)})
    return xarray.decode_cf(stored, decode_times=False, decode_coords=False)["values"].to_numpy()


def _entries(attributes: Mapping[str, Any], name: str) -> list[Any]:
    """Python's numbers and text, from whatever the format's library gives."""
    entries = np.ravel(attributes.get(name, ())).tolist()
    return [entry.decode(errors="replace") if type(entry) is bytes else entry for entry in entries]


def _numbers(attributes: Mapping[str, Any], name: str) -> Iterator[Any]:
    """Text that is no number, such as "N/A", can stand for no value."""
    for entry in _entries(attributes, name):
        if not isinstance(entry, str):
            yield entry
        elif entry.endswith("="):  # as xarray writes a float to Zarr
            yield from np.frombuffer(base64.b64decode(entry), "<f8").tolist()
        else:
            with suppress(ValueError):
                yield int(entry) if entry.lstrip("+-").isdecimal() else float(entry)


class CfVariable:
    """A dataset of masked arrays, if its attributes can mask a value."""

    def __init__(self, stored: Any, attributes: Mapping[str, Any], chunks: Any) -> None:
        self.stored, self.shape, self.chunks = stored, stored.shape, chunks
        self.stored_type = np.dtype(stored.dtype).newbyteorder("=")
        flags = _entries(attributes, "_Unsigned") if self.stored_type.kind in "iu" else []
        self.sign = {"_Unsigned": str(flags[0]).lower()} if flags else {}
        self.packed_type = _decoded(np.zeros(1, self.stored_type), **self.sign).dtype
        self.fills = [fill for name in FILLS for fill in self._as_values(attributes, name)]
        bounds, lowest, highest = (self._as_values(attributes, name) for name in BOUNDS)
        self.lowest, self.highest = (
            (bounds[:1], bounds[1:]) if len(bounds) == 2 else (lowest, highest)
        )
        # In the attributes' own type, an integer would wrap and a float32 would round.
        self.scaling = {
            name: np.float64(number)
            for name, neutral in SCALING.items()
            for number in _entries(attributes, name)[:1]
            if np.float64(number) != neutral
        }
        self.dtype = _decoded(np.zeros(1, self.packed_type), **self.scaling).dtype

    def _as_values(self, attributes: Mapping[str, Any], name: str) -> list[Any]:
        """They may have been written in a wider type than the values, or with the other sign."""
        numbers = list(_numbers(attributes, name))
        if self.packed_type.kind not in "iu":
            return list(map(self.packed_type.type, numbers))
        ranges = [np.iinfo(dtype) for dtype in (self.stored_type, self.packed_type)]
        fitting = (n for n in numbers if any(r.min <= n <= r.max for r in ranges) and n == int(n))
        return [np.array(int(number)).astype(self.packed_type)[()] for number in fitting]

    @property
    def changes_values(self) -> bool:
        return bool(self.sign or self.scaling or self._can_mask)

    @property
    def _can_mask(self) -> bool:
        return bool(self.fills or self.lowest or self.highest)

    def _missing(self, packed: np.ndarray) -> np.ndarray:
        """xarray has no valid ranges, and its NaN for a fill would make floats of integers."""
        missing = np.zeros(packed.shape, bool)
        for fill in self.fills:
            missing |= np.isnan(packed) if np.isnan(fill) else packed == fill
        for bounds, is_outside in ((self.lowest, np.less), (self.highest, np.greater)):
            for bound in bounds:
                missing |= is_outside(packed, bound)
        return missing

    def __getitem__(self, window: Any) -> np.ndarray:
        packed = _decoded(np.asarray(self.stored[window], self.stored_type), **self.sign)
        values = _decoded(packed, **self.scaling)
        return np.ma.masked_array(values, self._missing(packed)) if self._can_mask else values


class FitsImage:
    """astropy's NaN for BLANK would make floats of integers, so the stored ones give a mask."""

    def __init__(self, scaled: Any, stored: Any, blank: int | None, chunks: Any) -> None:
        self.scaled, self.stored, self.blank = scaled, stored, blank
        self.shape, self.chunks = tuple(scaled.shape), chunks
        self.dtype = self[(slice(1),) * len(self.shape)].dtype

    def __getitem__(self, window: Any) -> np.ndarray:
        values = self.scaled[window]
        if self.blank is None:
            return values
        return np.ma.masked_array(values, self.stored[window] == self.blank)
