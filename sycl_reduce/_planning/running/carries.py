"""The launches between a scan's two reads, which turn each chunk's state into its carry."""

from typing import Any

from ..._kernels.abi.results import States
from ..._kernels.abi.running import CarryArguments, CarrySwitches
from ..._kernels.abi.tasks import Layout, Position
from ..arguments import destination
from ..collections.sorting import team_of
from ..plan import PLANE_ALIGNMENT, Builder, Hints, Records
from ..problem import Axis, Problem, ceil_div, round_up
from ..switches import request_switches
from .frames import Frame, state_bytes

MIN_WIDE_COLUMNS = 32


def _add_level(
    builder: Builder,
    problem: Problem,
    count: int,
    fan: int,
    switches: Records,
    arguments: CarryArguments,
) -> None:
    columns = problem.outputs
    team = team_of(builder.limits, 64 if columns >= MIN_WIDE_COLUMNS else 8)
    runs = Axis(ceil_div(count, fan), Position(state=fan * columns, out=columns, along=fan))
    per_group = ceil_div(1024, fan) if builder.limits.is_cpu else team
    layout = Layout(
        Position(), Position(state=columns), Position(), count, fan, tasks_per_group=per_group
    )
    tasks = [Axis(columns, Position(state=1, out=1)), runs]
    options: Any = {"group_size": team, "hints": Hints(scatters=True)}
    builder.launch(problem.spec, "carries", layout, switches, arguments, tasks, **options)


def add_carries(
    builder: Builder,
    problem: Problem,
    frame: Frame,
    count: int,
    fan: int = 0,
    restarts: str | None = None,
) -> list[States]:
    """Add the launches that find the carries of `count` chunks, and return where they are.

    With a `fan`, each run of so many chunks has a far carry too. `restarts` names the buffer that
    flags chunks which begin a group.
    """
    counts = [count, ceil_div(count, fan)] if fan else [count]
    names = [*["partials", "totals"][: len(counts)], "total"]
    planes = [round_up(count * problem.outputs, PLANE_ALIGNMENT) for count in (*counts, 1)]
    writing = request_switches(problem.request, writes_states=True)
    for name, plane in zip(names, planes, strict=True):
        if name != "total" or not frame.gives_total:
            builder.scratch(name, plane * state_bytes(problem.request))
    for level, length in enumerate(counts):
        is_top = level == len(counts) - 1
        chunks, totals = (States(names[n], planes[n]) for n in (level, level + 1))
        earlier = States("earlier", totals.plane) if is_top and frame.resumes else None
        parameters = destination(problem.request, totals.plane).parameters
        switches = [writing, CarrySwitches(int(bool(restarts)), int(bool(earlier)))]
        arguments = CarryArguments(chunks, restarts, earlier, totals, parameters)
        _add_level(builder, problem, length, length if is_top else fan, switches, arguments)
    return list(map(States, names[:-1], planes))
