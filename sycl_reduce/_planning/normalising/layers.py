"""Which launches a normalisation layer takes."""

from math import prod
from typing import NamedTuple

import numpy as np

from ..._kernels.abi.layers import ChannelArguments, ChannelStep, ChannelSwitches, Coefficients
from ..._kernels.abi.results import RequestSwitches
from ..._kernels.abi.tasks import Layout, Position
from ..._kernels.catalog import ReducerSpec
from ..arguments import MOMENTUM, addresses_named, number_words
from ..axes.reductions import add_reduction
from ..plan import ONE_BY_ONE, Builder, Records, Result
from ..problem import Axis, Problem, c_strides, simplify
from ..requests import Layer, Request, Stored
from ..switches import result_sizes, storage_switches
from . import sweeps

COEFFICIENTS = Coefficients(*Coefficients._fields)  # the names of their buffers
FACTORS: tuple[str, ...] = ("weights", "bias")
CPU_CHANNELS_PER_GROUP, GPU_CHANNELS_PER_GROUP = 1 << 14, 128
# A channel needs this many values to pay for its own copy of the coefficients.
MIN_VALUES_PER_REPEAT = 16


class _Broadcast(NamedTuple):
    """x, the weights, the bias and the output, all of one shape."""

    shape: tuple[int, ...]
    operands: dict[str, Stored]
    output_strides: tuple[int, ...]
    axes: tuple[int, ...]

    @property
    def kept_shape(self) -> tuple[int, ...]:
        return tuple(extent for axis, extent in enumerate(self.shape) if axis not in self.axes)

    def problem(self, request: Request) -> Problem:
        return simplify(request, self.shape, self.operands, self.axes, output=self.output_strides)

    def in_groups(self, groups: int) -> "_Broadcast":
        size = self.shape[1] // groups

        def split(strides: tuple[int, ...]) -> tuple[int, ...]:
            return (strides[0], strides[1] * size, *strides[1:])

        return _Broadcast(
            (self.shape[0], groups, size, *self.shape[2:]),
            {name: o._replace(strides=split(o.strides)) for name, o in self.operands.items()},
            split(self.output_strides),
            tuple(axis + 1 for axis in self.axes),
        )

    @property
    def channels_lie_together(self) -> bool:
        """Whether a group's channels are the fastest axis, so that a packet may span groups."""
        is_fastest = self.shape[2] > 1 and self.output_strides[2] == 1
        return is_fastest and prod(self.shape[3:]) >= MIN_VALUES_PER_REPEAT


def memory_order(x: Stored) -> list[int]:
    """Return the axes of x, slowest first. The output is laid out in this order."""
    return sorted(range(len(x.strides)), key=lambda axis: -(abs(x.strides[axis]) or np.inf))


def _broadcast(layer: Layer, shape: tuple[int, ...], operands: dict[str, Stored]) -> _Broadcast:
    all_axes, order = range(len(shape)), memory_order(operands["x"])

    def broadcast(stored: Stored) -> Stored:
        strides = dict(zip(layer.weight_axes, stored.strides, strict=True))
        return stored._replace(strides=tuple(strides.get(axis, 0) for axis in all_axes))

    dense = c_strides(tuple(shape[axis] for axis in order), tuple(all_axes))
    factors = {name: broadcast(o) for name, o in operands.items() if name in FACTORS}
    strides = tuple(dense[order.index(axis)] for axis in all_axes)
    arrays = _Broadcast(shape, {"x": operands["x"], **factors}, strides, layer.axes)
    return arrays.in_groups(layer.groups) if layer.groups else arrays


def _add_channel_step(
    builder: Builder,
    spec: ReducerSpec,
    switches: Records,
    arguments: ChannelArguments,
    axes: list[Axis],
    written: list[np.dtype],
    count: int = 0,
) -> None:
    is_cpu, nowhere = builder.limits.is_cpu, Position()
    per_group = CPU_CHANNELS_PER_GROUP if is_cpu else GPU_CHANNELS_PER_GROUP
    layout = Layout(nowhere, nowhere, nowhere, tasks_per_group=per_group, reduced_count=count)
    switches = [*switches, RequestSwitches(result_sizes(dict(enumerate(written))))]
    items = 1 if is_cpu else per_group
    builder.launch(spec, "channels", layout, switches, arguments, axes, group_size=items)


def _add_running_step(
    builder: Builder,
    request: Request,
    layer: Layer,
    shape: tuple[int, ...],
    operands: dict[str, Stored],
) -> None:
    spec, real = layer.running_spec, request.spec.number_type
    mean, var = operands["running_mean"], operands["running_var"]
    assert spec is not None
    step = ChannelStep.BLEND if layer.blends else ChannelStep.INVERT
    axes = [Axis(shape[1], Position(x=mean.strides[0], y=var.strides[0], state=1, out=1))]
    switches = [storage_switches({"x": mean, "y": var}), ChannelSwitches(step, real.itemsize)]
    loads = addresses_named({"x": "running_mean", "y": "running_var"})
    if layer.blends:
        arguments = ChannelArguments(loads, None, MOMENTUM, "shift", "variance", None, None)
        written, count = [mean.dtype, var.dtype], prod(shape) // shape[1]
    else:
        eps = number_words(request.number, spec.number_type).first
        arguments = ChannelArguments(loads, eps, None, None, None, None, COEFFICIENTS)
        written, count = [real] * 3, 0
    _add_channel_step(builder, spec, switches, arguments, axes, written, count)


def _add_repeat(builder: Builder, spec: ReducerSpec, arrays: _Broadcast) -> Coefficients:
    """Copy each group's coefficients for each of its channels, and return the copies' names."""
    size, groups, real = arrays.shape[2], prod(arrays.kept_shape), spec.number_type
    copies = Coefficients(*(f"repeated {name}" for name in COEFFICIENTS))
    for name in copies:
        builder.scratch(name, groups * size * real.itemsize)
    axes = [Axis(size, Position(out=1)), Axis(groups, Position(state=1, out=size))]
    switches = [ChannelSwitches(ChannelStep.REPEAT, real.itemsize)]
    arguments = ChannelArguments(None, None, None, None, None, COEFFICIENTS, copies)
    _add_channel_step(builder, spec, switches, arguments, axes, [real] * 3)
    return copies


def add_layer(
    builder: Builder, request: Request, shape: tuple[int, ...], operands: dict[str, Stored]
) -> None:
    layer = request.layer
    assert layer is not None
    x, spec, arrays = operands["x"], request.spec, _broadcast(layer, shape, operands)
    real, has_values = spec.number_type, prod(shape) > 0
    uses_running_statistics = layer.running_spec is not None and not layer.blends
    fused = (
        has_values
        and not uses_running_statistics
        and sweeps.fuses(arrays.problem(request), builder.limits)
    )
    needed = (() if fused else tuple(COEFFICIENTS)) + ("shift", "variance") * layer.blends
    returned = dict(request.results)
    results = dict.fromkeys(needed, real) | returned
    request = request._replace(results=tuple(results.items()))

    order = memory_order(x)
    is_large = prod(shape) * x.dtype.itemsize >= sweeps.BYPASS_BYTES
    output = Result("output", tuple(shape[axis] for axis in order), x.dtype.newbyteorder("="))
    axes = () if order == sorted(order) else tuple(np.argsort(order).tolist())
    builder.add_result(output._replace(is_aligned=is_large, axes=axes))
    for name in returned:
        builder.add_result(Result(name, arrays.kept_shape, real))
    for name in needed:
        if name not in returned:
            builder.scratch(name, prod(arrays.kept_shape) * real.itemsize)

    coefficients = None if fused else COEFFICIENTS
    if uses_running_statistics:
        _add_running_step(builder, request, layer, shape, operands)
    elif not fused:
        statistics = simplify(request, arrays.shape, {"x": arrays.operands["x"]}, arrays.axes)
        add_reduction(builder, statistics)
    if layer.groups and has_values and not fused and arrays.channels_lie_together:
        coefficients, arrays = (
            _add_repeat(builder, spec, arrays),
            arrays._replace(axes=arrays.axes[1:]),
        )
    if has_values:
        leads = fused or uses_running_statistics
        sweeps.add_sweep(builder, arrays.problem(request), coefficients, leads=leads)
    builder.headline(arrays.problem(request), "channels", builder.forced or ONE_BY_ONE)
    if layer.blends and has_values:
        _add_running_step(builder, request, layer, shape, operands)
