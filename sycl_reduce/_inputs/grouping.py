"""From keys of any kind to numbered groups."""

import functools
from importlib import import_module
from typing import Any

import numpy as np

from .._backends.select import home_of
from . import coordinates, dlpack, units
from .arguments import small_on_host
from .containers import keys_and_mask
from .edges import bins_of, edges_for
from .spreading import spread


def _is_array(item: Any) -> bool:
    """NumPy's masked constant is one."""
    return isinstance(item, list | np.ndarray)


def _column(key: Any) -> tuple[Any, Any, tuple[int, ...]]:
    """On the host, flat and in a form that pandas takes; which of it is masked; and its shape."""
    pandas = import_module("pandas")
    if home_of(key) or dlpack.is_foreign(key):
        key = small_on_host(key)
    if isinstance(key, list | tuple) and not any(map(_is_array, key)):
        # As objects, a missing key makes neither "nan" among text nor floats of large integers.
        key = pandas.Index(key, dtype=object, tupleize_cols=False)
    if isinstance(key, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray):
        return key, None, (len(key),)
    values, mask = keys_and_mask(key)
    if not values.ndim:
        raise ValueError("a key must have an axis, and not be one value")
    shape, mask = (
        values.shape,
        None if mask is None else np.broadcast_to(mask, values.shape).ravel(),
    )
    return values.ravel().astype(values.dtype.newbyteorder("="), copy=False), mask, shape


def _typed(values: np.ndarray) -> np.ndarray:
    """Objects of which none is missing, in the type that they share."""
    if values.dtype != object:
        return values
    return np.asarray(import_module("pandas").Index(values, tupleize_cols=False).infer_objects())


def _distinct(column: Any, mask: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each row's label, and the key of each label."""
    factorize = import_module("pandas").factorize
    if mask is None or not mask.any():
        labels, keys = factorize(column, sort=True)
    else:
        labels = np.full(len(column), -1)
        labels[~mask], keys = factorize(column[~mask], sort=True)
    return labels, _typed(np.asarray(keys))


def _binned(column: Any, mask: Any, bins: Any) -> tuple[np.ndarray, np.ndarray]:
    values, nulls = (column, mask) if isinstance(column, np.ndarray) else keys_and_mask(column)
    is_missing = import_module("pandas").isna(values) | (False if nulls is None else nulls)
    known = _typed(values[~is_missing])
    edges = edges_for(known, bins)
    labels = np.full(len(values), -1)
    labels[~is_missing] = bins_of(known, edges)
    return labels, edges[:-1]


def _combined(columns: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, tuple]:
    """Only the combinations that occur. One key joins at a time, so that no code overflows."""
    (labels, first), *others = columns
    keys: tuple = (first,)
    for key_labels, distinct in others:
        codes = labels.astype("i8") * len(distinct) + key_labels
        labels, codes = _distinct(codes, (labels < 0) | (key_labels < 0))
        earlier, last = np.divmod(codes, max(1, len(distinct)))
        keys = *(key[earlier] for key in keys), distinct[last]
    return labels, keys


def _read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


class Grouping:
    """A division of rows into groups, by keys of any kind.

    Pass it as the labels of `reduce_groups`, or as `groups=` of a scan or a window. Make it once
    and use it often, since later calls then neither sort nor check the keys. Its `len` is the
    number of groups.

    Args:
        *keys: One or more arrays with a key for every row: integers, floats, bools, strings, dates
            or categoricals, on the host or a device. A row whose key is NaN, NaT, None or masked is
            skipped. With several arrays, each combination that occurs is a group. An array may have
            several axes, as the regions of an image do.
        bins: The edges of bins for the key, or a number of equal bins, as in `histogram`. Every bin
            is then a group, and its left edge is its key. With several keys, it is a list with an
            entry for each, which is None for a key that has no bins.

    Attributes:
        keys: The key of each group, in sorted order. With several keys, it is a tuple of such
            arrays.
        sizes: The number of rows in each group.
        labels: The group of each row, or -1 for a row that is skipped. To give each row its group's
            result, use `spread`.

    Example:
        >>> cities = sr.Grouping(["Oslo", "Lima", None, "Oslo"])
        >>> print(cities.keys)
        ['Lima' 'Oslo']
        >>> print(cities.sizes)
        [1 2]
        >>> print(sr.reduce_groups(sr.mean, [1, 20, 99, 3], cities))
        [20.  2.]
    """

    _coordinates = coordinates.NONE
    _key_shape: tuple[int, ...] = ()

    def __init__(self, *keys: Any, bins: Any = None) -> None:
        if not keys:
            raise TypeError("a Grouping needs at least one key")
        cuts = [bins] * len(keys) if len(keys) == 1 or bins is None else bins
        if not isinstance(cuts, list | tuple) or len(cuts) != len(keys):
            raise ValueError(f"bins must be a list with an entry for each of the {len(keys)} keys")
        for key, cut in zip(keys, cuts, strict=True):
            if cut is not None:
                units.within([key, cut], "a key and its bins")
        given = list(map(_column, keys))
        if len(shapes := sorted({shape for *_, shape in given})) > 1:
            are_flat = all(len(shape) == 1 for shape in shapes)
            sizes = f"lengths: {[n for (n,) in shapes]}" if are_flat else f"shapes: {shapes}"
            raise ValueError(f"the keys have different {sizes}")
        self._key_shape = shapes[0]
        columns = [
            _distinct(values, mask) if cut is None else _binned(values, mask, cut)
            for (values, mask, _), cut in zip(given, cuts, strict=True)
        ]
        self._coordinates = functools.reduce(coordinates.joined, map(coordinates.of, keys))
        labels, distinct = _combined(columns)
        self.keys = distinct if len(keys) > 1 else distinct[0]
        count = len(distinct[0])
        self.sizes = _read_only(np.bincount(labels + 1, minlength=count + 1)[1:])
        self._labels = labels.astype(np.min_scalar_type(-count - 1))
        self._largest = int(self.sizes.max(initial=0))
        self._is_empty = np.array(False) if self.sizes.all() else self.sizes == 0
        # Rows that are in order already are segments.
        is_sorted = not (labels[1:] < labels[:-1]).any()
        skipped = len(labels) - self.sizes.sum()
        self._offsets = np.cumsum(np.append(skipped, self.sizes)) if is_sorted else None
        self._on_devices: dict[tuple, Any] = {}

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._key_shape or self._labels.shape  # An older pickle has only its labels.

    @functools.cached_property
    def labels(self) -> np.ndarray:
        """Each row's group, or -1, in the shape of the keys."""
        return _read_only(self._labels.astype(np.intp).reshape(self._shape))

    def spread(self, results: Any, axis: int = 0, fill_value: Any = None) -> Any:
        """Give each row the result of its group.

        Args:
            results: An array with a result for each group, as from `reduce_groups`. It may be a
                masked array, a Dask array, or on a device.
            axis: The axis of `results` along which the groups lie.
            fill_value: What a row gets that is in no group. Without one it is masked in a masked
                array, and otherwise NaN, for which integers become floats.

        Returns:
            The same kind of array, with the axes of the keys in the place of `axis`.

        Example:
            >>> cities = sr.Grouping(["Oslo", "Lima", None, "Oslo"])
            >>> print(cities.spread(sr.reduce_groups(sr.mean, [1, 20, 99, 3], cities)))
            [ 2. 20. nan  2.]
        """
        return spread(results, self.labels, len(self), axis, fill_value)

    def __len__(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        return f"<Grouping of {len(self._labels)} rows into {len(self)} groups>"

    def __getstate__(self) -> dict:
        kept = {name: value for name, value in self.__dict__.items() if name != "labels"}
        return kept | {"_on_devices": {}}
