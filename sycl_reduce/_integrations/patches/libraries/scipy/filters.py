"""ndimage's filters over a box. Its grey morphology and scikit-image's call them too."""

import math
from functools import partial
from typing import Any

import numpy as np

from ....deferred import ours
from ... import costs
from ...admission import Admitted, host_size, leaving_on
from ...mechanism import LeftError, Offer, Seam
from ...slabs import along, fill_with_windows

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
EXACT_INTEGERS = 1 << 53  # SciPy filters in float64.


def _for_each(value: Any, count: int, kind: Any) -> list[Any]:
    values = (
        list(value) if isinstance(value, list | tuple | np.ndarray) and np.ndim(value) else None
    )
    values = [value] * count if values is None else values
    if len(values) != count or not all(isinstance(each, kind) for each in values):
        raise LeftError(f"SciPy has its own rules for {value!r}")
    return values


class Box:
    """An image, and the box around each pixel. Making one raises if we may not filter it."""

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
        offer.require_size(input.size, costs.of_filter(kind, self.lengths, input, self.dtype))
        self.cval = self._constant(cval) if "constant" in self.paddings.values() else 0
        self._check_values()

    def _dtype_of(self, output: Any) -> np.dtype:
        if output is None:
            return np.dtype(self.image.dtype.name)
        is_array = type(output) is np.ndarray
        if is_array and not (output.shape == self.image.shape and output.flags.writeable):
            raise LeftError("SciPy refuses such an output")
        if not (is_array or isinstance(output, type | np.dtype)):
            raise LeftError(f"the output's type is {type(output).__name__}")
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
        if (
            isinstance(cval, int | float | np.integer | np.floating)
            and abs(float(cval)) < EXACT_INTEGERS
        ):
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

    def passed(self, image: np.ndarray, axes: list[int], is_last: bool, **how: Any) -> np.ndarray:
        """The image after one pass, over some axes of the box."""
        has_array = is_last and type(self.output) is np.ndarray
        is_direct = has_array and not np.may_share_memory(self.output, self.image)
        result = self.output if is_direct else np.empty(image.shape, self.dtype)
        lengths = {axis: self.lengths[axis] for axis in sorted(axes)}
        fill_with_windows(self.admitted, result, partial(self._padded, image, axes), lengths, **how)
        if has_array and not is_direct:
            self.output[...] = result
        return self.output if has_array else result

    def filtered(self, op: Any, **options: Any) -> np.ndarray:
        return self.passed(self.image, [*self.lengths], is_last=True, op=op, **options)


def take_mean(offer: Offer, **arguments: Any) -> np.ndarray:
    box = Box(offer, "mean", **{"size": 3} | arguments)
    if box.dtype.kind == "f":
        is_wide = box.dtype.char == "d" and box.image.dtype.char == "f"
        return box.filtered(ours.mean, **{"dtype": np.float64} if is_wide else {})
    if box.image.dtype == bool:
        raise LeftError("SciPy has its own rules for a mean of bools")
    # SciPy truncates integers after its pass along each axis.
    image = box.image
    for number, (axis, length) in enumerate(box.lengths.items(), 1):
        is_last, divided = number == len(box.lengths), partial(_quotient, length)
        image = box.passed(image, [axis], is_last, op=ours.sum, finish=divided)
    return image


def _quotient(divisor: int, sums: np.ndarray) -> np.ndarray:
    return sums // divisor if sums.dtype.kind == "u" else sums / divisor


def take_extreme(offer: Offer, minimum: Any, structure: Any = None, **arguments: Any) -> np.ndarray:
    if structure is not None:
        raise LeftError("it has a structure")
    return Box(offer, "extreme", **arguments).filtered(ours.min if minimum else ours.max)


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
    if box.area > costs.LONGEST_QUANTILE_WINDOW:
        raise LeftError(f"its box has over {costs.LONGEST_QUANTILE_WINDOW:,} pixels")
    if 2 * rank + 1 == box.area:
        return box.filtered(ours.median)
    return box.filtered(ours.quantile, q=(rank + 0.5) / (box.area - 1), method="lower")


def _seam(name: str, take: Any, **flags: bool) -> Seam:
    return Seam(f"scipy.ndimage{name}", take, host_size, costs.SMALLEST, **flags)  # type: ignore[arg-type]


SEAMS = [
    _seam(":uniform_filter", take_mean),
    _seam(":uniform_filter1d", partial(take_along_axis, take_mean)),
    _seam("._filters:_min_or_max_filter", take_extreme, is_private=True),
    _seam(":minimum_filter1d", partial(take_along_axis, partial(take_extreme, minimum=True))),
    _seam(":maximum_filter1d", partial(take_along_axis, partial(take_extreme, minimum=False))),
    *(_seam(f":{name}_filter", take_rank) for name in ("median", "percentile", "rank")),
]
