"""A form of binaries in which the same code has the same bytes, wherever it stands.

SPIR-V's ids and PTX's registers are numbered in order, so xz finds few repeats among kernels that
are mostly alike. Here a name is the distance back to its last use, which saves two thirds.
"""

import re
from collections.abc import Callable

import numpy as np

SPIRV_NAMES = 1 << 16  # a larger word is an opcode or a literal, and stays as it is
PTX_NAME = re.compile(rb"(%rd|%rs|%fd|%r|%f|%p|%h|BB\d+_)(-?\d+)")


def _relative(names: np.ndarray) -> np.ndarray:
    """Even for a distance back. Odd for a new name, as its step from the last new one."""
    order, codes = np.argsort(names, kind="stable"), np.zeros_like(names)
    is_repeat = names[order[1:]] == names[order[:-1]]
    codes[order[1:][is_repeat]] = 2 * np.diff(order)[is_repeat]
    is_new = codes == 0
    codes[is_new] = 2 * np.diff(names[is_new], prepend=0) + 1
    return codes


def _absolute(codes: np.ndarray) -> np.ndarray:
    is_new = codes & 1
    first_use = np.arange(len(codes)) - (codes >> 1) * (1 - is_new)
    while not np.array_equal(earlier := first_use[first_use], first_use):
        first_use = earlier
    return np.cumsum((codes >> 1) * is_new)[first_use]


def _in_ptx(text: bytes, change: Callable[[np.ndarray], np.ndarray]) -> bytes:
    parts = PTX_NAME.split(text)
    kinds, numbers = np.array(parts[1::3]), np.fromiter(map(int, parts[2::3]), "i8")
    for kind in set(parts[1::3]):
        numbers[kinds == kind] = change(numbers[kinds == kind])
    parts[2::3] = [b"%d" % number for number in numbers.tolist()]
    return b"".join(parts)


def encoded(binary: bytes, suffix: str) -> bytes:
    if suffix == "ptx":
        return _in_ptx(binary, _relative)
    words = np.frombuffer(binary, "<u4").astype("i8")
    is_name = words < SPIRV_NAMES
    words[is_name] = _relative(words[is_name])
    # The low bit tells names from the rest, whose own top bit goes in a plane at the end.
    return (2 * words + is_name).astype("<u4").tobytes() + np.packbits(words >> 31 > 0).tobytes()


def decoded(content: bytes, suffix: str) -> bytes:
    if suffix == "ptx":
        return _in_ptx(content, _absolute)
    count = len(content) * 8 // 33
    codes = np.frombuffer(content, "<i4", count).astype("i8")
    tops = np.unpackbits(np.frombuffer(content, "u1", offset=4 * count), count=count)
    words, is_name = (codes >> 1) & 0x7FFFFFFF | tops.astype("i8") << 31, codes & 1 > 0
    words[is_name] = _absolute(codes[is_name] >> 1)
    return words.astype("<u4").tobytes()
