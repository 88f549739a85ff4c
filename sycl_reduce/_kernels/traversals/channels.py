"""The small steps around a layer, each of which takes a channel at a time."""

from typing import Any

import numba_dpex as dpex
import numpy as np

from ..abi.layers import ChannelStep
from ..abi.tasks import Arguments, Layout, Position
from ..dpex.bridge import packet_func
from ..dpex.control import choose
from ..numerics import from_bits, is_finite
from ..packets.packet import F32, I64, Packet, constant, fma, load, sqrt, where
from ..reducers.base import result_size
from ..switches import channel_switches
from .geometry import group_of, locate_task, read_layout, tasks_of
from .loads import Places
from .states import write_result


def _running(real: np.dtype, layout: Layout, at: Position) -> list[Packet]:
    """Load the two inputs, which are the running mean and variance."""
    places = Places(at, layout.run, [constant(0, I64)], 1)
    return [places.numbers(operand, real)[0] for operand in ("x", "y")]


def _statistic(real: np.dtype, address: Packet, at: Position) -> Packet:
    def read(stored: np.dtype) -> Packet:
        return load(address + at.state * stored.itemsize, stored).astype(real)

    return choose(
        channel_switches.statistic_size, {4: lambda: read(F32), real.itemsize: lambda: read(real)}
    )


def _write_coefficients(arguments: Arguments, at: Position, coefficients: Any) -> None:
    for place, coefficient in enumerate(coefficients):
        write_result(result_size(place), arguments.coefficients[place], at.out, coefficient)


def _invert(real: np.dtype, arguments: Arguments, layout: Layout, at: Position) -> None:
    mean, variance = _running(real, layout, at)
    factor = 1 / sqrt(variance + from_bits(arguments.eps, real))
    # A float32 layer keeps what rounding takes from a float64 mean, as its remainder.
    rest = where(result_size(0) == 4, mean - mean.astype(F32).astype(real), 0)
    _write_coefficients(arguments, at, (mean, where(is_finite(rest), rest, 0), factor))


def _blend(real: np.dtype, arguments: Arguments, layout: Layout, at: Position) -> None:
    momentum, count = from_bits(arguments.momentum, real), layout.reduced_count.astype(real)
    shares = momentum, momentum * (count / (count - 1))
    targets = (_statistic(real, row, at) for row in (arguments.mean, arguments.variance))
    moves = zip((at.x, at.y), _running(real, layout, at), shares, targets, strict=True)
    for place, (address, old, share, target) in enumerate(moves):
        blended = fma(share, target, old * (1 - momentum))
        write_result(result_size(place), address, constant(0, I64), blended, of_layer=True)


def _repeat(real: np.dtype, arguments: Arguments, layout: Layout, at: Position) -> None:
    rows = arguments.group_coefficients
    _write_coefficients(arguments, at, [_statistic(real, row, at) for row in rows])


STEPS = {ChannelStep.INVERT: _invert, ChannelStep.BLEND: _blend, ChannelStep.REPEAT: _repeat}


def channels_kernel(real: np.dtype) -> Any:
    @packet_func
    def take_task(*place: Any) -> None:
        cases = {code: lambda step=step: step(real, *place) for code, step in STEPS.items()}
        choose(channel_switches.step, cases)

    @dpex.kernel
    def channels(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        task, last_task = tasks_of(layout, group_of(item, arguments))
        task += item.get_local_id(0)
        while task < last_task:
            take_task(arguments, layout, locate_task(arguments, layout, task))
            task += item.get_local_range(0)

    return channels
