"""What a container says about its values is honoured or refused, and never dropped."""

import numpy as np
import pytest

import sycl_reduce as sr

from ..containers import Chunked

MASKED = np.ma.masked_equal([1, 2, -999.0], -999)


class Holder:
    """As a netCDF4 variable."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


class WithMask(np.ndarray):
    """As astropy's Masked."""

    mask = MASKED.mask


CONTAINERS = pytest.mark.parametrize(
    "data",
    [MASKED, Holder(MASKED), MASKED.data.view(WithMask), list(MASKED), Chunked(MASKED, (2,))],
)


def moments_of(data):
    moments = sr.Moments()
    moments.update(data)
    return moments.result().mean


@pytest.mark.sampled
@CONTAINERS
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (sr.mean, 1.5),
        (moments_of, 1.5),
        (lambda data: sr.mean([[data], [data]]), 1.5),
        (lambda data: sr.vecdot(np.ones(3), data), 3),
        (lambda data: sr.var(np.ones(3), mean=data), 0.5),
        (lambda data: sr.average([3, 6, 9], weights=data), 5),
        (lambda data: sr.sum([3, 6, 9], where=sr.lazy(data) != 1), 6),
        (lambda data: sr.reduce_batch(sr.sum, [np.ones(2), data]), [2, 3]),
        (lambda data: sr.reduce_segments(sr.sum, data, [0, 1, 3]), [1, 2]),
        (lambda data: sr.reduce_groups(sr.min, data, [1, 0, 0]), [2, 1]),
    ],
)
def test_a_mask_is_honoured(call, expected, data):
    assert call(data).tolist() == expected


@CONTAINERS
@pytest.mark.parametrize(
    "call", [lambda data: sr.nn.softmax(data, -1), lambda data: sr.nn.rms_norm(np.ones(3), 3, data)]
)
def test_a_layer_refuses_a_mask(call, data):
    with pytest.raises(TypeError, match="masked"):
        call(data)


def test_a_mask_that_hides_nothing_is_no_obstacle():
    assert sr.nn.softmax(Holder(MASKED[:1]), 0) == 1


def test_what_is_no_array_is_named():
    class Sparse:
        toarray = None

    for data, cause in [(None, "not NoneType"), ({1: 2}, "not dict"), (Sparse(), r"toarray\(\)")]:
        with pytest.raises(TypeError, match=cause):
            sr.sum(data)
