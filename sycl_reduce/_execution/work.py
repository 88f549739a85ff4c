"""A request that has been placed on a device, and the programs that carry it out."""

from collections.abc import Iterable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._backends import select
from .._backends.device import BYTE, Array, Device
from .._inputs.arguments import checked_dtype, result_shape, value_type
from .._inputs.computed import Operands
from .._inputs.views import FORM, SINGLE, View, moved_axis, view_of
from .._kernels.abi import Position
from .._ops.extremes import MIN
from .._ops.totals import ALL, ANY
from .._ops.types import BOOL, Types
from .._planning.merges import Partials, add_merge, adjacent
from .._planning.order_statistics import Histogram
from .._planning.plan import ONE_BY_ONE, Builder, Plan, Result, check_allocation
from .._planning.policy import TilePolicy
from .._planning.problem import UNIT_AXIS, Axis, Problem, simplify
from .._planning.reductions import add_reduction
from .._planning.requests import Request, Stored
from .cache import cached
from .programs import Program, number_words, planned

Shape = tuple[int, ...]


class Outcome(NamedTuple):
    results: list[Array]
    is_empty: np.ndarray  # along their leading axes, which had no value, if that was asked


class Slot(NamedTuple):
    """A place in a buffer of states, whose planes each hold `plane`."""

    plane: int
    first: int = 0


def types_of(views: Operands, named_device: Any, *, may_be_empty: bool) -> Types:
    """Host data has float64 if any device that it could go to has."""
    x, *_ = views.values()
    others = {name: value_type(view.dtype) for name, view in views.items() if name != "x"}
    if "out" in views:
        checked_dtype(views["out"].dtype)
    has_fp64 = select.device_for(x.home, named_device, needs_fp64=True).limits.has_fp64
    return Types(value_type(x.dtype), has_fp64, others, may_be_empty)


def needs_fp64(request: Request, views: Operands) -> bool:
    inputs = [dtype for name, view in views.items() if name != "out" for dtype in view.dtypes]
    dtypes = [*inputs, *dict(request.results).values(), request.cast_to]
    return request.spec.needs_fp64 or any(dtype in SINGLE for dtype in dtypes)


def forms_of(views: Operands) -> tuple:
    return tuple([(name, view[FORM]) for name, view in views.items()])


def stored_of(views: Operands) -> dict[str, Stored]:
    return {name: view.stored for name, view in views.items()}


def placed(request: Request, results: list[Array], axis: int | None) -> list[Array]:
    """Views with the axes of a slice's own results where users expect them."""
    own = len(request.each)
    if request.each_at == "front" and own:
        rank = results[0].ndim
        return [r.transpose(*range(rank - own, rank), *range(rank - own)) for r in results]
    if request.each_at == "axis" and axis is not None:
        return [moved_axis(result, -1, axis) for result in results]
    return results


def add_results(builder: Builder, request: Request, shape: Shape) -> None:
    takes_atomics = isinstance(request.statistic, Histogram) and request.statistic.adds_into_result
    for name, dtype in request.results:
        builder.add_result(Result(name, shape + request.each, dtype, takes_atomics=takes_atomics))


class Work(NamedTuple):
    device: Device
    request: Request
    axes: Shape = ()
    policy: TilePolicy | None = None

    def check_room(self, shape: Shape, *, on_host: bool, axis: int | None = None) -> None:
        """For the results of so many slices."""
        dtypes = dict(self.request.results).values()
        check_room(self.device, delivered_shape(self.request, shape, axis), dtypes, on_host=on_host)

    def loaded(self, plan: Plan) -> Program:
        words = number_words(self.request.number, self.request.spec.number_type)
        return Program(self.device, plan, words)

    def plan(self, views: Operands, into: Shape | Slot, whole: Shape | None = None) -> Plan:
        """It gives results of the shape `into`, or writes the view "states".

        For a piece of a larger array, `whole` is the shape in which its indices count.
        """
        problem = simplify(self.request, views["x"].shape, stored_of(views), self.axes, whole)

        def add(builder: Builder) -> None:
            if isinstance(into, Slot):
                start = problem.start._replace(out=problem.start.out + into.first)
                add_reduction(builder, problem._replace(start=start), into.plane)
            else:
                add_results(builder, self.request, into)
                add_reduction(builder, problem)

        return planned(self.device, self.policy, add)

    def program(self, views: Operands, into: Shape | Slot, whole: Shape | None = None) -> Program:
        key = self, type(into), into, whole, forms_of(views)
        return cached(key, lambda: self.loaded(self.plan(views, into, whole)))

    def write_states(
        self, views: Operands, whole: Shape, first_index: int, into: Slot, states: View
    ) -> None:
        program = self.program(views, into, whole)
        program.run({**views, "states": states}, {"first_index": first_index})

    def is_empty(self, views: Operands) -> np.ndarray:
        """Which slices have no value, with the reduced axes kept."""
        shape = result_shape(views["x"].shape, self.axes, keepdims=True)
        if "mask" not in views:
            return np.full(shape, not views["x"].size)
        mask = {"x": views["mask"]}
        program = emptiness(self.device)._replace(axes=self.axes).program(mask, shape)
        return ~self.device.to_host(program.run(mask)[0])

    def merger(
        self, source: Slot, rows: int, outputs: int, into: Shape | Slot, depth: int
    ) -> Program:
        """It merges rows of states that follow one another in the view "partials"."""
        slot = into if isinstance(into, Slot) else Slot(0)
        # Only results depend on the depth, so merges into states can share a program.
        depth *= slot is not into

        def add(builder: Builder) -> None:
            kept, merged = adjacent(outputs), Axis(rows, Position(state=outputs))
            start = Position(state=source.first, out=slot.first)
            problem = Problem(self.request, {}, start, (kept,), (UNIT_AXIS,))
            builder.headline(problem, "second_step", ONE_BY_ONE)
            if slot is not into:
                add_results(builder, self.request, into)
            partials = Partials(source.plane, [kept], merged, start=start)
            add_merge(builder, self.request, partials, depth, slot.plane)

        key = self, source, rows, outputs, type(into), into, depth
        return cached(key, lambda: self.loaded(planned(self.device, None, add)))


def delivered_shape(request: Request, shape: Shape, axis: int | None = None) -> Shape:
    """That of a result as `placed` gives it."""
    place = {"front": 0, "axis": axis}.get(request.each_at)
    place = len(shape) if place is None else place
    return *shape[:place], *request.each, *shape[place:]


def check_room(device: Device, shape: Shape, dtypes: Iterable[np.dtype], *, on_host: bool) -> None:
    """Before any work starts. Host data goes to a GPU in pieces, and its results stay behind."""
    purpose, limits = f"a result of shape {shape}", device.limits
    for dtype in dtypes:
        nbytes = prod(shape) * dtype.itemsize
        if limits.is_cpu or not on_host:
            check_allocation(limits, nbytes, purpose)
            continue
        try:
            np.empty(nbytes, BYTE)  # no page is touched
        except (MemoryError, ValueError, OverflowError):
            raise MemoryError(
                f"the host has no room for {purpose}: it needs {nbytes:,} bytes"
            ) from None


def emptiness(device: Device) -> Work:
    """Given a mask as x, it says which slices have a value."""
    return Work(device, ANY.bind(Types(BOOL, False)))


def probe(device: Device, bind: Any, views: Operands, **options: Any) -> list[Any]:
    """The results of a reduction over all axes, as Python numbers. It waits for them."""
    dtypes = {name: value_type(view.dtype) for name, view in views.items()}
    request = bind(Types(dtypes.pop("x"), device.limits.has_fp64, dtypes), **options)
    program = Work(device, request, tuple(range(len(views["x"].shape)))).program(views, ())
    return [device.to_host(result).item() for result in program.run(views)]


def has_missing(indices: Array) -> bool:
    if (view := view_of(indices)).home is None:
        return bool(view.owner.min(initial=0) < 0)
    return bool(probe(view.home, MIN.bind, {"x": view}, initial=True)[0] < 0)


def check_results(request: Request, results: list[Array]) -> None:
    """The errors that depend on the data."""
    if request.marks_missing and has_missing(results[0]):
        raise ValueError(request.marks_missing)
    if request.refuses_zero:
        name, error, message = request.refuses_zero
        view = view_of(results[list(dict(request.results)).index(name)])
        if not (probe(view.home, ALL.bind, {"x": view})[0] if view.home else np.all(view.owner)):
            raise error(message)
