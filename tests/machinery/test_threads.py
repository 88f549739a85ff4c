"""Whatever works on one thread works on another, on every back end."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sycl_reduce as sr
from sycl_reduce._cli.cases import CASES, make_inputs

from ..devices import get, put


def on_a_new_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def fetched(result):
    return [get(field) for field in (result if isinstance(result, tuple) else [result])]


@pytest.fixture(scope="module")
def inputs():
    return {name: put(array) for name, array in make_inputs(1).items()}


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=case.name, marks=[pytest.mark.full] * bool(number % 16))
        for number, case in enumerate(case for case in CASES if not case.on_host)
    ],
)
def test_a_warm_call_gives_the_same_on_a_new_thread(case, inputs):
    def call():
        return fetched(case.call(*map(inputs.get, case.inputs)))

    expected = call()
    np.testing.assert_equal(on_a_new_thread(call), expected)


def test_a_first_call_on_a_new_thread():
    x = put(np.ones((77, 1013), "i2"))
    assert on_a_new_thread(lambda: get(sr.ptp(x, axis=1))).tolist() == [0] * 77
