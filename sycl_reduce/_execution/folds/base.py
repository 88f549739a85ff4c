"""What the driver and Dask ask of a computation."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..._backends.device import Array, Device
from ..._inputs.computed import Operands
from ..._inputs.views import View
from ..._planning.cuts import Band, Block, Cuts, Needs, Region, Shape, blocks_from, cuts_of
from ..._planning.plan import Plan
from ..._planning.policy import TilePolicy
from ..._planning.requests import Request
from ..fetching import needs_copies, storage_of
from ..programs import KernelArguments, Program
from ..work import Work

Carry = Mapping[str, Array]  # what a block passes on to the one that follows it
NONE_EMPTY = np.array(False)


class Piece(NamedTuple):
    device: Device
    operands: Operands  # The device can read them.
    region: Region = ()  # in the whole operands, unless it is all of them
    out: View | None = None  # where kernels may write the result


class Outcome(NamedTuple):
    """A block's results. They have the operands' axes, and then those of a slice's own results."""

    results: list[Array]
    is_empty: np.ndarray = NONE_EMPTY  # It broadcasts to the operands' axes, if it was asked for.
    carry: Carry = {}  # noqa: RUF012 (it is never changed)


def as_leading(flags: Array, rank: int) -> Array:
    """As the first axes of an array of that rank."""
    return flags.reshape(flags.shape + (1,) * (rank - flags.ndim))


@dataclass
class Fold(ABC):
    """A computation over operands of one shape. Once ready for pieces, it is a picklable value."""

    request: Request
    policy: TilePolicy | None
    shape: Shape  # of the operands
    axes: Shape  # along which a result depends on several values
    finds_empty: bool  # whether outcomes say which slices have no value
    arguments: KernelArguments = field(default_factory=dict, kw_only=True)

    def work(self, device: Device) -> Work:
        return Work(device, self.request, self.policy)

    @property
    @abstractmethod
    def result_shape(self) -> Shape:
        """Without the axes of a slice's own results."""

    @abstractmethod
    def whole(self, piece: Piece, carry: Carry) -> Outcome:
        """The outcome of a block that lies in one piece."""

    @abstractmethod
    def plan(self, piece: Piece) -> Plan: ...

    @abstractmethod
    def needs(self) -> Needs: ...

    def bands(self, cuts: list[slice]) -> list[Band]:
        """The blocks along the first of the axes, given where the cutter would cut it."""
        return [Band(slice(0, self.result_shape[self.axes[0]]), cuts)]

    def blocks(self, cuts: Cuts) -> list[Block]:
        return blocks_from(cuts, self.axes, self.bands)

    def cut(self, device: Device, operands: Operands) -> Iterable["BlockFold"]:
        fold, operands = self.for_pieces(operands)
        blocks = fold.blocks(cuts_of(storage_of(device, operands), fold.needs()))
        return [BlockFold(block, fold.at(block), operands) for block in blocks]

    def direct(self, device: Device, operands: Operands, shape: Shape) -> Program | None:
        """The one program that gives results of that shape from the operands alone, if any."""
        return None

    def rounds(self, block: Block) -> int:
        """How often the block's pieces are read."""
        return 1

    def device_for(self, device: Device, operands: Operands, *, may_move: bool) -> Device:
        """The device that takes the work, given the one that it would go to."""
        return device

    def fits(self, device: Device, operands: Operands) -> bool:
        """Whether the whole can be one piece, as it is."""
        return not needs_copies(device, operands)

    def can_write(self, out: View, operands: Operands) -> bool:
        """Whether the result may be written there while the operands are still being read."""
        return False

    def for_pieces(self, operands: Operands) -> tuple["Fold", Operands]:
        """The same computation, with all that must be cut among its operands."""
        return self, operands

    def at(self, block: Block) -> "Fold":
        """The fold of one block."""
        return self

    def operands_at(self, operands: Operands, region: Region) -> Operands:
        return {name: view.window(region) for name, view in operands.items()}

    def casts(self) -> Mapping[str, np.dtype]:
        """The operands that are converted as they are fetched."""
        return {}


class BlockFold(NamedTuple):
    """A block, with its own fold and the operands that its pieces are cut from."""

    block: Block
    fold: Fold
    operands: Operands
