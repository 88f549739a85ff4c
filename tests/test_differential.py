"""Random calls against plain float64 loops: any family, input, kind of parts and dtype together.

Pieces are tiny, so that every cut is met. A case depends on its seed alone.
"""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest
from ml_dtypes import bfloat16

import sycl_reduce as sr

from . import guard_pages
from .containers import Chunked
from .devices import available, get, is_cpu, put

PIECE_BYTES = 700
SHORT_FORM, LONG_FORM = range(40), range(40, 1000)
DTYPES = [
    *map(np.dtype, ["?", "i1", "u1", ">i2", "u4", "i8", "u8", "f2", "f8", ">f8", "c8", "c16"])
]
DTYPES += [np.dtype("f4")] * 4 + [np.dtype(bfloat16)]
EXTENTS = [1, 2, 3, 5, 8, 17, 33, 70, 259, 2500]


class Slice(NamedTuple):
    """The values that count for one result, in order."""

    x: np.ndarray
    y: np.ndarray
    places: np.ndarray


class Op(NamedTuple):
    name: str
    reference: Callable
    options: tuple = ()
    second: str = ""  # the keyword of y
    takes_complex: bool = False
    takes_where: bool = True
    moves: bool = True


def _leaders(own, k=2):
    return own.x[np.argsort(np.where(np.isnan(own.x), -np.inf, -own.x), kind="stable")[:k]]


def _known(own):
    return own.x[~np.isnan(own.x)]


OPS = [
    Op("sum", lambda own: own.x.sum(), takes_complex=True),
    Op("nansum", lambda own: _known(own).sum(), takes_complex=True),
    Op("mean", lambda own: own.x.mean(), takes_complex=True),
    Op("nanmean", lambda own: _known(own).mean(), takes_complex=True),
    Op("var", lambda own: own.x.var(), takes_complex=True),
    Op("nanstd", lambda own: _known(own).std(), takes_complex=True),
    Op("mean", lambda own: np.average(own.x, weights=own.y), second="weights", takes_complex=True),
    Op("covariance", lambda own: np.mean(own.x * own.y) - own.x.mean() * own.y.mean(), second="y"),
    Op("max", lambda own: own.x.max(), takes_complex=True, takes_where=False),
    Op("argmin", lambda own: own.places[own.x.argmin()], takes_where=False),
    Op("last", lambda own: own.x[-1], takes_complex=True, takes_where=False),
    Op("count_nonzero", lambda own: np.count_nonzero(own.x), takes_complex=True),
    Op("all", lambda own: own.x.all(), takes_complex=True),
    Op("vector_norm", lambda own: np.linalg.norm(own.x), takes_complex=True),
    Op("logsumexp", lambda own: np.logaddexp.reduce(own.x)),
    Op("median", lambda own: np.median(own.x)),
    Op("nanquantile", lambda own: np.quantile([*_known(own)] or np.nan, 0.3), (("q", 0.3),)),
    Op("top_k", _leaders, (("k", 2),), moves=False),
    Op(
        "histogram",
        lambda own: np.histogram(_known(own), 3, (-4, 5))[0],
        (("bins", 3), ("range", (-4, 5))),
        moves=False,
    ),
]


class Case:
    def __init__(self, seed, allocate):
        self.rng, self.allocate = np.random.default_rng(seed), allocate
        self.op = self.pick(OPS)
        self.source = self.pick(
            ["array", "device", "masked", "expression", "dataset", "dask", "masked dataset"]
        )
        if self.source == "dask" and not (is_cpu() and find_spec("dask")):
            self.source = "dataset"
        self.parts = self.pick(
            ["axes", "segments", "groups", "batch"] + ["windows", "prefixes"] * self.op.moves
        )
        if self.parts == "batch" and self.source in ("expression", "dask"):
            self.parts = "axes"
        self.dtype = self.pick([own for own in DTYPES if self._suits(own)])
        self.shape = []
        for _ in range(self.rng.integers(1, 4)):
            room = 3000 // int(np.prod(self.shape))
            self.shape.append(self.pick([extent for extent in EXTENTS if extent <= room]))
        self.axis = int(self.rng.integers(len(self.shape)))
        if self.op.name in ("median", "nanquantile") and self.parts in ("windows", "prefixes"):
            self.shape[self.axis] = min(self.shape[self.axis], 259)
        self.shape[self.axis] = max(self.shape[self.axis], 2)
        self.x, self.y = self._values(), self.rng.integers(1, 5, self.shape).astype("f4")
        self.missing = self.rng.random(self.shape) < 0.3 * ("masked" in self.source)
        has_where = self.op.takes_where and self.rng.random() < 0.3
        self.where = self.rng.random(self.shape) < 0.8 if has_where else None

    def __repr__(self):
        fields = "source", "parts", "dtype", "shape", "axis"
        return self.op.name + repr(
            {name: getattr(self, name) for name in fields} | {"where": self.where is not None}
        )

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def _suits(self, dtype):
        is_ordinary = dtype.isnative and dtype.kind != "V"
        is_there = (
            dtype.kind == "V" or available(dtype.newbyteorder("=")).itemsize == dtype.itemsize
        )
        return (
            is_there
            and (dtype.kind != "c" or self.op.takes_complex)
            and (is_ordinary or self.source != "device")
        )

    def _values(self):
        values = self.rng.standard_normal(self.shape) * 4
        if self.dtype.kind in "biu":
            whole = values.round() if self.dtype.kind == "i" else abs(values.round())
            return whole.astype(self.dtype)
        if self.dtype.kind == "c":
            values = values + 1j * self.rng.standard_normal(self.shape)
        nans = self.rng.random(self.shape) < self.pick([0, 0, 0.002, 0.2])
        return np.where(nans, np.nan, values).astype(self.dtype)

    def laid_out(self, array):
        """The same values, in some other order in memory."""
        order = self.rng.permutation(array.ndim)
        flips = tuple(slice(None, None, self.pick([1, 1, -1])) for _ in order)
        return self.allocate(array.transpose(order)[flips])[flips].transpose(np.argsort(order))

    def given(self, window=...):
        x, missing = self.laid_out(self.x[window]), self.missing[window]
        chunks = tuple(int(self.rng.integers(1 + extent // 6, extent + 2)) for extent in x.shape)
        x = np.ma.masked_array(x, self.laid_out(missing)) if "masked" in self.source else x
        if self.source == "expression":
            return np.where(self.laid_out(self.y) > 0, sr.lazy(x), sr.lazy(x[:1]))
        if self.source == "dask":
            return import_module("dask.array").from_array(x, chunks, name=False)
        if "dataset" in self.source:
            return Chunked(x, chunks, self.allocate)
        return put(x) if self.source == "device" else x

    def call(self, name, *arguments, **options):
        library = import_module("sycl_reduce.dask") if self.source == "dask" else sr
        op, operands = getattr(sr, self.op.name), {self.op.second: self.y, "where": self.where}
        options |= dict(self.op.options)
        for keyword, array in operands.items():
            if keyword and array is not None and name == "reduce_batch":
                options[keyword] = [self.laid_out(array[window]) for window in self.members]
            elif keyword and array is not None:
                options[keyword] = self.laid_out(array)
        x = list(map(self.given, self.members)) if name == "reduce_batch" else self.given()
        if name != "reduce" or self.source == "dask":
            result = getattr(library, name)(op, x, *arguments, **options)
        else:
            result = op(x, **options)
        result = result[0] if isinstance(result, tuple) else result
        result = result.compute(scheduler="synchronous") if self.source == "dask" else result
        if name in ("reduce", "reduce_prefixes") and self.source == "array" and self.op.moves:
            self._check_overlapping_out(op if name == "reduce" else None, result, options)
        return result if np.ma.isMA(result) else np.asarray(get(result))

    def _check_overlapping_out(self, op, expected, options):
        """The result goes over the input's own memory."""
        expected = np.asarray(expected)
        memory = self.allocate(np.zeros(max(self.x.nbytes, expected.nbytes), "u1"))
        x = np.ndarray(self.x.shape, self.dtype, memory)
        out, x[...] = np.ndarray(expected.shape, expected.dtype, memory), self.x
        if self.op.name not in ("count_nonzero", "covariance", "vector_norm", "last"):
            op(x, out=out, **options) if op else sr.reduce_prefixes(
                getattr(sr, self.op.name), x, out=out, **options
            )
            tolerance = 64 * np.finfo(out.dtype).eps if out.dtype.kind in "fc" else 0
            np.testing.assert_allclose(out, expected, tolerance, tolerance * self.x.size)

    def _table(self, axes):
        """x, y, and which of them count, each with a row for every slice."""
        counts = ~self.missing if self.where is None else ~self.missing & self.where
        wide = self.x.astype("c16" if self.dtype.kind == "c" else "f8")
        ends, depth = range(-len(axes), 0), np.prod([self.shape[axis] for axis in axes], dtype=int)
        arrays = wide, self.y.astype("f8"), counts
        return [np.moveaxis(array, axes, ends).reshape(-1, depth) for array in arrays]

    def slices(self, axes, parts):
        """For each row of the table, one for each part, which is a list of places."""
        for x, y, counts in zip(*self._table(axes), strict=True):
            for places in parts:
                places = places[counts[places]]
                yield Slice(x[places], y[places], places)

    def axes(self):
        others = [axis for axis in range(len(self.shape)) if self.rng.random() < 0.4]
        axes = (self.axis,) if self.op.name == "top_k" else tuple(sorted({self.axis, *others}))
        result = self.call("reduce", axis=self.axis if self.op.name == "top_k" else axes)
        result = np.moveaxis(result, self.axis, -1) if self.op.name == "top_k" else result
        depth = np.prod([self.shape[axis] for axis in axes])
        return result, self.slices(axes, [np.arange(depth)])

    def _along(self, result, parts):
        last = len(self.shape) - 1
        return np.moveaxis(result, self.axis, last), self.slices((self.axis,), parts)

    def segments(self):
        offsets = np.sort(self.rng.integers(0, self.shape[self.axis] + 1, self.pick([2, 4, 9])))
        result = self.call("reduce_segments", self.allocate(offsets), axis=self.axis, fill_value=0)
        return self._along(result, [np.arange(*ends) for ends in pairwise(offsets)])

    def groups(self):
        count = self.pick([1, 3, 12])
        labels = self.rng.integers(-1, count, self.shape[self.axis]).astype(self.pick(["i1", "i8"]))
        labels = np.sort(labels) if self.rng.random() < 0.3 else labels
        keys = (
            sr.Grouping(labels, bins=np.arange(count + 1))
            if self.rng.random() < 0.3
            else self.allocate(labels)
        )
        result = self.call("reduce_groups", keys, count, axis=self.axis, fill_value=0)
        return self._along(result, [np.flatnonzero(labels == label) for label in range(count)])

    def windows(self):
        window, center, length = (
            self.pick([1, 2, 5, 40, 100]),
            self.rng.random() < 0.4,
            self.shape[self.axis],
        )
        result = self.call("reduce_windows", window, axis=self.axis, center=center, min_count=1)
        starts = np.arange(length) - (window // 2 if center else window - 1)
        return self._along(result, [np.arange(max(0, n), min(length, n + window)) for n in starts])

    def prefixes(self):
        if self.source == "dask":  # it has them as windows that are longer than the axis
            result = self.call("reduce_windows", 1 << 20, axis=self.axis, min_count=1)
        else:
            result = self.call("reduce_prefixes", axis=self.axis)
        return self._along(result, [np.arange(n + 1) for n in range(self.shape[self.axis])])

    def batch(self):
        ends = np.sort([0, *self.rng.integers(0, self.shape[0] + 1, 3), self.shape[0]])
        self.members, row = [slice(*pair) for pair in pairwise(ends)], self.x.size // self.shape[0]
        result, parts = (
            self.call("reduce_batch", fill_value=0),
            [np.arange(a * row, b * row) for a, b in pairwise(ends)],
        )
        slices = self.slices(tuple(range(len(self.shape))), parts)
        return result, (
            own._replace(places=own.places - start * row)
            for own, start in zip(slices, ends, strict=False)
        )


def check(case):
    result, slices = getattr(case, case.parts)()
    slices = list(slices)
    values, hidden = (
        part(result).reshape(len(slices), -1) for part in (np.ma.getdata, np.ma.getmaskarray)
    )
    eps = np.finfo(values.dtype).eps if values.dtype.kind in "fc" else 0
    for number, own in enumerate(slices):
        # A scan keeps a masked place masked, and each family has its own rule for no values.
        if not own.x.size or (
            case.parts == "prefixes" and hidden[number].any() and "masked" in case.source
        ):
            continue
        if case.parts == "windows" and case.op.name.startswith("nan") and not _known(own).size:
            assert hidden[number].all() or np.isnan(values[number]).all()
            continue
        expected = np.atleast_1d(case.op.reference(own))
        found = values[number, : len(expected)]
        scale = max(1, np.nanmax(abs(own.x), initial=0), np.nanmax(abs(expected * 1.0), initial=0))
        scale *= np.sqrt(own.x.size) if "sum" in case.op.name else 4
        with np.errstate(over="ignore"):
            is_right = np.isclose(
                found, expected.astype(found.dtype), 0, 4 * eps * scale, equal_nan=True
            )
        assert is_right.all(), f"result {number} of {case} is {found}, not {expected}"
        assert not hidden[number, : len(expected)].any(), f"result {number} of {case} is masked"


@pytest.fixture
def tiny_pieces(monkeypatch):
    monkeypatch.setattr("sycl_reduce._planning.cuts.IN_PLACE_PIECE_BYTES", PIECE_BYTES)
    for name in ("CPU", "GPU", "DATASET"):
        monkeypatch.setattr(f"sycl_reduce._planning.cuts.{name}_PIECE_BYTES", PIECE_BYTES)


pytestmark = [
    pytest.mark.sampled,
    pytest.mark.usefixtures("tiny_pieces"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


@pytest.mark.parametrize("seed", SHORT_FORM)
def test_short_form(seed):
    check(Case(seed, np.ndarray.copy))


@pytest.mark.slow
@pytest.mark.linux
@pytest.mark.parametrize("seed", LONG_FORM)
def test_long_form_between_guard_pages(seed, monkeypatch):
    if is_cpu():
        guard_pages.guard_results_and_scratch(monkeypatch)
    check(Case(seed, guard_pages.guarded))
