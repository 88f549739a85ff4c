"""From a spec and a traversal to their kernel's binaries."""

from importlib import import_module
from typing import Any

from .catalog import ReducerSpec
from .dpex import emit


def definition_of(dotted_name: str) -> Any:
    """Look up a definition by its dotted name.

    With no import to follow, a kernel's fingerprint holds its own reducer and not all the rest.
    """
    module, _, name = dotted_name.rpartition(".")
    return getattr(import_module(f".{module}", __package__), name)


def catalog() -> list[ReducerSpec]:
    return list(definition_of("reducers.registry.catalog")())


def binaries(spec: ReducerSpec, traversal: str) -> dict[str, bytes]:
    kernel = definition_of(f"entries.{traversal}")(spec)
    text = emit.kernel_ir(kernel, definition_of(f"abi.interfaces.{traversal}"))
    built = {"spv": emit.spirv(text)}
    if "ptx" in spec.formats(traversal):
        built["ptx"] = emit.ptx(text)
    return built
