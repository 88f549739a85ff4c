"""The first step on a GPU, for inner, outer and strided reductions alike."""

from functools import partial
from typing import Any

from ..reducers.base import TileReducer
from .geometry import over_steps, team_size
from .runs import block_reducer
from .teams import team_kernel
from .tiles import panel_tile


def share_reducer(reducer: TileReducer, depth: int) -> Any:
    tile_of = partial(panel_tile, reducer, depth)
    return over_steps(block_reducer(reducer, tile_of, lambda _: depth * team_size()))


def panel_kernel(reducer: TileReducer, depth: int) -> Any:
    return team_kernel(reducer, share_reducer(reducer, depth))
