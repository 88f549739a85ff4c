"""Cutting operands into the pieces that are in memory at one time."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product
from math import prod
from typing import NamedTuple

from .problem import ceil_div

CPU_PIECE_BYTES = 2 << 20
GPU_PIECE_BYTES = 64 << 20
DATASET_PIECE_BYTES = 16 << 20
IN_PLACE_PIECE_BYTES = 256 << 20
MAX_GROWTH = 8  # A piece may grow to this many times its usual size, to save reads.
# States that take fewer bytes than this cost nothing to merge, however small the pieces are.
HEAVY_STATE_BYTES = 1 << 20
LARGE_CHUNK_VALUES = 1 << 14

Shape = tuple[int, ...]
Region = tuple[slice, ...]
Cuts = list[list[slice]]  # along each axis


class Storage(NamedTuple):
    """How the operands are stored, and how much of them a piece may hold."""

    shape: Shape
    strides: Shape
    chunk_starts: Sequence[Sequence[int]]  # along each axis
    value_bytes: int
    piece_bytes: int  # the usual size of a piece
    most_bytes: int  # A piece exceeds this only if one chunk does, or one column needs more.

    @property
    def chunk_shape(self) -> Shape:
        """The shape of an average chunk."""
        pairs = zip(self.shape, self.chunk_starts, strict=True)
        return tuple(ceil_div(extent, max(1, len(starts))) or 1 for extent, starts in pairs)


class Needs(NamedTuple):
    """What a computation asks of its pieces. A column is one place on the kept axes."""

    axes: Shape  # The reduced axes. The others are kept, and may be cut anywhere.
    depth: int  # the number of values in the longest slice
    state_bytes: int = 0  # what a column holds from one of its pieces to the next
    result_bytes: int = 0  # the size of a column's results
    rounds: int = 1  # how often a slice is read if it lies in several pieces
    least_depth: int = 1
    most_depth: int = 1 << 62


class Band(NamedTuple):
    """Some results along the first reduced axis, and the stretches of it that they come from."""

    place: slice
    reads: list[slice]
    follows: bool = False  # whether it goes on from where the band before it stopped


class Block(NamedTuple):
    """A region of the results, and the regions of the operands that it comes from."""

    place: Region
    pieces: list[Region]
    follows: bool = False


def length_of(cut: slice) -> int:
    return cut.stop - cut.start


def slices_from(starts: Sequence[int], extent: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *starts[1:], extent])]


def joined(along: list[slice], length: int) -> list[slice]:
    """Join neighbouring cuts until they are at least that long."""
    starts = [0]
    for cut in along:
        if cut.start - starts[-1] >= length:
            starts.append(cut.start)
    return slices_from(starts, along[-1].stop)


def _kept(storage: Storage, needs: Needs) -> list[int]:
    return [axis for axis in range(len(storage.shape)) if axis not in needs.axes]


def _wanted_depth(storage: Storage, needs: Needs) -> int:
    """Return how many values of each slice a piece should hold at least."""
    kept, depth = _kept(storage, needs), needs.least_depth

    def reads_of_a_chunk(column_bytes: int) -> int:
        chunk_columns = prod(storage.chunk_shape[axis] for axis in kept)
        return ceil_div(chunk_columns * column_bytes, storage.most_bytes)

    if prod(storage.shape[axis] for axis in kept) * needs.state_bytes >= HEAVY_STATE_BYTES:
        # Merging a piece's states must not outweigh reading it.
        depth = max(depth, min(needs.state_bytes // storage.value_bytes, needs.depth))
    slice_bytes = needs.depth * storage.value_bytes
    if needs.rounds > 1 and slice_bytes <= storage.most_bytes:
        reads_in_rounds = needs.rounds * reads_of_a_chunk(needs.state_bytes)
        if reads_of_a_chunk(slice_bytes) <= reads_in_rounds:
            depth = max(depth, needs.depth)
    return min(depth, needs.most_depth)


def _with_narrower_chunks(storage: Storage, axes: Sequence[int], most_places: int) -> Storage:
    """Split chunks along `axes`, the slowest first, until they span at most `most_places`."""
    for axis in sorted(axes, key=lambda axis: -abs(storage.strides[axis])):
        chunk = storage.chunk_shape
        if (places := prod(chunk[each] for each in axes)) <= most_places:
            break
        longest = max(1, most_places // (places // chunk[axis]))
        step = ceil_div(chunk[axis], ceil_div(chunk[axis], longest))
        starts = list(storage.chunk_starts)
        whole_chunks = slices_from(starts[axis], storage.shape[axis])
        starts[axis] = [at for cut in whole_chunks for at in range(cut.start, cut.stop, step)]
        storage = storage._replace(chunk_starts=starts)
    return storage


def _chunks_in_a_piece(storage: Storage, needs: Needs, depth: int) -> list[int]:
    """Return how many chunks a piece spans along each axis.

    A piece first grows as deep as it must be, and then along the fastest axes.
    """
    chunk, kept = storage.chunk_shape, _kept(storage, needs)
    available = [max(1, len(starts)) for starts in storage.chunk_starts]
    counts = [1] * len(chunk)
    all_axes = sorted(range(len(chunk)), key=lambda axis: abs(storage.strides[axis]))

    def size(axes: Sequence[int]) -> int:
        return prod(counts[axis] * chunk[axis] for axis in axes)

    is_whole = depth >= prod(storage.shape[axis] for axis in needs.axes)
    for axis in (axis for axis in all_axes if axis in needs.axes):
        wanted = available[axis] if is_whole else ceil_div(depth, size(needs.axes))
        counts[axis] = max(1, min(available[axis], wanted))
    column_bytes = max(1, needs.result_bytes, 0 if is_whole else needs.state_bytes)
    if prod(chunk) >= LARGE_CHUNK_VALUES:
        # Large chunks read as well in any order, and a deep piece has fewer states to merge.
        all_axes.sort(key=lambda axis: axis not in needs.axes)
    for axis in all_axes:
        limits = [(storage.piece_bytes // storage.value_bytes, all_axes)]
        if axis in kept:
            limits.append((storage.piece_bytes // column_bytes, kept))
        else:
            limits.append((needs.most_depth, list(needs.axes)))
        fitting = min(limit // (size(axes) // counts[axis]) for limit, axes in limits)
        counts[axis] = max(counts[axis], min(available[axis], fitting))
    return counts


def cuts_of(storage: Storage, needs: Needs) -> Cuts:
    """Cut each axis. Pieces are whole chunks, unless those take more than the storage allows."""
    chunk_bytes = prod(storage.chunk_shape) * storage.value_bytes
    storage = storage._replace(most_bytes=max(storage.most_bytes, chunk_bytes))
    storage = _with_narrower_chunks(storage, needs.axes, needs.most_depth)
    depth = _wanted_depth(storage, needs)
    chunk_depth = prod(storage.chunk_shape[axis] for axis in needs.axes)
    column_bytes = max(max(depth, chunk_depth) * storage.value_bytes, needs.result_bytes)
    most_columns = max(1, storage.most_bytes // column_bytes)
    storage = _with_narrower_chunks(storage, _kept(storage, needs), most_columns)
    counts = _chunks_in_a_piece(storage, needs, depth)
    axes = zip(storage.chunk_starts, counts, storage.shape, strict=True)
    return [slices_from(starts[::count], extent) for starts, count, extent in axes]


def blocks_from(cuts: Cuts, axes: Shape, bands: Callable[[list[slice]], list[Band]]) -> list[Block]:
    """Group the pieces into blocks.

    `bands` divides the first of the reduced axes. Each block has the whole of the other reduced
    axes.
    """
    if not axes:
        return [Block(region, [region]) for region in product(*cuts)]
    blocks, first_axis_bands = [], bands(cuts[axes[0]])
    places = [[slice(0, 1)] if axis in axes else along for axis, along in enumerate(cuts)]
    for columns in product(*places):
        place = list(columns)
        reads = [along if axis in axes else [place[axis]] for axis, along in enumerate(cuts)]
        for band in first_axis_bands:
            place[axes[0]], reads[axes[0]] = band.place, band.reads
            blocks.append(Block(tuple(place), list(product(*reads)), band.follows))
    return blocks


def neighbours_that_fit(offsets: Sequence[int], room: int) -> Iterator[range]:
    """Yield ranges of consecutive parts that fit in `room` together.

    The parts lie between `offsets`. A part that exceeds the room gets a range to itself.
    """
    first = 0
    while first < len(offsets) - 1:
        last = max(first + 1, bisect_right(offsets, offsets[first] + room, first) - 1)
        yield range(first, last)
        first = last


def bands_of_segments(offsets: Sequence[int], cuts: list[slice]) -> list[Band]:
    """Group segments into bands.

    A band has some segments that fit in a piece together, or one longer segment, which is divided
    at the cuts.
    """
    bands, edges, room = [], [cut.start for cut in cuts], max(map(length_of, cuts))
    for segments in list(neighbours_that_fit(offsets, room)) or [range(0)]:
        start, stop = int(offsets[segments.start]), int(offsets[segments.stop])
        inner = edges[bisect_right(edges, start) : bisect_left(edges, stop)]
        inner = inner if stop - start > room else []
        reads = list(map(slice, [start, *inner], [*inner, stop]))
        bands.append(Band(slice(segments.start, segments.stop), reads))
    return bands


def regions_in_c_order(shape: Shape, size: int) -> Iterator[Region]:
    """Cut `shape` into regions of at most `size` values that follow one another in C order."""
    strides = tuple(range(len(shape), 0, -1))
    storage = Storage(shape, strides, list(map(range, shape)), 1, size, size)
    return product(*cuts_of(storage, Needs((), 1))) if prod(shape) else iter(())
