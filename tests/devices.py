"""The device under test."""

from importlib import import_module

import numpy as np

from sycl_reduce._pack import spirv, spirv_words
from sycl_reduce._planning.problem import Limits


def _gpu(name, units, max_group_size, local_kib, smallest_sub_group, has_fp64, max_allocation):
    return Limits(
        name=name,
        driver="simulated",
        is_cpu=False,
        compute_units=units,
        resident_items=units * 128,
        max_group_size=max_group_size,
        local_bytes=local_kib << 10,
        sub_group_sizes=tuple(size for size in (8, 16, 32) if size >= smallest_sub_group),
        has_fp64=has_fp64,
        max_allocation=max_allocation,
        has_watchdog=True,
    )


# As Intel's driver reports them. From Max and Xe2 on, one allocation may take all of the memory.
UNDER_4_GIB = (4 << 30) - 8192
INTEL_GPUS = {
    "iris-xe": _gpu("Iris Xe", 96, 512, 64, 8, False, UNDER_4_GIB),
    "arc": _gpu("Arc A770", 512, 1024, 64, 8, False, UNDER_4_GIB),
    "max": _gpu("Max 1550", 512, 1024, 128, 16, True, 64 << 30),
    "meteor-lake": _gpu("Meteor Lake", 128, 1024, 64, 8, True, UNDER_4_GIB),
    "lunar-lake": _gpu("Lunar Lake", 64, 1024, 128, 16, True, 12 << 30),
    "battlemage": _gpu("Arc B580", 160, 1024, 128, 16, True, 12 << 30),
    "panther-lake": _gpu("Panther Lake", 96, 1024, 128, 16, True, 12 << 30),
}
# Between them, these have every limit that the others have.
SIMULATED = ("iris-xe", "arc", "battlemage")
HIGH_BITS = 0xFFFF << 48  # as in the device addresses of Intel's discrete cards
OP_TYPE_INT, OP_CONVERT_U_TO_PTR, OP_BITWISE_XOR = 21, 120, 198
OP_TYPE_POINTER, GLOBAL = 32, 5
_chosen = {}


def _taking_high_addresses(binary):
    """Flips those bits wherever an integer becomes a pointer, so one that lost them faults."""
    (header, instructions), changed = spirv_words.parse(binary), []
    integer = next(words[1] for words in instructions if words[::2] == [OP_TYPE_INT, 64])
    bits, header[3] = header[3], header[3] + 1  # the bound on ids
    global_pointers = {w[1] for w in instructions if w[0] == OP_TYPE_POINTER and w[2] == GLOBAL}
    for words in instructions:
        if words[0] == OP_CONVERT_U_TO_PTR and words[1] in global_pointers:
            changed.append([OP_BITWISE_XOR, integer, header[3], words[3], bits])
            words[3], header[3] = header[3], header[3] + 1
        changed.append(words)
        if words[:2] == [OP_TYPE_INT, integer]:
            changed.append([spirv_words.CONSTANT, integer, bits, 0, HIGH_BITS >> 32])
    return spirv_words.assemble(header, changed)


def choose(backend, simulated):
    _chosen.update(backend=backend, limits=INTEL_GPUS.get(simulated))
    if simulated:
        sycl = import_module("sycl_reduce._backends.sycl")
        sycl.read_limits = lambda _: INTEL_GPUS[simulated]
    if simulated in ("arc", "battlemage"):
        sycl.pointer_of = lambda memory: memory._pointer | HIGH_BITS
        plain = spirv.specialise
        spirv.specialise = lambda *given, **hints: _taking_high_addresses(plain(*given, **hints))


def arrays():
    """dpnp or CuPy."""
    return import_module("cupy" if _chosen["backend"] == "cuda" else "dpnp")


def has_fp64():
    return _chosen["limits"] is None or _chosen["limits"].has_fp64


def is_cpu():
    return _chosen["backend"] == "sycl" and _chosen["limits"] is None


def available(dtype):
    single = {"float64": "float32", "complex128": "complex64"}
    return np.dtype(dtype if has_fp64() else single.get(np.dtype(dtype).name, dtype))


def dtypes(names):
    return [np.dtype(name) for name in names.split() if available(name) == name]


def put(values, dtype=None):
    values = np.asarray(values, dtype)
    return arrays().asarray(values.astype(available(values.dtype), copy=False))


def get(array):
    return array if isinstance(array, np.ndarray | np.generic) else arrays().asnumpy(array)
