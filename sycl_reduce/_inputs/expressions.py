"""Element-wise work that is written now, and done inside a reduction."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._backends.device import Device
from .._backends.select import is_plain_array
from .._planning.dtypes import checked_dtype, value_type
from . import coordinates, dlpack, terms, units
from .containers import values_and_mask
from .datasets import Dataset, DatasetView, is_dataset, measured
from .terms import Term
from .views import View, check_broadcast, view_of

LOGIC = {
    np.logical_and: np.bitwise_and,
    np.logical_or: np.bitwise_or,
    np.logical_xor: np.bitwise_xor,
    np.logical_not: np.invert,
}


def _leaf(array: Any) -> Expression:
    view = view_of(array)
    leaf = Expression(Term("array", value_type(view.dtype), (), array), view.shape)
    leaf._home, leaf._is_plain = view.home, view.owner is array
    return leaf


class _PresentMask(NamedTuple):
    """That of a masked array, which may gain or replace its mask after the expression is made."""

    container: np.ndarray

    def missing(self, known: dict) -> Expression | None:
        return _mask_leaf(self.container.mask, self.container.shape)  # type: ignore[attr-defined]


class _FixedMask(NamedTuple):
    mask: Expression | None

    def missing(self, known: dict) -> Expression | None:
        return self.mask


class _ChosenMask(NamedTuple):
    """As in numpy.ma's `where`, a mask counts only where its value is chosen."""

    condition: Any  # with no masks of its own
    choices: tuple[Masks, Masks]

    def missing(self, known: dict) -> Expression | None:
        flags = [_any_missing(masks, known) for masks in self.choices]
        if all(flag is None for flag in flags):
            return None
        return _where(self.condition, *(False if flag is None else flag for flag in flags))


Masks = tuple[_PresentMask | _FixedMask | _ChosenMask, ...]


def _mask_leaf(mask: Any, shape: tuple[int, ...]) -> Expression | None:
    hides_nothing = not np.ndim(mask) and not mask
    return None if hides_nothing else _leaf(np.broadcast_to(mask, shape))


def _any_missing(masks: Masks, known: dict) -> Expression | None:
    """`known` has what each mask gave, since the choices of a `where` may share many."""
    distinct: dict[Hashable, Expression] = {}
    for mask in masks:
        if id(mask) not in known:
            known[id(mask)] = mask.missing(known)
        if (flags := known[id(mask)]) is not None:
            distinct[tuple(flags._term.arrays) if flags._term.name == "array" else id(flags)] = (
                flags
            )
    return reduce(operator.or_, distinct.values()) if distinct else None


def _with_masks(values: Expression, masks: Masks) -> Expression:
    result = Expression(values._term, values.shape)
    result._home, result._masks, result._coordinates = values._home, masks, values._coordinates
    result._unit = values._unit
    return result


def masked(values: Expression, missing: Expression | None) -> Expression:
    """A masked array, in which nothing need be missing."""
    return _with_masks(values, (_FixedMask(missing),))


def filled(values: Expression, fill_value: Any) -> Expression:
    """Put `fill_value` under the masks, which stay."""
    if (missing := values._missing()) is None:
        return values
    return _with_masks(_where(missing, fill_value, _with_masks(values, ())), values._masks)


def with_gaps(values: Expression, counts: Any, skips_nan: bool, is_masked: bool) -> Expression:
    """Return floats that are NaN just where a value is masked, skipped or not in `counts`.

    A NaN that is not skipped becomes an infinity, which spoils a moment in the same way. If the
    call `is_masked`, so is each value that does not count.
    """
    found, masks = _with_masks(values, ()), values._masks
    found = found if found.dtype.kind in "fc" else found.astype(np.float64)
    if not skips_nan:
        found = _where(found != found, np.inf, found)
    if counts is not True:
        check_broadcast(counts.shape, values.shape, "where")
        masks = *masks, *counts._masks, _FixedMask(~_with_masks(counts, ()))
    found = filled(_with_masks(found, masks), np.nan)
    return found if is_masked else _with_masks(found, ())


def of_dataset(dataset: Dataset) -> Expression:
    values, missing = (_leaf(DatasetView.of(dataset, is_mask=flag)) for flag in (False, True))
    return masked(values, missing) if dataset.has_mask else values


def _of_container(x: Any) -> Expression:
    if is_dataset(x):
        return of_dataset(Dataset(measured(x)))
    array, mask = values_and_mask(x)
    if mask is None:
        return _leaf(array)
    if isinstance(x, np.ndarray) and x.shape:
        return _with_masks(_leaf(array), (_PresentMask(x),))
    return masked(_leaf(array), _mask_leaf(mask, array.shape))


def lazy(x: Any) -> Expression:
    """Wrap an array in an `Expression`, so that arithmetic on it makes no temporary arrays.

    Operators and NumPy's functions on an expression only record what to do. A reduction then
    computes each value as it reads the arrays.

    Args:
        x: An array on the host or a device, a masked array, a list, a number or a dataset. An array
            is not copied.

    Returns:
        An `Expression` with the shape and the values of `x`.

    Example:
        >>> x, y = np.array([1.0, 2.0, 6.0]), np.array([1.0, 4.0, 2.0])
        >>> print(sr.sum((sr.lazy(x) - y) ** 2))
        20.0
        >>> print(sr.mean(x, where=sr.lazy(y) > 1))
        4.0
    """
    if isinstance(x, Expression):
        return x
    kind: type = type(x)
    if is_plain_array(kind) or isinstance(x, View) or dlpack.is_foreign(x):
        return _leaf(x)
    found = _of_container(x)
    found._coordinates, found._unit = coordinates.of(x), units.within(x, "the values of a list")
    return found


def _operand(data: Any) -> Any:
    """An expression, or one of Python's numbers."""
    if data is None or type(data) in terms.WEAK or isinstance(data, Expression):
        return data
    if not (found := lazy(data)).shape and type(found._term.value) is np.ndarray:
        found._term = terms.scalar(found._term.value, found.dtype)
    return found


def _masks_of(*given: Any) -> Masks:
    masks = (
        mask for operand in given if isinstance(operand, Expression) for mask in operand._masks
    )
    return tuple({id(mask): mask for mask in masks}.values())


@lru_cache(maxsize=1024)
def _broadcast(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(a, b)
    except ValueError:
        raise ValueError(f"shapes {a} and {b} cannot be broadcast together") from None


def _one_unit(operands: Sequence[Any]) -> units.Unit | None:
    return units.shared(map(units.of, operands), "the operands of an expression")


def _built(
    build: Callable[..., Term], *given: Any, masks: Callable = _masks_of, unit: Callable = _one_unit
) -> Expression:
    given, operands = tuple(map(_operand, given)), []
    shape: tuple[int, ...] = ()
    home, is_plain, is_masked, named, has_unit = None, True, False, coordinates.NONE, False
    for operand in given:
        if type(operand) is Expression:
            if operand._shape and operand._shape != shape:
                shape = _broadcast(shape, operand._shape) if shape else operand._shape
            if home and operand._home and operand._home is not home:
                raise ValueError(terms.APART)
            home, is_plain = home or operand._home, is_plain and operand._is_plain
            is_masked, has_unit = is_masked or operand._is_masked, has_unit or bool(operand._unit)
            named = (
                coordinates.joined(named, operand._coordinates) if operand._coordinates else named
            )
        operands.append(operand._term if type(operand) is Expression else operand)
    result = Expression(terms.checked(build(*operands)), shape)
    result._home, result._is_plain, result._coordinates = home, is_plain, named
    result._unit = unit(given) if has_unit else None
    return _with_masks(result, masks(*given)) if is_masked else result


def _applied(ufunc: np.ufunc, *given: Any) -> Expression:
    if given[0] is None or given[-1] is None:
        raise TypeError(f"{ufunc.__name__} needs arrays or numbers, not None")
    if ufunc in LOGIC:
        ufunc, given = LOGIC[ufunc], tuple(lazy(operand).astype(bool) for operand in given)
    return _built(partial(terms.applied, ufunc), *given, unit=partial(units.after, ufunc))


def _method(ufunc: np.ufunc) -> Callable[..., Expression]:
    return lambda *operands: _applied(ufunc, *operands)


def _both_ways(ufunc: np.ufunc) -> tuple[Callable[..., Expression], Callable[..., Expression]]:
    return _method(ufunc), lambda self, other: _applied(ufunc, other, self)


def _chosen_masks(condition: Any, yes: Any, no: Any) -> Masks:
    condition_masks = _masks_of(condition)
    if not _masks_of(yes, no):
        return condition_masks
    bare = Expression(condition._term, condition.shape) if condition_masks else condition
    return *condition_masks, _ChosenMask(bare, (_masks_of(yes), _masks_of(no)))


def _where(condition: Any, x: Any = None, y: Any = None) -> Expression:
    if x is None or y is None:
        raise TypeError("where needs a condition and two choices in an expression")
    return _built(
        terms.chosen, condition, x, y, masks=_chosen_masks, unit=lambda given: _one_unit(given[1:])
    )


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    return _built(terms.clipped, a, low, high)


def _no_values(what: str, advice: str) -> TypeError:
    return TypeError(f"an Expression has no values until it is reduced, so {what}: {advice}")


class Expression:
    """Element-wise work on up to 8 arrays, which a reduction does as it reads them.

    Make one with `lazy`, and not by calling this class. Then build on it with operators, and with
    NumPy functions such as `np.exp` and `np.where`. It can be the input, the second input,
    `weights` or `where` of a reduction.

    An expression holds its arrays, not copies, so each reduction sees their present values. It has
    no values of its own, so you cannot index it or convert it to an array.

    Example:
        >>> loss = np.log1p(np.exp(-sr.lazy(np.zeros((2, 3), "f4"))))
        >>> print(loss)
        <Expression of float32, shape (2, 3)>
        >>> print(sr.mean(loss))
        0.6931472
    """

    __slots__ = ("_coordinates", "_home", "_is_plain", "_masks", "_shape", "_term", "_unit")
    __array_priority__ = 1000  # an array on the left gives way

    def __init__(self, term: Term, shape: tuple[int, ...]) -> None:
        if not isinstance(term, Term):
            raise TypeError("make an Expression with sr.lazy(x)")
        self._term, self._shape = term, shape
        self._home: Device | None = None
        self._is_plain = False  # with no mask, and nothing borrowed
        self._masks: Masks = ()
        self._coordinates = coordinates.NONE
        self._unit: units.Unit | None = None

    def __getstate__(self) -> tuple:
        # A device does not pickle, and its arrays are checked again in each call.
        return None, {name: getattr(self, name) for name in self.__slots__} | {"_home": None}

    @property
    def _is_masked(self) -> bool:
        return bool(self._masks)

    def _missing(self) -> Expression | None:
        """True where a value is masked now, or None if none can be."""
        return _any_missing(self._masks, {})

    @property
    def _arrays(self) -> list[Any]:
        return list(self._term.arrays.values())

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape that the expression's arrays broadcast to."""
        return self._shape

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the expression's values, by the rules of NumPy 2."""
        return self._term.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self._shape)

    @property
    def real(self) -> Expression:
        """An expression for the real part of each value."""
        return _built(partial(terms.part, "real"), self)

    @property
    def imag(self) -> Expression:
        """An expression for the imaginary part of each value."""
        return _built(partial(terms.part, "imag"), self)

    def astype(self, dtype: Any) -> Expression:
        """Cast each value to another dtype when it is read.

        Args:
            dtype: The new dtype. A cast from complex to real warns that it drops the imaginary
                part.

        Returns:
            A new `Expression` of that dtype.

        Example:
            >>> print(sr.sum(sr.lazy([1.9, 2.9]).astype("int32")))
            3
        """
        dtype = checked_dtype(dtype)
        if self.dtype.kind == "c" and dtype.kind not in "cb":
            message = "Casting complex values to real discards the imaginary part"
            warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=2)
        cast = _built(partial(terms.cast, dtype=dtype), self)
        cast._unit = None if dtype.kind == "b" else self._unit
        return cast

    def clip(self, min: Any = None, max: Any = None) -> Expression:
        """Limit each value to an interval when it is read.

        Args:
            min: The lower limit, as a number, an array or an expression. None means no limit.
            max: The upper limit, in the same forms.

        Returns:
            A new `Expression` for the limited values.

        Example:
            >>> print(sr.sum(sr.lazy([-5, 2, 90]).clip(0, 10)))
            12
        """
        return _clip(self, min, max)

    def conj(self) -> Expression:
        """Take the complex conjugate of each value when it is read.

        Returns:
            A new `Expression` for the conjugates.

        Example:
            >>> print(sr.sum(sr.lazy([1 + 2j, 3j]).conj()))
            (1-5j)
        """
        return _applied(np.conjugate, self)

    conjugate = conj

    __add__, __radd__ = _both_ways(np.add)
    __sub__, __rsub__ = _both_ways(np.subtract)
    __mul__, __rmul__ = _both_ways(np.multiply)
    __truediv__, __rtruediv__ = _both_ways(np.divide)
    __floordiv__, __rfloordiv__ = _both_ways(np.floor_divide)
    __mod__, __rmod__ = _both_ways(np.remainder)
    __pow__, __rpow__ = _both_ways(np.power)
    __and__, __rand__ = _both_ways(np.bitwise_and)
    __or__, __ror__ = _both_ways(np.bitwise_or)
    __xor__, __rxor__ = _both_ways(np.bitwise_xor)
    __lt__, __le__ = _method(np.less), _method(np.less_equal)
    __gt__, __ge__ = _method(np.greater), _method(np.greater_equal)
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)  # type: ignore[assignment]
    __neg__, __pos__ = _method(np.negative), _method(np.positive)
    __abs__, __invert__ = _method(np.absolute), _method(np.invert)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__":
            raise terms.unsupported(f"{ufunc.__name__}.{method}")
        if options:
            raise TypeError(f"{ufunc.__name__} takes no {next(iter(options))}= in an expression")
        return _applied(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, given: Any, named: Any) -> Any:
        if function not in FUNCTIONS:
            raise terms.unsupported(function.__name__)
        return FUNCTIONS[function](*given, **named)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise _no_values("it cannot be an array", "give it to a reduction such as sr.sum")

    def __bool__(self) -> NoReturn:
        raise _no_values("it is neither true nor false", "use sr.any or sr.all, and & | ~")

    def __getitem__(self, index: Any) -> NoReturn:
        raise _no_values("it cannot be indexed", "index its arrays, as in sr.lazy(x[:, None])")

    def __repr__(self) -> str:
        return f"<Expression of {self.dtype}, shape {self._shape}>"


# Pickles name the class by this, so it must be the public one.
Expression.__module__ = "sycl_reduce"

FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.clip: _clip,
    np.real: lambda val: val.real,
    np.imag: lambda val: val.imag,
    np.astype: Expression.astype,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
}
