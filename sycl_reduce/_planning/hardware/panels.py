"""Laying out the panel traversal, in which a team of work-items shares each task."""

from typing import Any, NamedTuple

from ..._kernels.abi.axes import PANEL_PACKET, TileSwitches
from ..._kernels.abi.loads import Access, LoadSwitches
from ..._kernels.abi.tasks import Layout, Position
from ..._kernels.catalog import ReducerSpec
from ..plan import FirstStep, Hints
from ..policy import TilePolicy, sub_groups
from ..problem import (
    Axis,
    Limits,
    Problem,
    ceil_div,
    power_of_two_above,
    power_of_two_below,
    round_up,
    without,
)
from ..switches import load_switches

WIDEST_SUB_GROUP = 32
# Measured on an NVIDIA H200.
GROUP_SIZE = 256
COLUMN_GROUP_SIZE, COLUMNS_PER_GROUP = 512, 128
MIN_ROW_TEAM = 8  # the packets of such a team fill a cache line of 128 bytes
MIN_RUN = 8
TILES_PER_ITEM = 16
SMALL_STATE_BYTES = 32


class Panel(NamedTuple):
    team: int
    teams: int

    def local_bytes(self, state_bytes: int) -> int:
        return round_up(self.teams * (self.team + 1) * state_bytes, 8) if self.team > 1 else 0

    @property
    def items(self) -> int:
        return self.team * self.teams

    def launch(self, spec: ReducerSpec) -> dict[str, Any]:
        return {"group_size": self.items, "local_bytes": self.local_bytes(spec.state_bytes)}

    def policy(self, limits: Limits, k: int, rounds: int = 1) -> TilePolicy:
        """Return a policy that `fit` turns into this panel. Each team takes `rounds` tasks."""
        lanes = min(_sub_group_sizes(limits)[0], self.items)
        sg_n = min(self.team, lanes)
        return TilePolicy(self.team, self.teams * rounds, k, sg_n, lanes // sg_n * rounds)


ALONE = Panel(1, 1)


def _sub_group_sizes(limits: Limits) -> list[int]:
    sizes = sorted(limits.sub_group_sizes, reverse=True)
    return [size for size in sizes if size <= WIDEST_SUB_GROUP] or sizes[-1:]


def applies(policy: TilePolicy, limits: Limits) -> bool:
    """Whether the policy runs the panel traversal.

    On the CPU, a policy with a single sub-group means one work-item's packet instead.
    """
    return sub_groups(policy) != (1, 1) or not limits.is_cpu


def hints(spec: ReducerSpec, tiles: TileSwitches) -> Hints:
    return Hints(few_registers=bool(tiles.whole_tiles) and spec.state_bytes <= SMALL_STATE_BYTES)


def fit(policy: TilePolicy, spec: ReducerSpec, limits: Limits, along_rows: bool) -> Panel:
    """Turn a policy into a panel, with the widest sub-groups that the device has room for.

    The work-items of a sub-group lie along memory.
    """
    along_n, along_m = sub_groups(policy)
    for size in _sub_group_sizes(limits):
        if along_rows:
            lanes_n = min(size, policy.sg_n)
            lanes_m = min(size // lanes_n, policy.sg_m)
        else:
            lanes_m = min(size, policy.sg_m)
            lanes_n = min(power_of_two_below(size // lanes_m), policy.sg_n)
        panel = Panel(along_n * lanes_n, along_m * lanes_m)
        items, local = panel.items, panel.local_bytes(spec.state_bytes)
        if items > limits.max_group_size:
            reason = f"{items} work-items in a group; the max work-group size"
            limit = limits.max_group_size
        elif local > limits.local_bytes:
            reason = f"{local} bytes of local memory; the local memory size"
            limit = limits.local_bytes
        else:
            return panel
    raise ValueError(f"{policy} needs {reason} of {limits.name} is {limit}")


def panel_run(problem: Problem) -> Axis:
    """The fastest-varying reduced axis that is not very short, or else the longest."""
    long_enough = (axis for axis in problem.reduced if axis.extent >= MIN_RUN)
    return next(long_enough, max(problem.reduced, key=lambda axis: axis.extent))


def _stands_still(name: str, run: Axis) -> bool:
    """Whether an operand is constant along the run, so that one value serves a whole packet."""
    return name != "x" and getattr(run.stride, name) == 0


def lies_in_packets(name: str, size: int, run: Axis, others: tuple[Axis, ...]) -> bool:
    """Whether an array's runs are contiguous, and start whole packets apart."""
    starts = (getattr(axis.stride, name) for axis in others)
    return getattr(run.stride, name) == size and not any(s % (PANEL_PACKET * size) for s in starts)


def loads_as_packets(problem: Problem, run: Axis, others: tuple[Axis, ...]) -> bool:
    return all(
        stored.dtype.kind != "c" and lies_in_packets(name, stored.dtype.itemsize, run, others)
        for name, stored in problem.operands.items()
        if not (stored.formula or _stands_still(name, run))
    )


def is_misaligned(problem: Problem) -> bool:
    return any(
        (stored.misalignment + getattr(problem.start, name))
        % (PANEL_PACKET * stored.dtype.itemsize)
        for name, stored in problem.operands.items()
    )


def panel_switches(problem: Problem, run: Axis, panel: Panel) -> tuple[LoadSwitches, TileSwitches]:
    depth = problem.spec.panel_depth
    others, span = without(problem.reduced, run), depth * panel.team
    is_packed = loads_as_packets(problem, run, problem.kept + others)
    packed = 0 if not is_packed else 1 if run.extent % PANEL_PACKET else 2
    tail = depth if run.extent % span else 0
    if run.extent < span:
        width = PANEL_PACKET if packed == 2 else 1
        tail = ceil_div(run.extent, panel.team * width) * width
    loads = load_switches(
        problem, lambda name: Access.BROADCAST if _stands_still(name, run) else Access.GATHER
    )._replace(misaligned=int(packed and is_misaligned(problem)))
    return loads, TileSwitches(whole_tiles=int(run.extent >= span), tail=tail, packed=packed)


def panel_step(problem: Problem, limits: Limits, policy: TilePolicy) -> FirstStep:
    panel, run = fit(policy, problem.spec, limits, problem.runs_along_rows), panel_run(problem)
    layout = Layout(
        problem.start,
        run.stride,
        Position(),
        block=round_up(policy.wg_n * policy.k, problem.spec.panel_depth * panel.team),
        tasks_per_group=policy.wg_m,
        team_is_adjacent=int(problem.runs_along_rows),
    )
    (loads, tiles), others = panel_switches(problem, run, panel), without(problem.reduced, run)
    wanted = ceil_div(limits.resident_items, panel.items) * policy.wg_m
    axes = problem.kept, run, others
    return FirstStep(
        "panel", layout, loads, tiles, *axes, wanted, panel.team, **panel.launch(problem.spec)
    )


def group_size(limits: Limits, state_bytes: int, wanted: int = GROUP_SIZE) -> int:
    # Padding adds up to half as many slots again.
    room = limits.local_bytes * 2 // 3 // state_bytes
    # A kernel with many registers may get only half the device's largest group.
    return power_of_two_below(min(wanted, limits.max_group_size // 2, room))


def panel_policy(problem: Problem, limits: Limits) -> TilePolicy:
    """Choose a policy by the direction of memory, then by whether the outputs fill the device."""
    spec, along_rows = problem.spec, problem.runs_along_rows
    items = group_size(limits, spec.state_bytes, GROUP_SIZE if along_rows else COLUMN_GROUP_SIZE)
    lanes = min(_sub_group_sizes(limits)[0], items)
    useful_team = power_of_two_above(ceil_div(panel_run(problem).extent, spec.panel_depth))
    # A team no larger than it takes to fill the device spends least on its tree.
    filling_team = power_of_two_above(ceil_div(limits.resident_items, problem.outputs))
    if along_rows:
        # A member with less than a tile costs more in the tree than it saves.
        busy_team = power_of_two_below(max(1, panel_run(problem).extent // spec.panel_depth))
        team = min(useful_team, items, max(min(MIN_ROW_TEAM, busy_team), filling_team))
        teams, sg_n = items // team, min(team, lanes)
        sg_m = lanes // sg_n
    else:
        columns = min(problem.kept[0].extent, COLUMNS_PER_GROUP)
        sg_m = min(columns, lanes)
        team = min(useful_team, filling_team, power_of_two_below(items // columns))
        sg_n = min(team, power_of_two_below(lanes // sg_m))
        teams = max(1, items // team // sg_m) * sg_m
    # A group of short tasks takes several rounds of them, to pay for its start.
    tiles = ceil_div(max(problem.depth, 1), spec.panel_depth * team)
    spare = problem.outputs * team // limits.resident_items
    rounds = max(1, min(TILES_PER_ITEM // tiles, spare)) if along_rows or sg_m == lanes else 1
    return TilePolicy(team, teams * rounds, spec.panel_depth, sg_n, sg_m * rounds)
