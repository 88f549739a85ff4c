"""A kernel's key to its binaries."""

from typing import Any

from .catalog import KernelKey, spec_of
from .dpex import emit
from .dpex.packet import I64, constant
from .reducers.registry import reducer_for
from .traversals import normalise
from .traversals.channels import channels_kernel
from .traversals.groups import groups_kernel
from .traversals.inner import inner_kernel
from .traversals.outer import outer_kernel
from .traversals.panel import panel_kernel
from .traversals.second_step import second_step_kernel
from .traversals.states import state_bytes


def _kernel(key: KernelKey) -> Any:
    spec = spec_of(key.reducer)
    reducer = reducer_for(spec)
    size = state_bytes(reducer, constant(0, I64))
    if size != spec.state_bytes:
        raise ValueError(f"{spec.name} has a state of {size} bytes; correct it in the catalog")
    return {
        "inner": lambda: inner_kernel(reducer, spec.width),
        "outer": lambda: outer_kernel(reducer, spec.width),
        "panel": lambda: panel_kernel(reducer, spec.panel_depth),
        "groups": lambda: groups_kernel(reducer, spec),
        "normalise_stream": lambda: normalise.stream_kernel(reducer, spec),
        "normalise_panel": lambda: normalise.panel_kernel(reducer, spec),
        "channels": lambda: channels_kernel(reducer.real),
        "second_step": lambda: second_step_kernel(reducer),
    }[key.traversal]()


def binaries(key: KernelKey) -> dict[str, bytes]:
    text = emit.kernel_ir(_kernel(key))
    built = {"spv": emit.spirv(text)}
    if "ptx" in key.formats:
        built["ptx"] = emit.ptx(text)
    return built
