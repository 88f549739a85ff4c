"""What a request becomes when its values' weights decay."""

from .._pack import store
from .._planning.requests import Request
from .types import F32, F64

# For the family and the result of a plain request, the reducer that gives that result with a decay.
DECAYED = {
    **dict.fromkeys(("sum", "integer_sum", "average", "weighted_mean"), ("sum", "mean")),
    **dict.fromkeys(("welford", "weighted_spread", "narrow_moments"), ("mean", "var", "std")),
    "comoments": ("covariance", "correlation"),
}


def decayed(request: Request, alpha: float, *, has_fp64: bool) -> Request:
    """Its states are float64 wherever the device has that, since they take a value at a time."""
    (name, dtype), *others = request.results
    is_plain = not (others or request.magnitude or request.initial or request.delivered_as)
    if name not in DECAYED.get(request.spec.family, ()) or not is_plain or request.cast_to:
        raise TypeError(
            "only a plain sum, mean, var, std, covariance or correlation can decay, "
            "or one of their NaN twins"
        )
    if request.spec.element[0] == "c":
        raise TypeError("a decay needs real numbers")
    floating = F64 if has_fp64 else F32
    is_level = name in ("sum", "mean") and not request.spec.family.startswith("weighted")
    family = "decayed_mean" if is_level else "decayed_moments"
    return Request(
        store.catalog()[f"{family}-{floating.str[1:]}"],
        ((name, dtype if dtype.kind == "f" else floating),),
        skip_nan=request.skip_nan,
        number=request.number,
        alpha=alpha,
    )
