"""What a request asks of the slices that it reduces."""

from .._inputs.arguments import refuse_empty
from .._kernels.abi.order import Ties
from .._planning.order.slice_sorts import MAX_SORTED_VALUES
from .._planning.order_statistics import Ranks, Top
from .._planning.requests import Request
from .types import EXACT_FLOATS, F32


def check_sortable(request: Request, depth: int) -> None:
    if request.sorts_slices and depth > MAX_SORTED_VALUES:
        raise ValueError(f"a rank or a mode can take {MAX_SORTED_VALUES} values, not {depth}")
    if not isinstance(ranks := request.statistic, Ranks) or request.results[0][1] != F32:
        return
    # An average may end in a half.
    if depth > (longest := EXACT_FLOATS // (2 if ranks.ties == Ties.AVERAGE else 1)):
        raise ValueError(
            f"on a device without float64, a rank is exact for {longest} values, not {depth}: "
            "use the CPU device"
        )


def check_slices(request: Request, depth: int, *, has_mask: bool) -> None:
    """For slices that all have `depth` values."""
    name = request.finish.lacks_identity
    if isinstance(top := request.statistic, Top) and top.k > depth:
        raise ValueError(f"k={top.k} is past the axis, which has {depth} values")
    if name and has_mask and not request.marks_empty:
        raise ValueError(
            f"reduction operation '{name}' does not have an identity, "
            "so to use a where mask one has to specify 'initial'"
        )
    if name and not depth:
        raise refuse_empty(name)
    check_sortable(request, depth)
