"""Other libraries' arrays are read where they are."""

import numpy as np

import sycl_reduce as sr

from ..containers import Exporter
from ..devices import get, put
from ..reference import check, sample


def test_an_exporter_is_read_in_place():
    x = sample((40, 50), "f4")
    own = put(x)
    check("var", x.T[::2], 1, on=Exporter(own.T[::2]))
    assert type(sr.sum(Exporter(own))) is type(own)
    refs, doubled = sr.TensorRefArray([Exporter(own)]), sr.lazy(Exporter(own)) * 2
    own[...] = 1
    assert (get(sr.reduce_batch(sr.sum, refs)), get(sr.sum(doubled))) == (2000, 4000)


def test_every_argument_may_be_an_exporter():
    x, out = put([1, 2, 6], "f4"), put([0], "f4")
    sr.mean(
        Exporter(x), weights=Exporter(x), where=Exporter(x < 6), out=Exporter(out), keepdims=True
    )
    assert get(out) == np.float32(5 / 3)
    assert get(sr.reduce_groups(sr.sum, x, Exporter(put([1, 0, 1])))).tolist() == [2, 7]
    assert get(sr.nn.softmax(Exporter(x[:1]), 0)) == 1


def test_an_exporter_of_host_data_gives_numpy():
    assert sr.sum(Exporter(np.arange(4))) == np.int64(6)
