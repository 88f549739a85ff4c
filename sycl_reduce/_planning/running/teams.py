"""How a GPU's work-group lies on the sequences of a scan or a window, and its local memory."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from ..._kernels.abi.running import (
    CHAIN_BITS,
    LONE_SHELVES,
    SCAN_PLACES,
    Cores,
    Written,
)
from ..problem import (
    Axis,
    Limits,
    Problem,
    ceil_div,
    power_of_two_above,
    power_of_two_below,
    round_up,
)
from ..problem import pace as pace_of_operands
from .frames import Frame, is_all_valid, result_cell_bytes, state_bytes

# Measured on an NVIDIA H200.
TEAM_ALONG, TEAM_ACROSS, LARGEST_TEAM = 128, 256, 512  # along memory, and across it
COLUMNS, FEWEST_COLUMNS = 32, 8  # side by side in a team
MOST_LOCAL = 112 << 10  # bytes, so that two teams can share a core
# Large states leave room for few places. A team then narrows, since a gap costs far more.
SHORT_WINDOW = 128
GAP_TEAM = 256  # Its halo takes half of it.
LONE_TEAM, LONE_BLOCKS = 128, 8
LONE_WINDOW = 64  # Down columns, a team is faster up to this.
GAP_STRETCHES = 3  # A lone work-item reads so many itself, to save the launches for a gap.
MIN_DEPTH = 4  # It leaves a team some blocks besides its halo.


class Team(NamedTuple):
    """A work-group on its sequences. It has `depth` blocks of each of `breadth`."""

    lane: Axis
    is_along: bool
    places: int  # in a block
    depth: int
    breadth: int
    halo: int = 0
    cores: Cores = Cores.NONE
    lone_blocks: int = 0  # that each work-item goes through, if it shares nothing

    @property
    def items(self) -> int:
        return self.depth * self.breadth

    @property
    def stretch(self) -> int:
        """The results that it gives at one time, along a sequence."""
        return (self.lone_blocks or self.depth - self.halo) * self.places

    @property
    def shelves(self) -> int:
        return LONE_SHELVES if self.lone_blocks and self.cores else 1

    def gap(self, window: int) -> int:
        """The values that all the windows of a stretch share, if their state is stored."""
        return (window // self.stretch - 1) * self.stretch * (self.cores == Cores.WITH_GAP)

    def strips(self, problem: Problem) -> int:
        return ceil_div(self.lane.extent, self.breadth) * (problem.outputs // self.lane.extent)


def _team_of_one(problem: Problem, places: int) -> Team:
    """Return a team of one, which knows the direction of memory."""

    def pace(axis: Axis) -> float:
        return pace_of_operands(axis) if problem.operands else abs(axis.stride.reduced_index)

    axes = sorted((axis for axis in problem.kept if axis.extent > 1), key=pace) or problem.kept
    is_along = axes[0].extent == 1 or pace(problem.reduced[0]) < pace(axes[0])
    wide = (axis for axis in axes if axis.extent >= (COLUMNS if is_along else 2))
    return Team(next(wide, max(axes, key=lambda axis: axis.extent)), is_along, places, 1, 1)


def _filled(team: Team, depth: int, items: int) -> Team:
    breadth = min(max(1, items // depth), power_of_two_above(team.lane.extent))
    return team._replace(depth=depth, breadth=breadth)


def _deepest(team: Team, items: int, columns: int) -> int:
    side_by_side = 1 if team.is_along else min(columns, power_of_two_above(team.lane.extent))
    return max(1, items // side_by_side)


def has_flags(problem: Problem, frame: Frame) -> bool:
    """A NaN that is skipped can stand for any value that does not count."""
    return not (is_all_valid(problem, frame) or problem.request.skip_nan)


def local_layout(problem: Problem, frame: Frame, team: Team, written: Written) -> tuple[int, ...]:
    """Return where the results, the states and the votes start in local memory, and its size."""
    cells, state = team.items * (team.places + 1), state_bytes(problem.request)
    planes = has_flags(problem, frame) + sum(n in problem.operands for n in ("x", "y", "weights"))
    value = planes * problem.spec.value_bytes if problem.operands else state
    results_at = round_up(cells * value * team.shelves, 64)
    result = 0 if written == Written.TOTALS else result_cell_bytes(problem.request, frame)
    states_at = results_at + round_up(cells * result, 64)
    has_states = team.cores or (frame.is_of_blocks and not team.lone_blocks)
    slots = max(2, team.lone_blocks + 1) * team.items * bool(has_states)
    if not (frame.window or frame.is_of_blocks):
        slots = team.items + 3 * (team.items // min(team.depth, 1 << CHAIN_BITS)) * (team.depth > 1)
    votes_at = round_up(states_at + slots * state, 8)
    return results_at, states_at, votes_at, votes_at + 8


def _fitting(problem: Problem, limits: Limits, frame: Frame, teams: Iterator[Team]) -> Team:
    for team in teams:
        written = Written.TOTALS if frame.is_of_blocks else frame.written
        if local_layout(problem, frame, team, written)[-1] <= min(limits.local_bytes, MOST_LOCAL):
            return team
    raise ValueError(f"the reducer's state is too large for the local memory of {limits.name}")


def _sizes(limits: Limits, wanted: int) -> list[int]:
    """A kernel with many registers may get only half the device's largest group."""
    largest = power_of_two_below(min(wanted, limits.max_group_size // 2))
    return [largest >> n for n in range(largest.bit_length()) if largest >> n >= MIN_DEPTH]


def _usual_items(team: Team) -> int:
    return TEAM_ALONG if team.is_along else TEAM_ACROSS


def _scan_teams(problem: Problem, limits: Limits, frame: Frame) -> Iterator[Team]:
    team = _team_of_one(problem, SCAN_PLACES)
    depth = power_of_two_above(ceil_div(frame.outputs, SCAN_PLACES))
    if not team.is_along:  # A work-item with a column to itself goes through it only once.
        depth = min(depth, power_of_two_above(limits.resident_items // (2 * problem.outputs)))
    for items in _sizes(limits, LONE_TEAM if depth == 1 else _usual_items(team)):
        yield _filled(team, min(depth, _deepest(team, items, COLUMNS)), items)


def rim_of(window: int, places: int) -> int:
    return window if window < places else places + window % places


def _window_teams(problem: Problem, limits: Limits, frame: Frame) -> Iterator[Team]:
    """The faster teams come first."""
    team = _team_of_one(problem, places := problem.spec.window_places)
    blocks, halo = ceil_div(frame.outputs, places), ceil_div(max(0, frame.window - 1), places)
    team = team._replace(cores=Cores.OF_BLOCKS if frame.window >= 2 * places else Cores.NONE)
    # A team that holds whole sequences needs no halo for the places before their start.
    before = halo if frame.boundary else min(halo, ceil_div(max(0, frame.lead), places))
    whole, usual = power_of_two_above(blocks + before), _sizes(limits, _usual_items(team))[0]
    sizes = _sizes(limits, LARGEST_TEAM)
    widths = [COLUMNS >> n for n in range(1, COLUMNS.bit_length())]

    def sharing(widths: list[int], sizes: list[int]) -> Iterator[Team]:
        for columns, items in product(widths, sizes):
            # A halo should be a small part of the team, which may give up some columns for that.
            depth = max(_deepest(team, min(items, usual), COLUMNS), power_of_two_above(4 * halo))
            depth = min(depth, _deepest(team, items, columns))
            most = depth if 4 * halo <= depth else _deepest(team, items, FEWEST_COLUMNS)
            if whole <= most or 2 * halo <= depth:
                depth, own_halo = (whole, before) if whole <= most else (depth, halo)
                wanted = max(usual, depth * items // _deepest(team, items, COLUMNS))
                yield _filled(team._replace(halo=own_halo), depth, min(items, wanted))

    if frame.window > LONE_WINDOW and not team.is_along and team.lane.extent >= COLUMNS:
        yield from (each for each in sharing(widths[:1], sizes[:1]) if each.depth == whole)
        yield from _lone_teams(team, limits, frame.window)
    yield from sharing(widths if frame.window <= SHORT_WINDOW else widths[:1], sizes)
    for items in _sizes(limits, GAP_TEAM):
        depth = max(MIN_DEPTH, _deepest(team, items, FEWEST_COLUMNS))
        yield _with_gap(_filled(team, depth, items), frame.window)


def _lone_teams(team: Team, limits: Limits, window: int) -> Iterator[Team]:
    for items, blocks in product(_sizes(limits, LONE_TEAM)[:3], (LONE_BLOCKS, LONE_BLOCKS // 2)):
        has_gap = window > GAP_STRETCHES * blocks * team.places
        cores = Cores.WITH_GAP if has_gap else Cores.OF_BLOCKS
        yield _filled(team._replace(cores=cores, lone_blocks=blocks), 1, items)


def _with_gap(team: Team, window: int) -> Team:
    """The gap is a whole number of stretches, so find the longest stretch whose halo fits."""
    teams = (team._replace(halo=halo, cores=Cores.WITH_GAP) for halo in range(1, team.depth))
    return next(t for t in teams if 0 < t.gap(window) >= window - 1 - t.halo * t.places)


def totals_team(of: Team) -> Team:
    """Return the team that finds the state of each stretch of another."""
    if of.lone_blocks:
        return of._replace(cores=Cores.NONE)
    blocks = of.depth - of.halo
    depth = max(2, power_of_two_above(blocks))
    return _filled(
        of._replace(halo=depth - blocks, cores=Cores.NONE), depth, min(of.items, _usual_items(of))
    )


def scan_team(problem: Problem, limits: Limits, frame: Frame) -> Team:
    return _fitting(problem, limits, frame, _scan_teams(problem, limits, frame))


def window_team(problem: Problem, limits: Limits, frame: Frame) -> Team:
    return _fitting(problem, limits, frame, _window_teams(problem, limits, frame))
