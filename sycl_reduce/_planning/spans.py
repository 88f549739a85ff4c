"""Launches for batches and segments. In each, the problem's kept axes are a row's."""

from typing import Any, NamedTuple

from .._kernels.abi import TILE_DEPTH, Access, Layout, Position, Spans, Switches
from . import panels
from .cpu import BLOCK_PREFETCH_BYTES, TASK_BYTES, companions
from .merges import Partials, add_merge, adjacent
from .plan import Builder
from .policy import TilePolicy
from .problem import Axis, Problem, ceil_div, power_of_two_above, round_up
from .switches import access_switches, destination, leaf_arguments, reading_switches

GPU_SPAN_VALUES = 1 << 13
SHORT_SPAN = 64
MIN_SPAN_ROWS = 1024  # so that partial states stay a small part of the input
TUNED_LENGTHS = range(256, 8192)


class Listed(NamedTuple):
    """What the planner needs to know of the tables "listed" and "merges"."""

    spans: int
    parts: int  # members or segments
    most_spans: int  # of one part


def span_policy(builder: Builder, problem: Problem, mean_length: int) -> TilePolicy:
    limits, spec, columns = builder.limits, problem.spec, problem.kept[0].extent
    is_tuned = problem.outputs == 1 and mean_length in TUNED_LENGTHS
    if given := builder.given_policy(problem, "segments" if is_tuned else None):
        return given
    values = TASK_BYTES // problem.itemsize if limits.is_cpu else GPU_SPAN_VALUES
    longest = max(MIN_SPAN_ROWS, values // max(1, problem.outputs))
    length = max(1, min(mean_length, longest))
    if not limits.is_cpu:
        items = panels.group_size(limits, spec.state_bytes)
        team = min(power_of_two_above(length // (2 * spec.panel_depth)), 32, items)
        return panels.Panel(team, items // team).policy(limits, ceil_div(longest, team))
    # Merging a packet's lanes costs more than a short span's values do, one at a time.
    is_along = columns < spec.width // 2 and (length >= SHORT_SPAN or problem.outputs > 1)
    lanes, tasks = spec.width if is_along else 1, max(1, values // (length * max(1, columns)))
    return TilePolicy(lanes, tasks, ceil_div(longest, lanes), lanes, tasks)


def longest_span(policy: TilePolicy) -> int:
    """Rows. Longer members and segments are cut up, which keeps the device evenly busy."""
    return min(max(MIN_SPAN_ROWS, policy.wg_n * policy.k), 1 << 24)


def _stream(problem: Problem, policy: TilePolicy, *, is_dense: bool) -> tuple[str, Any, Switches]:
    """The traversal, its fields of the layout, and its switches."""
    run, lane, width = problem.reduced[0], problem.kept[0], problem.spec.width
    is_inner = policy.wg_n > 1

    def access_of(name: str) -> Access:
        (extent, stride), dtype = run if is_inner else lane, problem.operands[name].dtype
        is_adjacent = extent >= width and getattr(stride, name) == dtype.itemsize
        if getattr(stride, name) == 0 and extent >= width:
            return Access.BROADCAST
        if dtype.kind == "c":
            return Access.GATHER
        if is_inner and name == "x":
            return Access.CONTIGUOUS if is_dense else Access.MIXED
        return Access.CONTIGUOUS if is_adjacent else Access.GATHER

    switches = access_switches(problem.operands, access_of)._replace(tail=TILE_DEPTH)
    if is_inner:
        switches = switches._replace(prefetch=1, companions=companions(problem))
        return "inner", {"lane": run.stride, "ahead": BLOCK_PREFETCH_BYTES}, switches
    fields = {
        "lane": lane.stride,
        "lane_length": lane.extent,
        "strip": round_up(lane.extent, width),
    }
    return "outer", fields, switches


def add_spans(
    builder: Builder,
    problem: Problem,
    policy: TilePolicy,
    count: int,
    kind: Spans,
    *,
    is_dense: bool,
    **arguments: Any,
) -> None:
    """`is_dense`: every span is contiguous, in an array no shorter than a packet."""
    spec, limits = problem.spec, builder.limits
    is_panel = panels.applies(policy, limits)
    panel = panels.fit(policy, spec, limits, problem.runs_along_rows) if is_panel else panels.ALONE
    fields: Any
    if is_panel or policy.wg_n == problem.outputs == 1:
        traversal, fields = "panel", {"team_is_adjacent": int(problem.outputs == 1)}
        switches = access_switches(problem.operands, lambda _: Access.GATHER)
        switches = switches._replace(tail=spec.panel_depth, team=panel.team)
    else:
        traversal, fields, switches = _stream(problem, policy, is_dense=is_dense)
    builder.headline(problem, traversal, policy)
    layout = Layout(problem.start, problem.reduced[0].stride, Position())._replace(
        block=longest_span(policy), steps=1, steps_per_task=1, tasks_per_group=policy.wg_m, **fields
    )
    switches = switches._replace(
        **reading_switches(problem.request, problem.operands, writes_states=kind != Spans.OFFSETS),
        spans=kind,
        run_step=problem.itemsize if is_dense else 0,
    )
    columns = problem.kept[1:] if traversal == "outer" else problem.kept
    tasks = [*columns, Axis(count if problem.outputs else 0, Position(out=problem.outputs, span=1))]
    arguments |= panel.launch(spec) | {"hints": panels.hints(spec, switches), "known_ranks": 2}
    arguments |= leaf_arguments(problem.operands)
    builder.launch(spec, traversal, layout, switches, tasks, **arguments)


def add_listed(
    builder: Builder,
    problem: Problem,
    policy: TilePolicy,
    listed: Listed,
    kind: Spans,
    *,
    is_dense: bool,
) -> None:
    """A state for each span, and then their merges."""
    columns, request = problem.outputs, problem.request
    plane = builder.partials(max(1, listed.spans * columns), problem.spec.state_bytes)
    arguments = destination(request, plane, "partials") | {"spans": "listed"}
    add_spans(builder, problem, policy, listed.spans, kind, is_dense=is_dense, **arguments)
    outputs = [adjacent(columns), Axis(listed.parts, Position(span=1))]
    rows = Axis(max(1, min(listed.most_spans, 64)), Position(state=columns))
    add_merge(builder, request, Partials(plane, outputs, rows, spans="merges"), 0)


def add_segments(
    builder: Builder, problem: Problem, policy: TilePolicy, count: int, long: Listed | None
) -> None:
    run = problem.reduced[0]
    is_dense = run.stride.x == problem.itemsize and run.extent >= problem.spec.width
    arguments = destination(problem.request, 0) | {"spans": "offsets"}
    add_spans(builder, problem, policy, count, Spans.OFFSETS, is_dense=is_dense, **arguments)
    if long:
        add_listed(builder, problem, policy, long, Spans.ROWS, is_dense=is_dense)
