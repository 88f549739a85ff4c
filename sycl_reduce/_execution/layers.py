"""Binding the call of a normalisation layer."""

from .._backends.device import Device
from .._inputs.computed import Computed, Operands
from .._inputs.views import stored_on
from .._ops.operation import RUNNING, Call
from .._planning.dtypes import is_bfloat16, value_type
from .._planning.normalising.layers import memory_order
from .._planning.requests import Request
from .delivery import Bound, LayerDelivery, check_room
from .folds.layers import LayerFold

NOT_AN_ARRAY = "a layer takes arrays, not an Expression"


def bound_layer(call: Call, views: Operands, request: Request, device: Device) -> Bound:
    layer, x, real = request.layer, views["x"], request.spec.number_type
    assert layer is not None
    if any(isinstance(view, Computed) for view in views.values()):
        raise TypeError(NOT_AN_ARRAY)
    casts = {} if layer.cast_to is None else {"x": layer.cast_to}
    output = stored_on(device, casts.get("x", x.dtype)).newbyteorder("=")
    check_room(device, x.shape, [output], on_host=not x.home)
    if is_bfloat16(output) and x.home and x.home.arrays.__name__ == "dpnp":
        raise TypeError("dpnp has no bfloat16 to hold the output: convert the input to float32")
    needed = tuple(x.shape[axis] for axis in layer.weight_axes)
    for name, view in list(views.items())[1:]:
        parameter, dtype = call.operation.arrays[name], value_type(view.dtype)
        if dtype.kind == "c":
            raise TypeError(f"{parameter} must be real, not {dtype}")
        if view.shape != needed:
            raise ValueError(f"{parameter} has shape {view.shape}, but the input needs {needed}")
        if name not in RUNNING and dtype.kind == "f" and dtype.itemsize > real.itemsize:
            casts[name] = real
        elif name in RUNNING and not view.dtype.isnative:
            casts[name] = dtype  # it is written too
    running = {name: views[name] for name in RUNNING if layer.blends and not x.home}
    if x.home:  # Device arrays are never cut, so they are converted now.
        views, casts = (
            {n: v.arrays[0].within_reach(device, casts.get(n)) for n, v in views.items()},
            {},
        )
    axes = layer.axes if layer.running_spec is None or layer.blends or request.results else ()
    settings = request, call.arguments["policy"], x.shape, axes, False
    delivery = LayerDelivery(
        request, x.shape, layer=layer, output=output, order=memory_order(x.stored)
    )
    return Bound(LayerFold(*settings, layer.weight_axes, casts, running), delivery, views)
