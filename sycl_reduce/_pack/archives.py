"""The pack's files. Each holds one traversal of one family, for all its elements, as xz."""

import lzma
import zlib
from collections.abc import Sequence

from . import renaming

# Where a binary starts and stops in its decompressed archive, and its checksum.
Place = tuple[int, int, int]


def archived(binaries: Sequence[bytes], suffix: str) -> tuple[bytes, list[Place]]:
    content, places = bytearray(), []
    for binary in binaries:
        start = len(content)
        content += renaming.encoded(binary, suffix)
        places.append((start, len(content), zlib.crc32(binary)))
    return lzma.compress(content), places


def extracted(place: Place, suffix: str, archive: bytes) -> bytes:
    start, stop, checksum = place
    try:
        content = lzma.LZMADecompressor().decompress(archive, stop)[start:]
    except lzma.LZMAError as error:
        raise ValueError(error) from error
    binary = renaming.decoded(content, suffix)
    if zlib.crc32(binary) != checksum:
        raise ValueError("a kernel has a wrong checksum")
    return binary
