"""The primitives' part of the catalog."""

from collections.abc import Callable
from typing import Any

from ..catalog import ReducerSpec
from . import cutting, scan, sort

KERNELS: dict[str, dict[str, Callable[[ReducerSpec], Any]]] = {
    "rows": {
        "count_digits": lambda _: sort.count_digits,
        "scan": lambda _: scan.scan,
        "scatter": lambda _: sort.scatter,
        "find_offsets": lambda _: sort.find_offsets,
        "cut_segments": lambda _: cutting.cut_segments,
    },
}
ELEMENTS = {"rows": "i8"}


def catalog() -> list[ReducerSpec]:
    return [
        ReducerSpec(family, element, (), (("value", element),), tuple(kernels), is_primitive=True)
        for family, kernels in KERNELS.items()
        for element in ELEMENTS[family].split()
    ]
