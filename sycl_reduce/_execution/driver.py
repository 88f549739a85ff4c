"""The one driver. It takes any fold through the pieces of its operands."""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from itertools import product
from math import prod
from typing import Any

from .._backends.device import Device
from .._inputs.computed import Operands
from .._planning.cuts import Block, Needs, Region, cuts_of
from .._planning.plan import Plan
from .accumulators import Accumulator
from .fetching import fetched, storage_of
from .folds.base import Carry, Fold, Outcome, Piece
from .folds.sliced import SlicedFold

Progress = Callable[[int], Any]  # It is told how many values each piece had.


def _cut(fold: Fold, device: Device, operands: Operands) -> tuple[Fold, Operands, list[Block]]:
    fold, operands = fold.for_pieces(operands)
    cuts = cuts_of(storage_of(device, operands), fold.needs())
    return fold, operands, fold.blocks(cuts)


def _pieces(
    fold: Fold, device: Device, operands: Operands, regions: list[Region]
) -> Generator[Piece, None, None]:
    parts = (fold.operands_at(operands, region) for region in regions)
    with closing(fetched(device, parts, fold.casts())) as stream:
        # A loop's variable would keep each piece in memory while two more are.
        yield from map(partial(Piece, device), stream, regions)


def _in_rounds(fold: SlicedFold, block: Block, next_piece: Callable[[int], Piece]) -> Outcome:
    state = None
    for number in range(fold.rounds(block)):
        for _ in block.pieces:
            state = fold.read(number, next_piece(number), state)
        assert state is not None
        state.conclude(number)
    assert state is not None
    return fold.outcome(state)


def outcomes(
    fold: Fold, device: Device, operands: Operands, progress: Progress | None = None
) -> Generator[tuple[Block, Outcome], None, None]:
    """Each block's in turn. The next piece is being read meanwhile."""
    fold, operands, blocks = _cut(fold, device, operands)
    regions = [region for block in blocks for region in block.pieces * fold.rounds(block)]
    carry: Carry = {}
    with closing(_pieces(fold, device, operands, regions)) as pieces:

        def next_piece(round_number: int) -> Piece:
            piece = next(pieces)
            if progress and not round_number:
                progress(piece.operands["x"].size)
            return piece

        for block in blocks:
            if len(block.pieces) == 1:
                outcome = fold.at(block).whole(next_piece(0), carry)
            else:
                sliced = fold.at(block)
                assert isinstance(sliced, SlicedFold)
                outcome = _in_rounds(sliced, block, next_piece)
            carry = outcome.carry
            yield block, outcome
        next(pieces, None)  # This waits until the last piece is no longer in use.


def accumulated(fold: SlicedFold, device: Device, operands: Operands) -> Accumulator:
    """The state of all the slices at once, for a fold of one round."""
    if fold.fits(device, operands):
        return fold.read(0, Piece(device, operands), None)
    kept = tuple(axis for axis in range(len(fold.shape)) if axis not in fold.axes)
    columns = prod(fold.shape[axis] for axis in kept)
    cuts = cuts_of(storage_of(device, operands), Needs(kept, columns, least_depth=max(1, columns)))
    state = None
    for piece in _pieces(fold, device, operands, list(product(*cuts))):
        state = fold.read(0, piece, state)
    assert state is not None
    return state


def plan(fold: Fold, device: Device, operands: Operands) -> Plan:
    """That of the whole, or of its first piece."""
    with device.current():
        if fold.fits(device, operands):
            return fold.plan(Piece(device, operands))
        fold, operands, (block, *_) = _cut(fold, device, operands)
        (piece,) = _pieces(fold, device, operands, block.pieces[:1])
        return fold.at(block).plan(piece)
