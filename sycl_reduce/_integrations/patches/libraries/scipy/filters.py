"""ndimage's filters over a box. Its grey morphology and scikit-image's call them too."""

import math
from functools import partial
from typing import Any

import numpy as np

from ....deferred import ours
from ... import costs
from ...admission import Admitted, host_size, leaving_on
from ...mechanism import LeftError, Offer, Seam
from ...slabs import along, fill_with_windows, slabs_of

OUR_MODES = "reflect", "mirror", "nearest", "wrap"
# NumPy's names for ndimage's modes.
PADDINGS = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
    "grid-mirror": "symmetric",
    "grid-wrap": "wrap",
    "grid-constant": "constant",
}
BOUNDARIES = {padding: mode for mode, padding in PADDINGS.items() if mode in OUR_MODES}
NUMBERS = int, float, np.integer, np.floating
CONCRETE_TYPES = frozenset([bool, int, float, *np.sctypeDict.values()])
EXACT_INTEGERS = 1 << 53  # SciPy filters in float64.


def _is_a(kind: Any, value: Any) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _for_each(value: Any, count: int, kind: Any) -> list[Any]:
    values = (
        list(value) if isinstance(value, list | tuple | np.ndarray) and np.ndim(value) else None
    )
    values = [value] * count if values is None else values
    if len(values) != count or not all(_is_a(kind, each) for each in values):
        raise LeftError(f"SciPy has its own rules for {value!r}")
    return values


class Box:
    """An image, and the box around each pixel. Making one checks all but its values."""

    def __init__(
        self,
        offer: Offer,
        kind: str,
        input: Any,
        size: Any = None,
        footprint: Any = None,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
        axes: Any = None,
    ) -> None:
        self.admitted, self.image = Admitted(offer, input, 0, swapped=True), input
        if isinstance(axes, np.ndarray) or not isinstance(cval, NUMBERS):
            raise LeftError("SciPy has its own rules for such axes, or such a cval")
        with leaving_on(TypeError, ValueError):
            every = range(input.ndim) if axes is None else axes
            axes = np.lib.array_utils.normalize_axis_tuple(every, input.ndim)
        if footprint is not None:
            if size is not None or type(footprint) is not np.ndarray or not footprint.all():
                raise LeftError("its footprint is no plain box")
            size = footprint.shape
        lengths, origins = (_for_each(v, len(axes), int | np.integer) for v in (size, origin))
        modes = _for_each(mode, len(axes), str)
        if kind == "rank" and (not isinstance(mode, str) or list(axes) != sorted(axes)):
            raise LeftError("SciPy has its own rules for such modes or axes")
        if kind == "rank" and input.ndim == 1 and not input.dtype.isnative:
            raise LeftError("SciPy refuses it")
        self.margins: dict[int, tuple[int, int]] = {}
        self.paddings: dict[int, Any] = {}
        for axis, length, shift, name in zip(axes, lengths, origins, modes, strict=True):
            before = int(length) // 2 + int(shift)
            if not (0 <= before < length <= input.shape[axis] and name in PADDINGS):
                raise LeftError("a mode or an origin is unusual, or the box exceeds the image")
            if length > 1:
                self.margins[axis] = before, int(length) - 1 - before
                self.paddings[axis] = PADDINGS[name]
        self.lengths = {axis: sum(margins) + 1 for axis, margins in self.margins.items()}
        if not 0 < len(self.lengths) <= 3:
            raise LeftError("its box has one pixel, or more than three axes")
        self.area = math.prod(self.lengths.values())
        self.output, self.dtype = output, self._dtype_of(output)
        offer.require_size(input.size, costs.FILTERS[kind])
        costs.check_gain_of_filter(offer, kind, input, tuple(self.lengths), self.dtype)
        self.cval = self._constant(cval) if "constant" in self.paddings.values() else 0

    def _dtype_of(self, output: Any) -> np.dtype:
        if output is None:
            return np.dtype(self.image.dtype.name)
        is_array = type(output) is np.ndarray
        if is_array and not (output.shape == self.image.shape and output.flags.writeable):
            raise LeftError("SciPy refuses such an output")
        is_concrete = isinstance(output, type) and output in CONCRETE_TYPES
        if not (is_array or is_concrete or isinstance(output, np.dtype)):
            raise LeftError("the output is no plain array, dtype or concrete type")
        dtype = output.dtype if is_array else np.dtype(output)
        if not dtype.isnative:
            raise LeftError("the output is in the other byte order")
        is_float = dtype.char in "fd" and self.image.dtype.char != "d"
        if not (
            is_float or (dtype.char in "?bBhHiIlLqQd" and np.can_cast(self.image.dtype, dtype))
        ):
            raise LeftError(f"the output's dtype, {dtype}, cannot hold the input's values")
        return dtype

    def _constant(self, cval: Any) -> Any:
        if abs(float(cval)) < EXACT_INTEGERS:
            with np.errstate(all="ignore"):
                if (held := np.array(float(cval)).astype(self.image.dtype)).item() == float(cval):
                    return held
        raise LeftError("its cval is no value of the input's dtype")

    def _check_values(self) -> None:
        """A NaN spoils SciPy's results far from it, in ways that depend on its algorithm."""
        self.admitted.require_moderate(self.area, nans=False)
        if self.image.dtype.kind in "iu" and self.image.itemsize >= 4:
            low, high = map(int, self.admitted.run(ours.minmax, self.image))
            if max(-low, high, abs(int(self.cval))) * self.area > EXACT_INTEGERS:
                raise LeftError("SciPy rounds such large integers")

    def _padded(self, image: np.ndarray, axes: list[int], across: int, part: slice) -> np.ndarray:
        """A part of the image with its margins along those axes."""
        sources = {}
        for axis in axes:
            outside = {"constant_values": -1} if self.paddings[axis] == "constant" else {}
            places = np.arange(image.shape[axis])
            sources[axis] = np.pad(places, self.margins[axis], self.paddings[axis], **outside)
        rows = sources.pop(across, np.arange(image.shape[across]))[part]
        shape = [len(sources.get(axis, range(n))) for axis, n in enumerate(image.shape)]
        shape[across] = len(rows)
        slab = np.empty(shape, np.uint8 if image.dtype == bool else image.dtype.name)
        inside = [slice(None)] * image.ndim
        for axis in sources:
            inside[axis] = slice(self.margins[axis][0], shape[axis] - self.margins[axis][1])
        is_run = rows[0] >= 0 and (np.diff(rows) == 1).all()
        slab[tuple(inside)] = image[along(across, slice(rows[0], rows[-1] + 1) if is_run else rows)]
        slab[along(across, rows < 0)] = self.cval
        for axis, places in sources.items():
            before, after = self.margins[axis]
            edges = np.r_[:before, len(places) - after : len(places)]
            is_constant = self.paddings[axis] == "constant"
            slab[along(axis, edges)] = (
                self.cval if is_constant else slab.take(places[edges] + before, axis)
            )
        return slab

    def _result(self) -> np.ndarray:
        is_array = type(self.output) is np.ndarray
        if is_array and not np.may_share_memory(self.output, self.image):
            return self.output
        return np.empty(self.image.shape, self.dtype)

    def _delivered(self, result: np.ndarray) -> np.ndarray:
        if type(self.output) is not np.ndarray or result is self.output:
            return result
        self.output[...] = result
        return self.output

    def filtered(self, op: Any, **options: Any) -> np.ndarray:
        """In one pass, over the whole box."""
        self._check_values()
        result, lengths = self._result(), dict(sorted(self.lengths.items()))
        beneath = partial(self._padded, self.image, [*lengths])
        fill_with_windows(self.admitted, result, beneath, lengths, op, **options)
        return self._delivered(result)

    def _along(self, image: np.ndarray, axis: int, op: Any, **options: Any) -> np.ndarray:
        length, mode = self.lengths[axis], self._boundary(axis)
        moving = partial(self.admitted.run, ours.reduce_windows, op, axis=axis, **options)
        if mode:
            return moving(image, length, center=True, boundary=mode)
        padded = self._padded(image, [axis], axis, slice(None))
        return moving(padded, length, min_count=0)[along(axis, slice(length - 1, None))]

    def _boundary(self, axis: int) -> str | None:
        """Our name for the mode, if our kernels need no padded copy for it."""
        is_centred = self.margins[axis][0] == self.lengths[axis] // 2
        return BOUNDARIES.get(self.paddings[axis]) if is_centred else None

    def swept(self, op: Any, finish: Any = None, **options: Any) -> np.ndarray:
        """In a pass along each axis, with the result's dtype in between, as in SciPy."""
        self._check_values()
        image, result = self.image, self._result()
        for axis, length in self.lengths.items():
            is_direct = image is not result and image.dtype == result.dtype and finish is None
            if is_direct and self._boundary(axis):
                self._along(image, axis, op, out=result, **options)
            else:
                # Each slab holds whole lines, so it can be filtered in place.
                for part in slabs_of(result, axis):
                    found = self._along(image[part], axis, op, **options)
                    result[part] = finish(found, length) if finish else found
            image = result
        return self._delivered(result)


def take_mean(offer: Offer, **arguments: Any) -> np.ndarray:
    box = Box(offer, "mean", **{"size": 3} | arguments)
    if box.dtype.kind == "f":
        return box.swept(ours.mean, **{"dtype": np.float64} if box.dtype.char == "d" else {})
    if box.image.dtype == bool:
        raise LeftError("SciPy has its own rules for a mean of bools")
    is_narrow = box.image.itemsize <= 2 and box.area < 1 << 15
    return box.swept(ours.sum, _quotient, dtype=f"{box.image.dtype.kind}{4 if is_narrow else 8}")


def _quotient(sums: np.ndarray, divisor: int) -> np.ndarray:
    """SciPy truncates it towards 0."""
    return np.floor_divide(sums, divisor, out=sums) if sums.dtype.kind == "u" else sums / divisor


def take_extreme(offer: Offer, minimum: Any, structure: Any = None, **arguments: Any) -> np.ndarray:
    if structure is not None:
        raise LeftError("it has a structure")
    return Box(offer, "extreme", **arguments).swept(ours.min if minimum else ours.max)


def take_along_axis(take: Any, offer: Offer, axis: Any, **arguments: Any) -> np.ndarray:
    if not all(
        np.isscalar(value) for key, value in arguments.items() if key in ("size", "origin", "mode")
    ):
        raise LeftError("SciPy refuses a sequence here")
    return take(offer, axes=(axis,), **arguments)


def _rank_in(area: int, rank: Any = None, percentile: Any = None) -> int:
    if percentile is None:
        if not isinstance(rank, int | np.integer | None):
            raise LeftError("its rank is no integer")
        return area // 2 if rank is None else int(rank + area * (rank < 0))
    if not (isinstance(percentile, int | float) and -100 <= percentile <= 100):
        raise LeftError("its percentile is no number from -100 to 100")
    percentile += 100 * (percentile < 0)
    return area - 1 if percentile == 100 else int(float(area) * percentile / 100)


def take_rank(offer: Offer, **arguments: Any) -> Any:
    which = {key: arguments.pop(key) for key in ("rank", "percentile") if key in arguments}
    if None in which.values():
        raise LeftError("SciPy refuses a rank of None")
    box = Box(offer, "rank", **arguments)
    if not 0 < (rank := _rank_in(box.area, **which)) < box.area - 1:
        return None  # SciPy refuses it, or hands it to its minimum or maximum filter.
    costs.check_quantile_window(box.area)
    if 2 * rank + 1 == box.area:
        return box.filtered(ours.median)
    return box.filtered(ours.quantile, q=(rank + 0.5) / (box.area - 1), method="lower")


def _seam(name: str, take: Any, **flags: bool) -> Seam:
    return Seam(f"scipy.ndimage{name}", take, host_size, min(costs.FILTERS.values()), **flags)  # type: ignore[arg-type]


SEAMS = [
    _seam(":uniform_filter", take_mean),
    _seam(":uniform_filter1d", partial(take_along_axis, take_mean)),
    _seam("._filters:_min_or_max_filter", take_extreme, is_private=True),
    _seam(":minimum_filter1d", partial(take_along_axis, partial(take_extreme, minimum=True))),
    _seam(":maximum_filter1d", partial(take_along_axis, partial(take_extreme, minimum=False))),
    *(_seam(f":{name}_filter", take_rank) for name in ("median", "percentile", "rank")),
]
