"""The layers, against PyTorch's."""

import random

import numpy as np
import pytest
import torch
from torch.nn import functional

import sycl_reduce as sr

from ..devices import dtypes, get, put
from ..reductions.test_large_layouts import stored_anyhow
from ..reductions.test_layers import image, normal

FLOATS = pytest.mark.parametrize("dtype", dtypes("f2 f4 f8"), ids=str)


ROWS = pytest.mark.parametrize("shape", [(50, 3), (9, 1001), (2, 150, 768), (2, 300_004)], ids=str)


IMAGES = pytest.mark.parametrize(
    ("shape", "channels_last"),
    [
        ((5, 12), False),
        ((3, 12, 7, 7), False),
        ((4, 36, 16, 16), False),
        ((4, 36, 9, 9), True),
        ((2, 6, 30, 41), True),
        ((2, 3, 5, 300), True),
    ],
    ids=str,
)


def tensor(x):
    return torch.from_numpy(x.astype("f8")) if isinstance(x, np.ndarray) else x


def placed(x):
    return put(x) if isinstance(x, np.ndarray) else x


def check(name, x, *arguments, on=None, **options):
    result = get(
        getattr(sr.nn, name)(put(x) if on is None else on, *map(placed, arguments), **options)
    )
    value = getattr(functional, name)(tensor(x), *map(tensor, arguments), **options).numpy()
    assert (result.dtype, result.shape) == (x.dtype, x.shape)
    tolerance = {2: 1e-3, 4: 2e-6, 8: 1e-12}[x.dtype.itemsize]
    floor = np.finfo(x.dtype).smallest_normal if name == "softmax" else 4 * tolerance
    np.testing.assert_allclose(result, value, rtol=tolerance, atol=floor)


@FLOATS
@ROWS
def test_row_layers(shape, dtype):
    x, row = normal(shape, dtype), shape[-1:]
    check("layer_norm", x + 50, row, normal(row, dtype, 1), normal(row, dtype, 2))
    check("rms_norm", x, row, normal(row, dtype, 1), eps=1e-6)
    check("softmax", x, -1)
    check("log_softmax", x, -1)


@pytest.mark.parametrize("dtype", dtypes("f4 f8"), ids=str)
def test_other_axes_views_and_host_data(dtype):
    x = normal((70, 6, 45), dtype)
    check("layer_norm", x, (6, 45))
    check("layer_norm", x[::-1, :, ::-2], (23,), normal(23, "f8"), on=put(x)[::-1, :, ::-2])
    check("layer_norm", x, (45,), on=x)
    check("softmax", x, 0)
    check("log_softmax", x, 1)
    check("rms_norm", x.transpose(2, 1, 0), (70,), eps=0.1, on=put(x).transpose(2, 1, 0))
    check("layer_norm", x[:0], (45,))


@FLOATS
@IMAGES
def test_group_norm(shape, channels_last, dtype):
    x, on = image(shape, channels_last, dtype)
    check("group_norm", x, 3, normal(shape[1], dtype, 1), normal(shape[1], dtype, 2), on=on)


@FLOATS
@IMAGES
@pytest.mark.parametrize("training", [True, False])
def test_batch_norm(shape, channels_last, dtype, training):
    x, on = image(shape, channels_last, dtype)
    mean, var = normal(shape[1], dtype, 3, 30), 0.5 + abs(normal(shape[1], dtype, 4))
    weight, bias = normal(shape[1], dtype, 1), normal(shape[1], dtype, 2)
    check("batch_norm", x, mean, var, weight, bias, training, on=on)


@pytest.mark.parametrize("seed", range(8))
def test_any_layout(seed):
    rng = random.Random(seed)
    groups, dtype = rng.choice([1, 2, 5]), rng.choice(dtypes("f2 f4 f4 f8"))
    extents = [rng.choice([2, 3, 4, 16, 17, 44]) for _ in range(4)]
    x = normal((extents[0], groups * extents[1], *extents[2:]), dtype, mean=3)
    on, channels = stored_anyhow(rng, x), x.shape[1]
    mean, weight, bias = (normal(channels, dtype, seed) for seed in (1, 2, 3))
    check("group_norm", x, groups, weight, bias, on=on)
    check("batch_norm", x, mean, 1 + abs(mean), weight, bias, rng.random() < 0.5, on=on)
    check("layer_norm", x, x.shape[2:], normal(x.shape[2:], dtype, 4), on=on)
    check("softmax", x, rng.randrange(4), on=on)


def test_statistics_in_another_order_than_the_input():
    x = normal((5, 32, 8), "f4")
    check("softmax", x.transpose(2, 1, 0), 1, on=put(x).transpose(2, 1, 0))


def test_running_and_saved_statistics():
    x, ours = normal((8, 5, 30), "f4", mean=3), [put(np.ones(5, "f4")) for _ in range(2)]
    theirs = [torch.ones(5, dtype=torch.float64) for _ in range(2)]
    _, mean, inverse = sr.nn.batch_norm(
        put(x), *ours, training=True, momentum=0.3, return_stats=True
    )
    functional.batch_norm(tensor(x), *theirs, training=True, momentum=0.3)
    values = [*theirs, x.mean((0, 2), "f8"), (x.var((0, 2), "f8") + 1e-5) ** -0.5]
    for result, value in zip([*ours, mean, inverse], values, strict=True):
        np.testing.assert_allclose(get(result), value, rtol=1e-6)
    _, mean, _ = sr.nn.layer_norm(put(x), 30, return_stats=True)
    np.testing.assert_allclose(get(mean), x.mean(2, "f8"), rtol=1e-6)


@pytest.mark.parametrize("running_dtype", dtypes("f2 f4 f8"), ids=str)
@pytest.mark.parametrize("place", [put, np.array, lambda a: a.astype(a.dtype.newbyteorder())])
def test_running_statistics_of_any_dtype_and_stride_move_in_place(running_dtype, place):
    x, start = normal((8, 5, 30), "f4", mean=3), 1 + abs(normal((2, 11), running_dtype, 1))
    whole, on = place(start), put(x) if place is put else x
    theirs = [tensor(row[9::-2]) for row in start]
    sr.nn.batch_norm(on, *(row[9::-2] for row in whole), training=True)
    functional.batch_norm(tensor(x), *theirs, training=True)
    tolerance = max(1e-6, np.finfo(running_dtype).eps)
    np.testing.assert_allclose(get(whole)[:, 9::-2], np.stack(theirs), rtol=tolerance)
    np.testing.assert_array_equal(get(whole)[:, ::2], start[:, ::2])
    _, mean, inverse = sr.nn.batch_norm(on, *(row[9::-2] for row in whole), return_stats=True)
    moved = get(whole)[:, 9::-2].astype("f8")
    np.testing.assert_allclose([get(mean), get(inverse) ** -2 - 1e-5], moved, rtol=1e-6)


@pytest.mark.parametrize("length", [768, 196, 1001])
@pytest.mark.parametrize("place", [put, np.array])
def test_outputs_too_large_for_the_caches(length, place):
    x, weight = normal((4_200_000 // length, length), "f4"), normal(length, "f4", 1)
    check("layer_norm", x, (length,), on=place(x))
    on, variance = (place(array) for array in (x, 1 + abs(weight)))
    result = sr.nn.batch_norm(on, place(weight), variance, eps=0)
    np.testing.assert_allclose(get(result), (x - weight) / np.sqrt(1 + abs(weight)), atol=2e-6)


def test_extreme_values():
    x = normal((4, 100), "f4")
    check("layer_norm", x * 1e30, (100,))
    check("layer_norm", x + 1e6, (100,))
    x[0, 5], x[1, 99], x[2], x[3, 0] = -np.inf, np.inf, -np.inf, np.nan
    check("softmax", x, 1)
    check("log_softmax", x, 1)
