"""Each kernel by the name that the catalog gives it, as a function of its spec.

A kernel's fingerprint starts from its entry, so an entry mentions only what that kernel uses.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .abi.order import SORT_LANES
from .abi.pairs import pair_turns
from .build import definition_of
from .catalog import ReducerSpec
from .matrices.centring import centring_kernel
from .matrices.conclusion import conclusion_kernel
from .matrices.gaps import gaps_panel_kernel, gaps_stream_kernel
from .matrices.products import products_kernel
from .primitives import (
    bitonic,
    counting_sort,
    cutting,
    listing,
    sort,
    sorted_slices,
    tally,
    top,
    values,
)
from .primitives import scan as scans
from .primitives.agents import Agent
from .primitives.narrow import narrow_kernel
from .primitives.network import network_kernel
from .primitives.refine import refine_kernel
from .primitives.select import select_edges_kernel, select_kernel
from .primitives.sift import sift_kernel
from .primitives.sweep import sweep_kernel
from .primitives.wavelet import wavelet_kernel
from .traversals import normalise
from .traversals.block_scans import scan_kernel
from .traversals.block_windows import window_kernel
from .traversals.boxes import box_kernel
from .traversals.carries import carries_kernel
from .traversals.channels import channels_kernel
from .traversals.groups import groups_kernel
from .traversals.inner import inner_kernel
from .traversals.outer import outer_kernel
from .traversals.pairs import pairs_kernel
from .traversals.panel import panel_kernel
from .traversals.ranges import ranges_kernel
from .traversals.running import running_kernel
from .traversals.second_step import second_step_across_kernel, second_step_kernel

Entry = Callable[[ReducerSpec], Any]


def _reducer(spec: ReducerSpec) -> Any:
    types = map(np.dtype, spec.element.split("_"))
    return definition_of(spec.definition)(*types, *filter(None, [spec.source]))


def inner(spec: ReducerSpec) -> Any:
    return inner_kernel(_reducer(spec), spec.width)


def outer(spec: ReducerSpec) -> Any:
    return outer_kernel(_reducer(spec), spec.width)


def panel(spec: ReducerSpec) -> Any:
    return panel_kernel(_reducer(spec), spec.panel_depth)


def pairs_stream(spec: ReducerSpec) -> Any:
    return pairs_kernel(_reducer(spec), spec.width, pair_turns(spec.traversals, is_cpu=True))


def pairs_panel(spec: ReducerSpec) -> Any:
    return pairs_kernel(_reducer(spec), 1, pair_turns(spec.traversals, is_cpu=False))


def centre_stream(spec: ReducerSpec) -> Any:
    return centring_kernel(_reducer(spec), 2 * spec.width)


def centre_panel(spec: ReducerSpec) -> Any:
    return centring_kernel(_reducer(spec), 1)


def products_panel(spec: ReducerSpec) -> Any:
    return products_kernel(spec.number_type)


def gaps_stream(spec: ReducerSpec) -> Any:
    return gaps_stream_kernel(spec.number_type, 2 * spec.width)


def gaps_panel(spec: ReducerSpec) -> Any:
    return gaps_panel_kernel(spec.number_type)


def conclude_stream(spec: ReducerSpec) -> Any:
    return conclusion_kernel(_reducer(spec), spec.width)


def conclude_panel(spec: ReducerSpec) -> Any:
    return conclusion_kernel(_reducer(spec), 1)


def groups(spec: ReducerSpec) -> Any:
    return groups_kernel(_reducer(spec), spec)


def normalise_stream(spec: ReducerSpec) -> Any:
    return normalise.stream_kernel(_reducer(spec), spec)


def normalise_panel(spec: ReducerSpec) -> Any:
    return normalise.panel_kernel(_reducer(spec), spec)


def running_stream(spec: ReducerSpec) -> Any:
    return running_kernel(_reducer(spec), spec.running_width)


def scan_panel(spec: ReducerSpec) -> Any:
    return scan_kernel(_reducer(spec), spec.window_places)


def window_panel(spec: ReducerSpec) -> Any:
    return window_kernel(_reducer(spec), spec.window_places)


def ranges_stream(spec: ReducerSpec) -> Any:
    return ranges_kernel(_reducer(spec), spec.running_width)


def ranges_panel(spec: ReducerSpec) -> Any:
    return ranges_kernel(_reducer(spec), 1)


def box_stream(spec: ReducerSpec) -> Any:
    return box_kernel(_reducer(spec), spec.box_width)


def box_panel(spec: ReducerSpec) -> Any:
    return box_kernel(_reducer(spec), 1)


def network_stream(spec: ReducerSpec) -> Any:
    return network_kernel(Agent(spec, is_stream=True), spec.box_width)


def network_panel(spec: ReducerSpec) -> Any:
    return network_kernel(Agent(spec, is_stream=False), 1)


def carries(spec: ReducerSpec) -> Any:
    return carries_kernel(_reducer(spec))


def channels(spec: ReducerSpec) -> Any:
    return channels_kernel(_reducer(spec).real)


def second_step(spec: ReducerSpec) -> Any:
    return second_step_kernel(_reducer(spec))


def second_step_across(spec: ReducerSpec) -> Any:
    return second_step_across_kernel(_reducer(spec), spec.width)


def sort_runs_stream(_: ReducerSpec) -> Any:
    return bitonic.sort_runs_kernel(SORT_LANES)


def sort_runs_panel(_: ReducerSpec) -> Any:
    return bitonic.sort_runs_kernel(1)


def write_ranks(spec: ReducerSpec) -> Any:
    return sorted_slices.write_ranks_kernel(spec.number_type)


def _for_any_spec(kernel: Any) -> Entry:
    return lambda _: kernel


def _of_slices(make_kernel: Callable[[Agent], Any], *, is_stream: bool = False) -> Entry:
    return lambda spec: make_kernel(Agent(spec, is_stream=is_stream))


count_digits = _for_any_spec(sort.count_digits)
scan = _for_any_spec(scans.scan)
fill = _for_any_spec(scans.fill)
scatter = _for_any_spec(sort.scatter)
find_offsets = _for_any_spec(sort.find_offsets)
count_labels = _for_any_spec(counting_sort.count_labels)
place_groups = _for_any_spec(counting_sort.place_groups)
move_values = _for_any_spec(counting_sort.move_values)
cut_segments = _for_any_spec(cutting.cut_segments)
list_windows = _for_any_spec(listing.list_windows)

select_stream = _of_slices(select_kernel, is_stream=True)
select_panel = _of_slices(select_kernel)
narrow_stream = _of_slices(narrow_kernel, is_stream=True)
tally_stream = _of_slices(tally.tally_kernel, is_stream=True)
tally_panel = _of_slices(tally.tally_kernel)
refine = _of_slices(refine_kernel)
weigh = _of_slices(tally.weigh_kernel)

extract_stream = _of_slices(top.extract_kernel, is_stream=True)
extract_panel = _of_slices(top.extract_kernel)
collect_stream = _of_slices(top.collect_kernel, is_stream=True)
collect_panel = _of_slices(top.collect_kernel)
sift_stream = _of_slices(sift_kernel, is_stream=True)
merge_runs = _of_slices(top.merge_kernel)

select_edges_panel = _of_slices(select_edges_kernel)
sweep = _of_slices(sweep_kernel)
wavelet = _of_slices(wavelet_kernel)
digitize = _of_slices(values.digitize_kernel)
list_items = _of_slices(values.list_items_kernel)
find_modes = _of_slices(sorted_slices.find_modes_kernel)
read_quantiles = _of_slices(sorted_slices.read_quantiles_kernel)
