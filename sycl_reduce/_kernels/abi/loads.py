"""What every kernel that reads operands shares."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import islice
from typing import Annotated, Any, NamedTuple

import numpy as np

from .tasks import Position, Word

# The expressions of one call may hold this many arrays, and this many real parts of scalars.
MAX_LEAVES, MAX_SCALARS = 8, 24
# A sorted word has a row's number in this many low bits, and the row's label above them.
ROW_BITS = 30
ORDER_MARGIN = 64  # The CPU may read this many words past the end of `order`, to prefetch rows.

# A stored type's code is its place here. Complex data is read as two of its real type.
# To NumPy, bfloat16 is two bytes of no known kind.
STORED_TYPES = ("b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "V2", "f2", "f4", "f8")

OPERANDS = Position._fields[: Position._fields.index("reduced_index")]
LEAVES = OPERANDS[-MAX_LEAVES:]
SCALARS = tuple(f"scalar{number}" for number in range(MAX_SCALARS))
COMPUTABLE = ("x", "y", "weights", "mask")


class Access(IntEnum):
    """How the lanes of a packet lie in memory."""

    ABSENT = 0
    CONTIGUOUS = 1
    BROADCAST = 2
    GATHER = 3
    TRANSPOSED = 4  # each lane has its own short contiguous run
    MIXED = 5  # contiguous or a gather, as each span turns out
    ALTERNATE = 6  # every other value, as in one part of complex data


class Boundary(IntEnum):
    """What a window finds beyond the ends of its axis. The names are those of scipy.ndimage."""

    NONE = 0
    REFLECT = 1
    NEAREST = 2
    MIRROR = 3
    WRAP = 4
    CONSTANT = 5  # Only the box traversals know it. The others get a padded copy.


class LoadSwitches(NamedTuple):
    x_type: Word = 0
    x_complex: Word = 0
    x_access: Word = 0
    y_type: Word = 0
    y_complex: Word = 0
    y_access: Word = 0
    weights_type: Word = 0
    weights_complex: Word = 0
    weights_access: Word = 0
    bias_type: Word = 0
    bias_access: Word = 0
    mask_access: Word = 0
    labels_type: Word = 0
    labels_access: Word = 0
    swapped: Word = 0  # a bit for each operand in the other byte order
    computed: Word = 0  # a bit for each operand that comes from a hook
    magnitude: Word = 0  # 1 loads |x|, and 2 loads whether x is not zero
    tests_nan: Word = 0  # a bool of x says whether the value is NaN, not whether it is nonzero
    misaligned: Word = 0  # panel: an array starts off a packet's boundary
    indexed: Word = 0  # the rows are listed in `order`
    # The hooks are filled in from these two fields.
    formulas: Any = ()  # pairs of an operand and its Formula
    leaves: Any = ()  # a Leaf for each slot


class LoadArguments(NamedTuple):
    operands: Annotated[tuple, len(OPERANDS)]  # their addresses
    scalars: Annotated[tuple, MAX_SCALARS]  # the bits of those in expressions
    first_index: Word  # the index of x's first value, when x is a piece of a larger array
    order: Word  # words whose low ROW_BITS are rows


class Node(NamedTuple):
    """A step of an expression."""

    name: str  # NumPy's name for the function, or "array" or "scalar"
    dtype: np.dtype
    inputs: tuple[int, ...]  # earlier nodes; an array's leaf; or the words of a scalar's parts


Formula = tuple[Node, ...]  # the last node is the result


class Leaf(NamedTuple):
    """How one of an expression's arrays is read."""

    dtype: np.dtype
    access: Access


class HookInputs(NamedTuple):
    """A hook's arguments. A packet of a leaf starts at `start + run * offset`."""

    starts: Sequence[Word]
    runs: Sequence[Word]
    lanes: Sequence[Word]
    last_lane: Sequence[Word]
    offsets: Sequence[Word]
    scalars: Sequence[Word]


class Hook(NamedTuple):
    """A function that a packed kernel calls but lacks. It gives a tile of a computed operand."""

    operand: str
    element: str
    part: int  # 0 for the real part, 1 for the imaginary part
    count: int  # type: ignore[assignment]
    width: int
    has_lanes: int  # whether lanes have a stride of their own, as on the CPU
    is_whole: int  # the tile may be transposed

    @property
    def name(self) -> str:
        return ".".join(map(str, ("hook", *self)))

    @staticmethod
    def named(name: str) -> "Hook":
        _, operand, element, *numbers = name.split(".")
        return Hook(operand, element, *map(int, numbers))

    @property
    def returned(self) -> np.dtype:
        return np.dtype("i4" if self.element == "b1" else self.element)

    def inputs(self, words: Sequence[Word]) -> HookInputs:
        sizes = MAX_LEAVES, MAX_LEAVES, MAX_LEAVES * self.has_lanes, self.has_lanes, self.count
        source = iter(words)
        return HookInputs(*(list(islice(source, size)) for size in (*sizes, MAX_SCALARS)))
