"""Running a normalisation layer."""

import functools

import numpy as np

from .._backends.device import Array, Device
from .._backends.select import namespace_of
from .._kernels.abi import LAYER_OUTPUT
from .._planning.layers import fuses, layer_launch
from .._planning.problem import MAX_ALIGNMENT, Recipe, Stored, c_strides, simplify
from . import programs
from .programs import Job, Parameter, Program, Results


@functools.lru_cache(maxsize=programs.CACHED_PLANS)
def _program(
    device: Device,
    recipe: Recipe,
    shape: tuple[int, ...],
    stored: tuple[Stored | None, ...],
    axes: tuple[int, ...],
    may_fuse: bool,
) -> tuple[Program, bool, list[int]]:
    """The program, whether it is fused, and the output's axes from slowest to fastest: x's own."""
    x = stored[0]
    assert x is not None
    order = sorted(range(len(shape)), key=lambda axis: -(abs(x.strides[axis]) or np.inf))
    dense = c_strides(tuple(shape[axis] for axis in order), tuple(range(len(shape))))
    output_strides = tuple(dense[order.index(axis)] for axis in range(len(shape)))
    problem = simplify(recipe, shape, stored, axes, shape, output_strides)
    fused = may_fuse and fuses(problem, device.limits)
    launch = layer_launch(problem, device.limits, x.dtype.itemsize, fused=fused)
    return Program(recipe, [device.launcher(launch)], 0, 0), fused, order


def normalise(
    device: Device,
    recipe: Recipe,
    operands: tuple[Array, Array, Array],
    axes: tuple[int, ...],
    parameter: Parameter,
    given: list[Array] | None = None,
) -> tuple[Array, list[Array]]:
    """The output and the statistics, from x and a weight and a bias that broadcast against it.

    `given` are contiguous coefficients to use in place of x's own.
    """
    x = operands[0]
    kept = tuple(extent for axis, extent in enumerate(x.shape) if axis not in axes)
    if not x.size:
        return device.empty(x.shape, x.dtype, x)[0], programs.run(
            device, Job(recipe, (x, None, None), axes, None, parameter), kept
        )
    addresses: list[int] = [0, 0, 0]
    stored: list[Stored | None] = [None, None, None]
    for place, array in enumerate(operands):
        if array is not None:
            addresses[place], strides = device.locate(array)
            strides = tuple(s if n > 1 else 0 for s, n in zip(strides, array.shape, strict=True))
            stored[place] = Stored(
                array.dtype,
                (0,) * (x.ndim - array.ndim) + strides,
                addresses[place] % MAX_ALIGNMENT,
            )
    program, fused, order = _program(device, recipe, x.shape, tuple(stored), axes, given is None)
    if fused:
        statistics, arguments = programs.allocate_results(device, recipe, kept, x)
    else:
        statistics = given or programs.run(
            device, Job(recipe, (x, None, None), axes, None, parameter), kept
        )
        arguments = [0, *(device.locate(array)[0] for array in statistics[:3]), 0, 0, 0]
    output, address = device.output_like(tuple(x.shape[axis] for axis in order), x)
    results = Results([output, *statistics], [*arguments[: 1 + LAYER_OUTPUT], address])
    programs.enqueue(device, program, operands, (*addresses, 0, *parameter), results)
    if order != sorted(order):
        output = namespace_of(output).transpose(output, np.argsort(order).tolist())
    return output, statistics
