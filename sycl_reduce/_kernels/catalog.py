"""What the host knows of a reducer. The compiler writes these records into the pack's manifest."""

from typing import Any, NamedTuple

import numpy as np

STREAMS = (
    "normalise",
    "select",
    "tally",
    "extract",
    "collect",
    "sift",
    "narrow",
    "running",
    "ranges",
    "sort_runs",
    "box",
    "network",
    "pairs",
    "centre",
    "gaps",
    "conclude",
)
CPU_TRAVERSALS = (
    "inner",
    "outer",
    "second_step_across",
    "groups",
    "count_labels",
    "place_groups",
    "move_values",
    "sweep",
    *(f"{n}_stream" for n in STREAMS),
)
AXIS_TRAVERSALS = ("inner", "outer", "panel", "second_step", "second_step_across")
SCAN_TRAVERSALS = ("running_stream", "scan_panel", "ranges_stream", "ranges_panel", "carries")
BOX_TRAVERSALS = ("box_stream", "box_panel")
RUNNING_TRAVERSALS = (*SCAN_TRAVERSALS, "window_panel", *BOX_TRAVERSALS)
PAIR_TRAVERSALS = ("pairs_stream", "pairs_panel")
MATRIX_TRAVERSALS = ("conclude_stream", "conclude_panel")
# Over axes, batches, segments, groups, scans and windows.
GENERAL_TRAVERSALS: tuple[str, ...] = (*AXIS_TRAVERSALS, "groups", *RUNNING_TRAVERSALS)
MAX_LANES = 16  # A SPIR-V vector has at most this many lanes.
LANES = {"b1": 16, "i4": 16, "f4": 8, "i8": 8, "f8": 4, "c8": 8, "c16": 4}


class ReducerSpec(NamedTuple):
    """A reducer at one element type, which is the type that values are converted to on load.

    An integer element may name a float type to compute in, after an underscore.
    """

    family: str
    element: str
    results: tuple[str, ...]
    fields: tuple[tuple[str, str], ...]  # the state's fields, as (name, type)
    traversals: tuple[str, ...]
    needs_index: bool = False
    stops_early: tuple[str, ...] = ()  # results that one value can decide
    source: str = ""  # a user's reducer, as JSON
    is_primitive: bool = False  # a set of kernels with no reducer, which `traversals` names
    definition: str = ""  # the reducer's class, as a dotted name in this package
    steps_quickly: bool = False  # A single value costs little more than it would in a tile.
    most_values: int = 1 << 62  # that a state can count

    @staticmethod
    def from_json(entry: Any) -> "ReducerSpec":
        def frozen(value: Any) -> Any:
            return tuple(map(frozen, value)) if isinstance(value, list) else value

        return ReducerSpec(*frozen(entry))

    @property
    def name(self) -> str:
        return f"{self.family}-{self.element}"

    @property
    def runs_on_gpus(self) -> bool:
        panels = {"panel", "scan_panel", "box_panel", "products_panel", "conclude_panel"}
        return self.is_primitive or not panels.isdisjoint(self.traversals)

    def formats(self, traversal: str) -> tuple[str, ...]:
        return ("spv", "ptx") if self.runs_on_gpus and traversal not in CPU_TRAVERSALS else ("spv",)

    @property
    def number_type(self) -> np.dtype:
        """The type of a call's numeric argument: ddof, an order, eps or `initial`."""
        return np.dtype(self.element.rpartition("_")[2])

    @property
    def needs_fp64(self) -> bool:
        return self.element.endswith(("f8", "c16")) or any(t == "f8" for _, t in self.fields)

    @property
    def state_bytes(self) -> int:
        return sum(int(dtype[1:]) for _, dtype in self.fields)

    def planes(self, shape: tuple[int, ...]) -> np.dtype:
        """The layout of stored states: a plane for each field, the widest types first."""
        widest_first = sorted(self.fields, key=lambda field: -int(field[1][1:]))
        return np.dtype([(name, dtype, shape) for name, dtype in widest_first])

    @property
    def record_bytes(self) -> int:
        """The size of a state with its fields together, padded so that the next one is aligned."""
        return -(-self.state_bytes // 8) * 8

    @property
    def width(self) -> int:
        """The number of lanes in a packet on the CPU.

        More lanes would spill a large state from registers, or add copies of a user's code.
        """
        if self.is_primitive:
            return 64 // self.value_bytes
        if self.source:
            return 8 if len(self.fields) == 1 else 4
        return 4 if self.state_bytes > 256 else LANES[self.element.partition("_")[0]]

    @property
    def running_width(self) -> int:
        """The number of sequences that the CPU takes side by side in a scan or a window.

        Each sequence waits for its own last step, so it pays to have more lanes than `width`.
        """
        is_small = self.state_bytes <= 32 and not self.source
        return min(MAX_LANES, 2 * self.width) if is_small else self.width

    @property
    def box_width(self) -> int:
        """The lanes of a packet in a box on the CPU. A network needs many packets in registers."""
        if self.is_primitive:
            return min(MAX_LANES, 32 // self.state_bytes)
        return MAX_LANES if self.state_bytes <= 8 and not self.source else self.width

    @property
    def window_places(self) -> int:
        """The places in a work-item's block of a window. It holds a state for each in registers."""
        return 8 if self.state_bytes <= 32 else 4 if self.state_bytes <= 64 else 2

    @property
    def value_bytes(self) -> int:
        return max(4, int(self.element.partition("_")[0][1:]))

    @property
    def panel_depth(self) -> int:
        """Values in a work-item's register tile: 64 bytes of them, unless the state is large."""
        return 4 if self.state_bytes > 100 else 64 // self.value_bytes

    @property
    def queue_bytes(self) -> int:
        """The size of a group's queue: a tile of values that wait for its state, and a count."""
        return 8 + self.panel_depth * self.value_bytes


class Primitives(NamedTuple):
    """A family of kernels that have no reducer."""

    elements: str
    kernels: str
    needs_index: bool = False
    # These take no float from the call, so an element that names a wider one does not have them.
    kernels_without_floats: str = ""


PRIMITIVES = {
    "rows": Primitives(
        "i8",
        "count_digits scan scatter find_offsets cut_segments fill list_windows "
        "sort_runs_stream sort_runs_panel count_labels place_groups move_values",
    ),
    "ranks": Primitives(
        "f4 f4_f8 f8 i4_f4 i4_f8 i8_f4 i8_f8",
        "select_stream select_panel select_edges_panel tally_stream tally_panel refine weigh "
        "list_items read_quantiles narrow_stream network_stream network_panel sweep wavelet",
        kernels_without_floats="digitize",
    ),
    "narrow_ranks": Primitives("u1_f8 i1_f8 u2_f8 i2_f8", "network_stream"),
    "ties": Primitives("f4 f8", "write_ranks"),
    "modes": Primitives("f4 f8 i4 i8", "find_modes"),
    "top": Primitives(
        "f4 f8 i4 i8",
        "extract_stream extract_panel collect_stream collect_panel sift_stream merge_runs",
        needs_index=True,
    ),
}


def primitive(family: str, element: str) -> ReducerSpec:
    _, kernels, needs_index, without_floats = PRIMITIVES[family]
    names = tuple((kernels if element.endswith("_f8") else f"{kernels} {without_floats}").split())
    fields = (("value", element.partition("_")[0]),)
    return ReducerSpec(family, element, (), fields, names, needs_index, is_primitive=True)


def on_gpus(traversals: tuple[str, ...]) -> tuple[str, ...]:
    """Leave out those that only the CPU takes."""
    return tuple(name for name in traversals if name not in CPU_TRAVERSALS)


ROWS = primitive("rows", "i8")
USER_REDUCER = "reducers.user.UserReducer"


class KernelKey(NamedTuple):
    reducer: str
    traversal: str
