"""Calls of normalisation layers."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from .._backends import select
from .._backends.device import Array, is_tensor
from .._backends.select import home_of
from .._inputs.arguments import is_bfloat16
from .._inputs.dlpack import is_foreign
from .._inputs.views import View, is_writable, stored_on
from .._ops.layers import RUNNING
from .._ops.operation import Call, Normalisation
from .._planning.layers import add_layer, memory_order
from .._planning.plan import Plan
from .cache import cached
from .fetching import Window, cuts_of, fetched, piece_bytes, staging
from .programs import KernelArguments, Program, number_words, planned
from .work import check_room, forms_of, needs_fp64, types_of


class LayerJob:
    def __init__(self, operation: Normalisation, views: dict[str, View], options: dict) -> None:
        named, self.policy, x = options.pop("device"), options.pop("policy"), views["x"]
        types = types_of(views, named, may_be_empty=False)
        self.layer = layer = operation.bind(types, x.shape, **options)
        self.device = select.device_for(x.home, named, needs_fp64=needs_fp64(layer.request, views))
        needed = tuple(x.shape[axis] for axis in layer.weight_axes)
        real = layer.request.spec.number_type
        self.casts = {} if layer.cast_to is None else {"x": layer.cast_to}
        self.dtype = stored_on(self.device, self.casts.get("x", x.dtype)).newbyteorder("=")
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
                self.casts[name] = real
            elif name in RUNNING and not views[name].dtype.isnative:
                self.casts[name] = dtype  # it is written too
        self.is_direct = not (self.casts or staging(self.device, views))
        self.loaded: tuple[Program, list[int] | None] | None = None

    def _windows(self, views: dict[str, View]) -> list[Window]:
        """Host data goes in pieces, each with the whole of the axes that are reduced."""
        layer, x = self.layer, views["x"]
        if x.home:
            return [(slice(None),) * len(x.shape)]
        reduces = layer.running_spec is None or layer.blends or layer.request.results
        values = piece_bytes(self.device, views) // self.dtype.itemsize
        return list(product(*cuts_of(views, (), values, values, layer.axes if reduces else ())))

    def _pieces(self, views: dict[str, View], windows: list[Window]) -> Iterator[Any]:
        def piece(window: Window) -> dict[str, View]:
            along = [window[axis] for axis in self.layer.weight_axes]
            return {n: view.window(window if n == "x" else along) for n, view in views.items()}

        return fetched(self.device, map(piece, windows), self.casts)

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

    def plan(self, call: Call, views: dict[str, View]) -> Plan:
        (piece,) = self._pieces(views, self._windows(views)[:1])
        return self._plan(piece)

    def _run_piece(self, piece: dict[str, View], words: KernelArguments | None) -> list[Array]:
        program, axes = cached((self, forms_of(piece)), self._load, piece)
        output, *statistics = program.run(piece, words)
        return [output.transpose(axes) if axes else output, *statistics]

    def _run_on_host(
        self, views: dict[str, View], words: KernelArguments | None
    ) -> list[np.ndarray]:
        layer, x, windows = self.layer, views["x"], self._windows(views)
        order, to_host = memory_order(x.stored), self.device.to_host
        output = np.empty([x.shape[axis] for axis in order], self.dtype).transpose(
            np.argsort(order)
        )
        kept = [axis for axis in range(len(x.shape)) if axis not in layer.axes]
        shape = [x.shape[axis] for axis in kept] + [layer.groups] * bool(layer.groups)
        statistics = [np.empty(shape, dtype) for _, dtype in layer.request.results]
        for window, piece in zip(windows, self._pieces(views, windows), strict=True):
            part, *own = map(to_host, self._run_piece(piece, words))
            output[window] = part.view(self.dtype)
            for whole, found in zip(statistics, own, strict=True):
                whole[tuple(window[axis] for axis in kept)] = found
            for name in RUNNING if layer.blends else ():
                if (moved := piece[name]).owner is not views[name].owner:
                    views[name].owner[window[1]] = to_host(moved.owner).view(moved.dtype)
        return [output, *statistics]

    def run(self, call: Call, views: dict[str, View]) -> Any:
        words = self._momentum(call, views) if self.layer.blends else None
        if self.is_direct:
            program, axes = self.loaded = self.loaded or self._load(views)
            results = program.run(views, words)
            if axes:
                results[0] = results[0].transpose(axes)
        elif views["x"].home:
            (piece,) = self._pieces(views, self._windows(views))
            results = self._run_piece(piece, words)
        else:
            with self.device.current():
                results = self._run_on_host(views, words)
        return self.layer.request.gather(results)
