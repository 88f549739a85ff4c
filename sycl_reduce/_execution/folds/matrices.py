"""Matrices of covariances. Their operands are (..., observations, variables, variables)."""

from dataclasses import dataclass, replace

from ..._inputs.computed import Operands
from ..._planning import cuts
from ..._planning.cuts import Block, Cuts, joined
from ..._planning.pairs.matrices import add_matrix
from ..._planning.pairs.tiles import Pairing
from ..._planning.plan import Builder, StatePlace
from ..._planning.running.frames import along_axes, dense_strides
from ..partitions import ByAxes, Launches
from ..work import stored_of
from .base import Piece
from .sliced import AxesFold

MOST_VARIABLES = 512  # of each input in a piece, so that its states take some tens of megabytes
FEWEST_ROWS = 1 << 10  # With fewer, merging a piece's states would outweigh its product.


class ByPairs(ByAxes):
    def launches(self) -> Launches:
        # Each table has its mask in its own NaNs already.
        operands = {name: view for name, view in self.operands.items() if name != "mask"}

        def add(builder: Builder, into: StatePlace) -> None:
            (axis,), shape = self.axes, operands["x"].shape
            strides = dense_strides((*shape[:axis], 1, *shape[-2:]))
            request, axes = self.work.request, (axis, axis + 1, axis + 2)
            problem = along_axes(request, shape, stored_of(operands), axes, strides)
            run, rows, columns = problem.reduced
            start = problem.start._replace(out=problem.start.out + into.first)
            run = run._replace(stride=run.stride._replace(out=0))
            problem = problem._replace(start=start, reduced=(run,))
            add_matrix(builder, Pairing(problem, rows, columns), into.plane)

        return Launches(self.key, add, operands)


@dataclass
class MatrixFold(AxesFold):
    def partition(self, piece: Piece) -> ByPairs:
        return ByPairs(self.work(piece.device), piece.operands, self.axes, None)

    def for_pieces(self, operands: Operands) -> tuple["MatrixFold", Operands]:
        """A piece need not lie on the diagonal, so the delivery mirrors the whole."""
        return replace(self, request=self.request._replace(is_symmetric=False)), operands

    def blocks(self, usual: Cuts) -> list[Block]:
        """The usual cuts count a value for each pair, where a piece holds one for each variable."""
        *others, rows, x, y = usual
        x, y = (joined(along, MOST_VARIABLES) for along in (x, y))
        if rows[-1].stop == self.shape[-3]:  # If not, Dask does not know its chunks' sizes.
            row_bytes = self.request.spec.value_bytes * (x[0].stop + y[0].stop)
            rows = joined(rows, max(FEWEST_ROWS, cuts.DATASET_PIECE_BYTES // max(1, row_bytes)))
        return super().blocks([*others, rows, x, y])
