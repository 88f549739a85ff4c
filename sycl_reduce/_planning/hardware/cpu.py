"""Laying out the CPU traversals, in which one work-item streams each task in packets.

The constants were measured on two cores of an AMD EPYC (Zen 3), against a four-stream C loop.
"""

from math import gcd

from ..._kernels.abi.axes import COMPANIONS, MAX_PREFETCH_LINES, TILE_DEPTH, TileSwitches
from ..._kernels.abi.loads import OPERANDS, Access, LoadSwitches
from ..._kernels.abi.tasks import CACHE_LINE, Layout, Position
from ..plan import FirstStep
from ..policy import TilePolicy
from ..problem import (
    Axis,
    Limits,
    Problem,
    ceil_div,
    pace,
    power_of_two_below,
    round_up,
    size_of,
    times,
    without,
)
from ..switches import load_switches

PAGE_BYTES = 4096
# One stream reads at 0.7 of that loop's speed, and eight streams of this length at 0.9. Eight
# streams of 2 KiB are slower than one.
STREAM_BYTES = 1 << 14
TASK_BYTES = 1 << 18
TASKS_PER_CORE = 8
MIN_SPLIT_BYTES = 3 << 19  # a core reads half of this in the time of a second launch
# A task that leaves partial states should read this many times their size.
BYTES_PER_PARTIAL_BYTE = 1000
NARROW_PACKETS = 6  # a wider row wastes few lanes in its last packet
MIN_JOINED_TILES = 32  # the fewest tiles that pay for each joined lane's partial state
MAX_JOINED_LANES = 1 << 15  # the kernel finds a lane's row in float32 arithmetic
SHORT_RUN = 128  # below this a kernel is specialised to the length of its last tile
ROW_PREFETCH_BYTES = 256
STREAM_PREFETCH_BYTES = 384
MIN_DISTANT_ROW_BYTES = 1024  # shorter rows lose more by scattered results than streams gain
BLOCK_PREFETCH_BYTES = 2048
# With at most SHALLOW_DEPTH values for each result, a scattered store of the result takes longer
# than their loads.
SHALLOW_DEPTH, SCATTERING_LANES = 4, 512
# The lanes in a strip if their results are whole pages apart, and so share a cache set.
COLLIDING_LANES = 32


def _access(problem: Problem, name: str, run: Position, lane: Position, *, full: bool) -> Access:
    dtype = problem.operands[name].dtype
    if full and getattr(lane, name) == 0:
        return Access.BROADCAST
    if full and getattr(lane, name) == dtype.itemsize * (1 if dtype.kind == "c" else 2):
        return Access.ALTERNATE
    if full and dtype.kind != "c":
        if getattr(lane, name) == dtype.itemsize:
            return Access.CONTIGUOUS
        if getattr(run, name) == dtype.itemsize:
            return Access.TRANSPOSED
    return Access.GATHER


def accesses(problem: Problem, run: Position, lane: Position, *, full: bool = True) -> LoadSwitches:
    return load_switches(problem, lambda n: _access(problem, n, run, lane, full=full))


def _streamed(problem: Problem) -> list[str]:
    """Name the other arrays that have the same strides as x."""
    x, operands = problem.operands["x"], problem.operands
    return [
        name
        for name in COMPANIONS
        if name in operands
        and operands[name].strides == x.strides
        and not operands[name].formula
        and operands[name].source not in ("x", ("x", 0))
    ]


def companions(problem: Problem) -> int:
    return sum(1 << COMPANIONS.index(name) for name in _streamed(problem))


def fastest(axes: tuple[Axis, ...], at_least: int) -> Axis:
    """The fastest-varying axis that is long enough, or else the longest."""
    return next((a for a in axes if a.extent >= at_least), max(axes, key=lambda a: a.extent))


def _wanted_tasks(
    problem: Problem, limits: Limits, passed_over: tuple[Axis, ...], own_pace: float, lanes: int
) -> int:
    if problem.nbytes < MIN_SPLIT_BYTES:
        return 1
    fitting = problem.nbytes // TASK_BYTES
    if any(pace(axis) < min(own_pace, CACHE_LINE) for axis in passed_over):
        # Tasks that interleave in memory must be small, to find each other's cache lines.
        return fitting
    partial_bytes = lanes * problem.spec.state_bytes * limits.compute_units
    per_core = problem.nbytes // (BYTES_PER_PARTIAL_BYTE * partial_bytes)
    return min(fitting, max(1, min(per_core, TASKS_PER_CORE)) * limits.compute_units)


def stream_doublings(problem: Problem, run: Axis, block: int) -> int:
    streams = min(run.extent, block) * run.stride.x // STREAM_BYTES
    # Each other array is a stream already.
    return (
        min(power_of_two_below(streams), 1 if _streamed(problem) else TILE_DEPTH).bit_length() - 1
    )


def _packet_lines(problem: Problem, fastest: Axis) -> int:
    packet_bytes = problem.spec.width * fastest.stride.x
    return min(ceil_div(packet_bytes, CACHE_LINE), MAX_PREFETCH_LINES)


def inner_run(problem: Problem) -> Axis:
    return fastest(problem.reduced, 2 * problem.spec.width)


def inner_step(problem: Problem, limits: Limits, policy: TilePolicy) -> FirstStep:
    run, span = inner_run(problem), TILE_DEPTH * problem.spec.width
    block = round_up(policy.wg_n * policy.k, span)
    doublings = stream_doublings(problem, run, block)
    ahead = STREAM_PREFETCH_BYTES if doublings or _streamed(problem) else BLOCK_PREFETCH_BYTES
    layout = Layout(
        problem.start, run.stride, run.stride, block=block, tasks_per_group=policy.wg_m, ahead=ahead
    )
    loads = accesses(problem, run.stride, run.stride)
    tiles = TileSwitches(
        tail=TILE_DEPTH,
        stream_doublings=doublings,
        prefetch=0 if problem.is_tiny else _packet_lines(problem, run),
        companions=0 if problem.is_tiny else companions(problem),
    )
    wanted = _wanted_tasks(problem, limits, problem.kept, pace(run), 1)
    others = without(problem.reduced, run)
    return FirstStep("inner", layout, loads, tiles, problem.kept, run, others, wanted)


def _lanes_that_fit(problem: Problem, limits: Limits) -> int:
    spec = problem.spec
    return limits.local_bytes // spec.state_bytes // spec.width * spec.width


def _rows_to_join(problem: Problem, limits: Limits, columns: Axis, run: Axis) -> int:
    """Return how many rows to lay side by side, if they are narrow and adjacent in memory."""
    width = problem.spec.width
    is_narrow = run.stride.x and columns.extent < NARROW_PACKETS * width
    row_end = times(columns.stride, columns.extent)
    if not is_narrow or row_end[: len(OPERANDS)] != run.stride[: len(OPERANDS)]:
        return 1
    # The best count fills one packet, whose state stays in registers. The next best makes each
    # joined row a stream.
    counts = [width // gcd(columns.extent, width)]
    if width % columns.extent:
        # The odd size keeps a band's rows out of one cache set.
        counts[:0] = [(size + 600) // run.stride.x for size in (STREAM_BYTES, PAGE_BYTES)]
    most_lanes = min(MAX_JOINED_LANES, _lanes_that_fit(problem, limits))
    longest = min(
        run.extent // TILE_DEPTH,
        problem.depth // (TILE_DEPTH * MIN_JOINED_TILES),
        problem.affordable_partials,
    )
    return next((f for f in counts if 1 <= f <= longest and f * columns.extent <= most_lanes), 1)


def outer_axes(problem: Problem, limits: Limits) -> tuple[Axis, Axis, int]:
    """Return the outer traversal's lane axis, its run axis, and how many rows it joins."""
    run = fastest(problem.reduced, TILE_DEPTH)
    if not problem.is_tiny and (joined := _rows_to_join(problem, limits, problem.kept[0], run)) > 1:
        return problem.kept[0], run, joined
    return fastest(problem.kept, problem.spec.width), run, 1


def _lanes_are_streams(lane: Axis, run: Axis) -> bool:
    """Whether each lane reads on for far longer than a row, which makes a prefetch pay."""
    return pace(run) < CACHE_LINE and lane.stride.x >= TASK_BYTES


def _along_results(problem: Problem, lane: Axis) -> Axis | None:
    """Return the axis along which results are adjacent, if consecutive strips should follow it."""
    is_shallow = problem.depth <= SHALLOW_DEPTH and not problem.runs_along_rows
    if not is_shallow or lane.extent <= SCATTERING_LANES:
        return None
    return next((a for a in without(problem.kept, lane) if abs(a.stride.out) == 1), None)


def _prefetch_distance(problem: Problem, lane: Axis, run: Axis, lanes: int, block: int) -> int:
    """Return how many bytes ahead to prefetch, or 0 if the hardware does better alone."""
    width = problem.spec.width
    if _lanes_are_streams(lane, run):
        return STREAM_PREFETCH_BYTES
    if following := _along_results(problem, lane):
        return following.stride.x
    if pace(run) < pace(lane):
        is_dense = lane.stride.x < min(STREAM_BYTES // 2, 2 * run.extent * run.stride.x)
        packet_bytes = width * lane.stride.x
        return round_up(BLOCK_PREFETCH_BYTES, packet_bytes) if is_dense and packet_bytes else 0
    if lanes <= width:
        return (
            STREAM_PREFETCH_BYTES if stream_doublings(problem, run, block) else BLOCK_PREFETCH_BYTES
        )
    if lanes * lane.stride.x < PAGE_BYTES // 2:
        return max(BLOCK_PREFETCH_BYTES, block * run.stride.x)
    return ROW_PREFETCH_BYTES


def _band_gap(lane: Axis, run: Axis, width: int, joined: int, band: int) -> int:
    """Return how far apart the rows of an interleaved band are, or 0 if they should be adjacent."""
    if joined > 1 or lane.extent <= width or pace(run) < pace(lane):
        return 0
    gap = ceil_div(run.extent, band)
    # An odd gap keeps the streams out of one cache set. A band may lack its last row, but no other.
    fitting = (rows for rows in (gap | 1, gap) if (band - 1) * rows <= run.extent)
    return next(fitting, 0) if gap > 1 and gap * run.stride.x >= PAGE_BYTES else 0


def _distant_lanes(lane: Axis, run: Axis, width: int) -> tuple[Axis, ...]:
    """Return the lane axis, or two axes in its place that make each lane a stream of rows.

    The streams overlap a little.
    """
    gap = (lane.extent // width - 1) | 1
    is_short_rows = pace(run) < pace(lane) and MIN_DISTANT_ROW_BYTES <= lane.stride.x < STREAM_BYTES
    if not is_short_rows or gap * lane.stride.x < TASK_BYTES or gap < 64 * width:
        return (lane,)
    return Axis(width, times(lane.stride, gap)), Axis(lane.extent - (width - 1) * gap, lane.stride)


def outer_step(problem: Problem, limits: Limits, policy: TilePolicy) -> FirstStep:
    spec = problem.spec
    lane, run, joined = outer_axes(problem, limits)
    kept = (*_distant_lanes(lane, run, spec.width), *without(problem.kept, lane))
    lane = kept[0]
    lanes, others = lane.extent * joined, without(problem.reduced, run)
    strip = round_up(min(policy.wg_m * joined, lanes), spec.width)
    block = round_up(policy.k, TILE_DEPTH) * joined
    local_bytes = strip * spec.state_bytes if run.extent > block or others else 0
    if local_bytes > limits.local_bytes:
        raise ValueError(
            f"{policy} needs {local_bytes} bytes of local memory; "
            f"the local memory size of {limits.name} is {limits.local_bytes}"
        )
    layout = Layout(
        problem.start,
        run.stride,
        lane.stride,
        block=block,
        tasks_per_group=max(1, policy.wg_m // strip),
        lane_length=lanes,
        strip=strip,
        joined_rows=joined,
        ahead=_prefetch_distance(problem, lane, run, lanes, block),
    )
    if gap := 0 if problem.is_tiny else _band_gap(lane, run, spec.width, joined, block):
        full_bands = run.extent - (block - 1) * gap
        others = (Axis(gap, run.stride._replace(band=1)), *others)
        run = Axis(block, times(run.stride, gap))
        layout = layout._replace(full_bands=full_bands, ahead=ROW_PREFETCH_BYTES)
    is_short = run.extent < SHORT_RUN and joined == 1 and not gap
    # A transposing load takes four neighbours of one row, so it cannot span joined rows,
    # and a tile that has one can take from only two streams.
    along = run.stride if joined == 1 else Position()
    loads = accesses(problem, along, lane.stride, full=(is_full := lanes >= spec.width))
    doublings = stream_doublings(problem, run, block) if lanes <= spec.width else 0
    operand_accesses = (
        _access(problem, n, along, lane.stride, full=is_full) for n in problem.operands
    )
    if Access.TRANSPOSED in operand_accesses:
        doublings = min(doublings, 1)
    tiles = TileSwitches(
        tail=run.extent % TILE_DEPTH if is_short else TILE_DEPTH,
        whole_tiles=int(run.extent >= TILE_DEPTH),
        short_rows=int(pace(run) < pace(lane)) + _lanes_are_streams(lane, run),
        prefetch=_packet_lines(problem, min(lane, run, key=pace)) if layout.ahead else 0,
        companions=companions(problem),
        stream_doublings=doublings,
        interleaved=int(gap > 0),
        joins_rows=int(joined > 1),
    )
    if problem.is_tiny:
        loads = accesses(problem, along, lane.stride, full=False)
        tiles = TileSwitches(tail=TILE_DEPTH)
    wanted = _wanted_tasks(problem, limits, kept[1:], min(pace(run), pace(lane)), strip)
    step = FirstStep(
        "outer", layout, loads, tiles, kept, run, others, wanted, local_bytes=local_bytes
    )
    return step._replace(follows_results=_along_results(problem, lane) is not None)


def _prefers_inner(problem: Problem, limits: Limits) -> bool:
    """Whether the inner traversal is cheaper than the outer one.

    The costs are rough estimates for each value, in which a contiguous load counts 1.
    """
    width, run = problem.spec.width, inner_run(problem)
    if run.extent < width or problem.is_tiny:
        return not problem.depth

    def cost(stride: Position, along: Position, extent: int, unit: int) -> float:
        access = _access(problem, "x", along, stride, full=True)
        # Narrow values fill a register poorly while they are transposed.
        transposed = 1.1 if problem.itemsize >= 4 else 2
        # With other arrays beside x, each lane of each is a stream, and those are too many.
        transposed *= 2 if _streamed(problem) and stride.x >= MIN_DISTANT_ROW_BYTES else 1
        # Lanes a whole number of pages apart share a cache set.
        transposed *= 1.25 if stride.x % PAGE_BYTES == 0 else 1
        load = {
            Access.GATHER: 3 + min(stride.x, 256) / 32,
            Access.TRANSPOSED: transposed,
            Access.ALTERNATE: 1.5,
        }
        return load.get(access, 1) * round_up(extent, unit) / extent

    inner = cost(run.stride, run.stride, run.extent, TILE_DEPTH * width)
    inner *= 1 if run.extent * run.stride.x >= 4 * STREAM_BYTES else 1.2
    # Merging a packet's lanes takes about as long as two tiles.
    inner += 2 * TILE_DEPTH * width / problem.depth
    lane, band, joined = outer_axes(problem, limits)
    return inner < cost(lane.stride, band.stride, lane.extent * joined, width)


def _band_depth(problem: Problem, lane: Axis, run: Axis, joined: int) -> int:
    spec = problem.spec
    # Rows a whole number of pages apart share a cache set, which holds eight lines.
    collides = run.stride.x * joined % PAGE_BYTES == 0 and spec.state_bytes <= 32
    is_crowded = _streamed(problem) or (run.stride.mask and lane.stride.mask)
    depths = [TILE_DEPTH] if collides or is_crowded else [2 * TILE_DEPTH, TILE_DEPTH]
    interleaving = (depth for depth in depths if _band_gap(lane, run, spec.width, joined, depth))
    # More than sixteen streams read at a third of the speed.
    is_one_stream = run.extent <= 4 * TILE_DEPTH and run.stride.x < PAGE_BYTES // 8
    is_one_band = is_one_stream or run.extent <= 2 * TILE_DEPTH
    return next(interleaving, 4 * TILE_DEPTH if is_one_band else depths[0])


def strip_of(problem: Problem, limits: Limits, lane: Axis, joined: int = 1) -> int:
    """Return a strip's width in columns, using the fewest strips whose states fit."""
    widest = min(_lanes_that_fit(problem, limits) // joined, 2 * STREAM_BYTES // problem.itemsize)
    return ceil_div(lane.extent, ceil_div(lane.extent, widest))


def stream_policy(problem: Problem, limits: Limits) -> TilePolicy:
    spec = problem.spec
    rows_per_task = max(1, TASK_BYTES // max(1, problem.depth * problem.itemsize))
    if _prefers_inner(problem, limits):
        # Faster axes are walked once for each block, which must stay in cache meanwhile.
        is_fastest = inner_run(problem) == problem.reduced[0]
        depth = TASK_BYTES // problem.itemsize // spec.width if is_fastest else 64
        return TilePolicy(spec.width, rows_per_task, depth, spec.width, rows_per_task)
    lane, run, joined = outer_axes(problem, limits)
    fitting = _lanes_that_fit(problem, limits) // joined
    if pace(run) < pace(lane) or lane.extent * joined <= spec.width:
        rows = ceil_div(TASK_BYTES, max(problem.itemsize, run.stride.x * joined))
        depth = max(round_up(rows, TILE_DEPTH), 8 * TILE_DEPTH)
        outputs = round_up(max(1, TASK_BYTES // (run.extent * problem.itemsize)), spec.width)
        outputs = outputs if run.extent == problem.depth <= depth else min(outputs, fitting)
    else:
        depth = _band_depth(problem, lane, run, joined)
        outputs = strip_of(problem, limits, lane, joined)
        if _along_results(problem, lane):
            collides = lane.stride.out * spec.value_bytes % PAGE_BYTES == 0
            strips = ceil_div(lane.extent, COLLIDING_LANES if collides else SCATTERING_LANES)
            outputs = min(outputs, ceil_div(lane.extent, strips))
        elif outputs == lane.extent < size_of(problem.kept):
            outputs *= max(1, rows_per_task // outputs)
    return TilePolicy(1, outputs, depth, 1, outputs)
