"""The moments of every pair of variables, from one product of centred matrices.

The observations go in chunks, each with its own pivots, whose states are merged. A few chunks at a
time are centred, and their results are found band by band, so that the scratch stays bounded.
"""

from dataclasses import replace
from math import isqrt, lcm

from ..._kernels.abi.loads import LEAVES
from ..._kernels.abi.pairs import GAP_PACKET_BYTES, MAX_PRODUCT_SIDE
from ..._kernels.catalog import ReducerSpec
from ..arguments import destination
from ..axes.merges import add_row_merge
from ..collections.sorting import team_of
from ..hardware import watchdog
from ..plan import Builder, StatePlace
from ..policy import TilePolicy
from ..problem import Axis, Problem, ceil_div, halves, moved, round_up
from .rounds import GPU_TEAM, MOST_ROUNDS, ChunkRound
from .tiles import MIN_SPLIT, Pairing, Tiles, moving_operands, splits_to_fill, tiles_of

# Three packets by four rows leave a CPU just the registers for their operands.
CPU_PANEL, CPU_PACKETS = 48, 3
GPU_PANEL = 64
STEP = 128  # the rows whose products are summed plainly
CPU_CHUNK, LONGEST_CHUNK = 1 << 12, 1 << 22  # A float32 counts a chunk's rows.
# For each of the centred copies, a band's sums and the chunks' states, unless the input is large.
CPU_BYTES, GPU_BYTES = 8 << 20, 512 << 20


def as_matrix(pairing: Pairing) -> Pairing | None:
    """Return the pairing with just x along its rows and just y along its columns, if it is so."""
    problem = pairing.problem
    if not problem.request.products or "mask" in problem.operands:
        return None

    def moving(axis: Axis) -> list[str]:
        arrays = moving_operands(problem, axis)
        return [name for name in ("x", "y", "weights") if arrays & _arrays_of(problem, name)]

    turned = Pairing(problem, pairing.columns, pairing.rows)
    fitting = (
        p for p in (pairing, turned) if moving(p.rows) == ["x"] and moving(p.columns) == ["y"]
    )
    return next(fitting, None)


def _arrays_of(problem: Problem, operand: str) -> set[str]:
    formula = problem.operands[operand].formula if operand in problem.operands else ()
    return {LEAVES[node.inputs[0]] for node in formula if node.name == "array"} or {operand}


def _cpu_tiles(builder: Builder, spec: ReducerSpec, longest: int) -> tuple[Tiles, int]:
    """Return the largest tiles, and what a panel's breadth must be a multiple of."""
    # A panel holds whole pairs of packets too, so few variables would be mostly padding.
    packets = CPU_PACKETS if longest > 4 * spec.width else 2
    usual = TilePolicy(CPU_PANEL, CPU_PANEL, STEP, packets * spec.width, 4)
    tiles = tiles_of(builder.forced or usual, spec, builder.limits)
    return tiles, lcm(tiles.rows, tiles.width * tiles.packets, 2 * tiles.width)


def _gpu_tiles(builder: Builder, spec: ReducerSpec, longest: int) -> tuple[Tiles, int]:
    """Each work-item has one tile. For few variables it is small, so that the team is not."""
    own = min(MAX_PRODUCT_SIDE, ceil_div(longest * MAX_PRODUCT_SIDE, GPU_PANEL))
    policy = builder.forced or TilePolicy(GPU_PANEL, GPU_PANEL, STEP, own, own)
    rows, columns = (min(side, MAX_PRODUCT_SIDE) for side in (policy.sg_m, policy.sg_n))
    side = min(policy.wg_m, policy.wg_n, isqrt(team_of(builder.limits, GPU_TEAM) * rows * columns))
    tiles = Tiles(1, rows, columns, side // rows, side // columns, policy.k)
    return tiles, lcm(rows, columns, GAP_PACKET_BYTES // spec.value_bytes)


def _tiles(builder: Builder, pairing: Pairing, spec: ReducerSpec) -> Tiles:
    """A task's tile is square, and its side is the breadth of a panel."""
    longest = max(1, pairing.rows.extent, pairing.columns.extent)
    tiles, unit = (_cpu_tiles if builder.limits.is_cpu else _gpu_tiles)(builder, spec, longest)
    side = max(unit, min(tiles.height, tiles.breadth) // unit * unit)
    if ceil_div(longest, side) <= 2:
        side = round_up(ceil_div(longest, ceil_div(longest, side)), unit)
    down, across = side // tiles.rows, side // (tiles.width * tiles.packets)
    slab = 1 if builder.limits.is_cpu else down
    return tiles._replace(down=down, across=across, step=round_up(tiles.step, slab))


def _chunk(whole: ChunkRound, budget: int) -> int:
    """Chunks keep the pivots near, the copies small and the device full, but each has states."""
    pairing, limits, depth = whole.pairing, whole.limits, whole.problem.depth
    tasks = whole.problem.outputs * whole.padded[0] * whole.padded[1] // whole.panel**2
    tasks //= 1 + whole.request.is_symmetric
    wanted = min(splits_to_fill(limits, tasks, whole.tiles.team(limits)), depth // MIN_SPLIT)
    wanted = max(wanted, depth // CPU_CHUNK * limits.is_cpu)
    room = max(budget, depth * sum(whole.padded) * whole.size * whole.problem.outputs // 8)
    count = max(1, min(wanted, room // (pairing.outputs * whole.problem.spec.state_bytes)))
    longest = min(LONGEST_CHUNK, watchdog.most_values(limits, whole.problem.formulas) // 16)
    longest = min(longest, limits.max_allocation // (2 * max(whole.padded) * whole.size))
    return max(1, min(ceil_div(depth, count), longest))


def add_matrix(builder: Builder, pairing: Pairing, into_plane: int) -> None:
    products = pairing.problem.request.products
    assert products is not None
    problem, limits, tiles = pairing.problem, builder.limits, _tiles(builder, pairing, products)
    builder.headline(pairing.whole(), "pairs", tiles.policy())
    if not pairing.outputs:
        return
    whole = ChunkRound(
        builder, pairing, products, tiles, 1, destination(problem.request, into_plane)
    )
    budget = CPU_BYTES if limits.is_cpu else min(GPU_BYTES, limits.max_allocation // 4)
    (run,), sides = problem.reduced, whole.padded[: 2 - problem.request.is_symmetric]
    row_bytes = sum(sides) * whole.size * problem.outputs
    budget = max(budget, row_bytes * run.extent // MOST_ROUNDS)
    if problem.outputs > 1 and row_bytes * max(run.extent, whole.panel) > budget:
        for half in halves(problem):
            add_matrix(builder, pairing._replace(problem=half), into_plane)
        return
    if (chunk := _chunk(whole, budget)) >= run.extent:
        return replace(whole, chunk=chunk).add(budget)
    count, outputs, first = ceil_div(run.extent, chunk), pairing.outputs, pairing.first_out
    plane = builder.partials(count * outputs, problem.spec.state_bytes)
    to = destination(problem.request, plane, "partials")
    at_once = max(1, budget // (row_bytes * chunk))
    for number in range(0, count, at_once):
        start = moved(problem.start, run.stride, number * chunk)
        start = start._replace(out=start.out - first + number * outputs)
        rows = Axis(min(at_once * chunk, run.extent - number * chunk), run.stride)
        part = pairing._replace(problem=problem._replace(start=start, reduced=(rows,)))
        replace(whole, pairing=part, chunk=chunk, to=to).add(budget)
    places = StatePlace(plane), (count, outputs), StatePlace(into_plane, first)
    return add_row_merge(builder, problem.request, *places, run.extent)
