"""States in host memory, so that they can move between devices and processes."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from .._backends.device import BYTE, Array
from .._inputs.arguments import result_shape
from .._inputs.computed import Operands
from .._inputs.views import View, view_of
from .._kernels.catalog import ReducerSpec
from .fetching import staging
from .pieces import Pieces
from .programs import KernelArguments
from .work import Shape, Slot, Work

# An array for each field of a state, by name.
Planes = Mapping[str, np.ndarray]


def _planes(memory: np.ndarray, spec: ReducerSpec, shape: Shape) -> Planes:
    fields = (spec.planes(()).fields or {}).items()
    return {name: np.ndarray(shape, f[0], memory, f[1] * prod(shape)) for name, f in fields}


def buffer(work: Work, shape: Shape) -> tuple[View, Slot]:
    plane = max(1, prod(shape))
    nbytes = plane * work.request.spec.state_bytes
    return view_of(work.device.empty((nbytes,), BYTE)[0]), Slot(plane)


def on_host(work: Work, states: View, shape: Shape) -> Planes:
    return _planes(work.device.to_host(states.owner), work.request.spec, shape)


def reduced(work: Work, views: Operands, whole: Shape, first_index: int = 0) -> Planes:
    """The states of a part of an array, with the reduced axes kept."""
    shape = result_shape(views["x"].shape, work.axes, keepdims=True)
    states, slot = buffer(work, shape)
    with work.device.current():
        if staging(work.device, views):
            Pieces(work, views, cuts_outputs=False).write_states(whole, first_index, slot, states)
        else:
            work.write_states(views, whole, first_index, slot, states)
        return on_host(work, states, shape)


def _merge(
    work: Work,
    rows: Sequence[Planes],
    shape: Shape,
    into: Shape | Slot,
    depth: int,
    words: KernelArguments,
    **views: View,
) -> list[Array]:
    spec, count = work.request.spec, len(rows) * prod(shape)
    memory = np.empty(count * spec.state_bytes, BYTE)
    for name, plane in _planes(memory, spec, (len(rows), *shape)).items():
        for number, row in enumerate(rows):
            plane[number] = row[name]
    views["partials"] = view_of(memory).within_reach(work.device)
    return work.merger(Slot(count), len(rows), prod(shape), into, depth).run(views, words)


def merged(work: Work, rows: Sequence[Planes], shape: Shape) -> Planes:
    """The rows' fields are broadcast to the shape, and cast to the reducer's types."""
    states, slot = buffer(work, shape)
    _merge(work, rows, shape, slot, 0, {}, states=states)
    return on_host(work, states, shape)


def results(
    work: Work, rows: Sequence[Planes], shape: Shape, depth: int, words: KernelArguments
) -> list[np.ndarray]:
    return list(map(work.device.to_host, _merge(work, rows, shape, shape, depth, words)))
