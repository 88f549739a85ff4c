"""Stand-ins for other libraries' containers."""

import numpy as np


class Chunked:
    """As an h5py dataset. It notes what is read."""

    def __init__(self, values, chunks, copy=np.ndarray.copy):
        self.values, self.chunks, self.copy, self.reads = values, chunks, copy, []
        self.shape, self.dtype = values.shape, values.dtype

    def __getitem__(self, cuts):
        self.reads.append(cuts)
        window = self.values[cuts]
        if np.ma.isMA(window):
            return np.ma.masked_array(self.copy(window.data), self.copy(np.ma.getmaskarray(window)))
        return self.copy(window)

    def __array__(self, dtype=None, copy=None):
        return self.values


class Exporter:
    """It has DLPack and nothing else."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()
