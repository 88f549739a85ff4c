"""ndimage's statistics of the labelled regions that an `index` lists."""

from typing import Any

import numpy as np

from ....deferred import ours
from ... import costs
from ...admission import Admitted, host_size
from ...mechanism import LeftError, Offer, Rerun, Seam


class Regions:
    """Making one raises if we may not reduce them."""

    def __init__(self, offer: Offer, image: Any, labels: Any, index: Any) -> None:
        if labels is None or index is None or np.isscalar(index):
            raise LeftError("it is of one region, which SciPy hands to NumPy")
        self.admitted = Admitted(offer, image, costs.REGIONS, labels)
        if (
            image.dtype == bool
            or labels.shape != image.shape
            or labels.dtype.char not in "bBhHiIlq"
        ):
            raise LeftError("the image is of bools, or the labels are no integers of its shape")
        self.index = offer.ask(np.asarray, index, order="C")
        if self.index.dtype.kind not in "iu" or not (self.index.ndim and self.index.size):
            raise LeftError("its index is no list of integers")
        lowest, highest = map(int, self.admitted.run(ours.minmax, labels))
        if lowest < 0 or highest > labels.size or highest == np.iinfo(labels.dtype).max:
            raise LeftError("SciPy has its own rules for negative or huge labels")
        self.values, self.labels, self.count = image.ravel(), labels.ravel(), highest + 1
        costs.check_depth(offer, labels.size // self.count)
        self.is_labelled = (self.index >= 0) & (self.index <= highest)

    def reduce(self, op: Any, values: Any = None, **options: Any) -> np.ndarray:
        """Each label's result, which is 0 if no pixel has it."""
        # Each frame of a movie has another count, and a round one lets them share their plans.
        step = 1 << max(0, self.count.bit_length() - 3)
        arguments = op, self.values if values is None else values, self.labels
        found = self.admitted.run(
            ours.reduce_groups, *arguments, -(-self.count // step) * step, **options
        )
        return found[: self.count]

    def areas(self) -> np.ndarray:
        """In pixels, with or without a value."""
        return self.reduce(ours.count, self.labels)

    def listed(self, results: np.ndarray) -> np.ndarray:
        found = results[np.where(self.is_labelled, self.index, 0)]
        found[~self.is_labelled] = 0
        return found


def take_sums(offer: Offer, input: Any, labels: Any, index: Any, centered: bool) -> Any:
    regions = Regions(offer, input, labels, index)
    regions.admitted.require_moderate(input.size, 1 + centered)
    counts, sums = regions.areas(), regions.reduce(ours.sum, dtype=np.float64)
    found = regions.listed(counts), regions.listed(sums)
    if not centered:
        return found
    variances = np.where(counts > 0, regions.reduce(ours.var, dtype=np.float64), 0)
    result = *found, regions.listed(variances * counts)
    # SciPy warns as it divides by the size of a region without pixels.
    with_gap = {"input": np.ones(2), "labels": np.array([0, 2]), "index": [0]}
    return result if counts.all() else Rerun(with_gap, result)


def take_selection(
    offer: Offer,
    input: Any,
    labels: Any,
    index: Any,
    find_min: bool,
    find_max: bool,
    find_median: bool,
) -> list[np.ndarray]:
    """The places of extremes are left, since an unstable sort decides SciPy's ties."""
    regions = Regions(offer, input, labels, index)
    if regions.count + 1 > np.iinfo(labels.dtype).max:
        raise LeftError("SciPy's count of the labels wraps around")
    regions.admitted.require_moderate(nans=False)
    wanted = [ours.min] * find_min + [ours.max] * find_max
    found = [regions.listed(regions.reduce(op, fill_value=0)) for op in wanted]
    if find_median:
        if not regions.listed(regions.areas()).all():
            raise LeftError("SciPy has its own median for a region without pixels")
        found.append(regions.listed(regions.reduce(ours.median)))
    return found


SEAMS = [
    Seam(f"scipy.ndimage._measurements:{name}", take, host_size, costs.REGIONS, is_private=True)
    for name, take in (("_stats", take_sums), ("_select", take_selection))
]
