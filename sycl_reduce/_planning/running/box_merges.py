"""How a reducer's states are merged over a box, and how much of it fits in local memory."""

from functools import cache

from ..._kernels.abi.boxes import LEVEL_BITS, MAX_LEVELS, Lines, MergeSwitches
from ..._kernels.catalog import ReducerSpec
from ..order.agents import local_room
from ..problem import Limits, round_up
from .boxes import MIN_LANES, Geometry, Tiling, band_for, even_strip, team_for
from .frames import COUNT_BYTES

MAX_TAPS, MAX_ROW_TAPS, LONGEST = 7, 5, 1024
LEVEL_COST = 2  # A level's store and its loop cost about so many merges.
# A larger state is faster in the two-stack traversals, if a row's windows take more merges.
MOST_MERGES, MOST_MERGES_ALONE = 12, 5
CPU_LINE_BYTES = 16 << 10  # A longer line leaves the nearest cache, and a shorter one reads slower.
GPU_RING_BYTES = 224  # of a work-item. With more, too few are resident, and two passes are faster.
Levels = tuple[tuple[int, int], ...]  # the taps and the extras of each, the last level first


def _cost(levels: Levels) -> int:
    return sum(map(sum, levels)) + LEVEL_COST * (len(levels) - 1)


@cache
def _levels(window: int, most: int = MAX_LEVELS) -> Levels:
    """Return the cheapest way to make a window out of shorter ones."""
    if window <= MAX_TAPS:
        return ((window, 0),)
    radices = (r for r in range(2, MAX_TAPS + 1) if window // r <= MAX_TAPS ** (most - 1))
    return min((((r, window % r), *_levels(window // r, most - 1)) for r in radices), key=_cost)


def _switches(geometry: Geometry) -> MergeSwitches:
    fields = zip(*_levels(geometry.lanes.frame.window), strict=True)
    taps, extras = (sum(n << LEVEL_BITS * level for level, n in enumerate(f)) for f in fields)
    rows = geometry.rows.frame.window
    return MergeSwitches(taps, extras, rows if rows <= MAX_ROW_TAPS else 0)


def _gains(geometry: Geometry, spec: ReducerSpec, *, is_panel: bool) -> bool:
    merges = _cost(_levels(geometry.lanes.frame.window))
    is_lean = spec.family.startswith("lean_")
    if is_panel and is_lean and "window_panel" in spec.traversals:
        # Its two passes have the same small state, and more loads in flight.
        return len(geometry.frames) > 1 and geometry.rows.frame.window <= MAX_ROW_TAPS
    if len(geometry.frames) > 1:
        return is_lean or merges <= MOST_MERGES
    return not is_panel and (is_lean or geometry.area <= MOST_MERGES_ALONE)


def merging(geometry: Geometry, limits: Limits, *, is_panel: bool) -> Tiling | None:
    """None if another traversal does better."""
    traversal, halo = "box_panel" if is_panel else "box_stream", geometry.halo
    problem = geometry.problem.serially(limits, traversal, geometry.area)
    geometry, spec = geometry._replace(problem=problem), problem.spec
    if traversal not in spec.traversals or geometry.lanes.frame.window > LONGEST:
        return None
    if not _gains(geometry, spec, is_panel=is_panel):
        return None
    switches, team = _switches(geometry), team_for(geometry, limits, is_panel=is_panel)
    window, levels = geometry.rows.frame.window, _levels(geometry.lanes.frame.window)
    lines = 3 if levels[1:] else 1
    ring_lines = window * (window > 1) if switches.row_taps else window + 2
    cell_bytes = spec.state_bytes + COUNT_BYTES * geometry.has_gaps
    if is_panel and ring_lines * cell_bytes > GPU_RING_BYTES and not switches.row_taps:
        return None
    room = local_room(limits) // cell_bytes - lines * (halo + 2 * MIN_LANES)
    fitting = room // (lines + ring_lines) // MIN_LANES * MIN_LANES
    while team > 2 * max(MIN_LANES, fitting, halo):
        team //= 2
    wanted = team - halo if is_panel else CPU_LINE_BYTES // cell_bytes
    longest = min(fitting, max(wanted, (1 if is_panel else 4) * halo, MIN_LANES))
    if longest < min(geometry.lane_count, max(halo, 2 * MIN_LANES) if fitting < wanted else 1):
        return None
    strip = even_strip(geometry, longest)
    line, ring_line = round_up(strip + halo, MIN_LANES) + MIN_LANES, round_up(strip, MIN_LANES)
    cells = lines * line + ring_lines * ring_line
    return Tiling(
        geometry,
        traversal,
        team,
        strip,
        band_for(geometry, limits, strip, team),
        cells * cell_bytes,
        switches,
        geometry.has_gaps,
        Lines(line, lines * line, ring_line, cells),
        merges=geometry.planes.frame.window + _cost(levels) // 2,
    )
