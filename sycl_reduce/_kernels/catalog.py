"""Which kernels exist, and what the planner must know about each reducer."""

from typing import NamedTuple

CPU_TRAVERSALS = ("inner", "outer")
PORTABLE_TRAVERSALS = ("panel", "groups", "second_step")
LAYERS = ("standardise", "root_mean_square", "softmax")
LAYER_TRAVERSALS = ("inner", "outer", "panel", "second_step", "normalise_stream", "normalise_panel")


class ReducerSpec(NamedTuple):
    """A reducer at one element type, which is the type that values are converted to on load."""

    family: str
    element: str
    results: tuple[str, ...]
    state_bytes: int  # the compiler checks this against the reducer's definition
    width: int  # lanes of a packet on the CPU
    source: str = ""  # a user's reducer, as JSON

    @property
    def record_bytes(self) -> int:
        """A state with its fields together, padded so that the next one is aligned."""
        return -(-self.state_bytes // 8) * 8

    @property
    def value_bytes(self) -> int:
        return max(4, int(self.element.partition("_")[0][1:]))

    @property
    def panel_depth(self) -> int:
        """Values in a work-item's register tile: 64 bytes of them, unless the state is large."""
        return 4 if self.state_bytes > 100 else 64 // self.value_bytes

    @property
    def queue_bytes(self) -> int:
        """A tile of values that wait for their group's state, and their count."""
        return 4 + self.panel_depth * self.value_bytes

    @property
    def name(self) -> str:
        return f"{self.family}-{self.element}"


class KernelKey(NamedTuple):
    reducer: str
    traversal: str

    @property
    def formats(self) -> tuple[str, ...]:
        return (
            ("spv",) if self.traversal in (*CPU_TRAVERSALS, "normalise_stream") else ("spv", "ptx")
        )


def _family(family: str, results: str, **state_bytes: int) -> list[ReducerSpec]:
    widths = {"b1": 16, "i4": 16, "f4": 8, "i8": 8, "f8": 4, "c8": 8, "c16": 4}
    specs = []
    for element, size in state_bytes.items():
        # A very large state would only be spilled by more lanes.
        width = 4 if size > 256 else widths[element.partition("_")[0]]
        specs.append(ReducerSpec(family, element, tuple(results.split()), size, width))
    return specs


REDUCERS = {
    spec.name: spec
    for family in (
        _family("sum", "sum mean", f4=16, f8=32, c8=32, c16=64),
        _family("integer_sum", "sum any", i4=8, i8=8),
        _family("exact_sum", "sum", f4=64, f8=360, i8_f4=64, i8_f8=360),
        _family("average", "mean weight", f4=24, f8=48, c8=40, c16=80),
        _family("dot", "sum", f4=20, f8=36, c8=40, c16=72),
        _family("weighted_mean", "mean weight", f4=36, f8=68, c8=72, c16=136),
        _family("count", "count any all", b1=10),
        _family("product", "product", i8=8, f4=16, f8=24, c8=24, c16=40),
        _family("extremes", "min max ptp", i4=8, i8=16, f4=8, f8=16, c8=32, c16=48),
        _family("arg", "argmin argmax", i4=12, i8=16, f4=12, f8=16, c8=16, c16=24),
        _family("welford", "var std", f4=28, f8=56, c8=56, c16=112),
        # An integer's statistics are in the float type after the underscore.
        _family(
            "describe",
            "count mean var std min max",
            **{"f4": 52, "f8": 104, "i8_f4": 60, "i8_f8": 104, "c8": 120, "c16": 224},
        ),
        _family("squares", "norm var std", f4=20, f8=40, c8=20, c16=40),
        _family("power_norm", "norm", f4=12, f8=24),
        _family("standardise", "shift remainder factor var", f4=28, f8=56),
        _family("root_mean_square", "shift remainder factor", f4=20, f8=40),
        _family("softmax", "shift remainder factor", f4=12, f8=24),
        _family("logsumexp", "logsumexp", f4=12, f8=24),
    )
    for spec in family
}

# Added to as a process runs.
USER_REDUCERS: dict[str, ReducerSpec] = {}


def spec_of(reducer: str) -> ReducerSpec:
    return REDUCERS.get(reducer) or USER_REDUCERS[reducer]


def _traversals(family: str) -> tuple[str, ...]:
    if family == "standardise":
        return (*LAYER_TRAVERSALS, "channels")
    return LAYER_TRAVERSALS if family in LAYERS else CPU_TRAVERSALS + PORTABLE_TRAVERSALS


KERNELS = tuple(
    KernelKey(reducer, traversal)
    for reducer, spec in REDUCERS.items()
    for traversal in _traversals(spec.family)
)
