"""What a request becomes when its values' weights decay."""

from .._pack import store
from .._planning.requests import Request
from .types import F32, F64


def decayed(
    request: Request, alpha: float, *, has_fp64: bool, is_recursive: bool = False
) -> Request:
    """Its states are float64 wherever the device has that, since they take a value at a time."""
    (name, dtype), *others = request.results
    is_cast = request.cast_to is not None or request.finish.delivered_as is not None
    if not request.decayed or others or is_cast or request.initial is not None:
        raise TypeError(
            "only a plain sum, mean, var, std, covariance or correlation can decay, "
            "or one of their NaN twins"
        )
    if request.spec.element[0] == "c":
        raise TypeError("a decay needs real numbers")
    if is_recursive and name == "sum":
        raise TypeError("a sum has no recursive form, so it needs adjust=True")
    floating = F64 if has_fp64 else F32
    family = request.decayed.replace("decayed", "recursive") if is_recursive else request.decayed
    return Request(
        store.catalog()[f"{family}-{floating.str[1:]}"],
        ((name, dtype if dtype.kind == "f" else floating),),
        skip_nan=request.skip_nan,
        number=request.number,
        alpha=alpha,
    )
