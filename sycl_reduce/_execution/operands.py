"""From a call's inputs to its operands' views. The masks of all of them become one `where`."""

import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any

from .._inputs import coordinates, units
from .._inputs.arranging import Move, Mover, moved_view, stand_in
from .._inputs.computed import Expressions, Operand, on_device_of
from .._inputs.expressions import Expression, lazy
from .._inputs.views import view_of
from .._ops.operation import Reduction

Inputs = dict[str, Any]  # by operand, with x first


def operand_views(parameters: Mapping[str, str], inputs: Inputs, named_device: Any) -> dict:
    """`parameters` has their names for errors."""
    views: dict[str, Operand] = {}
    expressions = None
    for name, data in inputs.items():
        x, view = views.get("x"), data
        if type(data) is not Expression:
            view = view_of(data)
        elif data._term.name == "array":
            view = view_of(data._term.value).broadcast_to(data.shape, name)
        else:
            expressions = expressions or Expressions(named_device)
            view = expressions.view(data._term, data.shape, x.home if x else None)
        views[name] = on_device_of(x, view, parameters[name]) if x else view
    return views


def compare_coordinates(operation: Reduction, inputs: Inputs, axis: Any, keepdims: bool) -> None:
    """Those of the axes that meet, once the operation has arranged its operands."""
    if sum(bool(expression._coordinates) for expression in inputs.values()) < 2:
        return
    arranged, _ = operation.arranged({n: stand_in(e) for n, e in inputs.items()}, axis, keepdims)
    so_far = coordinates.NONE
    for name, expression in inputs.items():
        padded = (None,) * (
            expression.ndim - len(expression._coordinates)
        ) + expression._coordinates
        moved = tuple(padded[mark - 1] if mark else None for mark in arranged[name].strides)
        so_far = coordinates.joined(so_far, moved)


def compare_units(x: Any, arguments: Mapping[str, Any]) -> None:
    """These arguments are values like x's own."""
    if x._unit:
        for name in arguments.keys() & {"initial", "mean"}:
            units.shared([x._unit, units.of(arguments[name])], f"the input and {name}=")


def arranged_with_masks(
    operation: Reduction, inputs: Inputs, axis: Any, keepdims: bool, move: Move = moved_view
) -> tuple[Inputs, Any]:
    """Each mask moves as its own operand does, so they can be joined only afterwards."""
    stand_ins, axis = operation.arranged(
        {n: stand_in(e) for n, e in inputs.items()}, axis, keepdims
    )
    mover = Mover(stand_ins, move)
    moved = {name: mover(name, expression.ndim, expression) for name, expression in inputs.items()}
    masks = ((name, expression.ndim, expression._missing()) for name, expression in inputs.items())
    hidden = [mover(name, rank, mask) for name, rank, mask in masks if mask is not None]
    if hidden:
        counts = ~reduce(operator.or_, hidden)
        moved["mask"] = moved["mask"] & counts if "mask" in moved else counts
    return moved, axis


def without_masks(
    operation: Reduction, inputs: Inputs, axis: Any, keepdims: bool
) -> tuple[Reduction, Inputs, Any]:
    """The operation that takes these inputs with no masks, whatever held them, and its axis."""
    inputs = {name: lazy(data) for name, data in inputs.items()}
    compare_coordinates(operation, inputs, axis, keepdims)
    if not any(expression._is_masked for expression in inputs.values()):
        return operation, inputs, axis
    return operation.for_masked_arrays, *arranged_with_masks(operation, inputs, axis, keepdims)
