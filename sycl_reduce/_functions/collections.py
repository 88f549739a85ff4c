"""One result for each member of a batch, each segment, or each group."""

import operator
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._backends import select
from .._backends.device import Array, Device
from .._execution import collections, programs
from .._execution.programs import Parameter
from .._planning.problem import Recipe
from . import recipes
from .arguments import as_array, checked_dtype, checked_op
from .containers import check_labels
from .recipes import I64, Request, Types
from .sources import (
    ArraySource,
    Source,
    Wrapped,
    check_one_input,
    parameter,
    readable,
    within_reach,
)
from .tensor_refs import TensorRefArray

TALLIES = ("count", "weight")
DEFAULTS = {
    "axis": None,
    "keepdims": False,
    "out": None,
    "where": True,
    "device": None,
    "policy": None,
}
MAX_GROUPS = 1 << 40


class Collection(Source, Wrapped):
    """Stands in for the array in a call of the reduction."""

    is_masked = True  # so that a mean counts its own values
    noun: str
    device: Device
    home: Device | None
    fill_value: Any
    named_device: Any

    def source(self, **options: Any) -> Source:
        for name, value in options.items():
            if value is not DEFAULTS[name]:
                raise TypeError(f"{name}= does not apply to a reduction by {self.noun}")
        return self

    def _place(self, request: Request) -> None:
        needs_fp64 = request.needs_fp64(self.types)
        self.device = select.device_for(self.home, self.named_device, needs_fp64=needs_fp64)

    @abstractmethod
    def _run(self, request: Request, bits: Parameter) -> list[Array]: ...

    @abstractmethod
    def _is_empty(self) -> np.ndarray:
        """For each member, segment or group, whether it has no values."""

    def _check_fill_value(self, dtype: np.dtype) -> None:
        value = np.asarray(self.fill_value)
        with np.errstate(invalid="ignore"):
            fits = value.ndim == 0 and value.dtype.kind in (
                "biufc" if dtype.kind == "c" else "biuf"
            )
            fits = fits and (dtype.kind in "fc" or value.astype(dtype).item() == value.item())
        if not fits:
            raise ValueError(
                f"fill_value={self.fill_value!r} is not a value of the result's {dtype}"
            )

    def _fill(self, result: Array, places: Any) -> None:
        value = np.asarray(self.fill_value).astype(result.dtype)
        value = value if self.home is None else self.home.stage(value, value.dtype)
        places = places.reshape(places.shape + (1,) * (result.ndim - places.ndim))
        select.namespace_of(result).copyto(result, value, where=places)

    def reduce(self, request: Request, number: Any = None, second: Any = None) -> list[Array]:
        check_one_input(request, second, f"by {self.noun}")
        with select.device_for(self.home, self.named_device, needs_fp64=True).current():
            return self._reduce(request, number)

    def _reduce(self, request: Request, number: Any) -> list[Array]:
        self._place(request)
        fields = request.recipe.results
        # Beside other results, these say that there was no value.
        filled = [
            n for n, (name, _) in enumerate(fields) if len(fields) == 1 or name not in TALLIES
        ]
        has_fill = self.fill_value is not None
        is_empty = self._is_empty() if has_fill or request.lacks_identity else np.zeros(0, bool)
        if (has_empties := is_empty.any()) and not has_fill:
            raise ValueError(
                f"{self.noun} {is_empty.argmax()} is empty, and {request.lacks_identity} has no "
                "identity: pass fill_value="
            )
        for place in filled if has_fill and (has_empties or request.lacks_identity) else ():
            self._check_fill_value(fields[place][1])
        results = self._run(request, parameter(request, number))
        if self.home is None:
            results = [self.device.to_host(result) for result in results]
        if request.recipe.skip_nan and request.recipe.spec.family == "arg":
            missing = results[0] < 0
            if has_fill:
                self._fill(results[0], missing)
            elif ArraySource(missing, device=self.named_device).holds("any"):
                raise ValueError("All-NaN slice encountered")
        if has_empties:
            is_empty = is_empty if self.home is None else self.home.stage(is_empty, recipes.BOOL)
            for place in filled:
                self._fill(results[place], is_empty)
        return results


class Batch(Collection):
    noun = "member"

    def __init__(self, refs: TensorRefArray, fill_value: Any) -> None:
        self.refs, self.fill_value = refs, fill_value
        self.named_device, self.home, self.types = refs._named_device, refs._home, refs._types

    def _is_empty(self) -> np.ndarray:
        return np.array([view.size == 0 for view in self.refs._views], bool)

    def _run(self, request: Request, bits: Parameter) -> list[Array]:
        if not self.refs:
            return programs.allocate_results(self.device, request.recipe, (0,))[0]
        tables = self.refs._tables(self.device, request.recipe, request.convert_to)
        return collections.reduce_batch(self.device, *tables, bits)


class ByRows(Collection):
    """`keys` are the offsets or the labels."""

    def __init__(self, x: Any, keys: Any, keys_name: str, fill_value: Any, device: Any) -> None:
        (self.x, self.home), self.fill_value = as_array(x), fill_value
        dtype = checked_dtype(self.x.dtype)
        if self.x.ndim == 0:
            raise ValueError(f"x needs a first axis to be reduced by {self.noun}")
        self.named_device, self.device = (
            device,
            select.device_for(self.home, device, needs_fp64=True),
        )
        self.types = Types(dtype, self.device.limits.has_fp64)
        keys, keys_home = as_array(keys)
        if keys_home is not None and keys_home is not self.home:
            raise ValueError(f"{keys_name} and x are on different queues or devices")
        if keys.dtype.kind not in "iu" and keys.size:
            raise TypeError(f"{keys_name} must be integers, not {keys.dtype}")
        if keys.ndim != 1:
            raise ValueError(f"{keys_name} must have one axis, not shape {keys.shape}")
        self.keys, self.keys_home = keys, keys_home

    def _place(self, request: Request) -> None:
        super()._place(request)
        keys = self.keys
        if not (keys.size and readable(self.device, self.keys_home, self.types, keys)):
            self.keys = self.device.stage(keys, checked_dtype(keys.dtype) if keys.size else I64)

    def _range_of(self, values: Array, minus: Array = None) -> tuple[int, int]:
        """The extremes of integers, or of their differences. It waits for them."""
        job_types = self.types._replace(dtype=values.dtype)
        recipe = recipes.extremes(job_types, ("min", "max"), False, False).recipe
        job = programs.Job(recipe, (values, minus, None), (0,), None, programs.NO_PARAMETER)
        low, high = (int(self.device.to_host(end)) for end in programs.run(self.device, job, ()))
        return low, high

    def _values(self, request: Request) -> Array:
        return within_reach(self.device, self.home, self.types, self.x, request.convert_to)


class Segments(ByRows):
    noun = "segment"

    def __init__(self, x: Any, offsets: Any, fill_value: Any, device: Any) -> None:
        super().__init__(x, offsets, "offsets", fill_value, device)
        if not self.keys.size:
            raise ValueError(
                "offsets needs one more entry than there are segments, so at least one"
            )

    def _place(self, request: Request) -> None:
        super()._place(request)
        low, high = self._range_of(self.keys)
        if low < 0 or high > self.x.shape[0]:
            raise ValueError(
                f"offset {low if low < 0 else high} is outside x's {self.x.shape[0]} rows"
            )
        self.keys = select.namespace_of(self.keys).ascontiguousarray(self.keys, dtype=I64)
        has_segments = self.keys.size > 1
        self.shortest, self.longest = (
            self._range_of(self.keys[1:], self.keys[:-1]) if has_segments else (1, 0)
        )
        if self.shortest < 0:
            place = np.argmax(self._lengths() < 0)
            raise ValueError(f"offsets must not fall, but do from entry {place} to {place + 1}")

    def _lengths(self) -> np.ndarray:
        return np.diff(self.device.to_host(self.keys))

    def _is_empty(self) -> np.ndarray:
        return self._lengths() == 0 if self.shortest == 0 else np.zeros(0, bool)

    def _run(self, request: Request, bits: Parameter) -> list[Array]:
        return collections.reduce_segments(
            self.device, request.recipe, self._values(request), self.keys, self.longest, bits
        )


class Groups(ByRows):
    noun = "group"

    def __init__(
        self, x: Any, labels: Any, count: int | None, fill_value: Any, device: Any
    ) -> None:
        check_labels(labels)
        super().__init__(x, labels, "labels", fill_value, device)
        self.given_count = count

    def _place(self, request: Request) -> None:
        if self.keys.shape[0] != self.x.shape[0]:
            raise ValueError(
                f"there are {self.keys.shape[0]} labels for x's {self.x.shape[0]} rows"
            )
        super()._place(request)
        count = self.given_count
        needed = max(0, self._range_of(self.keys)[1] + 1) if self.keys.size else 0
        self.count = needed if count is None else operator.index(count)
        if not 0 <= self.count <= MAX_GROUPS:
            raise ValueError(f"the number of groups must be from 0 to 2**40, not {self.count}")
        if needed > self.count:
            raise ValueError(f"label {needed - 1} is past num_groups={self.count}")

    def _by_label(self, recipe: Recipe, values: Array, bits: Parameter) -> list[Array]:
        return collections.reduce_groups(self.device, recipe, values, self.keys, self.count, bits)

    def _is_empty(self) -> np.ndarray:
        true = self.device.stage(np.ones(1, bool), recipes.BOOL)
        rows = select.namespace_of(true).broadcast_to(true, self.keys.shape)
        (is_seen,) = self._by_label(recipes.truth("any").recipe, rows, programs.NO_PARAMETER)
        return ~self.device.to_host(is_seen)

    def _run(self, request: Request, bits: Parameter) -> list[Array]:
        return self._by_label(request.recipe, self._values(request), bits)


def reduce_batch(
    op: Callable[..., Any],
    arrays_or_refs: Iterable[Any],
    *,
    fill_value: Any = None,
    device: Any = None,
    **options: Any,
) -> Any:
    """`op` over the whole of each array, in two launches, without copying them.

    `options` go to `op`. An empty member gives `fill_value`, or else the identity, or NaN for a
    mean or a variance; where there is none it raises. An index is flat in its member.

    Example:
        >>> print(sr.reduce_batch(sr.vector_norm, [np.array([3.0, 4.0]), np.ones((2, 2))]))
        [5. 2.]
    """
    refs = arrays_or_refs
    if not isinstance(refs, TensorRefArray) or device is not None:
        refs = TensorRefArray(refs, device=device)
    return checked_op(op)(Batch(refs, fill_value), **options)


def reduce_segments(
    op: Callable[..., Any],
    x: Any,
    offsets: Any,
    *,
    fill_value: Any = None,
    device: Any = None,
    **options: Any,
) -> Any:
    """`op` over the rows `x[offsets[i]:offsets[i + 1]]`, for each i. Trailing axes are kept.

    Empty segments are as in `reduce_batch`. An index is a row of `x`. The call waits for the
    check of its offsets.

    Example:
        >>> print(sr.reduce_segments(sr.sum, [5, 6, 7], [0, 2, 2, 3]))
        [11  0  7]
    """
    return checked_op(op)(Segments(x, offsets, fill_value, device), **options)


def reduce_groups(
    op: Callable[..., Any],
    x: Any,
    labels: Any,
    num_groups: int | None = None,
    *,
    fill_value: Any = None,
    device: Any = None,
    **options: Any,
) -> Any:
    """`op` over the rows of `x` with each label. Trailing axes are kept.

    A row with a negative label is skipped. `num_groups` is by default the largest label plus one.
    Empty groups are as in `reduce_batch`. An index is a row of `x`. The call waits for the check
    of its labels.

    Example:
        >>> print(sr.reduce_groups(sr.mean, [1, 10, 3, 99], [0, 2, 0, -1]))
        [ 2. nan 10.]
    """
    return checked_op(op)(Groups(x, labels, num_groups, fill_value, device), **options)
