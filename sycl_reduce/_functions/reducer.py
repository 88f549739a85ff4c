"""Users' own reducers."""

from collections.abc import Callable
from typing import Any

from .._backends.device import Array
from .._inputs.arguments import Axes
from .._ops.operation import Call
from .._ops.user import operation_of
from .._planning.policy import TilePolicy
from .public import Stating


class Reducer(Stating):
    """A reduction of your own, called like `sum`, and an `op` for batches, segments and groups.

    Args:
        identity: Gives the state of no values: a number, or a tuple of them. Their types are the
            state's; a Python float is float64 where the device has it, and an int is int64.
        update: `(state, value)` to the next state. A value is float32, float64 or a 64-bit integer.
        merge: `(state, state)` to one state. It must be associative and commutative.
        finalize: `state` to the result, or to a tuple of up to 6. By default the state, a single
            number, is the result.
        dtype: The result's dtype, or a tuple of them. By default one result has that of the state's
            first field, and a tuple has the types that `finalize` gives in Python.

    The functions are compiled on first use, which needs `sycl-reduce toolchain`, and cached on
    disk. Numbers that they use from outside are read now.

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
        arguments = {name: value for name, value in locals().items() if name != "self"}
        return self._use(Call(self._operation, arguments))
