"""The ways in which a call divides its input, to give a result for each part."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._inputs.tensor_refs import TensorRefArray
from .._kernels.abi.loads import Boundary


class ByMember(NamedTuple):
    members: TensorRefArray
    fill_value: Any
    beside: Mapping[str, TensorRefArray] = {}  # the other operands
    axis: None = None


class BySegment(NamedTuple):
    offsets: Any
    fill_value: Any
    axis: int


class ByGroup(NamedTuple):
    labels: Any  # or a Grouping
    num_groups: int | None
    fill_value: Any
    axis: int | tuple[int, ...]


class ByWindow(NamedTuple):
    """There is a result at each place along the axis. With no axis, the input is flattened."""

    # Its length along each axis; or with `on`, its span; or 0 for all the values that come before.
    window: Any
    min_count: int
    fill_value: Any
    axis: int | tuple[int, ...] | None
    center: bool = False
    reverse: bool = False
    with_initial: bool = False  # The first result is of no values.
    boundary: Boundary = Boundary.NONE
    on: Any = None  # the time of each place
    groups: Any = None  # labels or a Grouping
    alpha: float | None = None  # of a decay


Parts = ByMember | BySegment | ByGroup | ByWindow
NOUNS = {ByMember: "member", BySegment: "segment", ByGroup: "group", ByWindow: "window"}
