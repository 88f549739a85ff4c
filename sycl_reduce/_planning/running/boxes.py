"""Windows that one launch finishes from rows in local memory: which those are, and their tasks.

Each axis of a window takes a role. Packets lie along the *lanes*, a task goes down the *rows*, and
the *planes* are merged as a row is read.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from ..._kernels.abi.boxes import Box, BoxArguments, BoxAxis, BoxSwitches, Lines
from ..._kernels.abi.loads import Boundary
from ..._kernels.abi.records import flattened
from ..._kernels.abi.running import Written
from ..._kernels.abi.tasks import Layout, Position, TaskSwitches
from ..arguments import destination, load_arguments, number_words
from ..hardware import cpu, panels
from ..plan import Builder
from ..problem import (
    UNIT_AXIS,
    Axis,
    Limits,
    Problem,
    ceil_div,
    pace,
    power_of_two_above,
    power_of_two_below,
    times,
)
from ..switches import load_switches, request_switches
from .frames import Frame, Frames

# A window's shape is built into its kernel. Fewer results do not repay a build for each shape.
MIN_RESULTS = 1 << 15
MAX_PLANES, MAX_LANES = 7, 1 << 29
MIN_LANES, MAX_SPACING = 16, 32
MIN_TEAM, TEAM, MAX_TEAM = 32, 64, 256
TASKS_PER_CORE, WAVES = 4, 4


class Role(NamedTuple):
    axis: Axis
    frame: Frame

    @staticmethod
    def kept(axis: Axis) -> "Role":
        return Role(axis, Frame(axis.extent, 1, boundary=Boundary.NEAREST))

    @property
    def table(self) -> BoxAxis:
        return BoxAxis(self.axis.extent, self.frame.outputs, self.frame.window, self.frame.back)

    @property
    def stays_near(self) -> bool:
        """Whether no window reaches past an end by the axis's whole length."""
        frame, length = self.frame, self.axis.extent
        return max(frame.back, frame.outputs + frame.lead - length) < length


class Geometry(NamedTuple):
    problem: Problem
    frames: Frames
    lanes: Role  # The stride is that of one lane.
    spacing: int
    rows: Role
    planes: Role
    others: tuple[Axis, ...]

    @property
    def lane_count(self) -> int:
        return self.lanes.frame.outputs * self.spacing

    @property
    def halo(self) -> int:
        return (self.lanes.frame.window - 1) * self.spacing

    @property
    def area(self) -> int:
        return prod(frame.window for frame in self.frames)

    @property
    def has_gaps(self) -> bool:
        """Whether the data decides how many values a window has."""
        problem = self.problem
        return problem.request.skip_nan or not {"mask", "weights"}.isdisjoint(problem.operands)

    @property
    def is_clipped(self) -> bool:
        return not all(frame.boundary for frame in self.frames)


class Tiling(NamedTuple):
    """How a traversal divides a geometry, and what it adds to the launch."""

    geometry: Geometry
    traversal: str
    team: int
    strip: int  # lanes
    band: int  # rows
    local_bytes: int
    switches: tuple
    has_counts: bool
    lines: Lines = Lines()
    entries: tuple[int, ...] = ()  # what follows the box in the table
    merges: int = 1  # about how many each result takes


def _lanes_first(roles: list[Role]) -> tuple[list[Role], int] | None:
    """Return the roles with that of the lanes in front, and their spacing."""
    first, *others = roles
    spacing = first.axis.extent
    if first.frame.window == 1 and first.frame.lead == 0 and others and spacing < MAX_SPACING:
        (extent, stride), frame = others[0]
        if times(first.axis.stride, spacing)._replace(state=0) == stride._replace(state=0):
            roles = [Role(Axis(extent, first.axis.stride), frame), *others[1:]]
            return (roles, spacing) if frame.outputs * spacing >= MIN_LANES else None
    for number, role in enumerate(roles):
        if role.frame.outputs >= MIN_LANES:
            return [role, *roles[:number], *roles[number + 1 :]], 1
    return None


def _can_hold_constant(problem: Problem, frames: Frames) -> bool:
    """The kernel takes it as a value that has been loaded, so no load may change values."""
    request = problem.request
    is_plain = request.cast_to is None and not (request.magnitude or request.tests_nan)
    return is_plain or all(frame.boundary != Boundary.CONSTANT for frame in frames)


def geometry_of(problem: Problem, frames: Frames) -> Geometry | None:
    """None if the windows do not suit a box."""
    windows = list(map(Role, problem.reduced, frames))
    results = problem.outputs * prod(frame.outputs for frame in frames)
    are_boxes = all(role.frame.window and role.stays_near for role in windows)
    if results < MIN_RESULTS or not (are_boxes and _can_hold_constant(problem, frames)):
        return None
    kept = [Role.kept(axis) for axis in problem.kept if axis != UNIT_AXIS]
    if not (found := _lanes_first(sorted(windows + kept, key=lambda r: abs(r.axis.stride.out)))):
        return None
    (lanes, *others), spacing = found
    others.sort(key=lambda role: (role not in windows, -role.frame.window))
    rows, planes, *rest = others + [Role.kept(UNIT_AXIS)] * (2 - len(others))
    is_across = any(abs(pace(role.axis)) < abs(pace(lanes.axis)) for role in others)
    if (
        any(role in windows for role in rest)
        or planes.frame.window > MAX_PLANES
        or max(role.axis.extent * spacing for role in (lanes, rows, planes)) > MAX_LANES
        or (is_across and len(frames) == 1)  # The other traversals transpose.
    ):
        return None
    return Geometry(problem, frames, lanes, spacing, rows, planes, tuple(r.axis for r in rest))


def team_for(geometry: Geometry, limits: Limits, *, is_panel: bool) -> int:
    useful = max(MIN_TEAM, power_of_two_above(geometry.lane_count + geometry.halo))
    wanted = max(TEAM, power_of_two_below(4 * geometry.halo))
    return min(useful, wanted, MAX_TEAM, limits.max_group_size // 2) if is_panel else 1


def even_strip(geometry: Geometry, longest: int) -> int:
    """Return a length that divides the lanes evenly, since the last two strips overlap."""
    count = geometry.lane_count
    return max(min(count, longest, MIN_LANES), ceil_div(count, ceil_div(count, longest)))


def band_for(geometry: Geometry, limits: Limits, strip: int, team: int) -> int:
    """Return the rows of a task. Each band reads a window's rows before its first result."""
    rows, window = geometry.rows.frame.outputs, geometry.rows.frame.window
    planes = geometry.planes.frame.outputs * prod(axis.extent for axis in geometry.others)
    strips = ceil_div(geometry.lane_count, strip) * planes
    filling = limits.compute_units if limits.is_cpu else max(1, limits.resident_items // team)
    wanted = filling * (TASKS_PER_CORE if limits.is_cpu else WAVES)
    fewest, most = ceil_div(filling, strips), ceil_div(wanted, strips)
    return ceil_div(rows, max(min(fewest, rows // window), min(most, rows // (8 * window)), 1))


def add_box(builder: Builder, tiling: Tiling) -> None:
    geometry, limits, team = tiling.geometry, builder.limits, tiling.team
    problem, (frame, *_), lanes, spacing, rows, planes, others = geometry
    lane, run, request = lanes.axis.stride, rows.axis.stride, problem.request
    tasks = [
        Axis(ceil_div(geometry.lane_count, tiling.strip), Position(across=tiling.strip)),
        Axis(ceil_div(rows.frame.outputs, tiling.band), Position(along=tiling.band)),
        Axis(planes.frame.outputs, Position(band=1)),
        *others,
    ]
    values = tiling.strip * tiling.band
    layout = Layout(problem.start, run, lane, rows.axis.extent, tiling.band)._replace(
        strip=tiling.strip,
        tasks_per_group=1 if team > 1 else max(1, cpu.TASK_BYTES // (4 * values)),
    )
    constant = frame.constant_value
    box = Box(
        frame.table(),
        lanes.table,
        rows.table,
        planes.table,
        planes.axis.stride,
        number_words(constant, np.dtype(request.spec.element.partition("_")[0])),
        int(not (request.skip_nan and np.isnan(constant))),
        tiling.lines,
    )
    may_be_short = frame.fills is not None and (geometry.has_gaps or geometry.is_clipped)
    switches = [
        TaskSwitches(team),
        load_switches(problem) if team > 1 else cpu.accesses(problem, Position(), lane),
        request_switches(request),
        frame.switches(Written.RESULTS)._replace(boundary=Boundary.NONE, fills=int(may_be_short)),
        BoxSwitches(
            lanes.frame.boundary,
            rows.frame.boundary,
            planes.frame.boundary,
            spacing,
            planes.frame.window,
            has_counts=int(tiling.has_counts),
            dense_results=int(lane.out == 1),
            prefetches=int(team == 1 and lane.x == problem.itemsize),
        ),
        tiling.switches,
    ]
    parameters, results, _ = destination(request)
    policy = builder.forced or panels.Panel(team, 1).policy(limits, 1)
    builder.headline(problem, tiling.traversal, policy)
    builder.launch(
        problem.spec,
        tiling.traversal,
        layout,
        switches,
        BoxArguments(load_arguments(problem), parameters, results),
        tasks,
        group_size=team,
        local_bytes=tiling.local_bytes,
        details=[*flattened(box), *tiling.entries],
        task_values=(tiling.strip + geometry.halo)
        * (tiling.band + rows.frame.window)
        * tiling.merges,
    )
