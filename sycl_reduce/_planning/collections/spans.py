"""Launches for batches and segments. In each, the problem's kept axes are a row's."""

from typing import Any, NamedTuple

from ..._kernels.abi.axes import TILE_DEPTH, ReductionArguments, TileSwitches
from ..._kernels.abi.loads import Access, LoadSwitches
from ..._kernels.abi.rows import Cutting, CuttingArguments
from ..._kernels.abi.tasks import SPAN_WORDS, Layout, Position, Spans, TaskSwitches
from ..arguments import Destination, destination, load_arguments, span_arguments
from ..axes.merges import Partials, add_merge, adjacent
from ..hardware import cpu, panels, watchdog
from ..plan import RESULTS, Builder, StatePlace
from ..policy import TilePolicy
from ..problem import (
    UNIT_AXIS,
    Axis,
    Limits,
    Problem,
    blocks_of,
    ceil_div,
    power_of_two_above,
    round_up,
    times,
)
from ..switches import load_switches, request_switches
from .sorting import team_of

GPU_ROWS_PER_ITEM, GPU_SPAN_ROWS, MAX_SPAN_TEAM = 512, 1 << 14, 64
SHORT_SPAN = 64
MIN_SPAN_ROWS = 1024  # so that partial states stay a small part of the input
MAX_SPAN_ROWS = 1 << 23  # a segment's first span may be twice as long
MIN_SHORT_TILE = 4
TUNED_LENGTHS = range(256, 8192)


class Listed(NamedTuple):
    """What the planner needs to know of the tables "listed" and "merges"."""

    spans: int
    parts: int  # members or segments
    most_spans: int  # the most spans that one part has
    # The spans in the table "dense". Their launch need not check how each lies in memory.
    dense: int = 0


class Segments(NamedTuple):
    """What the planner needs to know of the table "offsets"."""

    size: int
    longest: int  # no segment has more rows
    is_indexed: bool = False  # whether the offsets point into the table "order"


class SpanLayout(NamedTuple):
    """How a launch's spans lie."""

    kind: Spans
    size: int
    mean_length: int
    is_dense: bool  # every span is contiguous, in an array no shorter than a packet
    is_indexed: bool = False


def _panel_policy(problem: Problem, limits: Limits, mean_length: int) -> TilePolicy:
    spec, items = problem.spec, panels.group_size(limits, problem.spec.state_bytes)
    team = min(power_of_two_above(mean_length // (2 * spec.panel_depth)), MAX_SPAN_TEAM, items)
    if not problem.runs_along_rows:
        # Neighbouring work-items had better take neighbouring columns.
        columns = power_of_two_above(problem.kept[0].extent)
        team = min(team, max(1, panels.WIDEST_SUB_GROUP // columns))
    if team >= panels.WIDEST_SUB_GROUP:
        items = min(items, MAX_SPAN_TEAM)  # A work-group's teams wait for the longest of its spans.
    return panels.Panel(team, items // team).policy(
        limits, min(GPU_ROWS_PER_ITEM, GPU_SPAN_ROWS // team)
    )


def _stream_policy(problem: Problem, mean_length: int, *, is_indexed: bool) -> TilePolicy:
    width, columns, values = (
        problem.spec.width,
        problem.kept[0].extent,
        cpu.TASK_BYTES // problem.itemsize,
    )
    longest = max(MIN_SPAN_ROWS, values // max(1, problem.outputs))
    length = max(1, min(mean_length, longest))
    # Merging a packet's lanes costs more than a short span's values do, one at a time.
    is_along = length >= SHORT_SPAN and (problem.runs_along_rows or columns < width // 2)
    lanes = width if is_along and not is_indexed else 1
    tasks = max(
        1,
        values
        // (length * (width if problem.runs_along_rows and columns > 1 else max(1, columns))),
    )
    return TilePolicy(lanes, tasks, ceil_div(longest, lanes), lanes, tasks)


def span_policy(
    builder: Builder, problem: Problem, mean_length: int, *, is_indexed: bool = False
) -> TilePolicy:
    is_tuned = problem.outputs == 1 and mean_length in TUNED_LENGTHS and not is_indexed
    if given := builder.given_policy(problem, "segments" if is_tuned else None):
        return given
    if builder.limits.is_cpu:
        return _stream_policy(problem, mean_length, is_indexed=is_indexed)
    return _panel_policy(problem, builder.limits, mean_length)


def longest_span(policy: TilePolicy) -> int:
    """Return the most rows in a span.

    Longer members and segments are cut up, which keeps the device evenly busy.
    """
    return min(max(MIN_SPAN_ROWS, policy.wg_n * policy.k), MAX_SPAN_ROWS)


def is_in_packets(policy: TilePolicy, limits: Limits) -> bool:
    return policy.wg_n > 1 and not panels.applies(policy, limits)


def stream_accesses(problem: Problem, span_layout: SpanLayout, *, is_along: bool) -> LoadSwitches:
    (extent, stride), width = (
        problem.reduced[0] if is_along else problem.kept[0],
        problem.spec.width,
    )

    def access_of(name: str) -> Access:
        dtype = problem.operands[name].dtype
        if getattr(stride, name) == 0 and extent >= width:
            return Access.BROADCAST
        if dtype.kind == "c":
            return Access.GATHER
        if is_along and name == "x":
            return Access.CONTIGUOUS if span_layout.is_dense else Access.MIXED
        if span_layout.kind == Spans.MEMBERS and not span_layout.is_dense:
            return Access.GATHER  # A member may be shorter than a packet.
        is_adjacent = extent >= width and getattr(stride, name) == dtype.itemsize
        return Access.CONTIGUOUS if is_adjacent else Access.GATHER

    return load_switches(problem, access_of)


def stream_tiles(problem: Problem) -> TileSwitches:
    return TileSwitches(tail=TILE_DEPTH, prefetch=1, companions=cpu.companions(problem))


class _SpanTiling(NamedTuple):
    """The traversal that takes the spans, and how it is laid out."""

    traversal: str
    fields: dict[str, Any]  # values for fields of the `Layout`
    loads: LoadSwitches
    tiles: TileSwitches
    columns: list[Axis]
    options: dict[str, Any]  # keyword arguments of `Builder.launch`
    tasks: TaskSwitches = TaskSwitches()


def _in_strips(problem: Problem, limits: Limits, span_layout: SpanLayout) -> _SpanTiling:
    """Lay out the outer traversal. Wide rows are read in bands, like the columns of an array."""
    spec, (lane, *others), run = problem.spec, problem.kept, problem.reduced[0]
    loads, strip = stream_accesses(problem, span_layout, is_along=False), spec.width
    fields: dict[str, Any] = {
        "lane": (step := lane.stride._replace(across=1)),
        "lane_length": lane.extent,
    }
    options = {}
    if is_banded := not problem.runs_along_rows and lane.extent > spec.width:
        strip = round_up(cpu.strip_of(problem, limits, lane), spec.width)
        fields |= {"block": TILE_DEPTH, "ahead": cpu.ROW_PREFETCH_BYTES}
        options = {
            "step_axes": [blocks_of(run, TILE_DEPTH)],
            "local_bytes": strip * spec.state_bytes,
        }
    strips = Axis(ceil_div(lane.extent, strip), times(step, strip))
    tiles, fields["strip"] = stream_tiles(problem)._replace(prefetch=int(is_banded)), strip
    tasks = TaskSwitches(banded=int(is_banded))
    return _SpanTiling("outer", fields, loads, tiles, [strips, *others], options, tasks)


def _in_teams(problem: Problem, panel: panels.Panel, span_layout: SpanLayout) -> _SpanTiling:
    spec = problem.spec
    places = max(MIN_SHORT_TILE, power_of_two_above(ceil_div(span_layout.mean_length, panel.team)))
    tiles = TileSwitches(
        tail=min(places, spec.panel_depth),
        prefetch=int(span_layout.is_indexed and panel == panels.ALONE),
        short_tiles=int(places < spec.panel_depth),
        whole_tiles=int(places >= spec.panel_depth),
    )
    fields = {"team_is_adjacent": int(problem.runs_along_rows)}
    options = panel.launch(spec) | {"hints": panels.hints(spec, tiles)}
    loads, tasks = load_switches(problem), TaskSwitches(panel.team)
    return _SpanTiling("panel", fields, loads, tiles, list(problem.kept), options, tasks)


def _tiling(
    problem: Problem, limits: Limits, policy: TilePolicy, span_layout: SpanLayout
) -> _SpanTiling:
    if panels.applies(policy, limits):
        return _in_teams(
            problem, panels.fit(policy, problem.spec, limits, problem.runs_along_rows), span_layout
        )
    if is_in_packets(policy, limits) and not span_layout.is_indexed:
        loads = stream_accesses(problem, span_layout, is_along=True)
        fields = {"lane": problem.reduced[0].stride, "ahead": cpu.BLOCK_PREFETCH_BYTES}
        return _SpanTiling("inner", fields, loads, stream_tiles(problem), list(problem.kept), {})
    return (
        _in_teams(problem, panels.ALONE, span_layout)
        if problem.outputs < max(2, problem.spec.width // 2)
        else _in_strips(problem, limits, span_layout)
    )


def _add_spans(
    builder: Builder,
    problem: Problem,
    policy: TilePolicy,
    span_layout: SpanLayout,
    longest: int,
    table: str,
    to: Destination,
) -> None:
    tiling = _tiling(problem, builder.limits, policy, span_layout)
    traversal, fields, loads, tiles, columns, options, _ = tiling
    builder.headline(problem, traversal, policy)
    run = problem.reduced[0]
    layout = Layout(problem.start, run.stride, Position(), run.extent)._replace(
        longest_span=longest, steps=1, steps_per_task=1, tasks_per_group=policy.wg_m, **fields
    )
    switches = [
        tiling.tasks._replace(
            spans=span_layout.kind, run_step=problem.itemsize * span_layout.is_dense
        ),
        loads._replace(indexed=int(span_layout.is_indexed)),
        tiles,
        request_switches(problem.request, writes_states=bool(to.states)),
    ]
    reading = load_arguments(problem, is_indexed=span_layout.is_indexed)
    arguments = ReductionArguments(reading, span_arguments(table, span_layout.kind), None, *to)
    parts = Axis(span_layout.size if problem.outputs else 0, Position(out=problem.outputs, span=1))
    tasks = [parts, *columns] if problem.runs_along_rows else [*columns, parts]
    options["task_values"] = min(span_layout.mean_length, longest or span_layout.mean_length)
    builder.launch(
        problem.spec, traversal, layout, switches, arguments, tasks, known_ranks=2, **options
    )


def add_listed(
    builder: Builder,
    problem: Problem,
    policy: TilePolicy,
    listed: Listed,
    span_layout: SpanLayout,
    into: StatePlace = RESULTS,
) -> None:
    """Add launches that write a state for each span, and one that merges each part's states."""
    columns, request = problem.outputs, problem.request
    plane = builder.partials(max(1, listed.spans * columns), problem.spec.state_bytes)
    to = destination(request, plane, "partials")
    _add_spans(
        builder,
        problem,
        policy,
        span_layout._replace(size=listed.spans - listed.dense),
        0,
        "listed",
        to,
    )
    if listed.dense:
        dense = span_layout._replace(size=listed.dense, is_dense=True)
        _add_spans(builder, problem, policy, dense, 0, "dense", to)
    outputs = [adjacent(columns), Axis(listed.parts, Position(span=1))]
    rows = Axis(max(1, min(listed.most_spans, 64)), Position(state=columns))
    partials = Partials(plane, outputs, rows, UNIT_AXIS, Position(out=into.first), "merges")
    add_merge(builder, request, partials, 0, into.plane)


def _add_cutting(builder: Builder, table: Cutting) -> None:
    team = team_of(builder.limits)
    for name in ("listed", "merges"):
        builder.scratch(name, 8 * SPAN_WORDS * table.entries)
    arguments = CuttingArguments("offsets", "listed", "merges")
    builder.primitive("cut_segments", table, arguments, ceil_div(table.entries, team), team)


def layout_of_segments(problem: Problem, segments: Segments) -> SpanLayout:
    run = problem.reduced[0]
    is_dense = run.stride.x == problem.itemsize and run.extent >= problem.spec.width
    mean_length = run.extent // max(1, segments.size)
    return SpanLayout(Spans.OFFSETS, segments.size, mean_length, is_dense, segments.is_indexed)


def add_segments(
    builder: Builder,
    problem: Problem,
    segments: Segments,
    into: StatePlace = RESULTS,
) -> None:
    limits, rows, span_layout = builder.limits, problem.depth, layout_of_segments(problem, segments)
    policy = span_policy(
        builder, problem, span_layout.mean_length, is_indexed=span_layout.is_indexed
    )
    filling = cpu.TASK_BYTES // problem.itemsize if limits.is_cpu else limits.resident_items
    longest = MAX_SPAN_ROWS if 2 * problem.outputs >= filling else longest_span(policy)
    longest = min(longest, watchdog.most_values(limits, problem.formulas))
    to = destination(problem.request, into.plane)
    start = problem.start._replace(out=problem.start.out + into.first)
    _add_spans(builder, problem._replace(start=start), policy, span_layout, longest, "offsets", to)
    if segments.longest > longest and segments.size and problem.outputs:
        entries = ceil_div(rows, longest)
        _add_cutting(builder, Cutting(rows, segments.size, longest, entries, problem.outputs))
        policy = span_policy(builder, problem, longest, is_indexed=span_layout.is_indexed)
        span_layout = span_layout._replace(kind=Spans.ROWS, mean_length=longest)
        add_listed(builder, problem, policy, Listed(entries, entries, entries), span_layout, into)
