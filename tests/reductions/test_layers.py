"""What the layers promise by themselves. `pytorch/test_layers.py` has the reference."""

import numpy as np
import pytest

import sycl_reduce as sr

from ..devices import get, put

pytestmark = pytest.mark.sampled


def normal(shape, dtype, seed=0, mean=0.0):
    return (mean + np.random.default_rng(seed).standard_normal(shape)).astype(dtype)


def image(shape, channels_last, dtype):
    if not channels_last:
        x = normal(shape, dtype, mean=30)
        return x, put(x)
    x = normal((shape[0], *shape[2:], shape[1]), dtype, mean=30)
    return x.transpose(0, 3, 1, 2), put(x).transpose(0, 3, 1, 2)


def test_saved_statistics_of_groups_with_channels_last():
    x, on = image((2, 6, 30, 41), True, "f4")
    _, mean, inverse = sr.nn.group_norm(on, 3, eps=0, return_stats=True)
    rows = x.reshape(2, 3, -1).astype("f8")
    np.testing.assert_allclose([get(mean), 1 / get(inverse)], [rows.mean(2), rows.std(2)], 1e-6)


def test_an_empty_batch_leaves_the_running_statistics():
    running = [put(np.full(3, value, "f4")) for value in (2, 4)]
    assert sr.nn.batch_norm(put(np.ones((0, 3), "f4")), *running, training=True).shape == (0, 3)
    assert [get(array).tolist() for array in running] == [[2] * 3, [4] * 3]


def test_reported_cases():
    result = sr.nn.layer_norm(put([30001, 30003, 30005, 30007], "f4"), 4)  # pytorch#51102
    np.testing.assert_allclose(get(result), [-1.341639, -0.447213, 0.447213, 1.341639], atol=1e-6)
    for length in (7, 7000):  # onnxruntime#21935
        assert not get(sr.nn.layer_norm(put(np.full(length, 300.3, "f4")), length)).any()


@pytest.mark.parametrize(
    ("error", "cause", "call"),
    [
        (ValueError, "does not end in", lambda x: sr.nn.layer_norm(x, (2,))),
        (ValueError, r"weight has shape \(2,\)", lambda x: sr.nn.rms_norm(x, 6, x[:, 0])),
        (ValueError, "num_groups=4", lambda x: sr.nn.group_norm(x, 4)),
        (ValueError, "channel axis", lambda x: sr.nn.group_norm(x[0], 1)),
        (ValueError, "running_mean and running_var", lambda x: sr.nn.batch_norm(x, None, None)),
        (ValueError, "more than one", lambda x: sr.nn.batch_norm(x[:1], None, None, training=True)),
        (TypeError, "in place", lambda x: sr.nn.batch_norm(x, [0.0] * 6, [1.0] * 6, training=True)),
        (ValueError, "eps", lambda x: sr.nn.layer_norm(x, 6, eps=-1)),
        (TypeError, "not int64", lambda _: sr.nn.softmax([1, 2], 0)),
        (np.exceptions.AxisError, "axis 2", lambda x: sr.nn.softmax(x, 2)),
    ],
)
def test_refused(error, cause, call):
    with pytest.raises(error, match=cause):
        call(put(np.ones((2, 6), "f4")))
