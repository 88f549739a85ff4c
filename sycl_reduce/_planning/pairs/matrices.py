"""The moments of every pair of variables, from one product of centred matrices.

The observations go in chunks, each with its own pivots, whose states are merged. A few chunks at a
time are centred, and their results are found band by band, so that the scratch stays bounded.
"""

from dataclasses import replace
from math import lcm

from ..._kernels.abi.loads import LEAVES
from ..._kernels.catalog import ReducerSpec
from ..arguments import destination
from ..axes.merges import add_row_merge
from ..hardware import watchdog
from ..plan import Builder, StatePlace
from ..policy import TilePolicy
from ..problem import Axis, Problem, ceil_div, halves, moved, round_up
from .rounds import MOST_ROUNDS, ChunkRound
from .tiles import MIN_SPLIT, Pairing, Tiles, moving_operands, splits_to_fill, tiles_of

# Three packets by four rows leave a CPU just the registers for their operands.
CPU_PANEL, CPU_PACKETS, CPU_STEP = 48, 3, 128
GPU_POLICY = TilePolicy(wg_n=64, wg_m=64, k=128, sg_n=4, sg_m=4)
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


def _tiles(builder: Builder, pairing: Pairing, spec: ReducerSpec) -> Tiles:
    """A task's tile is square, and its side is the breadth of a panel."""
    limits, longest = builder.limits, max(1, pairing.rows.extent, pairing.columns.extent)
    # A panel holds whole pairs of packets too, so few variables would be mostly padding.
    packets = CPU_PACKETS if longest > 4 * spec.width else 2
    usual = TilePolicy(CPU_PANEL, CPU_PANEL, CPU_STEP, packets * spec.width, 4)
    policy = builder.forced or (usual if limits.is_cpu else GPU_POLICY)
    tiles = tiles_of(policy, spec, limits)
    unit = lcm(tiles.rows, tiles.width * tiles.packets, 2 * tiles.width * limits.is_cpu or 1)
    side = max(unit, min(tiles.height, tiles.breadth) // unit * unit)
    if ceil_div(longest, side) <= 2:
        side = round_up(ceil_div(longest, ceil_div(longest, side)), unit)
    return tiles._replace(down=side // tiles.rows, across=side // (tiles.width * tiles.packets))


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
