"""Users' own reducers."""

from collections.abc import Callable
from typing import Any

from .._backends.device import Array
from .._inputs.arguments import Axes
from .._ops.operation import Call
from .._ops.user import operation_of
from .._planning.policy import TilePolicy
from .docstrings import documented
from .public import Redirectable


class Reducer(Redirectable):
    """A reduction that you define by plain Python functions.

    Call it as you would `sum`, or pass it as the `op` of `reduce_groups` and its relatives. Its
    state is what it remembers of the values that it has seen, such as a sum and a count.

    The functions are compiled on first use and cached on disk. That needs the compiler which
    `sycl-reduce toolchain` sets up, on Linux. Numbers that the functions use from outside are read
    when the `Reducer` is made.

    Args:
        identity: A function that gives the state of no values: a number, or a tuple of up to 32.
            Their types are the state's. A Python float is float64 where the device has it, and an
            int is int64.
        update: A function from `(state, value)` to the next state. A value is a float32, a float64
            or a 64-bit integer.
        merge: A function from two states to one. It must be associative and commutative.
        finalize: A function from the state to the result, or to a tuple of up to 6 results. By
            default the state, which must then be one number, is the result.
        dtype: The result's dtype, or a tuple of them. By default one result has that of the state's
            first field, and a tuple has the types that `finalize` gives in Python.

    Example:
        >>> negatives = sr.Reducer(lambda: 0, lambda n, x: n + (x < 0), lambda a, b: a + b)
        >>> print(negatives([[1.0, -2.0], [-3.0, -4.0]], axis=1))
        [1 2]
    """

    def __init__(
        self,
        identity: Callable[[], Any],
        update: Callable[[Any, Any], Any],
        merge: Callable[[Any, Any], Any],
        finalize: Callable[[Any], Any] | None = None,
        *,
        dtype: Any = None,
    ) -> None:
        self._operation = operation_of(identity, update, merge, finalize, dtype)

    @documented
    def __call__(
        self,
        a: Any,
        axis: Axes = None,
        *,
        out: Array = None,
        keepdims: bool = False,
        where: Any = True,
        skipna: bool = False,
        device: Any = None,
        policy: TilePolicy | None = None,
    ) -> Any:
        """Reduce the values along the given axes.

        Returns:
            The result for each slice, or a tuple of results if `finalize` gives a tuple.

        Example:
            >>> squares = sr.Reducer(lambda: 0.0, lambda s, x: s + x * x, lambda a, b: a + b)
            >>> print(squares([3.0, np.nan, 4.0], skipna=True))
            25.0
        """
        arguments = {name: value for name, value in locals().items() if name != "self"}
        return self._use(Call(self._operation, arguments))
