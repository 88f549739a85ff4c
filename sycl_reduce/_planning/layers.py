"""Which launches a normalisation layer takes."""

from math import prod
from typing import NamedTuple

import numpy as np

from .._kernels.abi import Chore, Layout, Position, Switches
from .._kernels.catalog import KernelKey
from .plan import Launch, Plan, table_of
from .planner import make_plan, moving, type_code
from .problem import Axis, Limits, Problem, Recipe, Stored, c_strides, ceil_div, simplify, size_of
from .sweeps import fuses, sweep_launch

STATISTICS = ("shift", "remainder", "factor", "var")
CPU_CHORES_PER_GROUP, GPU_CHORES_PER_GROUP = 1 << 14, 128
# Values for each channel that pay for its own copy of the coefficients.
MIN_VALUES_PER_REPEAT = 16


class Layer(NamedTuple):
    """What to compute. Axes are the input's."""

    family: str
    shape: tuple[int, ...]
    axes: tuple[int, ...]  # reduced
    weight_axes: tuple[int, ...] = ()
    exponentiates: bool = False
    groups: int = 0  # axis 1 is reduced only within each of these
    blends: bool = False  # running statistics are moved, not used
    returns_statistics: bool = False


class Operands(NamedTuple):
    x: Stored
    weight: Stored | None = None
    bias: Stored | None = None
    running_mean: Stored | None = None
    running_var: Stored | None = None


class LayerPlan(NamedTuple):
    recipe: Recipe
    real: np.dtype
    running_real: np.dtype  # wide enough for the running statistics too
    output_shape: tuple[int, ...]  # in x's order in memory
    output_order: tuple[int, ...]  # the transposition back to x's axes, or nothing
    statistics_shape: tuple[int, ...] | None
    repeated_shape: tuple[int, ...] | None
    reduction: Plan | None
    invert: Launch | None
    repeat: Launch | None
    sweep: Launch | None
    blend: Launch | None


class _View(NamedTuple):
    """x, the weight, the bias and the output, all of one shape."""

    shape: tuple[int, ...]
    operands: tuple[Stored | None, ...]
    output_strides: tuple[int, ...]
    axes: tuple[int, ...]

    @property
    def kept_shape(self) -> tuple[int, ...]:
        return tuple(extent for axis, extent in enumerate(self.shape) if axis not in self.axes)

    def problem(self, recipe: Recipe) -> Problem:
        return simplify(
            recipe, self.shape, self.operands, self.axes, self.shape, self.output_strides
        )

    def in_groups(self, groups: int) -> "_View":
        size = self.shape[1] // groups

        def split(strides: tuple[int, ...]) -> tuple[int, ...]:
            return (strides[0], strides[1] * size, *strides[1:])

        return _View(
            (self.shape[0], groups, size, *self.shape[2:]),
            tuple(each and each._replace(strides=split(each.strides)) for each in self.operands),
            split(self.output_strides),
            tuple(axis + 1 for axis in self.axes),
        )


def _view(layer: Layer, operands: Operands, order: list[int]) -> _View:
    every = range(len(layer.shape))

    def broadcast(stored: Stored) -> Stored:
        strides = dict(zip(layer.weight_axes, stored.strides, strict=True))
        return stored._replace(strides=tuple(strides.get(axis, 0) for axis in every))

    dense = c_strides(tuple(layer.shape[axis] for axis in order), tuple(every))
    view = _View(
        layer.shape,
        (operands.x, *(each and broadcast(each) for each in (operands.weight, operands.bias))),
        tuple(dense[order.index(axis)] for axis in every),
        layer.axes,
    )
    return view.in_groups(layer.groups) if layer.groups else view


def _chore(
    chore: Chore,
    real: np.dtype,
    limits: Limits,
    axes: list[Axis],
    inputs: dict[str, np.dtype],
    results: list[np.dtype],
    layout: Layout | None = None,
) -> Launch:
    tasks = size_of(axes)
    per_group = CPU_CHORES_PER_GROUP if limits.is_cpu else GPU_CHORES_PER_GROUP
    layout = layout or Layout(Position(), Position(), Position())
    switches = Switches(
        chore=chore,
        result_sizes=sum(dtype.itemsize << 4 * place for place, dtype in enumerate(results)),
        **{f"{name}_type": type_code(dtype) for name, dtype in inputs.items()},
    )
    return Launch(
        KernelKey(f"standardise-{real.str[1:]}", "channels"),
        ceil_div(tasks, per_group),
        1 if limits.is_cpu else per_group,
        0,
        switches,
        table_of(layout._replace(tasks=tasks, tasks_per_group=per_group), moving(axes), []),
    )


def _running_chore(
    layer: Layer, mean: Stored, var: Stored, real: np.dtype, limits: Limits
) -> tuple[Launch, np.dtype]:
    """The launch that reads or moves the running statistics, and the type that it works in."""
    channels, inputs = layer.shape[1], {"x": mean.dtype, "y": var.dtype}
    widest = np.result_type(real, *(dtype for dtype in inputs.values() if dtype.kind == "f"))
    axes = [Axis(channels, Position(mean.strides[0], var.strides[0], real.itemsize, out=1))]
    if not layer.blends:
        launch = _chore(Chore.INVERT, widest, limits, axes, inputs, [real] * 3)
        return launch, widest
    to_variance = Position(mask=STATISTICS.index("var") * channels * real.itemsize)
    layout = Layout(
        Position(), to_variance, Position(), reduced_count=prod(layer.shape) // channels
    )
    launch = _chore(
        Chore.BLEND, widest, limits, axes, inputs | {"bias": real}, [mean.dtype, var.dtype], layout
    )
    return launch, widest


def _channels_lie_together(view: _View) -> bool:
    """Whether a group's channels are the fastest axis, so that a packet may span several groups."""
    strides = view.output_strides
    is_fastest = view.shape[2] > 1 and strides[2] == 1
    return is_fastest and prod(view.shape[3:]) >= MIN_VALUES_PER_REPEAT


def plan_layer(layer: Layer, operands: Operands, limits: Limits) -> LayerPlan:
    x, mean, var = operands.x, operands.running_mean, operands.running_var
    real, has_values = np.promote_types(x.dtype, "f4"), prod(layer.shape) > 0
    order = sorted(range(len(layer.shape)), key=lambda axis: -(abs(x.strides[axis]) or np.inf))
    view = _view(layer, operands, order)
    is_given = mean is not None and not layer.blends
    recipe = Recipe(f"{layer.family}-{real.str[1:]}", (), exponentiates=layer.exponentiates)
    fused = has_values and not is_given and fuses(view.problem(recipe), limits)
    rows = 4 if layer.blends else 3 if layer.returns_statistics or not fused else 0
    recipe = recipe._replace(results=tuple((name, real) for name in STATISTICS[:rows]))
    statistics_shape = (rows, *view.kept_shape) if rows else None

    reduction = running = repeat = repeated_shape = None
    running_real = real
    if not fused and not is_given:
        alone = view._replace(operands=(view.operands[0], None, None), output_strides=())
        reduction = make_plan(alone.problem(recipe), limits, None)
    if mean and var and layer.shape[1] and (has_values or is_given):
        running, running_real = _running_chore(layer, mean, var, real, limits)
    if layer.groups and has_values and not fused and _channels_lie_together(view):
        size, entries = view.shape[2], 3 * prod(view.kept_shape)
        axes = [Axis(size, Position(out=1)), Axis(entries, Position(x=real.itemsize, out=size))]
        repeat = _chore(Chore.REPEAT, real, limits, axes, {"x": real}, [real])
        view = view._replace(axes=view.axes[1:])
        repeated_shape = (3, *view.kept_shape)
    return LayerPlan(
        recipe,
        real,
        running_real,
        tuple(layer.shape[axis] for axis in order),
        () if order == sorted(order) else tuple(np.argsort(order).tolist()),
        statistics_shape,
        repeated_shape,
        reduction,
        running if is_given else None,
        repeat,
        sweep_launch(view.problem(recipe), limits, fused=fused) if has_values else None,
        None if is_given else running,
    )
