"""Finding the pairs in a reduction, and tiling them as XeTLA tiles a matrix product."""

from collections.abc import Sequence
from typing import NamedTuple

from ..._kernels.abi.axes import MAX_VALUES_PER_LANE, PANEL_PACKET, TileSwitches
from ..._kernels.abi.loads import OPERANDS
from ..._kernels.abi.pairs import (
    MAX_PAIR_ROWS,
    PairArguments,
    Pairs,
    PairSwitches,
    pair_turns,
)
from ..._kernels.abi.records import flattened
from ..._kernels.abi.tasks import Layout, Position, TaskSwitches
from ..._kernels.catalog import ReducerSpec
from ..arguments import destination, load_arguments
from ..axes.merges import add_row_merge
from ..hardware import cpu, panels, watchdog
from ..order.agents import local_room
from ..plan import Builder, StatePlace
from ..policy import TilePolicy
from ..problem import (
    UNIT_AXIS,
    Axis,
    Limits,
    Problem,
    ceil_div,
    power_of_two_above,
    round_up,
    times,
)
from ..requests import Stored
from ..switches import load_switches, request_switches

MIN_SIDE, MIN_DEPTH = 4, 4  # of the results' tile, and of the reduced axis
CPU_MIN_DEPTH = 64  # With fewer values, a CPU's streams of results are faster than tiles of them.
KNOWN_STEPS = {1 << n for n in range(10)} | {192, 384}  # those of values, and of centred panels
MIN_SPLIT, TASKS_PER_CORE = 256, 4
GPU_TEAM, MAX_TEAM = 128, 256
GPU_LANES = 4  # across a tile. With more, a load of the columns touches more lines of the cache.
CPU_POLICY = TilePolicy(wg_n=64, wg_m=64, k=256, sg_n=1, sg_m=4)
GPU_STEP = 1 << 16  # These reducers compensate by themselves, and a GPU has no cache to step for.


class Pairing(NamedTuple):
    """The problem's kept axes are the others. No operand moves along both of these."""

    problem: Problem
    rows: Axis
    columns: Axis

    @property
    def outputs(self) -> int:
        return self.problem.outputs * self.rows.extent * self.columns.extent

    @property
    def first_out(self) -> int:
        axes = *self.problem.kept, self.rows, self.columns
        return self.problem.start.out + sum(min(0, a.stride.out * (a.extent - 1)) for a in axes)

    def whole(self) -> Problem:
        kept = [a for a in (self.columns, self.rows, *self.problem.kept) if a.extent != 1]
        return self.problem._replace(kept=tuple(kept) or (UNIT_AXIS,))


class Tiles(NamedTuple):
    """A work-item has `rows` by `packets` in registers. A task has `down` by `across` of those."""

    width: int
    rows: int
    packets: int
    down: int
    across: int
    step: int

    @property
    def height(self) -> int:
        return self.rows * self.down

    @property
    def breadth(self) -> int:
        return self.width * self.packets * self.across

    def team(self, limits: Limits) -> int:
        return (
            1
            if limits.is_cpu
            else min(self.down * self.across, MAX_TEAM, limits.max_group_size // 2)
        )

    def policy(self) -> TilePolicy:
        return TilePolicy(
            self.breadth, self.height, self.step, self.width * self.packets, self.rows
        )


def pair_depth(spec: ReducerSpec, limits: Limits) -> int:
    return pair_turns(spec.traversals, limits.is_cpu).depths[0]


def tiles_of(policy: TilePolicy, spec: ReducerSpec, limits: Limits) -> Tiles:
    """Here m counts the rows of the results and n their columns. What does not fit is cut down."""
    width, rows = spec.width if limits.is_cpu else 1, min(policy.sg_m, MAX_PAIR_ROWS)
    packets = min(ceil_div(policy.sg_n, width), pair_turns(spec.traversals, limits.is_cpu).packets)
    down, across = ceil_div(policy.wg_m, rows), ceil_div(policy.wg_n, width * packets)
    tiles = Tiles(width, rows, packets, down, across, round_up(policy.k, pair_depth(spec, limits)))
    while tiles.height * tiles.breadth * spec.state_bytes > local_room(limits):
        longer = "down" if tiles.down > tiles.across else "across"
        tiles = tiles._replace(**{longer: ceil_div(getattr(tiles, longer), 2)})
    return tiles


def _arrays(problem: Problem) -> dict[str, Stored]:
    """An expression does not move itself. Its arrays do."""
    return {name: stored for name, stored in problem.operands.items() if not stored.formula}


def moving_operands(problem: Problem, axis: Axis) -> set[str]:
    return {name for name in _arrays(problem) if getattr(axis.stride, name)}


def pairing_of(problem: Problem) -> Pairing | None:
    """None unless each value is needed for a whole row or column of the results."""
    if len(problem.reduced) > 1 or problem.depth < MIN_DEPTH or problem.is_tiny:
        return None
    long = [
        axis for axis in problem.kept if axis.extent >= MIN_SIDE and moving_operands(problem, axis)
    ]
    long.sort(key=lambda axis: abs(axis.stride.out))
    for number, columns in enumerate(long):
        for rows in long[number + 1 :]:
            if moving_operands(problem, rows).isdisjoint(moving_operands(problem, columns)):
                others = tuple(axis for axis in problem.kept if axis not in (rows, columns))
                return Pairing(problem._replace(kept=others or (UNIT_AXIS,)), rows, columns)
    return None


def _run_step(problem: Problem) -> int:
    """Each step that a kernel knows is another build, so it is told only the usual ones."""
    (run,) = problem.reduced
    step, *others = {getattr(run.stride, name) for name in _arrays(problem)}
    return 0 if others or step not in KNOWN_STEPS else step


def add_tiles(
    builder: Builder,
    pairing: Pairing,
    tiles: Tiles,
    tasks: Sequence[Axis],
    block: int,
    arguments: PairArguments,
    **flags: int,
) -> None:
    """`tasks` lead from tile to tile, and each takes `block` values of the reduced axis."""
    (problem, rows, columns), limits = pairing, builder.limits
    (run,), team = problem.reduced, tiles.team(limits)
    depth = pair_depth(problem.spec, limits)
    has_tail = bool(run.extent % depth or (block < run.extent and block % depth))
    has_steps = limits.is_cpu or min(block, run.extent) > tiles.step
    row_operands = sum(1 << OPERANDS.index(name) for name in moving_operands(problem, rows))
    flags |= {"has_steps": int(has_steps), "has_tail": int(has_tail)}
    own = PairSwitches(*tiles[1:5], row_operands, _run_step(problem), **flags)
    loads, is_packed = load_switches(problem), False
    if limits.is_cpu:
        along = run.stride if depth > 1 else Position()
        loads = cpu.accesses(problem, along, columns.stride)
    elif not (run.extent % PANEL_PACKET or panels.is_misaligned(problem)):
        others = rows, columns, *problem.kept
        sizes = ((n, s.dtype.itemsize) for n, s in _arrays(problem).items())
        is_packed = all(panels.lies_in_packets(*size, run, others) for size in sizes)
    layout = Layout(problem.start, run.stride, columns.stride, run.extent, block)
    values = tiles.height * tiles.breadth * min(block, run.extent)
    builder.launch(
        problem.spec,
        "pairs_stream" if limits.is_cpu else "pairs_panel",
        layout._replace(
            tasks_per_group=max(1, cpu.TASK_BYTES // max(1, values)) if limits.is_cpu else 1,
            reduced_count=run.extent,
        ),
        [
            TaskSwitches(team),
            loads,
            TileSwitches(packed=int(is_packed)),
            request_switches(problem.request, writes_states=bool(arguments.states)),
            own,
        ],
        arguments,
        tasks,
        group_size=team,
        local_bytes=round_up(tiles.height * tiles.breadth * problem.spec.state_bytes, 8)
        * has_steps,
        known_ranks=2,
        details=flattened(Pairs(rows.extent, columns.extent, rows.stride, tiles.step)),
        task_values=values,
    )


def suits_tiles(pairing: Pairing, limits: Limits) -> bool:
    spec = pairing.problem.spec
    is_large = pairing.columns.extent >= spec.width and pairing.problem.depth >= CPU_MIN_DEPTH
    return "pairs_panel" in spec.traversals and (is_large or not limits.is_cpu)


def _usual_policy(pairing: Pairing, limits: Limits) -> TilePolicy:
    if limits.is_cpu:
        return CPU_POLICY
    most = pair_turns(pairing.problem.spec.traversals, is_cpu=False).packets
    across = min(GPU_LANES, power_of_two_above(ceil_div(pairing.columns.extent, most)))
    packets = min(most, ceil_div(pairing.columns.extent, across))
    rows = MAX_PAIR_ROWS if pairing.problem.spec.state_bytes <= 16 else MAX_PAIR_ROWS // 2
    return TilePolicy(across * packets, GPU_TEAM // across * rows, GPU_STEP, packets, rows)


def splits_to_fill(limits: Limits, tasks: int, team: int) -> int:
    wanted = (
        limits.compute_units * TASKS_PER_CORE if limits.is_cpu else limits.resident_items // team
    )
    return ceil_div(wanted, max(1, tasks))


def add_pairs(builder: Builder, pairing: Pairing, into_plane: int) -> None:
    (problem, rows, columns), limits = pairing, builder.limits
    tiles = tiles_of(builder.forced or _usual_policy(pairing, limits), problem.spec, limits)
    builder.headline(pairing.whole(), "pairs", tiles.policy())
    tasks = [
        Axis(ceil_div(axis.extent, length), times(axis.stride._replace(**{name: 1}), length))
        for axis, length, name in ((columns, tiles.breadth, "across"), (rows, tiles.height, "band"))
    ]
    (run,), count = problem.reduced, tasks[0].extent * tasks[1].extent * problem.outputs
    splits = min(splits_to_fill(limits, count, tiles.team(limits)), run.extent // MIN_SPLIT)
    splits = max(1, min(splits, pairing.whole().affordable_partials))
    longest = watchdog.most_values(limits, problem.formulas) // (tiles.rows * tiles.packets)
    block = min(ceil_div(run.extent, splits), MAX_VALUES_PER_LANE, longest)
    block, tasks = round_up(block, pair_depth(problem.spec, limits)), [*tasks, *problem.kept]
    if block >= run.extent:
        to = PairArguments(load_arguments(problem), *destination(problem.request, into_plane))
        return add_tiles(builder, pairing, tiles, tasks, block, to, has_edges=1)
    splits, outputs, first = ceil_div(run.extent, block), pairing.outputs, pairing.first_out
    plane = builder.partials(splits * outputs, problem.spec.state_bytes)
    tasks.append(Axis(splits, times(run.stride._replace(along=1), block)._replace(out=outputs)))
    start = problem.start._replace(out=problem.start.out - first)
    splitting = pairing._replace(problem=problem._replace(start=start))
    to = PairArguments(load_arguments(problem), *destination(problem.request, plane, "partials"))
    add_tiles(builder, splitting, tiles, tasks, block, to, has_edges=1)
    places = StatePlace(plane), (splits, outputs), StatePlace(into_plane, first)
    return add_row_merge(builder, problem.request, *places, run.extent)
