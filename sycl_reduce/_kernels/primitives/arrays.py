"""Scratch memory as arrays of integers."""

import numpy as np

from ..dpex.memory import store
from ..packets.packet import I64, Packet, load


class Array:
    """Whatever type its entries are stored in, they are read and written as 64-bit integers."""

    def __init__(self, address: Packet, dtype: np.dtype = I64) -> None:
        self.address, self.dtype = address, dtype

    def at(self, index: Packet) -> Packet:
        return self.address + self.dtype.itemsize * index

    def __getitem__(self, index: Packet) -> Packet:
        return load(self.at(index), self.dtype).astype(I64)

    def store(self, index: Packet, value: Packet) -> None:
        store(self.at(index), value.astype(self.dtype))

    __setitem__ = store
