"""Ordering, lifetimes and placement on dpctl queues."""

import sys
from concurrent.futures import ThreadPoolExecutor

import dpctl
import dpnp
import numpy as np
import pytest

import sycl_reduce as sr
from sycl_reduce._backends import select, sycl_arrays, sycl_runtime


def test_ordered_with_dpnp_in_both_directions():
    x, results = dpnp.zeros((2000, 2000), dtype="f4"), []
    for _ in range(20):
        x += 1
        results.append(sr.min(x, axis=0) * 2)
    assert [dpnp.asnumpy(r).tolist() for r in results] == [[2.0 * n] * 2000 for n in range(1, 21)]


def test_a_call_does_not_wait():
    x = dpnp.broadcast_to(dpnp.ones(4096, dtype="f4"), (1 << 19, 4096))
    result = sr.var(x)
    (last,) = dpctl.utils.SequentialOrderManager[x.sycl_queue].submitted_events[-1:]
    assert last.execution_status != dpctl.event_status_type.complete
    assert result == 0


@pytest.mark.parametrize("size", [100, 1 << 22])
def test_inputs_may_be_dropped_in_flight(size):
    results = [sr.max(dpnp.full(size, n, dtype="f4")) for n in range(40)]
    assert [float(result) for result in results] == list(range(40))


def test_a_large_input_is_released_without_another_call():
    x = dpnp.ones(1 << 22, dtype="f4")
    manager, view = dpctl.utils.SequentialOrderManager[x.sycl_queue], x[:4]
    manager.wait()
    references = sys.getrefcount(view)
    sr.sum(view)
    manager.wait()
    assert sys.getrefcount(view) == references


@pytest.mark.parametrize("usm_type", ["device", "shared", "host"])
def test_the_result_is_where_the_input_is(usm_type):
    queue = dpctl.SyclQueue(property="in_order")
    x = dpnp.ones((3, 4), dtype="f4", sycl_queue=queue, usm_type=usm_type)
    for source in (x, x.get_array()):
        result = sr.sum(source, axis=0)
        assert (type(result), result.sycl_queue, result.usm_type) == (dpnp.ndarray, queue, usm_type)
        assert result.tolist() == [3] * 4


def test_another_context():
    device = dpctl.SyclDevice()
    queue = dpctl.SyclQueue(dpctl.SyclContext(device), device)
    assert sr.sum(dpnp.ones(9, dtype="f4", sycl_queue=queue)) == 9


def test_different_queues_are_refused():
    x, y = (dpnp.ones(3, dtype="f4", sycl_queue=dpctl.SyclQueue()) for _ in range(2))
    for call in (
        lambda: sr.vecdot(x, y),
        lambda: sr.sum(x, out=y[0]),
        lambda: sr.sum(x, where=y > 0),
    ):
        with pytest.raises(ValueError, match="different queues"):
            call()


def test_device_argument():
    for device in ("cpu", dpctl.SyclDevice("cpu"), dpctl.SyclQueue("cpu"), dpnp.ones(1).device):
        assert sr.sum(np.ones(3, "f4"), device=device) == 3
    with pytest.raises(sr.DeviceError, match=r"'gpu:99'.*opencl:cpu"):
        sr.sum([1], device="gpu:99")
    with pytest.raises(TypeError, match="filter string"):
        sr.sum([1], device=3.5)


def test_eight_threads_on_each_of_four_queues():
    # One queue at a time, and float() from one thread: see "Threads and queues" in docs/api.md.
    for queue in [dpctl.SyclQueue() for _ in range(4)]:
        arrays = [dpnp.full((300, 1000), n, dtype="f4", sycl_queue=queue) for n in range(8)]
        with ThreadPoolExecutor(8) as pool:
            found = list(pool.map(lambda x: [sr.mean(x) for _ in range(50)], arrays))
        assert [set(map(float, means)) for means in found] == [{n} for n in range(8)]
        queue.wait()


def test_eight_threads_with_host_arrays():
    def work(number):
        return {float(sr.mean(np.full((300, 1000), number, "f4"))) for _ in range(50)}

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [{number} for number in range(8)]


def test_a_failed_allocation_leaves_the_queue_usable():
    x = dpnp.broadcast_to(dpnp.ones(1, dtype="f4"), (1 << 42, 2))
    with pytest.raises(MemoryError):
        sr.sum(x, axis=1)
    assert sr.sum(x[:5]) == 10


def test_a_layers_memory_is_used_again_only_when_nothing_can_see_it():
    def layer(value):
        weight = dpnp.full(512, value, dtype="f4")
        return sr.nn.rms_norm(dpnp.ones((1024, 512), dtype="f4"), 512, weight, eps=0)

    def settle():
        dpctl.utils.SequentialOrderManager[kept.sycl_queue].wait()

    kept, view, doubled = layer(1), layer(2)[5], layer(3) * 2
    addresses = set()
    for value in range(4, 12):
        settle()
        addresses.add(layer(value).get_array()._pointer)
    assert [sr.minmax(array) for array in (kept, view, doubled)] == [(1, 1), (2, 2), (6, 6)]
    assert len(addresses) <= 4


def test_memory_is_not_used_again_while_another_threads_kernel_reads_it():
    ones = dpnp.ones((2, 1 << 16), dtype="f4")
    results = [sr.max(ones, axis=0)]
    address = results[0].get_array()._pointer
    for _ in range(3):  # until sycl_reduce itself lets go of it
        float(sr.sum(ones))

    manager = dpctl.utils.SequentialOrderManager[ones.sycl_queue]

    def slow_read():
        total = dpnp.broadcast_to(results.pop(), (20_000, 1 << 16))[:, ::16].max(axis=1)
        return total, manager.submitted_events[-1]

    with ThreadPoolExecutor(1) as pool:
        total, reading = pool.submit(slow_read).result()
    other, other_address = select.home_of(ones).empty((1 << 16,), ones.dtype)
    assert reading.execution_status != dpctl.event_status_type.complete
    assert other_address != address
    manager.wait()
    assert sr.minmax(total) == (1, 1)
    del other
    again = [select.home_of(ones).empty((1 << 16,), ones.dtype) for _ in range(8)]
    assert address in dict(map(reversed, again))


def test_threads_on_one_queue_fetch_only_finished_results():
    device = select.home_of(dpnp.ones(1))

    def work(number):
        x = dpnp.full((400, 2000), number, dtype="f4")
        found = [device.to_host(sr.sum(x, axis=0, initial=turn))[-1] - turn for turn in range(150)]
        return set(found)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [{400 * number} for number in range(4)]


def test_the_runtime_gives_a_kernels_native_handle():
    (launch,) = sr.plan(sr.sum, [1]).launches
    assert sycl_runtime.native_handle(select.for_host_data()._build(launch)).value


def test_an_expression_refuses_arrays_on_two_queues():
    x, y = (dpnp.ones(3, sycl_queue=dpctl.SyclQueue("cpu")) for _ in range(2))
    with pytest.raises(ValueError, match="different queues or devices"):
        sr.lazy(x) + y


@pytest.mark.parametrize("usm_type", ["shared", "host"])
def test_a_histogram_is_counted_in_device_memory(usm_type, monkeypatch):
    x = dpnp.arange(90, dtype="f4", usm_type=usm_type)
    device, kinds = select.home_of(x), []
    empty = device.empty

    def noting_its_kind(*arguments):
        array, address = empty(*arguments)
        kinds.append(array.usm_type)
        return array, address

    monkeypatch.setattr(device, "empty", noting_its_kind)
    counts, _ = sr.histogram(x, 3, (0, 90))
    assert (set(kinds), counts.usm_type, counts.tolist()) == ({"device"}, usm_type, [30] * 3)


def test_host_data_passes_over_a_gpu_whose_watchdog_forbids_the_window(monkeypatch):
    watched = sycl_arrays.on_queue(dpctl.SyclQueue("cpu"))
    watched.limits = watched.limits._replace(name="watched", has_watchdog=True)
    monkeypatch.setattr(select, "device_for", lambda *_, **__: watched)
    monkeypatch.setattr("sycl_reduce._execution.cache.entries", {})
    x, grouped = np.ones(1 << 20, "f4"), {"groups": np.zeros(1 << 20, "i1")}
    assert sr.plan(sr.reduce_windows, sr.sum, x, 9, **grouped).device == "watched"
    assert sr.plan(sr.reduce_windows, sr.sum, x, 1 << 19, **grouped).device != "watched"
    assert sr.reduce_windows(sr.sum, x, 1 << 19, **grouped)[-1] == 1 << 19


@pytest.mark.parametrize("nbytes", [0, 1, 1000, 1 << 26])
def test_scratch_for_host_data_starts_at_a_cache_line(nbytes):
    memory, address = select.device_for(None, "cpu", needs_fp64=False).scratch(nbytes)
    assert address % 64 == 0
    assert 0 <= address - memory.ctypes.data <= memory.nbytes - nbytes
