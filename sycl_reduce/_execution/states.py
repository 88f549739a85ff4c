"""A reducer's states on a device, as pieces add to them, and on the host, where they can move."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from .._backends.device import BYTE, Array
from .._inputs.views import View, view_of
from .._kernels.catalog import ReducerSpec
from .._planning.axes.merges import add_row_merge
from .._planning.cuts import Shape
from .._planning.plan import PLANE_ALIGNMENT, RESULTS, Builder, StatePlace
from .._planning.problem import round_up
from .partitions import Partition
from .programs import KernelArguments
from .work import Work

Planes = Mapping[str, np.ndarray]  # an array for each field of a state
ROWS_WHILE_READING = 3


def planes_of(spec: ReducerSpec, memory: np.ndarray, shape: Shape) -> Planes:
    fields = (spec.planes(()).fields or {}).items()
    return {name: np.ndarray(shape, f[0], memory, f[1] * prod(shape)) for name, f in fields}


class StateRows:
    """Rows of states in one buffer. Those in `rows` stand for all that has been read.

    While pieces come, each one's go in the middle of three, and the total moves from end to end.
    """

    memory: View
    plane: int

    def __init__(self, work: Work, shape: Shape) -> None:
        self.work, self.spec = work._replace(policy=None), work.request.spec
        self.shape, self.outputs, self.rows = shape, prod(shape), range(0)

    def _merge(
        self, into: StatePlace, views: dict[str, View], depth: int, arguments: KernelArguments
    ) -> list[Array]:
        request, size = self.work.request, (len(self.rows), self.outputs)
        source = StatePlace(self.plane, self.rows.start * self.outputs)

        def add(builder: Builder) -> None:
            place = builder.add_results(request, self.shape) if into is RESULTS else into
            add_row_merge(builder, request, source, size, place, depth)

        key = source, len(self.rows), self.shape, into, depth
        return self.work.run(key, add, {"partials": self.memory, **views}, arguments)

    def _move(self, plane: int) -> None:
        """The rows become the first of a new buffer."""
        if len(self.rows) != 1 or self.plane != plane:
            memory = view_of(self.work.device.empty((plane * self.spec.state_bytes,), BYTE)[0])
            if self.rows:
                self._merge(StatePlace(plane), {"states": memory}, 0, {})
            self.memory, self.plane, self.rows = memory, plane, range(1)

    def add(self, partition: Partition, arguments: KernelArguments) -> None:
        if not self.rows:
            self._move(max(1, self.outputs))
            partition.write_states(StatePlace(self.plane), self.memory, arguments)
            return
        self._move(round_up(ROWS_WHILE_READING * max(1, self.outputs), PLANE_ALIGNMENT))
        partition.write_states(StatePlace(self.plane, self.outputs), self.memory, arguments)
        self.rows, other_end = (range(2), 2) if self.rows.start == 0 else (range(1, 3), 0)
        self._merge(
            StatePlace(self.plane, other_end * self.outputs), {"states": self.memory}, 0, {}
        )
        self.rows = range(other_end, other_end + 1)

    def load(self, rows: Sequence[Planes]) -> "StateRows":
        """Their fields are broadcast to the shape, and cast to the reducer's types."""
        self.plane, self.rows = len(rows) * self.outputs, range(len(rows))
        memory = np.empty(self.plane * self.spec.state_bytes, BYTE)
        for name, plane in planes_of(self.spec, memory, (len(rows), *self.shape)).items():
            for number, row in enumerate(rows):
                plane[number] = row[name]
        self.memory = view_of(memory).within_reach(self.work.device)
        return self

    def on_host(self) -> Planes:
        self._move(max(1, self.outputs))
        return planes_of(self.spec, self.work.device.to_host(self.memory.owner), self.shape)

    def results(self, depth: int, arguments: KernelArguments) -> list[Array]:
        """`depth` is the number of values behind each, for a reducer that does not count."""
        return self._merge(RESULTS, {}, depth, arguments)
