"""The primitives' kernels, by the names that the catalog gives them."""

from typing import Any

from ..catalog import PRIMITIVES, ReducerSpec, primitive
from . import cutting, narrow, scan, select, sort, tally, top
from .crews import Crew

OF_ROWS = {
    "count_digits": sort.count_digits,
    "scan": scan.scan,
    "fill": scan.fill,
    "scatter": sort.scatter,
    "find_offsets": sort.find_offsets,
    "cut_segments": cutting.cut_segments,
}
OF_SLICES = {
    "select": select.select_kernel,
    "tally": tally.tally_kernel,
    "narrow": narrow.narrow_kernel,
    "weigh": tally.weigh_kernel,
    "extract": top.extract_kernel,
    "collect": top.collect_kernel,
    "merge_runs": top.merge_kernel,
}


def kernel(spec: ReducerSpec, name: str) -> Any:
    if name in OF_ROWS:
        return OF_ROWS[name]
    crew = Crew(spec, is_stream=name.endswith("_stream"))
    return OF_SLICES[name.removesuffix("_stream").removesuffix("_panel")](crew)


def catalog() -> list[ReducerSpec]:
    return [
        primitive(family, element)
        for family, (elements, _) in PRIMITIVES.items()
        for element in elements.split()
    ]
