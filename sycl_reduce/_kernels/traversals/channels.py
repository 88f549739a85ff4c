"""The small chores around a layer, each of which takes a channel at a time."""

from typing import Any

import numba_dpex as dpex
import numpy as np

from ..abi import Arguments, Chore, Layout, Position
from ..dpex.bridge import packet_func
from ..dpex.control import choose, switches
from ..dpex.packet import F32, I64, Packet, constant, fma, sqrt, where
from ..numerics import is_finite
from ..reducers.base import from_bits, result_size
from .geometry import locate_task, read_layout, tasks_of
from .loads import Places
from .states import write_result


def _read(operand: str, real: np.dtype, layout: Layout, at: Position, row: int = 0) -> Packet:
    return Places(at, layout.run, [constant(row, I64)], 1).numbers(operand, real)[0]


def _invert(real: np.dtype, arguments: Arguments, layout: Layout, at: Position) -> None:
    """x and y are the running mean and variance, and the parameter is eps."""
    mean, variance = (_read(operand, real, layout, at) for operand in "xy")
    factor = 1 / sqrt(variance + from_bits(arguments.parameter, real))
    # A float32 layer keeps the rest of a float64 mean.
    rest = where(result_size(0) == 4, mean - mean.astype(F32).astype(real), 0)
    for place, coefficient in enumerate((mean, where(is_finite(rest), rest, 0), factor)):
        write_result(place, getattr(arguments, f"result{place}"), at.out, coefficient, None)


def _blend(real: np.dtype, arguments: Arguments, layout: Layout, at: Position) -> None:
    """x and y move in place, by the parameter, towards the two rows where a layer has its bias."""
    momentum, count = from_bits(arguments.parameter, real), layout.reduced_count.astype(real)
    shares = momentum, momentum * (count / (count - 1))
    for place, (operand, share) in enumerate(zip("xy", shares, strict=True)):
        kept = _read(operand, real, layout, at) * (1 - momentum)
        blended = fma(share, _read("bias", real, layout, at, place), kept)
        write_result(place, getattr(at, operand), constant(0, I64), blended, None)


def _repeat(real: np.dtype, arguments: Arguments, layout: Layout, at: Position) -> None:
    write_result(0, arguments.result0, at.out, _read("x", real, layout, at), None)


CHORES = {Chore.INVERT: _invert, Chore.BLEND: _blend, Chore.REPEAT: _repeat}


def channels_kernel(real: np.dtype) -> Any:
    @packet_func
    def do_chore(*place: Any) -> None:
        cases = {code: lambda chore=chore: chore(real, *place) for code, chore in CHORES.items()}
        choose(switches().chore, cases)

    @dpex.kernel
    def channels(item: Any, scratch: Any, arguments: Arguments) -> None:
        layout = read_layout(arguments.table)
        task, last_task = tasks_of(layout, item.get_group().get_group_id(0))
        task += item.get_local_id(0)
        while task < last_task:
            do_chore(arguments, layout, locate_task(arguments, layout, task))
            task += item.get_local_range(0)

    return channels
