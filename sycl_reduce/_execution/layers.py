"""Calls of normalisation layers: their checks, and the gathering of their pieces."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._backends import select
from .._backends.device import is_tensor
from .._backends.select import home_of
from .._inputs.dlpack import is_foreign
from .._inputs.views import View, is_writable, stored_on
from .._ops.layers import RUNNING
from .._ops.operation import Call, Normalisation
from .._planning.dtypes import is_bfloat16
from .._planning.normalising.layers import memory_order
from .._planning.plan import Plan
from . import driver
from .binding import check_policy, check_room
from .folds.base import Piece
from .folds.layers import LayerFold
from .programs import Program, number_words
from .work import can_have_fp64, needs_fp64, types_of


class LayerJob:
    """What the calls of one form share."""

    def __init__(self, operation: Normalisation, views: dict[str, View], options: dict) -> None:
        named, policy, x = options.pop("device"), options.pop("policy"), views["x"]
        check_policy(policy)
        types = types_of(views, has_fp64=can_have_fp64(views, named))
        self.layer = layer = operation.bind(types, x.shape, **options)
        self.device = select.device_for(x.home, named, needs_fp64=needs_fp64(layer.request, views))
        needed = tuple(x.shape[axis] for axis in layer.weight_axes)
        real = layer.request.spec.number_type
        casts = {} if layer.cast_to is None else {"x": layer.cast_to}
        self.dtype = stored_on(self.device, casts.get("x", x.dtype)).newbyteorder("=")
        check_room(self.device, x.shape, [self.dtype], on_host=not x.home)
        if is_bfloat16(self.dtype) and x.home and x.home.arrays.__name__ == "dpnp":
            raise TypeError("dpnp has no bfloat16 to hold the output: convert the input to float32")
        for name, dtype in types.others.items():
            parameter, shape = operation.arrays[name], views[name].shape
            if dtype.kind == "c":
                raise TypeError(f"{parameter} must be real, not {dtype}")
            if shape != needed:
                raise ValueError(f"{parameter} has shape {shape}, but the input needs {needed}")
            is_too_wide = dtype.kind == "f" and dtype.itemsize > real.itemsize
            if is_too_wide and name not in RUNNING:
                casts[name] = real
            elif name in RUNNING and not views[name].dtype.isnative:
                casts[name] = dtype  # it is written too
        reduces = layer.running_spec is None or layer.blends or layer.request.results
        axes = layer.axes if reduces else ()
        self.fold = LayerFold(layer.request, policy, {}, x.shape, axes, False, layer, casts, {})
        self.is_direct = self.fold.fits(self.device, views)
        self.loaded: tuple[Program, list[int] | None] | None = None

    def _momentum(self, call: Call, views: dict[str, View]) -> dict[str, int]:
        assert self.layer.running_spec is not None
        for name in RUNNING:
            given, view = call.arguments[name], views[name]
            is_shared = isinstance(given, np.ndarray) or is_tensor(given)
            is_in_place = (home_of(given) or is_foreign(given)) if view.home else is_shared
            if not is_in_place or view.dtype.kind not in "fV":
                raise TypeError(
                    f"{name} is updated in place, so it must be a float array beside the input"
                )
            if not is_writable(view.owner):
                raise ValueError(f"{name} is read-only")
        momentum = float(call.arguments["momentum"])
        return number_words(momentum, self.layer.running_spec.number_type, "running_number")

    def _converted(self, views: dict[str, View]) -> Piece:
        casts = self.fold.casts()
        ready = {n: view.within_reach(self.device, casts.get(n)) for n, view in views.items()}
        return Piece(self.device, ready)

    def plan(self, call: Call, views: dict[str, View]) -> Plan:
        if views["x"].home:
            return self.fold.plan(self._converted(views))
        return driver.plan(self.fold, self.device, views)

    def _gathered(self, fold: LayerFold, views: dict[str, View]) -> list[np.ndarray]:
        layer, shape, order = self.layer, fold.shape, memory_order(views["x"].stored)
        output = np.empty([shape[axis] for axis in order], self.dtype).transpose(np.argsort(order))
        kept = [axis for axis in range(len(shape)) if axis not in layer.axes]
        kept_shape = [shape[axis] for axis in kept] + [layer.groups] * bool(layer.groups)
        statistics = [np.empty(kept_shape, dtype) for _, dtype in layer.request.results]
        with self.device.current():
            for block, outcome in driver.outcomes(fold, self.device, views):
                (region,), (part, *found) = block.pieces, map(self.device.to_host, outcome.results)
                output[region] = part.view(self.dtype)
                for whole, statistic in zip(statistics, found, strict=True):
                    whole[tuple(region[axis] for axis in kept)] = statistic
        return [output, *statistics]

    def run(self, call: Call, views: dict[str, View]) -> Any:
        arguments = self._momentum(call, views) if self.layer.blends else {}
        if self.is_direct:
            program, axes = self.loaded = self.loaded or self.fold.loaded(Piece(self.device, views))
            results = program.run(views, arguments)
            if axes:
                results[0] = results[0].transpose(axes)
        elif views["x"].home:
            fold = replace(self.fold, arguments=arguments)
            results = fold.whole(self._converted(views), {}).results
        else:
            running = {name: views[name] for name in RUNNING if self.layer.blends}
            results = self._gathered(
                replace(self.fold, arguments=arguments, running=running), views
            )
        return self.layer.request.gather(results)
