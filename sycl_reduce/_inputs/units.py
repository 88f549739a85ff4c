"""The units of astropy's and Pint's quantities. We compute with bare numbers, and convert none.

So a unit is followed only far enough to refuse what would have needed a conversion.
"""

from collections.abc import Iterable, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

COMPARING = np.greater, np.greater_equal, np.less, np.less_equal, np.equal, np.not_equal
CHOOSING = np.maximum, np.minimum, np.fmax, np.fmin
ADVICE = "sycl_reduce converts no units, so convert them first, or pass the bare values"


class Unit(NamedTuple):
    symbol: Any  # the library's own object
    quantity: Any  # its class, which takes a number and that object


def of(data: Any) -> Unit | None:
    if isinstance(unit := getattr(data, "_unit", None), Unit):  # It is an Expression.
        return unit
    if hasattr(data, "dims") and hasattr(data, "variable"):  # xarray may hold a quantity.
        data = data.variable._data
    if hasattr(data, "magnitude") and hasattr(data, "units"):
        return Unit(data.units, type(data))
    symbol: Any = getattr(data, "unit", None) if isinstance(data, np.ndarray) else None
    return Unit(symbol, type(1.0 * symbol)) if hasattr(symbol, "to") else None


def shared(units: Iterable[Unit | None], what: str) -> Unit | None:
    """The one unit among them, if any. A bare number counts as being in that unit."""
    known = [unit for unit in units if unit]
    for other in known[1:]:
        if other.symbol != known[0].symbol:
            raise ValueError(f"{what} are in {known[0].symbol} and in {other.symbol}: {ADVICE}")
    return known[0] if known else None


def within(value: Any, what: str) -> Unit | None:
    """The one unit of a quantity, or of the quantities in a list."""
    if not isinstance(value, list | tuple):
        return None if type(value) is np.ndarray or isinstance(value, Number) else of(value)
    if all(issubclass(kind, Number) for kind in set(map(type, value))):
        return None
    return shared((within(item, what) for item in value), what)


def after(ufunc: np.ufunc, operands: Sequence[Any]) -> Unit | None:
    """The unit of a function's result. The library itself shows whether it would convert."""
    if not any(units := list(map(of, operands))):
        return None
    what = f"the operands of {ufunc.__name__}"
    if ufunc in (*COMPARING, *CHOOSING):
        unit = shared(units, what)
        return unit if ufunc in CHOOSING else None
    # An exponent decides the unit, so a number stays what it is.
    numbers = [x if isinstance(x, Number) else 0.7 - 0.4 * n for n, x in enumerate(operands)]
    samples = [u.quantity(x, u.symbol) if u else x for x, u in zip(numbers, units, strict=True)]
    with np.errstate(all="ignore"):
        try:
            found = ufunc(*samples)
        except Exception:  # Each library has its own, for units that do not go together.
            unit = shared(units, what)
            return unit if len(units) > 1 else None
        bare = found.magnitude if hasattr(found, "magnitude") else np.asarray(found)
        if not np.isclose(bare, ufunc(*numbers), rtol=1e-12, atol=0, equal_nan=True):
            symbols = " and ".join(str(unit.symbol) for unit in units if unit)
            raise ValueError(f"{ufunc.__name__} of {symbols} needs a conversion: {ADVICE}")
    return of(found)
