"""From a reducer and a traversal to their kernel's binaries."""

from typing import Any

from .catalog import KernelKey, ReducerSpec
from .dpex import emit
from .primitives import registry as primitives
from .reducers import registry
from .traversals import normalise
from .traversals.carries import carries_kernel
from .traversals.channels import channels_kernel
from .traversals.groups import groups_kernel
from .traversals.inner import inner_kernel
from .traversals.outer import outer_kernel
from .traversals.panel import panel_kernel
from .traversals.running import running_kernel
from .traversals.second_step import second_step_across_kernel, second_step_kernel


def _kernel(spec: ReducerSpec, traversal: str) -> Any:
    if spec.is_primitive:
        return primitives.kernel(spec, traversal)
    reducer = registry.reducer_for(spec.family, spec.element, spec.source)
    return {
        "inner": lambda: inner_kernel(reducer, spec.width),
        "outer": lambda: outer_kernel(reducer, spec.width),
        "panel": lambda: panel_kernel(reducer, spec.panel_depth),
        "groups": lambda: groups_kernel(reducer, spec),
        "normalise_stream": lambda: normalise.stream_kernel(reducer, spec),
        "normalise_panel": lambda: normalise.panel_kernel(reducer, spec),
        "running_stream": lambda: running_kernel(reducer, spec.running_width),
        "running_panel": lambda: running_kernel(reducer, 1),
        "carries": lambda: carries_kernel(reducer),
        "channels": lambda: channels_kernel(reducer.real),
        "second_step": lambda: second_step_kernel(reducer),
        "second_step_across": lambda: second_step_across_kernel(reducer, spec.width),
    }[traversal]()


def catalog() -> list[ReducerSpec]:
    return registry.catalog() + primitives.catalog()


def binaries(spec: ReducerSpec, traversal: str) -> dict[str, bytes]:
    text = emit.kernel_ir(_kernel(spec, traversal))
    built = {"spv": emit.spirv(text)}
    if "ptx" in KernelKey(spec.name, traversal).formats:
        built["ptx"] = emit.ptx(text)
    return built
