"""What a call will launch."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .._kernels.abi import Layout, Switches
from .._kernels.catalog import KernelKey
from .policy import TilePolicy
from .problem import Axis

# The bits of a call's number: its real and its imaginary part.
Parameter = tuple[int, int]


class Launch(NamedTuple):
    kernel: KernelKey
    groups: int
    group_size: int
    local_bytes: int
    switches: Switches
    table: tuple[int, ...]

    def __repr__(self) -> str:
        return (
            f"{self.kernel.traversal} of {self.kernel.reducer}: {self.groups} groups of "
            f"{self.group_size}, {self.local_bytes} B of local memory"
        )


def table_of(layout: Layout, task_axes: list[Axis], step_axes: list[Axis]) -> tuple[int, ...]:
    layout = layout._replace(task_rank=len(task_axes), step_rank=len(step_axes))
    words = [*layout.start, *layout.run, *layout.lane, *layout[3:]]
    for extent, stride in task_axes + step_axes:
        words += [extent, *stride]
    return tuple(words)


@dataclass(frozen=True)
class Plan:
    """How a reduction will run. Print it to read it.

    Attributes:
        device: The device's name.
        kept: Extents of the kept axes after merging, fastest-varying first.
        reduced: The same for the reduced axes.
        traversal: "inner" or "outer" (one work-item streams a task), or "panel".
        policy: The tile policy. Forcing it gives this plan.
        launches: One entry for each kernel launch.
        scratch_bytes: Memory for partial states.
    """

    device: str
    kept: tuple[int, ...]
    reduced: tuple[int, ...]
    traversal: str
    policy: TilePolicy
    launches: tuple[Launch, ...]
    scratch_bytes: int
    _plane: int = field(default=0, repr=False)

    def __str__(self) -> str:
        rows = [
            ("device", self.device),
            ("axes", f"kept {self.kept}, reduced {self.reduced}"),
            ("traversal", self.traversal),
            ("policy", self.policy),
            *((f"launch {number}", launch) for number, launch in enumerate(self.launches, 1)),
            ("scratch", f"{self.scratch_bytes} B"),
        ]
        return "\n".join(f"{label:<10} {value}" for label, value in rows)


class Walk(NamedTuple):
    """A first step as a traversal lays it out, before the reduced axes are split."""

    traversal: str
    layout: Layout  # its steps, tasks and strides of `out` are still to be set
    switches: Switches
    kept: tuple[Axis, ...]  # for the outer traversal, the lane axis is first
    run: Axis
    other_reduced: tuple[Axis, ...]
    wanted_tasks: int  # enough to fill the device
    group_size: int = 1
    local_bytes: int = 0


def parameter_of(number: object, dtype: np.dtype) -> Parameter:
    """`number` as `dtype`, each part's bits in the low bytes of a word."""
    value = np.array([number]).astype(dtype)
    parts = value.view(f"i{value.real.itemsize}").tolist()
    return parts[0], parts[1] if dtype.kind == "c" else 0
