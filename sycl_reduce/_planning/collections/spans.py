"""Launches for batches and segments. In each, the problem's kept axes are a row's."""

from typing import Any, NamedTuple

from ..._kernels.abi import (
    SPAN_WORDS,
    TILE_DEPTH,
    Access,
    Cutting,
    Layout,
    Position,
    Spans,
    Switches,
)
from ..axes.merges import RESULTS, Partials, StatePlace, add_merge, adjacent
from ..hardware import cpu, panels, watchdog
from ..plan import Builder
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
from ..switches import access_switches, destination, leaf_arguments, reading_switches
from .sorting import team_of

GPU_ROWS_PER_ITEM, MAX_SPAN_TEAM = 256, 32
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


class Walked(NamedTuple):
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
        team = min(team, max(1, MAX_SPAN_TEAM // power_of_two_above(problem.kept[0].extent)))
    return panels.Panel(team, items // team).policy(limits, GPU_ROWS_PER_ITEM)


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


def stream_accesses(problem: Problem, walked: Walked, *, is_along: bool) -> Switches:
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
            return Access.CONTIGUOUS if walked.is_dense else Access.MIXED
        if walked.kind == Spans.MEMBERS and not walked.is_dense:
            return Access.GATHER  # A member may be shorter than a packet.
        is_adjacent = extent >= width and getattr(stride, name) == dtype.itemsize
        return Access.CONTIGUOUS if is_adjacent else Access.GATHER

    switches = access_switches(problem.operands, access_of)
    return switches._replace(tail=TILE_DEPTH, companions=cpu.companions(problem))


class _SpanTiling(NamedTuple):
    """The traversal that takes the spans, and how it is laid out."""

    traversal: str
    fields: dict[str, Any]  # values for fields of the `Layout`
    switches: Switches
    columns: list[Axis]
    options: dict[str, Any]  # keyword arguments of `Builder.launch`


def _in_strips(problem: Problem, limits: Limits, walked: Walked) -> _SpanTiling:
    """Lay out the outer traversal. Wide rows are read in bands, like the columns of an array."""
    spec, (lane, *others), run = problem.spec, problem.kept, problem.reduced[0]
    switches, strip = stream_accesses(problem, walked, is_along=False), spec.width
    fields: dict[str, Any] = {
        "lane": (step := lane.stride._replace(across=1)),
        "lane_length": lane.extent,
    }
    options = {}
    if not problem.runs_along_rows and lane.extent > spec.width:
        strip = round_up(cpu.strip_of(problem, limits, lane), spec.width)
        fields |= {"block": TILE_DEPTH, "ahead": cpu.ROW_PREFETCH_BYTES}
        switches = switches._replace(banded=1, prefetch=1)
        options = {
            "step_axes": [blocks_of(run, TILE_DEPTH)],
            "local_bytes": strip * spec.state_bytes,
        }
    strips = Axis(ceil_div(lane.extent, strip), times(step, strip))
    return _SpanTiling("outer", fields | {"strip": strip}, switches, [strips, *others], options)


def _in_teams(problem: Problem, panel: panels.Panel, walked: Walked) -> _SpanTiling:
    spec = problem.spec
    places = max(MIN_SHORT_TILE, power_of_two_above(ceil_div(walked.mean_length, panel.team)))
    switches = access_switches(problem.operands, lambda _: Access.GATHER)._replace(
        tail=min(places, spec.panel_depth),
        team=panel.team,
        prefetch=int(walked.is_indexed and panel == panels.ALONE),
        short_tiles=int(places < spec.panel_depth),
        whole_tiles=int(places >= spec.panel_depth),
    )
    fields = {"team_is_adjacent": int(problem.runs_along_rows)}
    options = panel.launch(spec) | {"hints": panels.hints(spec, switches)}
    return _SpanTiling("panel", fields, switches, list(problem.kept), options)


def _tiling(problem: Problem, limits: Limits, policy: TilePolicy, walked: Walked) -> _SpanTiling:
    if panels.applies(policy, limits):
        return _in_teams(
            problem, panels.fit(policy, problem.spec, limits, problem.runs_along_rows), walked
        )
    if is_in_packets(policy, limits) and not walked.is_indexed:
        switches = stream_accesses(problem, walked, is_along=True)
        fields = {"lane": problem.reduced[0].stride, "ahead": cpu.BLOCK_PREFETCH_BYTES}
        return _SpanTiling("inner", fields, switches._replace(prefetch=1), list(problem.kept), {})
    return (
        _in_teams(problem, panels.ALONE, walked)
        if problem.outputs < max(2, problem.spec.width // 2)
        else _in_strips(problem, limits, walked)
    )


def _add_spans(
    builder: Builder,
    problem: Problem,
    policy: TilePolicy,
    walked: Walked,
    longest: int,
    **arguments: Any,
) -> None:
    traversal, fields, switches, columns, options = _tiling(problem, builder.limits, policy, walked)
    builder.headline(problem, traversal, policy)
    run = problem.reduced[0]
    layout = Layout(problem.start, run.stride, Position(), run.extent)._replace(
        longest_span=longest, steps=1, steps_per_task=1, tasks_per_group=policy.wg_m, **fields
    )
    switches = switches._replace(
        **reading_switches(problem.request, problem.operands, writes_states="states" in arguments),
        spans=walked.kind,
        indexed=int(walked.is_indexed),
        run_step=problem.itemsize if walked.is_dense else 0,
    )
    parts = Axis(walked.size if problem.outputs else 0, Position(out=problem.outputs, span=1))
    tasks = [parts, *columns] if problem.runs_along_rows else [*columns, parts]
    arguments |= options | leaf_arguments(problem.operands)
    arguments["task_values"] = min(walked.mean_length, longest or walked.mean_length)
    builder.launch(problem.spec, traversal, layout, switches, tasks, known_ranks=2, **arguments)


def add_listed(
    builder: Builder,
    problem: Problem,
    policy: TilePolicy,
    listed: Listed,
    walked: Walked,
    into: StatePlace = RESULTS,
) -> None:
    """Add launches that write a state for each span, and one that merges each part's states."""
    columns, request = problem.outputs, problem.request
    plane = builder.partials(max(1, listed.spans * columns), problem.spec.state_bytes)
    arguments = destination(request, plane, "partials") | {"spans": "listed"}
    _add_spans(
        builder, problem, policy, walked._replace(size=listed.spans - listed.dense), 0, **arguments
    )
    if listed.dense:
        dense = walked._replace(size=listed.dense, is_dense=True)
        _add_spans(builder, problem, policy, dense, 0, **arguments | {"spans": "dense"})
    outputs = [adjacent(columns), Axis(listed.parts, Position(span=1))]
    rows = Axis(max(1, min(listed.most_spans, 64)), Position(state=columns))
    partials = Partials(plane, outputs, rows, UNIT_AXIS, Position(out=into.first), "merges")
    add_merge(builder, request, partials, 0, into.plane)


def _add_cutting(builder: Builder, table: Cutting) -> None:
    team = team_of(builder.limits)
    for name in ("listed", "merges"):
        builder.scratch(name, 8 * SPAN_WORDS * table.entries)
    buffers: Any = {"spans": "offsets", "target": "listed", "totals": "merges"}
    builder.primitive(
        "cut_segments",
        table,
        ceil_div(table.entries, team),
        Switches(team=team),
        0,
        **buffers,
    )


def walked_segments(problem: Problem, segments: Segments) -> Walked:
    run = problem.reduced[0]
    is_dense = run.stride.x == problem.itemsize and run.extent >= problem.spec.width
    mean_length = run.extent // max(1, segments.size)
    return Walked(Spans.OFFSETS, segments.size, mean_length, is_dense, segments.is_indexed)


def add_segments(
    builder: Builder,
    problem: Problem,
    segments: Segments,
    into: StatePlace = RESULTS,
) -> None:
    limits, rows, walked = builder.limits, problem.depth, walked_segments(problem, segments)
    policy = span_policy(builder, problem, walked.mean_length, is_indexed=walked.is_indexed)
    filling = cpu.TASK_BYTES // problem.itemsize if limits.is_cpu else limits.resident_items
    longest = MAX_SPAN_ROWS if 2 * problem.outputs >= filling else longest_span(policy)
    longest = min(longest, watchdog.most_values(limits, problem.formulas))
    arguments = destination(problem.request, into.plane) | {"spans": "offsets"}
    start = problem.start._replace(out=problem.start.out + into.first)
    _add_spans(builder, problem._replace(start=start), policy, walked, longest, **arguments)
    if segments.longest > longest and segments.size and problem.outputs:
        entries = ceil_div(rows, longest)
        _add_cutting(builder, Cutting(rows, segments.size, longest, entries, problem.outputs))
        policy = span_policy(builder, problem, longest, is_indexed=walked.is_indexed)
        walked = walked._replace(kind=Spans.ROWS, mean_length=longest)
        add_listed(builder, problem, policy, Listed(entries, entries, entries), walked, into)
