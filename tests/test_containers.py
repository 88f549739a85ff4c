"""What a container says about its values is honoured or refused, and never dropped."""

import numpy as np
import pytest

import sycl_reduce as sr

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


@pytest.mark.parametrize(
    "data",
    [Holder(MASKED), MASKED.data.view(WithMask), list(MASKED), [[MASKED]], (Holder(MASKED),)],
)
@pytest.mark.parametrize(
    "call",
    [
        sr.mean,
        lambda data: sr.vecdot(np.ones(3), data),
        lambda data: sr.var(np.ones(3), mean=data),
        lambda data: sr.average(np.ones(3), weights=data),
        lambda data: sr.sum(np.ones(3), where=data),
        lambda data: sr.reduce_batch(sr.sum, [data]),
        lambda data: sr.reduce_groups(sr.sum, np.ones(3), data),
        lambda data: sr.nn.softmax(data, -1),
        lambda data: sr.Moments().update(data),
    ],
)
def test_a_mask_is_refused(call, data):
    with pytest.raises(TypeError, match="masked"):
        call(data)


def test_a_mask_that_hides_nothing_is_no_obstacle():
    assert sr.sum(Holder(MASKED[:2])) == 3


def test_what_is_no_array_is_named():
    class Sparse:
        toarray = None

    for data, cause in [(None, "not NoneType"), ({1: 2}, "not dict"), (Sparse(), r"toarray\(\)")]:
        with pytest.raises(TypeError, match=cause):
            sr.sum(data)
