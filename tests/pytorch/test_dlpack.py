"""PyTorch's tensors as inputs."""

import numpy as np
import pytest
import torch
from ml_dtypes import bfloat16

import sycl_reduce as sr

from ..containers import Exporter
from ..devices import arrays, get, put
from ..reference import check, sample


@pytest.fixture
def place():
    """Where PyTorch's tensors go."""
    return "cuda" if arrays().__name__ == "cupy" else "cpu"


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
