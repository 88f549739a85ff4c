"""Reductions of Dask arrays: our kernels on each chunk, and a tree merge of their states.

It needs the extra `dask`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from ._functions.public import apply, reductions_only
from ._inputs.arguments import Axes
from ._integrations.dask import lazily

__all__ = ["reduce"]


def reduce(
    op: Callable[..., Any],
    array: Any,
    axis: Axes = None,
    *,
    split_every: Any = None,
    **options: Any,
) -> Any:
    """`op` of a Dask array, as a lazy Dask array, or a tuple of them for a fused reduction.

    `array` may be an expression of Dask arrays, and so may `y`, `weights` and `where`. Each
    worker uses its own default device. `options` go to `op`, and `split_every` to Dask.

    Example:
        >>> import dask.array as da, sycl_reduce.dask
        >>> print(sr.dask.reduce(sr.var, da.arange(10.0, chunks=3)).compute())
        8.25
    """
    options |= {} if axis is None else {"axis": axis}
    use = reductions_only(op, partial(lazily, split_every=split_every))
    return apply(op, use, array, **options)
