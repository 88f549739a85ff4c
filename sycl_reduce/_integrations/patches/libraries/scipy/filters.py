"""ndimage's filters over a box. Its grey morphology and scikit-image's call them too."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ....deferred import ours
from ... import costs
from ...admission import Admitted, host_size, leaving_on
from ...mechanism import LeftError, Offer, Seam
from ...slabs import slabs_of

MODES = {name: name for name in ("reflect", "mirror", "nearest", "wrap", "constant")}
MODES |= {"grid-mirror": "reflect", "grid-wrap": "wrap", "grid-constant": "constant"}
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


class Side(NamedTuple):
    """The arguments of `reduce_windows` that differ from axis to axis."""

    window: int
    origin: int
    boundary: str


class ImageBox:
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
        self.sides: dict[int, Side] = {}
        for axis, length, shift, name in zip(axes, lengths, origins, modes, strict=True):
            before = int(length) // 2 + int(shift)
            if not (0 <= before < length <= input.shape[axis] and name in MODES):
                raise LeftError("a mode or an origin is unusual, or the box exceeds the image")
            if length > 1:
                self.sides[axis] = Side(int(length), int(shift), MODES[name])
        if not 0 < len(self.sides) <= 3:
            raise LeftError("its box has one pixel, or more than three axes")
        self.area = math.prod(side.window for side in self.sides.values())
        self.output, self.dtype = output, self._dtype_of(output)
        offer.require_size(input.size, costs.FILTERS[kind])
        costs.check_gain_of_filter(offer, kind, input, tuple(self.sides), self.area, self.dtype)
        has_constant = any(side.boundary == "constant" for side in self.sides.values())
        self.cval = self._constant(cval) if has_constant else 0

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

    def _moving(self, op: Any, image: np.ndarray, axes: list[int], **options: Any) -> np.ndarray:
        sides = zip(Side._fields, zip(*map(self.sides.get, axes), strict=True), strict=True)
        options |= dict(sides) | {"axis": axes, "center": True, "constant": self.cval}
        return self.admitted.run(ours.reduce_windows, op, image, **options)

    def filtered(self, op: Any, **options: Any) -> np.ndarray:
        """In one pass, over the whole box."""
        self._check_values()
        is_array = type(self.output) is np.ndarray
        out = self.output if is_array else np.empty(self.image.shape, self.dtype)
        return self._moving(op, self.image, [*self.sides], out=out, **options)

    def truncated_means(self) -> np.ndarray:
        """In a pass along each axis, with the result's integers in between, as in SciPy."""
        self._check_values()
        image, output = self.image, self.output
        is_apart = type(output) is np.ndarray and not np.may_share_memory(output, image)
        result = output if is_apart else np.empty(image.shape, self.dtype)
        for axis in self.sides:
            mean = partial(self._moving, ours.mean, axes=[axis], dtype=self.dtype)
            if image is not result and image.itemsize <= 2:
                mean(image, out=result)
            else:
                # Each slab holds whole lines, so it can be filtered in place.
                for part in slabs_of(result, axis):
                    result[part] = mean(image[part])
            image = result
        if type(output) is np.ndarray and not is_apart:
            output[...] = result
        return output if type(output) is np.ndarray else result


def take_mean(offer: Offer, **arguments: Any) -> np.ndarray:
    box = ImageBox(offer, "mean", **{"size": 3} | arguments)
    if box.dtype.kind == "f":
        return box.filtered(ours.mean, dtype=box.dtype)
    if box.image.dtype == bool:
        raise LeftError("SciPy has its own rules for a mean of bools")
    return box.truncated_means()


def take_extreme(offer: Offer, minimum: Any, structure: Any = None, **arguments: Any) -> np.ndarray:
    if structure is not None:
        raise LeftError("it has a structure")
    return ImageBox(offer, "extreme", **arguments).filtered(ours.min if minimum else ours.max)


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
    box = ImageBox(offer, "rank", **arguments)
    if not 0 < (rank := _rank_in(box.area, **which)) < box.area - 1:
        return None  # SciPy refuses it, or hands it to its minimum or maximum filter.
    costs.check_quantile_window(tuple(box.sides), box.area)
    if 2 * rank + 1 == box.area:
        return box.filtered(ours.median, dtype=box.dtype)
    share = (rank + 0.5) / (box.area - 1)
    return box.filtered(ours.quantile, q=share, method="lower", dtype=box.dtype)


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
