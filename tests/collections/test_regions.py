"""Labels over several axes, joint histograms and fitted lines, against SciPy and NumPy."""

import numpy as np
import pytest
from scipy import ndimage, stats

import sycl_reduce as sr

from ..devices import dtypes, get, put

pytestmark = pytest.mark.sampled


def normal(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, "f4")


@pytest.mark.parametrize("cut", [np.s_[:, :], np.s_[3:, :-5], np.s_[::-1, ::2]])
def test_regions_of_an_image(cut):
    image, labels = normal((61, 47)), np.random.default_rng(1).integers(-1, 9, (61, 47))
    x, own = put(image)[cut], put(labels)[cut]
    image, labels, index = image[cut], labels[cut], np.arange(9)
    for given, axes in (
        (own, (0, 1)),
        (sr.Grouping(np.ma.masked_less(labels, 0)), (0, 1)),
        (own.T, (1, 0)),
    ):
        means = get(sr.reduce_groups(sr.mean, x, given, axis=axes))
        np.testing.assert_allclose(means, ndimage.mean(image, labels, index), atol=1e-7)
        medians = get(sr.reduce_groups(sr.median, x, given, axis=axes))
        np.testing.assert_allclose(medians, ndimage.median(image, labels, index), atol=1e-7)
    places = get(sr.reduce_groups(sr.argmax, x, own, axis=(0, 1)))
    np.testing.assert_array_equal(image.ravel()[places], ndimage.maximum(image, labels, index))


def test_other_axes_are_kept():
    x, labels = normal((2, 5, 3, 7)), np.random.default_rng(1).integers(0, 4, (5, 7))
    found = get(sr.reduce_groups(sr.sum, sr.lazy(put(x)) * 2, labels, 5, axis=(1, 3), fill_value=9))
    expected = np.einsum("aibj,ijg->agb", 2 * x, labels[..., None] == np.arange(4))
    np.testing.assert_allclose(found[:, :4], expected, atol=1e-5)
    assert (found[:, 4] == 9).all()


def test_labels_spread_a_result_back():
    grouping = sr.Grouping(np.array([[7, 3], [np.nan, 7]]))
    assert grouping.labels.tolist() == [[1, 0], [-1, 1]]
    means = sr.reduce_groups(sr.mean, [[1, 5], [9, 3]], grouping, axis=(0, 1))
    assert means[grouping.labels][0].tolist() == [2, 5]


@pytest.mark.parametrize("labels", [np.zeros((3, 2), int), np.zeros(6, int), sr.Grouping([1] * 6)])
def test_labels_of_the_wrong_shape(labels):
    with pytest.raises(ValueError, match="the labels have shape"):
        sr.reduce_groups(sr.sum, put(np.ones((2, 3), "f4")), labels, axis=(0, 1))


@pytest.mark.parametrize("dtype", dtypes("f4 f8 i2"))
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bins": (7, 300), "range": [(-9, 20), None]},
        {"bins": np.array([-30, -1, 0, 0.5, 11])},
        {"bins": [[-5, 0, 5], 4], "density": True},
    ],
)
def test_a_joint_histogram_is_numpys(options, dtype):
    x, y = (10 * normal((2, 9001))).astype(dtype)
    for weights in (None, abs(normal(9001, 1))):
        found = sr.histogram2d(
            put(x), put(y), weights=None if weights is None else put(weights), **options
        )
        edges = list(map(get, found[1:]))
        for own, theirs in zip(edges, np.histogram2d(x, y, **options)[1:], strict=True):
            np.testing.assert_allclose(own, theirs, atol=1e-5)
        if found[1].dtype.itemsize >= np.result_type(x, 1.0).itemsize:
            expected = np.histogram2d(x, y, edges, weights=weights, density=options.get("density"))
            np.testing.assert_allclose(get(found[0]), expected[0], rtol=1e-6)


def test_more_dimensions_slices_and_masks():
    points, options = normal((5000, 4)), {"bins": (2, 3, 4, 5), "range": [(-2, 2)] * 4}
    expected, edges = np.histogramdd(points, **options)
    for sample in (put(points), list(put(points).T)):
        counts, found = sr.histogramdd(sample, **options)
        np.testing.assert_array_equal(get(counts), expected)
        np.testing.assert_allclose(get(found[3]), edges[3], atol=1e-7)
    x, y = points.reshape(2, 2, -1)
    counts = sr.histogram2d(
        put(x), sr.lazy(put(y)) * 2, 4, [(-2, 2)] * 2, axis=1, where=put(x > 0)
    )[0]
    expected = np.histogram2d(x[1][x[1] > 0], 2 * y[1][x[1] > 0], 4, [(-2, 2)] * 2)[0]
    np.testing.assert_array_equal(get(counts)[1], expected)


@pytest.mark.parametrize(
    ("cause", "call"),
    [
        ("bins in all", lambda x: sr.histogramdd([x, x, x], 10**4)),
        ("one shape", lambda x: sr.histogram2d(x, x[1:])),
        ("each of the 2 dimensions", lambda x: sr.histogramdd([x, x], [3, 3, 3])),
    ],
)
def test_bad_grids(cause, call):
    with pytest.raises(ValueError, match=cause):
        call(put([1, 2, 3], "f4"))


def test_fitted_lines():
    x = 1000 + normal((5, 400))
    y = 3 * x + normal((5, 400), 1)
    expected = [
        stats.linregress(*pair)[:3] for pair in zip(x.astype("f8"), y.astype("f8"), strict=True)
    ]
    found = sr.linregress(put(x), put(y), 1)
    np.testing.assert_allclose(get(found.slope), np.array(expected)[:, 0], rtol=1e-6)
    np.testing.assert_allclose(get(found.intercept), np.array(expected)[:, 1], atol=2e-3)
    np.testing.assert_allclose(get(found.rvalue), np.array(expected)[:, 2], rtol=1e-6)
    by_group = sr.reduce_groups(
        sr.linregress, put(x.ravel()), np.arange(2000) // 400, y=put(y.ravel())
    )
    np.testing.assert_allclose(get(by_group.slope), get(found.slope), rtol=1e-6)
    skipping = sr.linregress(
        put([0, 1, 2, 3], "f4"),
        put([1, np.nan, 5, 0], "f4"),
        weights=put([1, 1, 2, 0]),
        skipna=True,
    )
    np.testing.assert_allclose(list(map(get, skipping)), [2, 1, 1], rtol=1e-6)
