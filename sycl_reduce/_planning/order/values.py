"""Launches that give a word or an item for each value of a problem."""

from collections.abc import Sequence

from ..._kernels.abi.order import DigitizeArguments, OrderSwitches, Ranking
from ..._kernels.abi.tasks import Arguments, Layout, Position
from ..._kernels.catalog import ReducerSpec
from ..arguments import load_arguments
from ..collections.sorting import team_of
from ..order_statistics import Digitizer
from ..plan import Builder, Hints
from ..problem import UNIT_AXIS, Axis, Problem, blocks_of, ceil_div, pace, without
from ..switches import load_switches, request_switches

CPU_BLOCK, CPU_GROUP_VALUES = 4096, 1 << 15
CPU_COLUMN_BLOCK = 64  # Each column's words lie apart, so few of them are written at a time.


def add_each_value(
    builder: Builder,
    problem: Problem,
    kernel: tuple[ReducerSpec, str],
    details: Sequence[int],
    switches: OrderSwitches,
    arguments: Arguments,
    label_count: int = 1,
) -> None:
    """Add a launch that writes a word or an item for each value, at its position's `state`."""
    axes, run, block = sorted((*problem.kept, *problem.reduced), key=pace), UNIT_AXIS, 1
    if builder.limits.is_cpu:
        run = next((axis for axis in axes if axis.extent >= CPU_COLUMN_BLOCK), axes[0])
        block = CPU_BLOCK if abs(run.stride.state) == 1 else CPU_COLUMN_BLOCK
        axes = [*without(tuple(axes), run), blocks_of(run, block)]
        axes.sort(key=lambda axis: abs(axis.stride.state))
    team = team_of(builder.limits)
    per_group = (
        ceil_div(CPU_GROUP_VALUES, max(1, min(block, run.extent))) if team == 1 else 4 * team
    )
    layout = Layout(problem.start, run.stride, Position(), run.extent, block)
    layout = layout._replace(tasks_per_group=per_group, label_count=label_count)
    reading = load_switches(problem), request_switches(problem.request._replace(results=()))
    builder.launch(
        *kernel,
        layout,
        [*reading, switches],
        arguments,
        axes,
        group_size=team,
        hints=Hints(scatters=True),
        known_ranks=2,
        details=details,
    )


def add_digitizing(
    builder: Builder, problem: Problem, digitizer: Digitizer, outside: int, *, is_first: bool
) -> None:
    """Add the launch that makes one operand's bin a digit of each word in the buffer "cells".

    The problem must reduce no axis.
    """
    kept = tuple(Axis(n, stride._replace(state=stride.out)) for n, stride in problem.kept)
    problem = problem._replace(start=problem.start._replace(state=problem.start.out), kept=kept)
    details = *Ranking(count=outside, bins=digitizer.bins), *digitizer.binning
    switches = OrderSwitches(starts_cells=int(is_first))
    arguments = DigitizeArguments(load_arguments(problem), "cells")
    builder.untiled("digitize")
    add_each_value(builder, problem, (digitizer.spec, "digitize"), details, switches, arguments)
