"""Running a normalisation layer: its launches, in order, and the memory between them."""

import functools
import math
from typing import NamedTuple

import numpy as np

from .._backends.device import Array, Device, Launcher
from .._planning import layers as planning
from .._planning.layers import Layer, Operands
from .._planning.plan import Launch, parameter_of
from . import programs
from .programs import Program, Results


class Schedule(NamedTuple):
    """A layer's plan with its kernels loaded. A launch that is not needed is None."""

    plan: planning.LayerPlan
    reduction: Program | None
    invert: Launcher | None
    repeat: Launcher | None
    sweep: Launcher | None
    blend: Launcher | None


def schedule(device: Device, layer: Layer, operands: Operands) -> Schedule:
    def loaded(launch: Launch | None) -> Launcher | None:
        return None if launch is None else device.launcher(launch)

    plan = planning.plan_layer(layer, operands, device.limits)
    reduction = programs.program_of(device, plan.recipe, plan.reduction) if plan.reduction else None
    return Schedule(
        plan, reduction, *map(loaded, (plan.invert, plan.repeat, plan.sweep, plan.blend))
    )


@functools.lru_cache(maxsize=256)
def _bits(number: float, real: np.dtype) -> int:
    return parameter_of(number, real)[0]


def _table(
    device: Device, shape: tuple[int, ...] | None, dtype: np.dtype, like: Array
) -> tuple[Array, list[int]]:
    """An array, and the addresses of four rows."""
    if shape is None:
        return None, [0] * 4
    table, address = device.empty(shape, dtype, like)
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    return table, [address + row * row_bytes for row in range(4)]


def run(
    device: Device,
    schedule: Schedule,
    arrays: list[Array],
    addresses: list[int],
    eps: float,
    momentum: float,
) -> tuple[Array, Array]:
    """The output and the table of statistics, from arrays in the order of `Operands`."""
    plan, reduction, invert, repeat, sweep, blend = schedule
    x, weight, bias, mean, var = addresses
    like, scratch, events = arrays[0], None, device.pending()
    eps_bits = _bits(eps, plan.real)
    try:
        statistics, rows = _table(device, plan.statistics_shape, plan.real, like)
        if reduction:
            inputs, results = (x, 0, 0, 0, eps_bits, 0), Results([], (0, *rows, 0, 0))
            _, scratch, events = programs.submit(device, reduction, inputs, results, like, events)
        if invert:
            bits = _bits(eps, plan.running_real)
            events = invert((mean, var, 0, 0, bits, 0, 0, *rows, 0, 0), events)
        repeated, coefficients = None, rows
        if repeat:
            repeated, coefficients = _table(device, plan.repeated_shape, plan.real, like)
            events = repeat((rows[0], 0, 0, 0, 0, 0, 0, *coefficients, 0, 0), events)
        output, address = device.output_like(plan.output_shape, like)
        if sweep:
            events = sweep((x, weight, bias, 0, eps_bits, 0, 0, *coefficients, 0, address), events)
        if blend:
            bits = _bits(momentum, plan.running_real)
            events = blend((mean, var, rows[0], 0, bits, *[0] * 8), events)
        device.retire(events, (like, output), (arrays, schedule, statistics, scratch, repeated))
    except BaseException:
        device.drain()
        raise
    return output.transpose(plan.output_order) if plan.output_order else output, statistics
