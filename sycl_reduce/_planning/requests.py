"""What is to be computed, and from which operands."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from .._kernels.abi.loads import LEAVES, Formula, Node
from .._kernels.catalog import ReducerSpec
from .dtypes import value_type
from .order_statistics import Histogram, Mode, OrderStatistic, Ranks


class Finish(NamedTuple):
    """What the host does with a kernel's results."""

    # Where the axes of `each` go: "back", "front", or "axis" for the place of the reduced axis.
    each_at: str = "back"
    delivered_as: np.dtype | None = None  # a cast of the result
    gives_index: bool = False  # The result is an index, which is -1 if there was no value.
    lacks_identity: str | None = None  # the operation's name, if an empty slice is an error
    marks_missing: str = ""  # the error for an index of -1
    # A result's name, and the type and message of the error to raise if that result holds a zero.
    refuses_zero: tuple[str, Any, str] | None = None
    discards_imaginary: bool = False
    gather: Callable[[list], Any] = itemgetter(0)  # turns the results into what the call returns


class Layer(NamedTuple):
    """Where a normalisation layer reduces and scales. Axes are numbered as in the input."""

    axes: tuple[int, ...]  # the reduced axes
    weight_axes: tuple[int, ...] = ()
    groups: int = 0  # if not 0, axis 1 is split into this many groups, and reduced within each
    running_spec: ReducerSpec | None = None  # a reducer wide enough for the running statistics too
    cast_to: np.dtype | None = None  # the type that the input is cast to
    blends: bool = False  # whether the running statistics are updated, and not used to normalise


class Request(NamedTuple):
    """What to compute, whatever the shape."""

    spec: ReducerSpec
    results: tuple[tuple[str, np.dtype], ...]
    skip_nan: bool = False
    magnitude: int = 0  # 1 reduces |x|, and 2 reduces whether x is not zero
    exponentiates: bool = False
    unsigned: bool = False
    tests_nan: bool = False
    skips_weightless: bool = False
    # The kernel copes with a mask that leaves no value, so the reducer needs no identity.
    marks_empty: bool = False
    number: Any = None  # ddof, a norm's order, eps, or an `initial` that the operation supplies
    initial: np.dtype | None = None  # the type that `initial` must have, if there is an `initial`
    cast_to: np.dtype | None = None  # a cast of each value that a plain load does not make
    nan_as: int | None = None  # what a NaN becomes before that cast
    statistic: OrderStatistic | None = None  # an order statistic, in place of a reducer
    layer: Layer | None = None  # Its output comes first, and `results` are its statistics.
    alpha: float | None = None  # the smoothing factor of an exponential decay
    has_halvings: bool = False  # A decay goes by time, and its fold supplies the half-lives.
    products: ReducerSpec | None = None  # the reducer of the centred copies, for a matrix of pairs
    min_count: int = 0  # of the rows that a matrix's pair shares
    is_symmetric: bool = False  # A matrix pairs the variables of x with themselves.
    # These reducers are cheaper than `spec` where values come one at a time.
    serial: tuple[ReducerSpec, ...] = ()
    each: tuple[int, ...] = ()  # The shape of one slice's results. Kernels put these axes last.
    gives_states: bool = False  # The one result is the bytes of the reducer's states.
    decayed: str = ""  # the family of reducers that gives the same result with a decay, if any
    is_positional: bool = False  # whether it gives a value's place, or picks a value by that
    finish: Finish = Finish()

    @property
    def sorts_slices(self) -> bool:
        """Whether the statistic always sorts each slice, which must then lie in one piece."""
        return isinstance(self.statistic, Ranks | Mode)

    @property
    def is_joint(self) -> bool:
        """Whether it is a histogram of samples that have several coordinates."""
        return isinstance(self.statistic, Histogram) and bool(self.statistic.digitizers)

    @property
    def is_matrix(self) -> bool:
        """Whether it pairs each variable of one table with each of another."""
        return self.spec.family == "matrix_moments"

    @property
    def takes_initial(self) -> bool:
        """Whether each call supplies an `initial` of its own."""
        return self.initial is not None and self.number is None

    def place_of(self, result: str) -> int:
        """Return a result's number in the kernel. A primitive writes them in their order here."""
        return (self.spec.results or tuple(dict(self.results))).index(result)

    def tolerating_empty(self) -> Request:
        """Return the request for which a slice with no value is no error."""
        return self.finished_by(lacks_identity=None, marks_missing="", refuses_zero=None)

    def finished_by(self, **changes: Any) -> Request:
        return self._replace(finish=self.finish._replace(**changes))


class Stored(NamedTuple):
    """How an operand lies in memory. An expression lies as its first array does."""

    dtype: np.dtype
    strides: tuple[int, ...]  # bytes
    misalignment: int  # of its address, modulo MAX_ALIGNMENT
    formula: Formula = ()
    leaves: tuple[Stored, ...] = ()
    source: Hashable = None  # equal for the leaves of a call that are one array


def _ending_in_cast(formula: Formula, dtype: np.dtype, nan_as: int | None) -> Formula:
    value, truth = len(formula) - 1, np.dtype("?")
    nodes = [Node("astype", dtype, (value,))]
    if nan_as is not None:
        # Where a value is NaN, the test for that is 1 and its opposite is 0.
        is_nan = value + 2
        nodes += [Node("isnan", truth, (value,)), Node("invert", truth, (is_nan,))]
        nodes += [Node("astype", dtype, (is_nan + (nan_as == 0),))]
        nodes += [Node("where", dtype, (is_nan, is_nan + 2, value + 1))]
    return *formula, *nodes


def with_leaves(request: Request, operands: dict[str, Stored]) -> dict[str, Stored]:
    """Add each array of an expression as an operand of its own.

    The `source` of such an operand names the kernel argument that holds its address.
    """
    slots: dict[Hashable, int] = {}
    found = dict(operands)
    if request.cast_to is not None and not (x := operands["x"]).formula:
        # Only an expression can cast, so a plain array becomes one.
        read = Node("array", value_type(x.dtype), (0,))
        operands = operands | {"x": x._replace(formula=(read,), leaves=(x._replace(source="x"),))}
    for name, stored in operands.items():
        leaf_slots = [
            slots.setdefault((leaf.source, leaf.strides), len(slots)) for leaf in stored.leaves
        ]
        if len(slots) > len(LEAVES):
            raise ValueError(f"a call may read {len(LEAVES)} arrays, and one in two ways is two")
        for number, (slot, leaf) in enumerate(zip(leaf_slots, stored.leaves, strict=True)):
            found.setdefault(
                LEAVES[slot], leaf._replace(source=name if leaf.source == name else (name, number))
            )
        if formula := tuple(
            node._replace(inputs=(leaf_slots[node.inputs[0]],)) if node.name == "array" else node
            for node in stored.formula
        ):
            if name == "x" and request.cast_to is not None:
                formula = _ending_in_cast(formula, request.cast_to, request.nan_as)
            found[name] = stored._replace(formula=formula, leaves=())
    return found
