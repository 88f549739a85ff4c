"""The moments of every pair of variables, from one product of centred matrices.

The observations go in chunks, each with its own pivots, whose states are merged. A few chunks at a
time are centred, and their results are found band by band, so that the scratch stays bounded.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import lcm

from ..._kernels.abi.loads import LEAVES, OPERANDS, Access, LoadSwitches
from ..._kernels.abi.pairs import (
    GAP_UNROLL,
    Centred,
    CentringArguments,
    ConclusionArguments,
    GapArguments,
    Matrix,
    MatrixSwitches,
    PairArguments,
    Pairs,
    SharedSums,
    Summary,
)
from ..._kernels.abi.records import flattened
from ..._kernels.abi.results import States
from ..._kernels.abi.tasks import Arguments, Layout, Position
from ..._kernels.catalog import ReducerSpec
from ..arguments import Destination, addresses_named, destination, load_arguments
from ..axes.merges import add_row_merge
from ..collections.sorting import team_of
from ..hardware import watchdog
from ..plan import Builder, Hints, Records, StatePlace
from ..policy import TilePolicy
from ..problem import UNIT_AXIS, Axis, Problem, ceil_div, halves, moved, round_up, times
from ..requests import Request, Stored
from ..switches import load_switches, request_switches
from .tiles import MIN_SPLIT, Pairing, Tiles, add_tiles, moving_operands, splits_to_fill, tiles_of

# Three packets by four rows leave a CPU just the registers for their operands.
CPU_PANEL, CPU_PACKETS, CPU_STEP = 48, 3, 128
GPU_POLICY = TilePolicy(wg_n=32, wg_m=32, k=128, sg_n=4, sg_m=4)
CPU_CHUNK, LONGEST_CHUNK = 1 << 12, 1 << 22  # A float32 counts a chunk's rows.
# For each of the centred copies, a band's sums and the chunks' states, unless the input is large.
CPU_BYTES, GPU_BYTES, MOST_ROUNDS = 24 << 20, 512 << 20, 64
CPU_TASK_SIDE, GPU_TASK_ROWS, GPU_TEAM = 32, 4, 128
X, Y = (Centred(*(f"{name} {field}" for field in Centred._fields)) for name in "xy")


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
    usual = TilePolicy(CPU_PANEL, CPU_PANEL, CPU_STEP, CPU_PACKETS * spec.width, 4)
    policy = builder.forced or (usual if limits.is_cpu else GPU_POLICY)
    tiles = tiles_of(policy, spec, limits)
    unit = lcm(tiles.rows, tiles.width * tiles.packets, 2 * tiles.width * limits.is_cpu or 1)
    side = max(unit, min(tiles.height, tiles.breadth) // unit * unit)
    if ceil_div(longest, side) <= 2:
        side = round_up(ceil_div(longest, ceil_div(longest, side)), unit)
    return tiles._replace(down=side // tiles.rows, across=side // (tiles.width * tiles.packets))


@dataclass
class Round:
    """The launches for some chunks of all the pairing's matrices."""

    builder: Builder
    pairing: Pairing  # Its reduced axis has just the rows of those chunks.
    products: ReducerSpec
    tiles: Tiles
    chunk: int
    to: Destination

    def __post_init__(self) -> None:
        problem, self.limits = self.pairing.problem, self.builder.limits
        self.problem = problem._replace(start=problem.start._replace(state=0))
        self.request = problem.request
        self.size, self.panel = self.products.value_bytes, self.tiles.height
        self.padded = [round_up(axis.extent, self.panel) for axis in self.pairing[1:]]
        self.y = X if self.request.is_symmetric else Y
        self.width = self.products.width if self.limits.is_cpu else 1
        self.switches = MatrixSwitches(int(self.request.skip_nan), int(self.request.is_symmetric))

    @cached_property
    def chunks(self) -> list[Axis]:
        """The axes through all of them. A position's `state` is a chunk's number."""
        (run,), count = self.problem.reduced, max(1, ceil_div(self.problem.depth, self.chunk))
        stride = times(run.stride._replace(along=1), self.chunk)
        axes = [Axis(count, stride._replace(state=1, out=self.pairing.outputs))]
        for extent, step in self.problem.kept:
            axes.append(Axis(extent, step._replace(state=count)))
            count *= extent
        return axes

    @property
    def chunk_count(self) -> int:
        return self.chunks[0].extent * self.problem.outputs

    @property
    def list_length(self) -> int:
        return self.chunk // 2 + GAP_UNROLL + 1

    def _table(self, rows: int, columns: int, step: int, order: int = 1) -> Matrix:
        """With an order of -1, x and y change places."""
        x_count, y_count = (self.pairing.rows.extent, self.pairing.columns.extent)[::order]
        x_columns, y_columns = self.padded[::order]
        pairs = Pairs(rows, columns, self.pairing.rows.stride, step)
        return Matrix(pairs, x_count, y_count, self.panel, x_columns, y_columns, self.list_length)

    def _launch(
        self,
        spec: ReducerSpec,
        name: str,
        layout: Layout,
        switches: Records,
        arguments: Arguments,
        tasks: list[Axis],
        table: Matrix,
    ) -> None:
        team = team_of(self.limits, GPU_TEAM)
        values = self.chunk * table.pairs.step * layout.strip
        per_group = ceil_div(1 << 15, values) if self.limits.is_cpu else team
        self.builder.launch(
            spec,
            name + ("_stream" if self.limits.is_cpu else "_panel"),
            layout._replace(
                run_length=self.problem.depth, block=self.chunk, tasks_per_group=per_group
            ),
            switches,
            arguments,
            tasks,
            group_size=team,
            hints=Hints(scatters=name == "centre"),
            details=flattened(table),
            task_values=values,
        )

    def _loads(self, problem: Problem, lane: Position) -> LoadSwitches:
        def access(name: str) -> Access:
            step, size = getattr(lane, name), problem.operands[name].dtype.itemsize
            return Access.MIXED if step == size else Access.GATHER if step else Access.BROADCAST

        return load_switches(problem, access) if self.limits.is_cpu else load_switches(problem)

    def _add_centring(self, name: str, side: Centred, order: int) -> None:
        """The kernel reads only x, so y goes under that name."""
        problem, (axis, _), (columns, _) = (
            self.problem,
            self.pairing[1:][::order],
            self.padded[::order],
        )

        def renamed(position: Position) -> Position:
            return position._replace(x=getattr(position, name))

        operands = {n: stored for n, stored in problem.operands.items() if n != "y"}
        problem = problem._replace(operands=operands | {"x": problem.operands[name]})
        loads = load_arguments(problem)
        loads = loads._replace(operands=(name, *loads.operands[OPERANDS.index("x") + 1 :]))
        cells = self.chunk_count * columns
        self.builder.scratch(side.deviations, cells * (self.chunk + 1) * self.size)
        self.builder.scratch(side.summaries, cells * len(Summary._fields) * self.size)
        self.builder.scratch(side.lists, cells * self.list_length * 4 * self.request.skip_nan)
        width = 2 * self.width if self.limits.is_cpu else 1
        tasks = [Axis(columns // width, Position(across=width))]
        tasks += [Axis(extent, renamed(stride)) for extent, stride in self.chunks]
        start, run, lane = map(renamed, (problem.start, problem.reduced[0].stride, axis.stride))
        layout = Layout(start, run, lane, strip=width)
        switches = (
            self._loads(problem, layout.lane),
            request_switches(self.request._replace(results=())),
            self.switches._replace(is_symmetric=0),
        )
        arguments = CentringArguments(loads, side, "roots")
        self._launch(
            self.products, "centre", layout, switches, arguments, tasks, self._table(1, 1, 1, order)
        )

    def _add_products(self, first_row: int, rows: int, first_column: int, columns: int) -> None:
        size, panel, dtype = self.size, self.panel, self.products.number_type
        column_bytes, (x_columns, y_columns) = (self.chunk + 1) * size, self.padded
        copies = {"x": Stored(dtype, (), 0), "y": Stored(dtype, (), 0)}
        loads = addresses_named({"x": X.deviations, "y": self.y.deviations})
        start = Position(x=first_row * column_bytes, y=first_column * column_bytes)
        run = Axis(self.problem.depth, Position(x=panel * size, y=panel * size))
        request = Request(self.products, (("sum", dtype),))
        down, across = Position(x=size, out=columns), Position(y=size, out=1)
        wanted = (
            min(rows, self.pairing.rows.extent - first_row),
            self.pairing.columns.extent - first_column,
        )
        pairing = Pairing(
            Problem(request, copies, start, (UNIT_AXIS,), (run,)),
            Axis(wanted[0], down),
            Axis(wanted[1], across),
        )
        chunk = Position(x=x_columns * column_bytes, y=y_columns * column_bytes, out=rows * columns)
        count = self.chunks[0].extent
        tasks = [
            Axis(columns // panel, times(across._replace(y=column_bytes, across=1), panel)),
            Axis(rows // panel, times(down._replace(x=column_bytes, band=1), panel)),
            Axis(count, chunk._replace(along=self.chunk)),
            Axis(self.problem.outputs, times(chunk, count)),
        ]
        arguments, is_triangle = (
            PairArguments(loads, *destination(request)),
            int(self.request.is_symmetric),
        )
        add_tiles(
            self.builder, pairing, self.tiles, tasks, self.chunk, arguments, is_triangle=is_triangle
        )

    def _add_gaps(self, sums: States, listing: range, summed: range, order: int) -> None:
        """Sum a range of one input's variables over the rows of each in a range of the other."""
        width, step = (2 * self.width, CPU_TASK_SIDE) if self.limits.is_cpu else (1, GPU_TASK_ROWS)
        table = self._table(len(listing), len(summed), step, order)
        table = table._replace(first_row=listing.start, first_column=summed.start)
        own = Axis(
            ceil_div(min(len(listing), table.x_count - listing.start), step), Position(band=step)
        )
        lanes = Axis(
            ceil_div(min(len(summed), table.y_count - summed.start), width), Position(across=width)
        )
        tasks = [own, lanes] if self.limits.is_cpu else [lanes, own]
        weights = LoadSwitches(weights_access=int("weights" in self.problem.operands))
        switches = weights, MatrixSwitches(counts_shared=int(order == 1))
        listed, other = (X, self.y)[::order]
        arguments = GapArguments(listed, other, "roots", sums)
        layout = Layout(Position(), Position(), Position(), strip=width)
        self._launch(self.products, "gaps", layout, switches, arguments, tasks + self.chunks, table)

    def _add_band(self, rows: range) -> None:
        columns = range(rows.start if self.request.is_symmetric else 0, self.padded[1])
        plane, has_gaps = self.chunk_count * len(rows) * len(columns), self.request.skip_nan
        # A lone band of a symmetric matrix has the sums of x among those of y.
        is_alike = self.request.is_symmetric and len(rows) == self.padded[0]
        x_sums, y_sums = States("y sums" if is_alike else "x sums", plane), States("y sums", plane)
        for name, planes in (("sum", 1), ("y sums", 4 * has_gaps), (x_sums.address, 2 * has_gaps)):
            self.builder.scratch(name, plane * planes * self.size)
        self._add_products(rows.start, len(rows), columns.start, len(columns))
        if has_gaps:
            self._add_gaps(y_sums, rows, columns, 1)
        if has_gaps and not is_alike:
            self._add_gaps(x_sums, columns, rows, -1)
        strip, step = (CPU_TASK_SIDE,) * 2 if self.limits.is_cpu else (1, GPU_TASK_ROWS)
        table = self._table(len(rows), len(columns), step)
        table = table._replace(first_row=rows.start, first_column=columns.start)
        tasks = [
            Axis(ceil_div(table.y_count - columns.start, strip), Position(across=strip)),
            Axis(ceil_div(min(len(rows), table.x_count - rows.start), step), Position(band=step)),
        ]
        problem, lane = self.problem, self.pairing.columns.stride
        writing = request_switches(self.request, writes_states=bool(self.to.states))
        self._launch(
            problem.spec,
            "conclude",
            Layout(problem.start, problem.reduced[0].stride, lane, strip=strip),
            [self._loads(problem, lane), writing, self.switches],
            ConclusionArguments(
                load_arguments(problem), X, self.y, "sum", x_sums, y_sums, *self.to
            ),
            tasks + self.chunks,
            table,
        )

    def add(self, budget: int) -> None:
        is_weighted = "weights" in self.problem.operands
        self.builder.scratch("roots", self.chunk_count * (self.chunk + 1) * self.size * is_weighted)
        self._add_centring("x", X, 1)
        if not self.request.is_symmetric:
            self._add_centring("y", Y, -1)
        planes = 1 + (len(SharedSums._fields) + 1) * self.request.skip_nan
        fitting = budget // (self.chunk_count * self.padded[1] * planes * self.size)
        band = round_up(max(1, fitting, self.padded[0] // MOST_ROUNDS), self.panel)
        for first in range(0, self.padded[0], band):
            self._add_band(range(first, min(first + band, self.padded[0])))


def _chunk(whole: Round, budget: int) -> int:
    """Chunks keep the pivots near, the copies small and the device full, but each has states."""
    pairing, limits, depth = whole.pairing, whole.limits, whole.problem.depth
    tasks = whole.problem.outputs * whole.padded[0] * whole.padded[1] // whole.panel**2
    tasks //= 1 + whole.request.is_symmetric
    wanted = min(splits_to_fill(limits, tasks, whole.tiles.team(limits)), depth // MIN_SPLIT)
    wanted = max(wanted, depth // CPU_CHUNK)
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
    whole = Round(builder, pairing, products, tiles, 1, destination(problem.request, into_plane))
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
    to, at_once = (
        destination(problem.request, plane, "partials"),
        max(1, budget // (row_bytes * chunk)),
    )
    for number in range(0, count, at_once):
        start = moved(problem.start, run.stride, number * chunk)
        start = start._replace(out=start.out - first + number * outputs)
        rows = Axis(min(at_once * chunk, run.extent - number * chunk), run.stride)
        part = pairing._replace(problem=problem._replace(start=start, reduced=(rows,)))
        replace(whole, pairing=part, chunk=chunk, to=to).add(budget)
    places = StatePlace(plane), (count, outputs), StatePlace(into_plane, first)
    return add_row_merge(builder, problem.request, *places, run.extent)
