"""A user's scalar functions as a reducer."""

import json
from typing import Any

import numpy as np

from ..dpex.scalars import ScalarFunction, load_functions
from ..packets.packet import BOOL, I32, I64, U64, Packet, constant, each, flatten, join, where
from .base import Tile, TileReducer


def _stored(dtype: np.dtype) -> np.dtype:
    return I32 if dtype == BOOL else dtype


class UserReducer(TileReducer):
    """`source` is the JSON that `sycl_reduce.Reducer` makes of the functions and their types."""

    def __init__(self, element: np.dtype, source: str) -> None:
        super().__init__(element)
        definition = json.loads(source)
        self.fields = tuple(map(np.dtype, definition["fields"]))
        self.start, self.is_tuple = definition["identity"], definition["is_tuple"]
        self.value_type = np.dtype(definition["value"])
        self.result_types = tuple(map(np.dtype, definition["results"]))
        state = self.fields if self.is_tuple else self.fields[0]
        functions = load_functions(definition["functions"])
        update, merge, finalize = (functions[number] for number in definition["roles"])
        self._update = ScalarFunction(update, (state, self.value_type), state)
        self._merge = ScalarFunction(merge, (state, state), state)
        self._finalize = ScalarFunction(finalize, (state,), self.result_types)
        for role, function in (("update", self._update), ("merge", self._merge)):
            for place in function.truncated:
                raise function.refusal(
                    f"{role} gives a float for field {place} of the state, which identity() makes "
                    f"an {self.fields[place]}: start it as a float, or convert with int()"
                )
        if self._finalize.truncated and not definition["has_dtype"]:
            raise self._finalize.refusal(
                "finalize gives a float, but the result has the type of the state's field 0, "
                f"{self.result_types[0]}: pass dtype="
            )

    def _shown(self, state: tuple) -> Any:
        fields = tuple(map(Packet.astype, state, self.fields))
        return fields if self.is_tuple else fields[0]

    @staticmethod
    def _by_lane(function: ScalarFunction, dtypes: tuple, *arguments: Any) -> tuple:
        lanes = [
            flatten(function(*each(lambda packet, lane=lane: packet.lane(lane), arguments)))
            for lane in range(flatten(arguments)[0].width)
        ]
        return tuple(
            join([lane.astype(dtype).astype(_stored(dtype)) for lane in field])
            for dtype, *field in zip(dtypes, *lanes, strict=True)
        )

    def identity(self) -> tuple:
        return tuple(map(constant, self.start, map(_stored, self.fields)))

    def update(self, state: tuple, tile: Tile) -> tuple:
        for ok, value in zip(tile.valid, tile.values, strict=True):
            value = value.view(U64) if self.value_type == U64 else value
            state = where(
                ok, self._by_lane(self._update, self.fields, self._shown(state), value), state
            )
        return state

    def merge(self, a: tuple, b: tuple) -> tuple:
        return self._by_lane(self._merge, self.fields, self._shown(a), self._shown(b))

    def finalize(self, state: tuple, count: Packet) -> tuple:
        results = self._by_lane(self._finalize, self.result_types, self._shown(state))
        return tuple(
            result if result.dtype.kind == "f" else result.astype(I64) for result in results
        )
