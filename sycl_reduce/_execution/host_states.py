"""States in host memory, so that they can move between devices and processes."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from .._backends.device import Array, Device
from .._planning.problem import Recipe
from . import programs
from .accumulator import merge_rows
from .pieces import Pieces
from .programs import Job, Parameter, States

BYTE = np.dtype("u1")


class HostStates(NamedTuple):
    planes: np.ndarray  # bytes: one plane for each field, the widest types first
    shape: tuple[int, ...]  # of the outputs, with the reduced axes kept
    depth: int  # values behind each output
    x_dtype: np.dtype
    rows: int = 1  # of states that are still to be merged


def _buffer(device: Device, recipe: Recipe, plane: int) -> States:
    return States(*device.empty((plane * recipe.spec.state_bytes,), BYTE), plane)


def of_job(
    device: Device, job: Job, whole_shape: tuple[int, ...], first_index: int = 0
) -> HostStates:
    x = job.operands[0]
    shape = tuple(1 if axis in job.axes else extent for axis, extent in enumerate(x.shape))
    states = _buffer(device, job.recipe, prod(shape))
    programs.run(device, job, states, whole_shape, first_index)
    depth = prod(x.shape[axis] for axis in job.axes)
    return HostStates(device.to_host(states.memory), shape, depth, x.dtype)


def of_copies(device: Device, job: Job, dtype: np.dtype) -> HostStates:
    """`of_job`, for host data that must be copied as `dtype`, a piece at a time."""
    pieces = Pieces(device, job, (dtype, None, None), None, on_host=True, cuts_outputs=False)
    total = pieces.accumulate((slice(None),) * len(pieces.shape), lambda _: None)
    states = _buffer(device, job.recipe, total.outputs)
    total.store(states)
    return HostStates(device.to_host(states.memory), total.shape, total.count, dtype)


def _merge(
    device: Device,
    recipe: Recipe,
    parts: Sequence[HostStates],
    parameter: Parameter,
    destination: States | tuple[int, ...],
) -> list[Array]:
    outputs = prod(parts[0].shape)
    merge = partial(merge_rows, device, recipe, parts[0].x_dtype, parameter, outputs=outputs)

    def placed(part: HostStates) -> States:
        planes = part.planes if device.holds_host_arrays else device.stage(part.planes, BYTE)
        return States(planes, device.locate(planes)[0], part.rows * outputs)

    if len(parts) == 1:
        return merge(placed(parts[0]), destination, rows=parts[0].rows, depth=parts[0].depth)
    rows = _buffer(device, recipe, len(parts) * outputs)
    for number, part in enumerate(parts):
        merge(placed(part), rows._replace(slot=number * outputs), rows=part.rows, depth=part.depth)
    return merge(rows, destination, rows=len(parts), depth=sum(part.depth for part in parts))


def merged(
    device: Device, recipe: Recipe, parts: Sequence[HostStates], parameter: Parameter
) -> HostStates:
    states = _buffer(device, recipe, prod(parts[0].shape))
    _merge(device, recipe, parts, parameter, states)
    return parts[0]._replace(
        planes=device.to_host(states.memory), depth=sum(part.depth for part in parts), rows=1
    )


def results(
    device: Device, recipe: Recipe, parts: Sequence[HostStates], parameter: Parameter
) -> list[np.ndarray]:
    return [
        device.to_host(result)
        for result in _merge(device, recipe, parts, parameter, parts[0].shape)
    ]
