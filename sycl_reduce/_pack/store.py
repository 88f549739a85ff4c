"""The catalog and the binaries that match today's kernel sources.

Each comes from the pack while its fingerprint is the pack's, and otherwise from the compiler.
"""

import functools
import json
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from .._errors import KernelError
from .._kernels.abi.boxes import spliced_hooks
from .._kernels.abi.records import Switches
from .._kernels.catalog import ReducerSpec
from . import disk_cache, sources

PACK = Path(__file__).parent / "data"
MANIFEST = "manifest.json"


def _module(name: str) -> Any:
    """A process whose kernels are all on disk needs none of these, nor their imports."""
    return import_module(f".{name}", __package__)


def _from_pack(name: str, parse: Callable[[bytes], Any]) -> Any:
    try:
        return parse((PACK / name).read_bytes())
    except (OSError, ValueError, LookupError) as error:
        raise KernelError(
            f"the kernel pack is damaged ({PACK / name}: {error}); reinstall sycl_reduce"
        ) from error


def name_of(spec: ReducerSpec, traversal: str) -> str:
    return f"{spec.name}.{traversal}"


def archive_of(spec: ReducerSpec, traversal: str, suffix: str) -> str:
    return f"{spec.family}.{traversal}.{suffix}.xz"


class Store:
    """The pack and the sources, as they were when it was made."""

    def __init__(self) -> None:
        self.manifest: dict[str, Any] = _from_pack(MANIFEST, json.loads)
        self.texts = sources.kernel_texts()
        self.text_hash = sources.hash_of(self.texts)
        # While the text is the pack's, so is every fingerprint, and nothing has to be parsed.
        self.is_edited = self.text_hash != self.manifest["text"]

    @functools.cached_property
    def definitions(self) -> Any:
        return _module("fingerprints").Definitions(self.texts)

    @functools.cached_property
    def catalog(self) -> dict[str, ReducerSpec]:
        entries = self.manifest["catalog"]
        if self.is_edited and (found := self.definitions.of_catalog()) != self.manifest["reducers"]:
            entries = json.loads(self._compiled(found, "catalog.json"))
        return {spec.name: spec for spec in map(ReducerSpec.from_json, entries)}

    def fingerprint(self, spec: ReducerSpec, traversal: str) -> str:
        if spec.source:
            return sources.digest(spec, traversal, self.text_hash)
        if self.is_edited:
            return str(self.definitions.of_kernel(spec, traversal))
        return str(self.manifest["kernels"][name_of(spec, traversal)]["sources"])

    def is_packed(self, spec: ReducerSpec, traversal: str) -> bool:
        entry = self.manifest["kernels"].get(name_of(spec, traversal))
        return entry is not None and entry["sources"] == self.fingerprint(spec, traversal)

    def check_unchanged(self) -> None:
        """What was compiled after an edit must not be filed under the fingerprint before it."""
        if sources.kernel_texts() != self.texts:
            raise KernelError("the kernel sources changed while this process ran; start it again")

    def _compiled(self, fingerprint: str, name: str, *kernels: tuple[ReducerSpec, str]) -> bytes:
        def compile_it() -> bytes:
            content = _module("toolchain").run(kernels)[name]
            self.check_unchanged()
            return bytes(content)

        key = fingerprint, name
        if (content := disk_cache.read(key)) is not None:
            return content
        with _module("toolchain").turn_to_compile(key):
            return disk_cache.kept(key, compile_it)

    def binary(self, spec: ReducerSpec, traversal: str, suffix: str) -> bytes:
        name = name_of(spec, traversal)
        if not self.is_packed(spec, traversal):
            fingerprint = self.fingerprint(spec, traversal)
            return self._compiled(fingerprint, f"{name}.{suffix}", (spec, traversal))
        place = self.manifest["kernels"][name][suffix]
        extract = functools.partial(_module("archives").extracted, place, suffix)
        return bytes(_from_pack(archive_of(spec, traversal, suffix), extract))


current = functools.cache(Store)


def catalog() -> dict[str, ReducerSpec]:
    return current().catalog


def kernels() -> list[tuple[ReducerSpec, str]]:
    return [(spec, traversal) for spec in catalog().values() for traversal in spec.traversals]


def binary(spec: ReducerSpec, traversal: str, suffix: str) -> bytes:
    return current().binary(spec, traversal, suffix)


def specialised_key(spec: ReducerSpec, traversal: str, switches: Switches) -> disk_cache.Key:
    """All that a kernel's code depends on, once its switches are written into it."""
    # A hook is filled in by kernel sources that the packed kernel does not use.
    splicer = current().text_hash if spliced_hooks(switches) else None
    return current().fingerprint(spec, traversal), sources.specialiser_hash(), switches, splicer
