"""The NaN functions behind astropy's statistics. Without Bottleneck, they are NumPy's own."""

from importlib.util import find_spec
from operator import itemgetter
from typing import Any

import numpy as np

from .. import costs
from ..admission import Admitted, axes_of, only
from ..mechanism import LeftError, Offer, Patch, Seam
from ..reductions import reduced
from ..trials import tiny_like, trial


def _size(array: Any) -> int:
    kind = type(array)
    is_quantity = (kind.__module__, kind.__name__) == ("astropy.units.quantity", "Quantity")
    return array.size if kind is np.ndarray or is_quantity else -1


def take(offer: Offer, function: Any, array: Any, axis: Any, **options: Any) -> Any:
    if (name := function.__name__) not in costs.BESIDE_BOTTLENECK:
        raise LeftError(f"we have no {name} that is faster than Bottleneck's")
    x, options = array.view(np.ndarray), only(options, "ddof")
    admitted = Admitted(offer, x, costs.BESIDE_BOTTLENECK[name], floats=True)
    tiny = tiny_like(x) if type(array) is np.ndarray else tiny_like(x) << array.unit
    tried = trial(offer, offer.original, function, tiny, axis, **options)
    axes = axes_of(axis, x.ndim)
    if name == "nanmedian":
        costs.require_rough(offer, x, axes)
    found = reduced(admitted, name, axis=axes, **options)
    if isinstance(tried, np.generic):
        return type(tried)(found)
    result = np.empty_like(tried, shape=np.shape(found))
    result.view(np.ndarray)[...] = found
    return result


SEAM = Seam(
    "astropy.stats.nanfunctions:_apply_bottleneck",
    take,
    _size,
    min(costs.BESIDE_BOTTLENECK.values()),
    itemgetter(1),
    is_private=True,
)
PATCH = Patch("astropy", ("7.1", "8.0"), [SEAM] if find_spec("bottleneck") else [])
