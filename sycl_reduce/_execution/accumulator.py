"""Running states on a device, for data that arrives in pieces."""

import functools
from math import prod

import numpy as np

from .._backends.device import Array, Device, Launcher
from .._kernels.abi import Position
from .._planning.planner import PLANE_ALIGNMENT, second_step
from .._planning.problem import Axis, Recipe, round_up
from . import programs
from .programs import Job, Parameter, Program, States


@functools.lru_cache(maxsize=programs.CACHED_PLANS)
def _merger(
    device: Device,
    recipe: Recipe,
    x_dtype: np.dtype,
    outputs: int,
    rows: int,
    count: int,
    first_state: int | None,
) -> Launcher:
    """Merges `rows` rows of `outputs` states, which lie one after another.

    It writes states from the slot `first_state`, or results if that is None.
    """
    launch = second_step(
        recipe,
        x_dtype,
        device.limits,
        [Axis(outputs, Position(x=1, out=1))],
        Axis(rows, Position(x=outputs)),
        count,
        first_output=first_state or 0,
        writes_states=first_state is not None,
    )
    return device.launcher(launch)


def merge_rows(
    device: Device,
    recipe: Recipe,
    x_dtype: np.dtype,
    parameter: Parameter,
    source: States,
    target: States | tuple[int, ...],
    *,
    outputs: int,
    rows: int,
    depth: int,
) -> list[Array]:
    """Enqueue a merge into states, or into new results of the shape `target`."""
    slot = target.slot if isinstance(target, States) else None
    # Only results depend on the depth, so every merge into states can share a launcher.
    count = depth if slot is None else 0
    launchers = [_merger(device, recipe, x_dtype, outputs, rows, count, slot)] if outputs else []
    inputs = (source.address, source.plane, 0, 0, *parameter)
    return programs.enqueue(
        device, Program(recipe, launchers, 0, 0), (None,), inputs, target, source
    )


class Accumulator:
    """Two rows of states: all the pieces so far, and the newest."""

    def __init__(
        self, device: Device, recipe: Recipe, shape: tuple[int, ...], parameter: Parameter
    ) -> None:
        self.device, self.recipe, self.shape, self.parameter = device, recipe, shape, parameter
        self.outputs, self.count, self.is_empty = prod(shape), 0, True
        plane = round_up(2 * self.outputs, PLANE_ALIGNMENT)
        memory, address = device.scratch(plane * recipe.spec.state_bytes)
        self.total = States(memory, address, plane)

    def _merge(self, rows: int, target: States | tuple[int, ...]) -> list[Array]:
        return merge_rows(
            self.device,
            self.recipe,
            self.x_dtype,
            self.parameter,
            self.total,
            target,
            outputs=self.outputs,
            rows=rows,
            depth=self.count,
        )

    def add(self, job: Job, whole_shape: tuple[int, ...], first_index: int) -> None:
        x = job.operands[0]
        newest = self.total._replace(slot=0 if self.is_empty else self.outputs)
        programs.run(self.device, job, newest, whole_shape, first_index)
        self.x_dtype: np.dtype = x.dtype
        self.count += prod(x.shape[axis] for axis in job.axes)
        if not self.is_empty:
            self._merge(2, self.total)
        self.is_empty = False

    def store(self, target: States) -> None:
        self._merge(1, target)

    def results(self) -> list[Array]:
        return self._merge(1, self.shape)
