"""Writing the kernel pack, and checking it against its sources."""

import json
import os
import random
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tqdm import tqdm

from .._errors import KernelError
from .._kernels.catalog import ReducerSpec
from . import archives, store, toolchain

MAX_PACK_BYTES = 16_000_000
# A compiler process slows down as it fills with Numba's registrations.
KERNELS_PER_PROCESS = 15

Kernels = Sequence[tuple[ReducerSpec, str]]


def _compile(kernels: Kernels) -> dict[str, bytes]:
    if not kernels:
        return {}
    toolchain.install()
    cores = os.cpu_count() or 1
    rounds = -(-len(kernels) // (cores * KERNELS_PER_PROCESS))
    count = min(len(kernels), rounds * cores)
    with (
        tqdm(total=len(kernels), unit="kernel", disable=None) as bar,
        ThreadPoolExecutor(cores) as pool,
    ):
        shares = pool.map(lambda i: toolchain.run(kernels[i::count], bar.update), range(count))
        return {name: binary for share in shares for name, binary in share.items()}


def size() -> int:
    return sum(path.stat().st_size for path in store.PACK.iterdir())


def _manifest_text(manifest: dict[str, Any]) -> str:
    """JSON with an entry on each line, so that a small change has a small diff."""

    def written(value: Any) -> str:
        if isinstance(value, list):
            return "[\n" + ",\n".join(map(json.dumps, value)) + "\n]"
        if isinstance(value, dict):
            lines = (f"{json.dumps(key)}: {json.dumps(entry)}" for key, entry in value.items())
            return "{\n" + ",\n".join(lines) + "\n}"
        return json.dumps(value)

    return "{\n" + ",\n".join(f'"{key}": {written(manifest[key])}' for key in manifest) + "\n}\n"


def _by_archive(kernels: Kernels) -> dict[tuple[str, str], list[tuple[ReducerSpec, str]]]:
    """By file name and suffix. An archive is read only as far as needed, so floats go first."""
    members = defaultdict(list)
    for kernel in sorted(kernels, key=lambda kernel: kernel[0].element not in ("f4", "f8")):
        for suffix in ReducerSpec.formats(*kernel):
            members[store.archive_of(*kernel, suffix), suffix].append(kernel)
    return members


def rebuild(*, everything: bool = False) -> int:
    """Compile the kernels whose sources changed, rewrite their archives, and give their number."""
    old = store.current()
    if old.is_edited and old.definitions.of_catalog() != old.manifest["reducers"]:
        toolchain.install()
    kernels = store.kernels()
    stale = [kernel for kernel in kernels if everything or not old.is_packed(*kernel)]
    built = _compile(stale)
    old.check_unchanged()

    entries = {store.name_of(*k): {"sources": old.definitions.of_kernel(*k)} for k in kernels}
    members_of, contents = _by_archive(kernels), {}
    for (archive, suffix), members in members_of.items():
        names = [store.name_of(*kernel) for kernel in members]
        if any(f"{name}.{suffix}" in built for name in names):
            binaries = [
                built.get(f"{name}.{suffix}") or old.binary(*kernel, suffix)
                for name, kernel in zip(names, members, strict=True)
            ]
            contents[archive], places = archives.archived(binaries, suffix)
        else:
            places = [old.manifest["kernels"][name][suffix] for name in names]
        for name, place in zip(names, places, strict=True):
            entries[name][suffix] = place

    for archive, content in contents.items():
        (store.PACK / archive).write_bytes(content)
    for path in store.PACK.glob("*.xz"):
        if (path.name, path.suffixes[-2][1:]) not in members_of:
            path.unlink()
    manifest = {
        "text": old.text_hash,
        "reducers": old.definitions.of_catalog(),
        "catalog": list(old.catalog.values()),
        "kernels": entries,
    }
    (store.PACK / store.MANIFEST).write_text(_manifest_text(manifest), newline="\n")
    store.current.cache_clear()
    return len(stale)


def check(sample_size: int) -> None:
    """Raise unless the pack is current and small, and a rebuilt sample has the same bytes."""
    found, advice = store.current(), "run `sycl-reduce pack`"
    # After a mere comment the kernels are right, but every process would parse to learn that.
    if found.is_edited:
        raise KernelError(f"the kernel pack is stale: {advice}")
    if size() > MAX_PACK_BYTES:
        raise KernelError(f"the kernel pack has {size()} bytes, over {MAX_PACK_BYTES}")
    kernels = store.kernels()
    sample = random.Random(found.text_hash).sample(kernels, min(sample_size, len(kernels)))
    built = _compile(sample)
    for kernel in sample:
        for suffix in ReducerSpec.formats(*kernel):
            name = f"{store.name_of(*kernel)}.{suffix}"
            if built[name] != found.binary(*kernel, suffix):
                raise KernelError(f"{name} differs from its sources: {advice} with --all")
