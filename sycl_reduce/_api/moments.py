"""Statistics of data that comes in chunks."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._backends import select
from .._backends.device import Device
from .._errors import DeviceError
from .._execution import host_states
from .._execution.host_states import HostStates
from .._execution.programs import NO_PARAMETER, Job
from . import recipes
from .arguments import Axes, checked_ddof
from .recipes import F32, F64, I64, U64, Request, Types
from .sources import ArraySource, parameter, readable
from .statistics import Description

FORMAT_VERSION = 1
# The stored format's fields, which today are those of the describe reducer, in its order.
SUMS = (
    "sum",
    "sum_low",
    "huge_sum",
    "huge_sum_low",
    "count",
    "count_low",
    "unit",
    "mean",
    "mean_low",
    "squares",
    "squares_low",
)
SIGN_BIT = np.iinfo(I64).min


class Summary(NamedTuple):
    """A device's states, widened so that those of any dtype and device can merge."""

    sums: np.ndarray  # float64, with a first axis over SUMS
    extremes: np.ndarray  # minimum and maximum, in the data's dtype

    @staticmethod
    def of(states: HostStates, shape: tuple[int, ...], floating: np.dtype) -> Summary:
        dtype = states.x_dtype
        ordered = floating if dtype.kind == "f" else I64
        record = [("sums", floating, (len(SUMS), *shape)), ("extremes", ordered, (2, *shape))]
        record.sort(key=lambda field: -field[1].itemsize)
        (planes,) = np.ndarray(1, record, states.planes)
        extremes = planes["extremes"] ^ SIGN_BIT if dtype == U64 else planes["extremes"]
        return Summary(planes["sums"].astype(F64), extremes.astype(dtype))

    def as_states(self, dtype: np.dtype) -> HostStates:
        extremes: Any = self.extremes.astype(F64 if dtype.kind == "f" else I64)
        extremes = extremes ^ SIGN_BIT if dtype == U64 else extremes
        planes = np.frombuffer(self.sums.tobytes() + extremes.tobytes(), "u1")
        return HostStates(planes, self.sums.shape[1:], 0, dtype)


class Moments:
    """`describe` for data that comes in chunks, from any device, thread or process.

    Chunks may differ in dtype and along the reduced axes. The state is small and on the host: it
    pickles, and loads with no device present. Complex data is refused.

    Example:
        >>> first, second = sr.Moments(), sr.Moments()
        >>> first.update([1, 3, 8])
        >>> second.update([9, 10, 11, 12])
        >>> first.merge(second)
        >>> print(first.result().count, round(first.result().var, 7))
        7 14.7755102
    """

    def __init__(self, axis: Axes = None, skipna: bool = False) -> None:
        self.axis = tuple(axis) if isinstance(axis, list) else axis
        self.skipna = bool(skipna)
        self._shape: tuple[int, ...] | None = None
        self._summary: Summary | None = None

    def _request(self, types: Types) -> Request:
        return recipes.summary(types, Description._fields, self.skipna)

    @staticmethod
    def _device() -> Device:
        device = select.nearest_to_host()
        if not device.limits.has_fp64:
            raise DeviceError(f"Moments merges in float64, which {device.limits.name} lacks")
        return device

    def _check_shape(self, shape: tuple[int, ...] | None) -> None:
        if None not in (shape, self._shape) and shape != self._shape:
            raise ValueError(f"the kept axes have shape {shape}, but so far they had {self._shape}")

    def _add(self, shape: tuple[int, ...] | None, summary: Summary | None) -> None:
        if summary is not None and self._summary is not None:
            dtype = np.result_type(self._summary.extremes, summary.extremes)
            recipe = self._request(Types(dtype if dtype.kind != "f" else F64, True)).recipe
            parts = [part.as_states(dtype) for part in (self._summary, summary)]
            states = host_states.merged(self._device(), recipe, parts, NO_PARAMETER)
            summary = Summary.of(states, states.shape, F64)
        self._shape = self._shape if shape is None else shape
        self._summary = self._summary if summary is None else summary

    def update(self, x: Any) -> None:
        """Take in a chunk, and wait for it. If this raises, the state is as it was."""
        source = ArraySource(x, axis=self.axis)
        self._check_shape(source.shape)
        source.place(self._request(source.types))
        types, device, x = source.types, source.device, source.x
        if types.dtype.kind == "c":
            raise TypeError(f"Moments needs real numbers, not {types.dtype}")
        if 0 in [x.shape[axis] for axis in source.axes]:
            self._add(source.shape, None)
            return
        job = Job(self._request(types).recipe, (x, None, None), source.axes, None, NO_PARAMETER)
        if readable(device, source.home, types, x):
            states = host_states.of_job(device, job, x.shape)
        else:
            states = host_states.of_copies(device, job, types.available(types.dtype))
        self._add(
            source.shape, Summary.of(states, source.shape, np.result_type(types.inexact, F32))
        )

    def merge(self, other: Moments) -> None:
        """Take in everything that `other` has seen, and leave `other` as it is."""
        if not isinstance(other, Moments):
            raise TypeError(f"cannot merge Moments with {type(other).__name__}")
        if other.skipna != self.skipna:
            raise ValueError("cannot merge Moments that differ in skipna")
        self._check_shape(other._shape)
        self._add(other._shape, other._summary)

    def result(self, ddof: float = 0) -> Description:
        """What `describe` gives for all the data, in NumPy arrays; before any, 0 and NaNs."""
        ddof = checked_ddof(ddof, None)
        if self._summary is None:
            shape = self._shape or ()
            return Description(
                np.zeros(shape, I64)[()], *(np.full(shape, np.nan)[()] for _ in range(5))
            )
        dtype = self._summary.extremes.dtype
        wide = self._request(Types(dtype if dtype.kind != "f" else F64, True))
        recipe = wide.recipe._replace(results=self._request(Types(dtype, True)).recipe.results)
        parts = [self._summary.as_states(dtype)]
        fields = host_states.results(self._device(), recipe, parts, parameter(wide, ddof))
        return Description(*(field[()] for field in fields))

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = {
            "version": FORMAT_VERSION,
            "axis": self.axis,
            "skipna": self.skipna,
            "shape": self._shape,
        }
        if self._summary is not None:
            state["sums"] = dict(
                zip(
                    SUMS,
                    (plane.astype("<f8").tobytes() for plane in self._summary.sums),
                    strict=True,
                )
            )
            state["dtype"], state["extremes"] = (
                self._summary.extremes.dtype.str,
                self._summary.extremes.tobytes(),
            )
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != FORMAT_VERSION:
            raise ValueError(f"these Moments are of format {state['version']}: upgrade sycl_reduce")
        self.axis, self.skipna, self._shape, self._summary = (
            state["axis"],
            state["skipna"],
            state["shape"],
            None,
        )
        if "sums" in state:
            sums = np.stack(
                [np.frombuffer(state["sums"][name], "<f8").reshape(state["shape"]) for name in SUMS]
            )
            extremes = np.frombuffer(state["extremes"], state["dtype"]).reshape(2, *state["shape"])
            self._summary = Summary(sums, extremes)


# Pickles name the class by this, so it must be the public one.
Moments.__module__ = "sycl_reduce"
