"""Running reductions over batches, segments and groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._backends.device import Array, Device
from .._backends.select import namespace_of
from .._kernels.abi import Position, Span, Spans
from .._planning import collections as planning
from .._planning.planner import PLANE_ALIGNMENT
from .._planning.problem import Axis, Problem, Recipe, Stored, round_up, simplify, size_of
from . import programs
from .programs import Job, Parameter, Program


class Prepared(NamedTuple):
    program: Program
    tables: tuple[Array, ...]
    scattered: tuple[int, ...] = ()  # members in too many runs to list


def _by_rows(device: Device, recipe: Recipe, x: Array, labels: Array = None) -> tuple[Problem, int]:
    """A problem whose reduced axis is x's first, in its own direction; and x's address."""
    address, strides = device.locate(x)
    stored = Stored(x.dtype, strides, 0)
    problem = simplify(recipe, (1, *x.shape[1:]), (stored, None, None), (0,), x.shape)
    run = Position(x=strides[0], reduced_index=1)
    if labels is not None:
        run = run._replace(y=device.locate(labels)[1][0])
        problem.operands["y"] = Stored(labels.dtype, (), 0)
    return problem._replace(reduced=(Axis(x.shape[0], run),)), address


def _cut(runs: Span, longest: int) -> tuple[Span, np.ndarray]:
    """Each run as spans of at most `longest` values, and how many each became."""
    counts = -(-runs.length // longest)
    whole = Span(*(np.repeat(np.broadcast_to(column, counts.shape), counts) for column in runs))
    start = (np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)) * longest
    spans = whole._replace(
        x=whole.x + start * whole.stride,
        length=np.minimum(whole.length - start, longest),
        room=whole.room + start,
        first_index=whole.first_index + start * whole.index_stride,
    )
    return spans, counts


def _upload(device: Device, spans: Span) -> tuple[Array, int]:
    table = device.stage(np.stack(np.broadcast_arrays(*spans), axis=1), np.dtype("i8"))
    return table, device.locate(table)[0]


def _listed(
    device: Device,
    problem: Problem,
    runs: Span,
    owners: np.ndarray,
    outputs: np.ndarray,
    *,
    is_dense: bool,
) -> Prepared:
    """Run i belongs to the result numbered `outputs[owners[i]]`; `owners` never falls."""
    limits, columns = device.limits, problem.outputs
    spans, counts = _cut(runs, planning.longest_span(problem, limits))
    partials = np.bincount(owners, counts, len(outputs)).astype("i8")
    merges = Span(
        (partials.cumsum() - partials) * columns, partials, columns, out=outputs * columns
    )
    (span_table, span_address), (merge_table, merge_address) = (
        _upload(device, spans),
        _upload(device, merges),
    )
    count = len(spans.x)
    launches = [
        planning.span_merge(problem, limits, merge_address, len(outputs), int(partials.max()))
    ]
    if count:
        mean_length = int(spans.length.mean())
        launches.insert(
            0,
            planning.span_launch(
                problem, limits, Spans.LIST, span_address, count, mean_length, is_dense=is_dense
            ),
        )
    plane = round_up(count * columns, PLANE_ALIGNMENT)
    program = Program(
        problem.recipe,
        [device.launcher(launch) for launch in launches],
        plane,
        plane * problem.recipe.spec.state_bytes,
    )
    return Prepared(program, (span_table, merge_table))


def _member_axes(
    device: Device, recipe: Recipe, member: Array
) -> tuple[Position, Axis, list[Axis]]:
    """Its start, its longest axis, and the others."""
    address, strides = device.locate(member)
    every = tuple(range(member.ndim))
    problem = simplify(
        recipe, member.shape, (Stored(member.dtype, strides, 0), None, None), every, member.shape
    )
    axes = list(problem.reduced)
    run = axes.pop(
        next(
            (i for i, a in enumerate(axes) if a.extent >= 256), np.argmax([a.extent for a in axes])
        )
    )
    return problem.start._replace(x=address + problem.start.x), run, axes


def _member_runs(start: Position, run: Axis, axes: list[Axis]) -> np.ndarray:
    """Rows of (address, length, stride, first index, index stride)."""
    starts = np.array([[start.x, start.reduced_index]])
    for extent, stride in axes:
        steps = np.arange(extent)[:, None, None] * [stride.x, stride.reduced_index]
        starts = (starts + steps).reshape(-1, 2)
    columns = starts[:, 0], run.extent, run.stride.x, starts[:, 1], run.stride.reduced_index
    return np.stack(np.broadcast_arrays(*columns), axis=1)


def prepare_batch(device: Device, recipe: Recipe, members: Sequence[Array]) -> Prepared:
    layouts = [_member_axes(device, recipe, member) for member in members]
    extra_runs = np.array([size_of(others) - 1 for _, _, others in layouts])
    order = extra_runs.argsort(kind="stable")
    affordable = planning.affordable_runs(sum(member.nbytes for member in members))
    scattered = tuple(order[extra_runs[order].cumsum() > affordable].tolist())
    for number in scattered:
        layouts[number] = Position(), Axis(0, Position()), []
    rows = [_member_runs(*layout) for layout in layouts]
    runs, dtype = Span(*np.concatenate(rows).T), members[0].dtype
    owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    problem = simplify(recipe, (2,), (Stored(dtype, (dtype.itemsize,), 0), None, None), (0,), (2,))
    is_dense = bool(np.all((runs.stride == dtype.itemsize) & (runs.length >= recipe.spec.width)))
    listed = _listed(device, problem, runs, owners, np.arange(len(rows)), is_dense=is_dense)
    return listed._replace(scattered=scattered)


def reduce_batch(
    device: Device, prepared: Prepared, members: tuple, parameter: Parameter
) -> list[Array]:
    # A span's address is absolute, so x is at 0.
    inputs = (0, 0, 0, 0, *parameter)
    results = programs.enqueue(
        device, prepared.program, members[:1], inputs, (len(members),), held=(members, prepared)
    )
    for number in prepared.scattered:
        x = members[number]
        job = Job(prepared.program.recipe, (x, None, None), tuple(range(x.ndim)), None, parameter)
        for result, own in zip(results, programs.run(device, job, ()), strict=True):
            result[number] = own
    return results


def _longer_than(device: Device, offsets: Array, limit: int, rows: int) -> np.ndarray:
    """Those segments' numbers, starts and stops. Each holds a row that is a multiple of `limit`."""
    probes = device.stage(np.arange(0, rows, limit), offsets.dtype)
    arrays = namespace_of(offsets)
    ends = arrays.clip(arrays.searchsorted(offsets, probes, side="right"), 1, offsets.shape[0] - 1)
    found = device.to_host(arrays.stack([ends - 1, offsets[ends - 1], offsets[ends]]))
    return np.unique(found[:, found[2] - found[1] > limit], axis=1)


def reduce_segments(
    device: Device,
    recipe: Recipe,
    x: Array,
    offsets: Array,
    longest_segment: int,
    parameter: Parameter,
) -> list[Array]:
    """`offsets` are contiguous int64, and known to be valid."""
    problem, address = _by_rows(device, recipe, x)
    count, shape = offsets.shape[0] - 1, (offsets.shape[0] - 1, *x.shape[1:])
    results = programs.allocate_results(device, recipe, shape, x)
    if not count * problem.outputs:
        return results[0]
    stride, inputs = problem.reduced[0].stride.x, (address, 0, 0, 0, *parameter)
    is_dense = stride == problem.itemsize and x.shape[0] >= recipe.spec.width
    launch = planning.span_launch(
        problem,
        device.limits,
        Spans.OFFSETS,
        device.locate(offsets)[0],
        count,
        x.shape[0] // count,
        is_dense=is_dense,
    )
    long = None
    if longest_segment > (limit := planning.longest_span(problem, device.limits)):
        chosen, start, stop = _longer_than(device, offsets, limit, x.shape[0])
        runs = Span(start * stride, stop - start, stride, start, 1, room=start)
        long = _listed(device, problem, runs, np.arange(len(chosen)), chosen, is_dense=is_dense)
    programs.enqueue(
        device, Program(recipe, [device.launcher(launch)], 0, 0), (x, offsets), inputs, results
    )
    if long:
        programs.enqueue(device, long.program, (x,), inputs, results, held=long)
    return results[0]


def reduce_groups(
    device: Device, recipe: Recipe, x: Array, labels: Array, groups: int, parameter: Parameter
) -> list[Array]:
    problem, address = _by_rows(device, recipe, x, labels)
    results = programs.allocate_results(device, recipe, (groups, *x.shape[1:]), x)
    inputs = (address, device.locate(labels)[0], 0, 0, *parameter)
    for some in planning.label_ranges(problem, groups) if problem.outputs else ():
        if some.start:
            device.wait()  # for the last pass's table to be freed
        *launches, plane, scratch_bytes = planning.group_launches(problem, device.limits, some)
        program = Program(recipe, list(map(device.launcher, launches)), plane, scratch_bytes)
        programs.enqueue(device, program, (x, labels), inputs, results)
    return results.arrays
