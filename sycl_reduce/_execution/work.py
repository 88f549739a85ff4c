"""A request that has been placed on a device, and the programs that carry it out."""

import functools
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._backends import select
from .._backends.device import Array, Device
from .._inputs.computed import Operands
from .._inputs.views import FORM, SINGLE, View, view_of
from .._kernels.abi.tasks import Span
from .._ops.totals import ANY
from .._ops.types import BOOL, I64, Types
from .._planning.plan import Add, Plan
from .._planning.policy import TilePolicy
from .._planning.requests import Request, Stored
from .cache import cached
from .programs import KernelArguments, Program, planned


class Work(NamedTuple):
    device: Device
    request: Request
    policy: TilePolicy | None = None

    def plan(self, add: Add, views: Operands) -> Plan:
        return planned(self.device, self.policy, add, views)

    def program(self, key: Hashable, add: Add, views: Operands) -> Program:
        """`key` has all else that the launches depend on."""
        return cached((self, key), Program, self.device, self.policy, add, views)

    def run(
        self, key: Hashable, add: Add, views: Operands, words: KernelArguments | None = None
    ) -> list[Array]:
        return self.program(key, add, views).run(views, words)


@functools.cache
def _any_value() -> Request:
    return ANY.bind(Types(BOOL, False))


def finding_values(device: Device) -> Work:
    """Given a mask as x, it says which slices have a value."""
    return Work(device, _any_value())


def can_have_fp64(views: Operands, named_device: Any) -> bool:
    """Host data has float64 if any device that it could go to has."""
    return select.device_for(views["x"].home, named_device, needs_fp64=True).limits.has_fp64


def needs_fp64(request: Request, views: Operands) -> bool:
    inputs = [dtype for name, view in views.items() if name != "out" for dtype in view.dtypes]
    dtypes = [*inputs, *dict(request.results).values(), request.cast_to]
    return request.spec.needs_fp64 or any(dtype in SINGLE for dtype in dtypes)


def forms_of(views: Operands) -> tuple:
    return tuple([(name, view[FORM]) for name, view in views.items()])


def stored_of(views: Operands) -> dict[str, Stored]:
    return {name: view.stored for name, view in views.items()}


def on_host(device: Device, array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else device.to_host(array)


def uploaded(device: Device, tables: dict[str, Span]) -> dict[str, View]:
    stacked = {name: np.stack(np.broadcast_arrays(*spans), 1) for name, spans in tables.items()}
    return {name: view_of(device.stage(table, I64)) for name, table in stacked.items()}
