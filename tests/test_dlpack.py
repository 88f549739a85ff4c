"""Other libraries' arrays are read where they are."""

import numpy as np
import pytest
import torch
from ml_dtypes import bfloat16

import sycl_reduce as sr

from .containers import Exporter
from .devices import arrays, get, put
from .reference import check, sample


@pytest.fixture
def place():
    """Where PyTorch's tensors go."""
    return "cuda" if arrays().__name__ == "cupy" else "cpu"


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


def test_tensors_give_the_library_of_their_memory(place):
    x = torch.arange(6.0, device=place).reshape(2, 3).T
    result = sr.sum(x, 1, where=x > 0)
    assert type(result) is (np.ndarray if place == "cpu" else arrays().ndarray)
    assert get(result).tolist() == [3, 5, 7]
    assert get(sr.sum((x * 1j).conj())) == -15j


def test_bfloat16_tensors(place):
    x = torch.from_numpy(sample((33, 64), "f4")).to(place, torch.bfloat16)
    check("var", x.float().cpu().numpy(), 0, on=x)
    assert get(sr.reduce_batch(sr.max, [x, x[0]])).tolist() == [x.max().item(), x[0].max().item()]
    output, expected = get(sr.nn.softmax(x, 1)), x.float().softmax(1).cpu()
    assert output.dtype == bfloat16
    np.testing.assert_allclose(output.astype("f4"), expected, rtol=2**-8)
    np.testing.assert_allclose(get(sr.nn.softmax(x, 1, dtype="f4")), expected, rtol=1e-5)


def test_running_statistics_of_tensors_move_in_place(place):
    x = torch.tensor([[1.0, 8], [3, 0]], device=place)
    mean, var = torch.zeros(2, device=place), torch.ones(2, dtype=torch.bfloat16, device=place)
    sr.nn.batch_norm(x, mean, var, training=True, momentum=0.5)
    assert [mean.tolist(), var.tolist()] == [[1, 2], [1.5, 16.5]]


@pytest.mark.parametrize("call", [sr.sum, sr.lazy, lambda x: sr.nn.softmax(x, 0)])
def test_a_gradient_is_not_dropped(place, call):
    with pytest.raises(TypeError, match=r"requires a gradient.*detach"):
        call(torch.ones(3, device=place, requires_grad=True))


def test_work_is_ordered_with_the_lenders_own_stream(place):
    size, results = 1 << 22, []
    if place == "cuda":
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.zeros(16 * size, device=place)
            for _ in range(20):
                x += 1
                results.append(sr.minmax(x))
    else:
        import dpctl

        x = arrays().zeros(size, dtype="f4", sycl_queue=dpctl.SyclQueue(put(0).sycl_device))
        for _ in range(20):
            x += 1
            results.append(sr.minmax(Exporter(x)))
    assert [list(map(get, ends)) for ends in results] == [[n, n] for n in range(1, 21)]
