"""What a block of slices holds while its pieces are read, for each kind of request.

One accumulator may read all the pieces in turn. Or each piece may have its own, whose contents are
saved on the host and then merged, which is how Dask uses them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import reduce
from math import prod
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from .._backends.device import BYTE, Array
from .._errors import refuse_changed_data
from .._inputs.computed import Operands
from .._inputs.views import view_of
from .._planning.arguments import TICKET
from .._planning.cuts import Shape
from .._planning.order.agents import Slots
from .._planning.order.rounds import CHANGED, Extent, Rounds, rounds_of
from .._planning.order_statistics import Histogram, Quantiles, Top
from .._planning.plan import Add, Builder
from .._planning.requests import Request
from .cache import cached
from .partitions import ByAxes, Partition
from .programs import KernelArguments, tickets
from .states import ROWS_WHILE_READING, StateRows
from .work import Work, on_host

Arrays = Mapping[str, np.ndarray]


class Feed(NamedTuple):
    """A piece, as an accumulator reads it."""

    partition: Partition
    arguments: KernelArguments
    results: Callable[[], list[Array]]  # of the piece alone


class Accumulator(ABC):
    """`number` is that of a round, in which each piece is read once."""

    def __init__(self, work: Work, shape: Shape, longest: int) -> None:
        """No slice has more than `longest` values."""
        self.work, self.shape = work, shape
        self.depth, self.is_empty = 0, np.array(True)

    @classmethod
    def nbytes(cls, request: Request, slices: int, longest: int) -> int:
        return 2 * slices * prod(request.each) * sum(t.itemsize for _, t in request.results)

    @classmethod
    def rounds(cls, request: Request, slices: int, longest: int) -> int:
        return 1

    @abstractmethod
    def read(self, number: int, source: Feed) -> None: ...

    def conclude(self, number: int) -> None:  # noqa: B027
        """Prepare the next round, or the results."""

    @abstractmethod
    def results(self, arguments: KernelArguments) -> list[Array]: ...

    @abstractmethod
    def saved(self) -> Arrays: ...

    @abstractmethod
    def load(self, number: int, saved: Sequence[Arrays]) -> None:
        """Become what one accumulator would be if it had read all that these have."""


class ReducerStates(Accumulator):
    def __init__(self, work: Work, shape: Shape, longest: int) -> None:
        super().__init__(work, shape, longest)
        self.states = StateRows(work, shape)

    @classmethod
    def nbytes(cls, request: Request, slices: int, longest: int) -> int:
        return ROWS_WHILE_READING * slices * request.spec.state_bytes

    def read(self, number: int, source: Feed) -> None:
        self.states.add(source.partition, source.arguments)

    def results(self, arguments: KernelArguments) -> list[Array]:
        return self.states.results(self.depth, arguments)

    def saved(self) -> Arrays:
        return self.states.on_host()

    def load(self, number: int, saved: Sequence[Arrays]) -> None:
        self.states.load(saved)


def _radix_rounds(request: Request, slices: int, longest: int) -> Rounds:
    """They are the same on every device, since a block's pieces may be read on several."""
    extent = Extent(Slots(slices), longest)
    return cached((request, extent), lambda: rounds_of(request, extent, is_cpu=False))


class DigitCounts(Accumulator):
    """A radix select. Each round counts the next digit of the keys that may still be a quantile."""

    def __init__(self, work: Work, shape: Shape, longest: int) -> None:
        super().__init__(work, shape, longest)
        device, request = work.device, work.request
        self.key, self.ticket, self.cleared = (prod(shape), longest), next(tickets), -1
        self.plan = _radix_rounds(request, *self.key)
        arrays = {name: ((size,), BYTE) for name, size in self.plan.buffers.items()}
        results = {name: (shape + request.each, dtype) for name, dtype in request.results}
        self.views = {n: view_of(device.empty(*a)[0]) for n, a in (arrays | results).items()}

    @classmethod
    def nbytes(cls, request: Request, slices: int, longest: int) -> int:
        return sum(_radix_rounds(request, slices, longest).buffers.values())

    @classmethod
    def rounds(cls, request: Request, slices: int, longest: int) -> int:
        return len(_radix_rounds(request, slices, longest).rounds)

    def _run(self, step: Hashable, add: Add, views: Operands) -> None:
        def named(builder: Builder) -> None:
            add(builder)
            builder.untiled("tally")

        self.work.run((self.key, step), named, {**views, **self.views}, {TICKET: self.ticket})

    def _check_reads(self) -> None:
        if self.work.device.to_host(self.views[CHANGED].owner).view("i8")[0] == self.ticket:
            raise refuse_changed_data()

    def read(self, number: int, source: Feed) -> None:
        this_round, (key, slices, views) = self.plan.rounds[number], source.partition.slices()
        if self.cleared != number:
            self._run((number, "clear"), this_round.clear, {})
            self.cleared = number
        self._run((number, key), lambda builder: this_round.read(builder, slices), views)

    def conclude(self, number: int) -> None:
        self._run((number, "conclude"), self.plan.rounds[number].conclude, {})
        self._check_reads()

    def results(self, arguments: KernelArguments) -> list[Array]:
        return [self.views[name].owner for name, _ in self.work.request.results]

    def saved(self) -> Arrays:
        self._check_reads()
        to_host = self.work.device.to_host
        return {name: to_host(view.owner) for name, view in self.views.items() if name != CHANGED}

    def load(self, number: int, saved: Sequence[Arrays]) -> None:
        this_round = self.plan.rounds[number]
        counts = reduce(this_round.combine, (each[this_round.counts].view("i8") for each in saved))
        for name, array in {**saved[0], this_round.counts: counts.view(BYTE)}.items():
            self.views[name] = view_of(self.work.device.stage(array, array.dtype))


class _OfResults(Accumulator):
    """Each piece gives results of its own, which merge on the host."""

    arrays: Arrays = MappingProxyType({})

    @abstractmethod
    def _merged(self, saved: Sequence[Arrays]) -> Arrays: ...

    def read(self, number: int, source: Feed) -> None:
        found = (on_host(self.work.device, result) for result in source.results())
        arrays = dict(zip(dict(self.work.request.results), found, strict=True))
        self.load(number, [self.arrays, arrays] if self.arrays else [arrays])

    def saved(self) -> Arrays:
        return self.arrays

    def load(self, number: int, saved: Sequence[Arrays]) -> None:
        self.arrays = saved[0] if len(saved) == 1 else self._merged(saved)


class Leaders(_OfResults):
    """The top k of a slice are the top k of its pieces' own."""

    def _merged(self, saved: Sequence[Arrays]) -> Arrays:
        values, indices = (np.concatenate([s[n] for s in saved], -1) for n in ("values", "indices"))
        # The first of a tie leads, so the candidates must be in the order of their indices.
        order = indices.argsort(-1)
        values, indices = (np.take_along_axis(array, order, -1) for array in (values, indices))
        device, request = self.work.device, self.work.request
        candidates = {"x": view_of(values), "mask": view_of(indices >= 0)}
        operands = {name: view.within_reach(device) for name, view in candidates.items()}
        best = ByAxes(Work(device, request), operands, (values.ndim - 1,), None).results({})
        values, places = (device.to_host(r).reshape(self.shape + request.each) for r in best)
        indices = np.where(places < 0, -1, np.take_along_axis(indices, places, -1))
        return {"values": values, "indices": indices}

    def results(self, arguments: KernelArguments) -> list[Array]:
        return list(self.arrays.values())


class BinTotals(_OfResults):
    """Histograms add up. Weights are added in float64, and what that rounds away is kept."""

    def _merged(self, saved: Sequence[Arrays]) -> Arrays:
        if "count" in saved[0]:
            return {"count": reduce(np.add, (each["count"] for each in saved))}
        total = lost = np.zeros(saved[0]["weight"].shape)
        for each in saved:
            before, added = total, each["weight"]
            with np.errstate(all="ignore"):
                total = before + added
                taken = total - before
                rounding = (before - (total - taken)) + (added - taken)
            lost = lost + np.where(np.isfinite(rounding), rounding, 0) + each.get("lost", 0)
        return {"weight": total, "lost": lost}

    def results(self, arguments: KernelArguments) -> list[Array]:
        ((name, dtype),) = self.work.request.results
        with np.errstate(over="ignore"):
            return [(self.arrays[name] + self.arrays.get("lost", 0)).astype(dtype, copy=False)]


def accumulator_for(request: Request) -> type[Accumulator]:
    match request.statistic:
        case Quantiles():
            return DigitCounts
        case Top():
            return Leaders
        case Histogram():
            return BinTotals
    return ReducerStates
