"""The one driver. It takes any fold through the pieces of its operands."""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import Any

from .._backends.device import Device
from .._inputs.computed import Operands
from .._planning.cuts import Block
from .._planning.plan import Plan
from .fetching import fetched
from .folds.base import BlockFold, Carry, Fold, Outcome, Piece
from .folds.sliced import SlicedFold

Progress = Callable[[int], Any]  # It is told how many values each piece had.


def _pieces(device: Device, blocks: list[BlockFold]) -> Generator[Piece, None, None]:
    reads = [(b, region) for b in blocks for region in b.block.pieces * b.fold.rounds(b.block)]
    parts = (b.fold.operands_at(b.operands, region) for b, region in reads)
    with closing(fetched(device, parts, blocks[0].fold.casts())) as stream:
        # A loop's variable would keep each piece in memory while two more are.
        yield from map(partial(Piece, device), stream, (region for _, region in reads))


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
    blocks = list(fold.cut(device, operands))
    carry: Carry = {}
    with closing(_pieces(device, blocks)) as pieces:

        def next_piece(round_number: int) -> Piece:
            piece = next(pieces)
            if progress and not round_number:
                progress(piece.operands["x"].size)
            return piece

        for block, own_fold, _ in blocks:
            if len(block.pieces) == 1:
                outcome = own_fold.whole(next_piece(0), carry)
            else:
                assert isinstance(own_fold, SlicedFold)
                outcome = _in_rounds(own_fold, block, next_piece)
            carry = outcome.carry
            yield block, outcome
        next(pieces, None)  # This waits until the last piece is no longer in use.


def plan(fold: Fold, device: Device, operands: Operands) -> Plan:
    """That of the whole, or of its first piece."""
    with device.current():
        if fold.fits(device, operands):
            return fold.plan(Piece(device, operands))
        block, fold, operands = next(iter(fold.cut(device, operands)))
        first = block._replace(pieces=block.pieces[:1])
        (piece,) = _pieces(device, [BlockFold(first, fold, operands)])
        return fold.plan(piece)
