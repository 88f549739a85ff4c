"""Calls of normalisation layers."""

from functools import partial
from typing import Any

import numpy as np

from .._backends import select
from .._inputs.views import FORM, View, is_writable
from .._ops.layers import RUNNING
from .._ops.operation import Call, Normalisation
from .._planning.layers import add_layer, memory_order
from .._planning.plan import Plan
from .cache import cached
from .programs import Program, number_words, planned
from .work import needs_fp64, types_of


class LayerJob:
    def __init__(self, operation: Normalisation, views: dict[str, View], options: dict) -> None:
        named, self.policy, x = options.pop("device"), options.pop("policy"), views["x"]
        types = types_of(views, named, may_be_empty=False)
        self.layer = layer = operation.bind(types, x.shape, **options)
        self.device = select.device_for(x.home, named, needs_fp64=needs_fp64(layer.request, views))
        needed = tuple(x.shape[axis] for axis in layer.weight_axes)
        real = layer.request.spec.number_type
        self.casts = {"x": layer.request.cast_to}
        for name, dtype in types.others.items():
            parameter, shape = operation.arrays[name], views[name].shape
            if dtype.kind == "c":
                raise TypeError(f"{parameter} must be real, not {dtype}")
            if shape != needed:
                raise ValueError(f"{parameter} has shape {shape}, but the input needs {needed}")
            is_too_wide = dtype.kind == "f" and dtype.itemsize > real.itemsize
            self.casts[name] = real if is_too_wide and name not in RUNNING else None
        self.is_direct = all(
            view.is_readable(self.device) and self.casts[name] is None
            for name, view in views.items()
        )
        self.loaded: tuple[Program, list[int] | None] | None = None

    def _ready(self, views: dict[str, View]) -> dict[str, View]:
        return {n: view.within_reach(self.device, self.casts[n]) for n, view in views.items()}

    def _plan(self, views: dict[str, View]) -> Plan:
        shape, operands = views["x"].shape, {name: view.stored for name, view in views.items()}
        add = partial(add_layer, layer=self.layer, shape=shape, operands=operands)
        return planned(self.device, self.policy, add)

    def _load(self, views: dict[str, View]) -> tuple[Program, list[int] | None]:
        """The program, and the transposition from its output to x's axes."""
        request, running = self.layer.request, self.layer.running_spec
        order = memory_order(views["x"].stored)
        words = number_words(request.number, request.spec.number_type)
        if running:
            words |= number_words(request.number, running.number_type, "running_number")
        axes = None if order == sorted(order) else np.argsort(order).tolist()
        return Program(self.device, self._plan(views), words), axes

    def _momentum(self, call: Call, views: dict[str, View]) -> dict[str, int]:
        assert self.layer.running_spec is not None
        for name in RUNNING:
            given, view = call.arguments[name], views[name]
            is_in_place = view.owner is given if view.home else isinstance(given, np.ndarray)
            if not is_in_place or view.dtype.kind != "f":
                raise TypeError(
                    f"{name} is updated in place, so it must be a float array beside the input"
                )
            if not is_writable(given):
                raise ValueError(f"{name} is read-only")
        momentum = float(call.arguments["momentum"])
        return number_words(momentum, self.layer.running_spec.number_type, "running_number")

    def plan(self, call: Call, views: dict[str, View]) -> Plan:
        return self._plan(self._ready(views))

    def run(self, call: Call, views: dict[str, View]) -> Any:
        words = self._momentum(call, views) if self.layer.blends else None
        if self.is_direct:
            program, axes = self.loaded = self.loaded or self._load(views)
            results = program.run(views, words)
        else:
            ready = self._ready(views)
            key = self, *[view[FORM] for view in ready.values()]
            program, axes = cached(key, self._load, ready)
            results = program.run(ready, words)
            if views["x"].home is None:
                results = list(map(self.device.to_host, results))
            for name in RUNNING if self.layer.blends else ():
                if ready[name] is not views[name]:
                    views[name].owner[...] = self.device.to_host(ready[name].owner)
        if axes:
            results[0] = results[0].transpose(axes)
        return self.layer.request.gather(results)
