import logging

import dpnp
import numpy as np
import pytest

import sycl_reduce as sr


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "sycl_reduce")
    yield caplog
    sr.unpatch_dpnp()


def snapshot():
    owners = dpnp, dpnp.linalg, dpnp.ndarray
    return [{name: id(value) for name, value in vars(owner).items()} for owner in owners]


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
