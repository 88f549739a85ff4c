"""What the kernels of a matrix share: their tasks, and where a chunk lies in the scratch memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numba_dpex as dpex
import numpy as np

from ..abi.loads import Access
from ..abi.pairs import Centred, ChunkSummary, Matrix
from ..abi.tasks import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..dpex.memory import U32, Local
from ..packets.flow import when
from ..packets.lanes import fetchers, is_dense
from ..packets.packet import I32, I64, Packet, load, minimum
from ..switches import load_switches
from ..traversals.geometry import group_of, locate_task, read_details, read_layout, tasks_of


def is_weighted() -> Packet:
    return load_switches.weights_access != 0


def is_gap(deviation: Packet) -> Packet:
    return deviation.bits == np.iinfo(deviation.bits.dtype).min


def packet_at(address: Packet, dtype: np.dtype, width: int, stride: Packet, last: Packet) -> Packet:
    """Load lanes that lie `stride` values apart. Those past `last` repeat it."""
    if width == 1:
        return load(address, dtype)
    cases = fetchers(dtype, width, address, stride * dtype.itemsize, last, whole=False)
    is_whole = is_dense(dtype, width, stride * dtype.itemsize, last)
    return when(is_whole, cases[Access.CONTIGUOUS], cases[Access.GATHER])


@dataclass
class Chunk:
    """A stretch of the observations, whose variables have pivots and units of their own."""

    dtype: np.dtype
    arguments: Arguments
    layout: Layout
    at: Position
    member: Packet
    scratch: Local

    def __post_init__(self) -> None:
        self.size, layout = self.dtype.itemsize, self.layout
        self.matrix, _ = read_details(Matrix, self.arguments, layout)
        self.length = minimum(layout.block, layout.run_length - self.at.along)
        # The bytes from one row of a panel to the next. A product of 32-bit numbers is cheaper.
        self.pitch = (self.size * self.matrix.panel).astype(U32).astype(I64)

    def deviations(self, side: Centred, columns: Packet, column: Packet) -> Packet:
        """Return the address of a variable's first deviation. The next is a panel further on."""
        panel = self.matrix.panel
        first = (column.astype(I32) // panel.astype(I32)).astype(I64) * panel
        cells = (self.at.state * columns + first) * (self.layout.block + 1) + column - first
        return side.deviations + self.size * cells

    def summary(self, side: Centred, columns: Packet, column: Packet) -> ChunkSummary:
        """Return the address of each field."""
        fields = len(ChunkSummary._fields)
        first = side.summaries + self.size * (self.at.state * fields * columns + column)
        return ChunkSummary._make(first + self.size * columns * number for number in range(fields))

    def list_of(self, side: Centred, columns: Packet, column: Packet) -> Packet:
        return side.lists + 4 * (self.at.state * columns + column) * self.matrix.list_length

    def root(self, row: Packet) -> Packet:
        """Return the address of the root of a row's weight."""
        return self.arguments.roots + self.size * (self.at.state * (self.layout.block + 1) + row)


def chunk_kernel(dtype: np.dtype, visit: Callable[[Chunk], None]) -> Any:
    """Make a kernel in which each work-item has tasks of its own."""

    @packet_func
    def take(
        arguments: Arguments, layout: Layout, at: Position, member: Packet, scratch: Local
    ) -> None:
        visit(Chunk(dtype, arguments, layout, at, member, scratch))

    @dpex.kernel
    def chunks(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        first, last = tasks_of(layout, group_of(item, arguments))
        for task in range(first + item.get_local_id(0), last, item.get_local_range(0)):
            take(
                arguments,
                layout,
                locate_task(arguments, layout, task),
                item.get_local_id(0),
                scratch,
            )

    return chunks
