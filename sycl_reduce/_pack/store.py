"""The catalog and the binaries that match today's kernel sources."""

import functools
import json
import lzma
import zlib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from .._errors import KernelError
from .._kernels.catalog import ReducerSpec
from . import renaming, sources

PACK = Path(__file__).parent / "data"
MANIFEST = "manifest.json"


def _from_pack(name: str, parse: Callable[[bytes], Any]) -> Any:
    try:
        return parse((PACK / name).read_bytes())
    except (OSError, ValueError, LookupError, lzma.LZMAError) as error:
        raise KernelError(
            f"the kernel pack is damaged ({PACK / name}: {error}); reinstall sycl_reduce"
        ) from error


@functools.cache
def manifest() -> dict[str, Any] | None:
    """None if the kernel sources have changed since the pack was built."""
    found = _from_pack(MANIFEST, json.loads)
    is_current = found.get("text") == sources.text_hash()
    return found if is_current or found.get("syntax") == sources.syntax_hash() else None


def _compiled(name: str, *kernels: tuple[ReducerSpec, str]) -> bytes:
    # Most processes never compile, and its imports take as long as a kernel's build.
    return bytes(import_module(".toolchain", __package__).cached(name, kernels))


@functools.cache
def catalog() -> dict[str, ReducerSpec]:
    packed = manifest()
    entries = packed["catalog"] if packed else json.loads(_compiled("catalog.json"))
    return {spec.name: spec for spec in map(ReducerSpec.from_json, entries)}


def kernels() -> list[tuple[ReducerSpec, str]]:
    return [(spec, traversal) for spec in catalog().values() for traversal in spec.traversals]


def archive_of(spec: ReducerSpec, suffix: str) -> str:
    return f"{spec.family}.{suffix}.xz"


def binary(spec: ReducerSpec, traversal: str, suffix: str) -> bytes:
    name = f"{spec.name}.{traversal}.{suffix}"
    if spec.source or not (packed := manifest()):
        return _compiled(name, (spec, traversal))
    start, stop, checksum = packed["files"][name]

    def extract(archive: bytes) -> bytes:
        content = lzma.LZMADecompressor().decompress(archive, stop)[start:]
        content = renaming.decoded(content, suffix)
        if zlib.crc32(content) != checksum:
            raise ValueError(f"{name} has a wrong checksum")
        return content

    return bytes(_from_pack(archive_of(spec, suffix), extract))
