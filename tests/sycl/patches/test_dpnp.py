import logging

import dpnp
import numpy as np
import pytest

import sycl_reduce as sr

from .outcomes import outcome


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "sycl_reduce")
    yield caplog
    sr.unpatch_dpnp()


def snapshot():
    owners = dpnp, dpnp.linalg, dpnp.ndarray
    values = (value for owner in owners for value in vars(owner).values())
    return [getattr(value, "__code__", id(value)) for value in values]


@pytest.mark.parametrize(
    "name", ["sum", "prod", "min", "max", "argmin", "argmax", "mean", "var", "std", "any", "all"]
)
def test_functions_and_methods_are_redirected(log, name):
    x = np.array([[1, 2], [4, 8]], "f4")
    sr.patch_dpnp()
    for result in (getattr(dpnp, name)(dpnp.asarray(x), 0), getattr(dpnp.asarray(x), name)(axis=0)):
        assert result.tolist() == getattr(x, name)(0).tolist()
    assert log.messages == [f"dpnp.{name}: ran in sycl_reduce"] * 2


def test_what_we_do_not_support_goes_to_dpnp(log):
    x = dpnp.ones((2, 3), dtype="f4")
    with sr.patch_dpnp():
        assert dpnp.vecdot(x, x, axes=[1, 1]).tolist() == [3, 3]
        with pytest.raises(TypeError):
            dpnp.sum([1, 2])
    assert [message.split(":")[1] for message in log.messages] == [" left to dpnp"] * 2


def test_everything_is_restored(log):
    before = snapshot()
    sr.patch_dpnp()
    with sr.patch_dpnp():
        pass
    assert snapshot() != before
    sr.unpatch_dpnp()
    assert snapshot() == before
    with pytest.raises(KeyError), sr.patch_dpnp():
        raise KeyError
    assert snapshot() == before


def test_a_slice_of_nans_warns_from_the_callers_line():
    x = dpnp.asarray([[np.nan, np.nan], [1, 2]], dtype="f4")

    def call():
        return dpnp.nanmax(x, axis=1)

    _, expected = outcome(call)
    with sr.patch_dpnp():
        found, given = outcome(call)
    np.testing.assert_array_equal(found.asnumpy(), [np.nan, 2])
    (warning,) = (each for each in expected if each[0] is RuntimeWarning)
    assert {each: given[each] for each in given if each[0] is RuntimeWarning} == {warning: 1}
