"""Expressions as the operands of reductions."""

import operator
import pickle
import tracemalloc

import numpy as np
import pytest

import sycl_reduce as sr
from sycl_reduce._backends.device import kernels
from sycl_reduce._pack import spirv, spirv_words, store

from ..containers import Chunked
from ..devices import available, dtypes, get, has_fp64, is_cpu, put
from ..machinery.test_every_kernel import INNER, OUTER, PANEL
from ..reference import compare, sample

pytestmark = [pytest.mark.sampled, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

# All are exact, so a tree of any depth must give NumPy's own bits.
UNARY = [abs, operator.neg, np.square, np.sign, np.isfinite, lambda a: a.astype("f4")]
BINARY = [
    *(getattr(operator, name) for name in "add sub mul floordiv mod lt ge ne and_ xor".split()),  # noqa: SIM905
    np.minimum,
    np.maximum,
    lambda a, b: np.where(a > b, a, b),
    lambda a, b: a.astype("f4") / b,
]


def random_array(rng, shape):
    """It broadcasts to the shape, and lies in memory in any way. With its twin on the device."""
    own = [1 if rng.random() < 0.25 else extent for extent in shape][rng.integers(2) :]
    dtype = rng.choice(["f4", "f4", "f2", "i2", "u1", "?", *["i8", "f8", "u4"] * has_fp64()])
    order, steps = rng.permutation(len(own)), rng.choice([1, 1, 1, -1, 2], len(own))
    whole = sample([own[axis] * abs(steps[axis]) for axis in order], dtype, rng.integers(99), 0.02)
    cuts = tuple(slice(None, None, int(step)) for step in steps)
    return [a.transpose(np.argsort(order).tolist())[cuts] for a in (whole, put(whole))]


def random_tree(rng, shape):
    """NumPy's values, and the expression."""
    nodes = [(host, sr.lazy(own)) for host, own in (random_array(rng, shape) for _ in range(3))]
    while len(nodes) < 10:
        other = (
            nodes[rng.integers(len(nodes))]
            if rng.random() < 0.8
            else [rng.choice([3, 0]).item()] * 2
        )
        inputs = [nodes[-1]] if rng.random() < 0.2 else [nodes[-1], other]
        function = rng.choice(UNARY if len(inputs) == 1 else BINARY)
        try:
            values = function(*(host for host, _ in inputs))
        except TypeError:
            with pytest.raises(TypeError):
                function(*(own for _, own in inputs))
            continue
        if available(values.dtype) == values.dtype:
            nodes.append((values, function(*(own for _, own in inputs))))
    return nodes[-1]


@pytest.mark.parametrize("seed", range(24))
def test_a_random_tree_is_numpys(seed):
    rng = np.random.default_rng(seed)
    values, expression = random_tree(rng, (3, 70, 132))
    assert (expression.shape, expression.dtype) == (values.shape, values.dtype)
    axis, name = [None, 0, -1, (0, -2)][seed % 4], ["nanmax", "nansum", "argmin"][seed % 3]
    axis = 0 if values.ndim == 2 and axis == (0, -2) else axis
    np.testing.assert_array_equal(get(sr.first(expression, axis=())), values)
    compare(name, getattr(sr, name)(expression, axis), values, axis)


@pytest.mark.parametrize("policy", [PANEL, *[INNER, OUTER] * is_cpu()])
@pytest.mark.parametrize("axis", [0, 1])
def test_every_operand_may_be_an_expression(policy, axis):
    x, y, w = sample((131, 204), "f4"), sample(204, "f4", 1), sample((131, 1), "i1", 2)

    def call(x, y, w):
        weights, where = np.exp(x / 4) + abs(y), (w > -100) | (x > y)
        return sr.covariance(x - y, x * w, axis, weights=weights, where=where, policy=policy)

    lazy = [sr.lazy(put(array)) for array in (x, y, w)]
    weights, where = np.exp(x / 4) + abs(y), (w > -100) | (x > y)
    arrays = map(put, (x - y, x * w))
    stored = sr.covariance(*arrays, axis, weights=put(weights), where=put(where))
    np.testing.assert_allclose(get(call(*lazy)), get(stored), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("describe", {}),
        ("count_nonzero", {}),
        ("vector_norm", {"ord": 1}),
        ("logsumexp", {}),
        ("prod", {}),
        ("sum", {"exact": True}),
    ],
)
def test_it_gives_what_its_values_would(name, options):
    x, y = sample((40, 67), "f4"), sample(67, "f4", 1)
    result = getattr(sr, name)(sr.lazy(put(x)) * put(y), axis=1, **options)
    compare(name, result, x * y, 1, **options)


@pytest.mark.parametrize("name", ["nansum", "nanprod"])
def test_an_integer_dtype_casts_each_value(name):
    x = sample((5, 9), "f4", nans=0.2)
    result = getattr(sr, name)(sr.lazy(put(x)) * 2 + 9, 1, dtype="i8")
    np.testing.assert_array_equal(get(result), getattr(np, name)(x * 2 + 9, 1, dtype="i8"))


@pytest.mark.fp64
def test_vecdot_and_moments_take_expressions():
    x, y = sample((30, 7), "i2") // 300, sample((30, 1), "i2", 1) // 300
    np.testing.assert_array_equal(
        get(sr.vecdot(sr.lazy(put(x)) + 1, -sr.lazy(put(y)), axis=0)), np.vecdot(x + 1, -y, axis=0)
    )
    moments = sr.Moments(axis=0)
    moments.update(sr.lazy(put(x)) - put(y))
    compare("describe", moments.result(), x - y, 0)


def test_an_array_may_be_read_in_two_ways():
    v = np.arange(1, 41, dtype="f4")
    own, square = sr.lazy(put(v)), np.ones((40, 40), "f4").cumsum(0)
    result = sr.mean(own * put(square), axis=0, weights=own + 0)
    np.testing.assert_allclose(get(result), np.average(v * square, 0, v), rtol=1e-6)


@pytest.mark.usefixtures("small_pieces")
def test_host_arrays_that_cannot_be_read_in_place_go_in_pieces():
    x, y = sample((50, 1, 30), "f4"), sample((7, 30), "i2", 1).astype(">i2")
    for axis in (2, (0, 2)):
        compare("argmax", sr.argmax(sr.lazy(Chunked(x, (4, 1, 7))) * y, axis), x * y, axis)


def test_host_arrays_follow_the_others_to_their_device():
    x, y = sample((9, 8), "f4"), sample(8, "f4", 1)
    result = sr.max(y - sr.lazy(put(x)), 0, initial=-9, where=sr.lazy(y) > 0)
    assert type(result) is type(put(x))
    np.testing.assert_array_equal(get(result), np.max(y - x, 0, initial=-9, where=y > 0))


def test_a_new_scalar_builds_no_kernel():
    x = sample(5000, "f4")
    own = sr.lazy(put(x))
    sr.max(own * 0.1 - np.float32(1))
    before = set(kernels)
    for scale in (1.0, -3.5, 1e-9):
        assert get(sr.max(own * scale - np.float32(scale))) == (x * scale - np.float32(scale)).max()
    assert set(kernels) <= before


def test_it_reads_the_present_values_and_survives_pickling():
    x = np.ones(4, "f4")
    twice = sr.lazy(x) + x
    x += 1
    assert sr.sum(twice) == sr.sum(pickle.loads(pickle.dumps(twice))) == 16


def test_broadcasting_makes_no_temporary():
    points, centres = sample((4000, 1, 256), "f4"), sample((16, 256), "f4", 1)
    distances = (sr.lazy(put(points)) - put(centres)) ** 2
    assert sr.plan(sr.sum, distances, axis=2).scratch_bytes == 0
    sr.sum(on_host := (sr.lazy(points) - centres) ** 2, axis=2)
    tracemalloc.start()
    result = sr.sum(on_host, axis=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (2 * result.nbytes if is_cpu() else 2 * points.nbytes)
    np.testing.assert_allclose(result[:9], ((points[:9] - centres) ** 2).sum(2), rtol=1e-6)


def test_float32_never_mentions_float64():
    x, n = (sr.lazy(put(sample(5000, dtype))) for dtype in ("f4", "i2"))
    waves = np.sin(x) + np.cos(x) + np.arctan2(x, 0.3) + np.tanh(x) + np.hypot(x, n)
    growth = np.log(x) + np.log1p(x) + np.exp(x) + np.expm1(x) + x**x + x % 0.1 + x // n
    launch = sr.plan(sr.sum, waves + growth).launches[0]
    binary = spirv.specialise(store.binary(launch.spec, launch.traversal, "spv"), launch.switches)
    assert not spirv_words.declares_float64(binary)


def test_a_quotient_of_integers_is_as_wide_as_the_device_allows():
    result = get(sr.sum(sr.lazy(put([1, 2, 4])) / 8))
    assert (result, result.dtype) == (0.875, available("f8"))


def test_eight_arrays_may_serve_twice():
    arrays = [sample(3000, "i2", seed) // 16 for seed in range(8)]
    total = sum(sr.lazy(put(array)) for array in arrays)
    assert get(sr.sum(total, where=total > 0)) == np.sum(sum(arrays), where=sum(arrays) > 0)


def ones():
    return sr.lazy(np.ones(3, "f4"))


def chain(step, length):
    expression = ones()
    for _ in range(length):
        expression = step(expression)
    return expression


@pytest.mark.parametrize(
    ("act", "error", "words"),
    [
        (lambda: ones() + np.ones(4), ValueError, r"\(3,\) and \(4,\) cannot be broadcast"),
        (lambda: sr.sum(ones(), where=sr.lazy([True] * 2)), ValueError, "where of shape"),
        (lambda: sr.sum(ones(), where=ones()), TypeError, "where must be boolean"),
        (lambda: np.arcsinh(ones()), TypeError, "arcsinh is not supported.*tanh"),
        (lambda: np.sum(ones()), TypeError, "sum is not supported.*with sycl_reduce"),
        (lambda: np.add.reduce(ones()), TypeError, "add.reduce is not supported"),
        (lambda: np.exp(ones(), out=np.ones(3)), TypeError, "takes no out="),
        (lambda: np.log(ones() * 1j), TypeError, "log of complex64"),
        (lambda: ones() + "1", TypeError, "cannot reduce dtype"),
        (lambda: ones() + None, TypeError, "not None"),
        (lambda: sr.lazy([1]) ** -1, ValueError, "negative integer powers"),
        (lambda: sr.lazy(np.ones(1, "u1")) + 256, OverflowError, "256"),
        (lambda: chain(lambda e: e + ones(), 8), ValueError, "8 arrays, not 9"),
        (lambda: sr.sum(chain(lambda e: e + ones(), 7), where=ones() > 0), ValueError, "8 arrays"),
        (lambda: chain(np.sin, 100), ValueError, "100 nodes"),
        (lambda: sr.sum(chain(lambda e: e + 1, 25)), ValueError, "24 scalars"),
        (lambda: bool(ones()), TypeError, "sr.any"),
        (lambda: np.asarray(ones()), TypeError, "sr.sum"),
        (lambda: ones()[0], TypeError, "index its arrays"),
        (lambda: sr.nn.softmax(-ones(), 0), TypeError, "not an Expression"),
        (lambda: sr.sum(ones(), where=sr.lazy(put([1, 2, 3])) > 0), ValueError, "different"),
    ],
)
def test_an_error_names_its_cause(act, error, words):
    with pytest.raises(error, match=words):
        act()


@pytest.mark.parametrize(
    "held",
    [lambda x: np.ma.masked_equal(x, 3), lambda x: x.view(np.memmap), lambda x: Chunked(x, (2,))],
)
def test_an_array_in_a_container_counts_once(held):
    x = held(np.array([1, 2, 3], "f4"))
    expression = sr.lazy(x)
    for _ in range(9):
        expression = expression * x
    assert sr.sum(expression) == 1 + 2**10 + 3**10 * (not np.ma.isMA(x))


def test_a_histogram_takes_an_expression_at_the_limit():
    x = np.array([1, 2, 4], "f4")
    expression = sr.lazy(x)
    for _ in range(99):
        expression = -expression
    assert sr.histogram(expression, 2, where=x > 1)[1].tolist() == [-4, -3, -2]


@pytest.mark.parametrize("dtype", dtypes("f4 f8"))
def test_a_long_expression_gives_the_bits_of_its_steps(dtype):
    """On the CPU it calls its long functions, where a short one has them written out."""
    x = put(np.linspace(0.1, 3, 5001), dtype)
    functions = [np.sin, np.exp, np.log1p, np.tanh] * 5
    whole, stepwise = sr.lazy(x), x
    for function in functions:
        whole = function(whole)
        stepwise = sr.max(function(sr.lazy(stepwise)), axis=())
    np.testing.assert_array_equal(get(sr.max(whole, axis=())), get(stepwise))
