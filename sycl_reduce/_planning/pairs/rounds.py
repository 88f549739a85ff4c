"""The launches that centre some chunks of a table, multiply them and conclude their moments."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..._kernels.abi.loads import OPERANDS, Access, LoadSwitches
from ..._kernels.abi.pairs import (
    GAP_PACKET_BYTES,
    GAP_UNROLL,
    Centred,
    CentringArguments,
    ChunkSummary,
    ConclusionArguments,
    GapArguments,
    Matrix,
    MatrixSwitches,
    PairArguments,
    Pairs,
    ProductArguments,
    ProductSwitches,
    SharedSums,
)
from ..._kernels.abi.records import flattened
from ..._kernels.abi.results import States
from ..._kernels.abi.tasks import Arguments, Layout, Position, TaskSwitches
from ..._kernels.catalog import ReducerSpec
from ..arguments import Destination, addresses_named, destination, load_arguments
from ..collections.sorting import team_of
from ..plan import Builder, Hints, Records
from ..problem import UNIT_AXIS, Axis, Problem, ceil_div, round_up, times
from ..requests import Request, Stored
from ..switches import load_switches, request_switches
from .tiles import Pairing, Tiles, add_tiles

CPU_TASK_SIDE, CPU_LISTS, GPU_TASK_ROWS, GPU_LISTED_ROWS = 32, 512, 8, 2048
GPU_TEAM, GPU_CENTRING_TEAM, GPU_LANES = 256, 512, 32  # The lanes are neighbouring variables.
MOST_ROUNDS = 64  # and bands. Past so many, they take more memory each.
MIN_SLICE = 32  # of the rows that one work-item centres
X, Y = (Centred(*(f"{name} {field}" for field in Centred._fields)) for name in "xy")


class ChunkKernel(NamedTuple):
    """One of the kernels whose tasks lie in chunks."""

    name: str
    waits_for_loads: bool = False  # so that many work-items matter more than their registers
    scatters: bool = False
    exchanged: int = 0  # the values that a work-item tells the others of its team
    makes_states: bool = False  # It belongs to the call's reducer, and not to that of the products.


CENTRING = ChunkKernel("centre", scatters=True, exchanged=7)
PRODUCTS = ChunkKernel("products")
GAPS = ChunkKernel("gaps")
CONCLUSION = ChunkKernel("conclude", makes_states=True)


@dataclass
class ChunkRound:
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
        self.cpu_width = 2 * self.products.width  # of the kernels that centre and sum gaps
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

    def _lanes(self, width: int) -> int:
        """Return how many work-items take neighbouring packets, without leaving a panel."""
        most = team_of(self.limits, GPU_LANES)
        return max(n for n in range(1, most + 1) if self.panel // width % n == 0)

    def _table(self, rows: range, columns: range, step: int, order: int = 1) -> Matrix:
        """With an order of -1, x and y change places."""
        x_count, y_count = (self.pairing.rows.extent, self.pairing.columns.extent)[::order]
        x_columns, y_columns = self.padded[::order]
        pairs = Pairs(len(rows), len(columns), self.pairing.rows.stride, step)
        table = Matrix(pairs, x_count, y_count, self.panel, x_columns, y_columns, self.list_length)
        return table._replace(first_row=rows.start, first_column=columns.start)

    def _launch(
        self,
        kernel: ChunkKernel,
        layout: Layout,
        switches: Records,
        arguments: Arguments,
        tasks: list[Axis],
        table: Matrix,
        team: int = 0,
    ) -> None:
        team = team or team_of(self.limits, GPU_TEAM)
        values = self.chunk * table.pairs.step * layout.strip
        per_group = ceil_div(1 << 15, values) if self.limits.is_cpu else team
        self.builder.launch(
            self.problem.spec if kernel.makes_states else self.products,
            kernel.name + ("_stream" if self.limits.is_cpu else "_panel"),
            layout._replace(
                run_length=self.problem.depth, block=self.chunk, tasks_per_group=per_group
            ),
            [TaskSwitches(team), *switches],
            arguments,
            tasks,
            group_size=team,
            local_bytes=team * kernel.exchanged * self.size,
            hints=Hints(kernel.scatters, kernel.waits_for_loads and not self.limits.is_cpu),
            known_ranks=5 * (not self.limits.is_cpu),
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
        (axis, _), (columns, _) = self.pairing[1:][::order], self.padded[::order]
        problem = self.problem

        def renamed(position: Position) -> Position:
            return position._replace(x=getattr(position, name))

        operands = {n: stored for n, stored in problem.operands.items() if n != "y"}
        problem = problem._replace(operands=operands | {"x": problem.operands[name]})
        loads = load_arguments(problem)
        loads = loads._replace(operands=(name, *loads.operands[OPERANDS.index("x") + 1 :]))
        cells = self.chunk_count * columns
        self.builder.scratch(side.deviations, cells * (self.chunk + 1) * self.size)
        self.builder.scratch(side.summaries, cells * len(ChunkSummary._fields) * self.size)
        self.builder.scratch(side.lists, cells * self.list_length * 4 * self.request.skip_nan)
        width = self.cpu_width if self.limits.is_cpu else 1
        lanes = self._lanes(width)
        room = team_of(self.limits, GPU_CENTRING_TEAM) // lanes
        slices = max(1, min(room, 1 << (self.chunk // MIN_SLICE).bit_length()))
        tasks = [Axis(lanes, Position(across=1)), Axis(slices, Position(band=1))]
        tasks.append(Axis(columns // (width * lanes), Position(across=width * lanes)))
        tasks += [Axis(extent, renamed(stride)) for extent, stride in self.chunks]
        start, run, lane = map(renamed, (problem.start, problem.reduced[0].stride, axis.stride))
        layout = Layout(start, run, lane, strip=width)
        switches = (
            self._loads(problem, layout.lane),
            request_switches(self.request._replace(results=())),
            self.switches._replace(is_symmetric=0, slices=slices),
        )
        arguments = CentringArguments(loads, side, "roots")
        table = self._table(range(1), range(1), 1, order)
        self._launch(CENTRING, layout, switches, arguments, tasks, table, lanes * slices)

    def _add_staged_products(self, rows: range, columns: range) -> None:
        tiles, panel = self.tiles, self.panel
        table = self._table(rows, columns, tiles.rows)
        tasks = [
            Axis(team := tiles.down * tiles.across, Position()),
            Axis(len(columns) // panel, Position(across=panel)),
            Axis(len(rows) // panel, Position(band=panel)),
        ]
        shape = ProductSwitches(*tiles[1:5], slabs=tiles.step // tiles.down)
        self._launch(
            PRODUCTS._replace(exchanged=2 * tiles.packets),
            Layout(Position(), Position(), Position(), strip=tiles.packets),
            [MatrixSwitches(is_symmetric=self.switches.is_symmetric), shape],
            ProductArguments(X, self.y, "sum"),
            tasks + self.chunks,
            table,
            team,
        )

    def _add_paired_products(self, band: range, beside: range) -> None:
        """A CPU's caches keep the panels, so the plain traversal of pairs multiplies them."""
        first_row, rows, first_column, columns = band.start, len(band), beside.start, len(beside)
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
        to, is_triangle = PairArguments(loads, *destination(request)), self.switches.is_symmetric
        add_tiles(self.builder, pairing, self.tiles, tasks, self.chunk, to, is_triangle=is_triangle)

    def _add_gaps(self, sums: States, listing: range, summed: range, order: int) -> None:
        """Sum a range of one input's variables over the rows of each in a range of the other."""
        # Where the lists are long, neighbouring work-items read the same rows at about one time.
        on_gpu = (
            GAP_PACKET_BYTES // self.size,
            max(1, min(GPU_TASK_ROWS, GPU_LISTED_ROWS // self.chunk)),
        )
        # On a CPU, the more lists a task has, the more often a row is found in the cache.
        on_cpu = self.cpu_width, max(CPU_TASK_SIDE, min(CPU_LISTS, self.chunk // 16))
        width, step = on_cpu if self.limits.is_cpu else on_gpu
        table = self._table(listing, summed, step, order)
        own = Axis(
            ceil_div(min(len(listing), table.x_count - listing.start), step), Position(band=step)
        )
        count, lanes = min(len(summed), table.y_count - summed.start), self._lanes(width)
        strips = Axis(ceil_div(count, width * lanes), Position(across=width * lanes))
        tasks = [Axis(lanes, Position(across=width)), own, strips]
        weights = LoadSwitches(weights_access=int("weights" in self.problem.operands))
        switches = weights, self.switches._replace(counts_shared=int(order == 1))
        listed, other = (X, self.y)[::order]
        arguments = GapArguments(listed, other, "roots", sums)
        layout = Layout(Position(), Position(), Position(), strip=width)
        kernel = GAPS._replace(waits_for_loads=step == 1)  # Only long lists pay for the spills.
        self._launch(kernel, layout, switches, arguments, tasks + self.chunks, table)

    def _add_band(self, rows: range) -> None:
        columns = range(rows.start if self.request.is_symmetric else 0, self.padded[1])
        plane, has_gaps = self.chunk_count * len(rows) * len(columns), self.request.skip_nan
        # A lone band of a symmetric matrix has the sums of x among those of y.
        is_alike = self.request.is_symmetric and len(rows) == self.padded[0]
        x_sums, y_sums = States("y sums" if is_alike else "x sums", plane), States("y sums", plane)
        for name, planes in (("sum", 1), ("y sums", 4 * has_gaps), (x_sums.address, 2 * has_gaps)):
            self.builder.scratch(name, plane * planes * self.size)
        multiply = self._add_paired_products if self.limits.is_cpu else self._add_staged_products
        multiply(rows, columns)
        if has_gaps:
            self._add_gaps(y_sums, rows, columns, 1)
        if has_gaps and not is_alike:
            self._add_gaps(x_sums, columns, rows, -1)
        # A state takes so long to write that finding a task's place costs little beside it.
        on_gpu = 1, 1 if self.to.states else GPU_TASK_ROWS
        strip, step = (CPU_TASK_SIDE,) * 2 if self.limits.is_cpu else on_gpu
        table = self._table(rows, columns, step)
        tasks = [
            Axis(ceil_div(table.y_count - columns.start, strip), Position(across=strip)),
            Axis(ceil_div(min(len(rows), table.x_count - rows.start), step), Position(band=step)),
        ]
        problem, lane = self.problem, self.pairing.columns.stride
        writing = request_switches(self.request, writes_states=bool(self.to.states))
        self._launch(
            CONCLUSION,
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
