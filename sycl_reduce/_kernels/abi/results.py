"""What every kernel that has a reducer, or writes results, shares."""

from typing import Annotated, NamedTuple

from .tasks import Word

MAX_RESULTS = 6
BFLOAT16_SIZE = 3  # This code stands for bfloat16 among the sizes of results.
# In the compiler's messages, what follows this is about a user's own code.
USER_ERROR = "USER ERROR\n"
# What a user's reducer may call from `math`, with NumPy's name for each.
MATH_FUNCTIONS = {
    **{name: name for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "sqrt")},
    **{name: name for name in ("hypot", "copysign", "fabs", "floor", "ceil")},
    **{name: name for name in ("isfinite", "isinf", "isnan")},
    "atan2": "arctan2",
    "pow": "power",
}

Results = Annotated[tuple, MAX_RESULTS]  # their addresses, in the reducer's order


class RequestSwitches(NamedTuple):
    result_sizes: Word = 0  # four bits a result: bytes of its real type, or 0 if not wanted
    unsigned: Word = 0  # 64-bit integer elements are uint64
    skip_nan: Word = 0
    skips_weightless: Word = 0  # a value of weight 0 is left out, whatever it is
    marks_empty: Word = 0  # a mask may leave an extreme with no value
    exponentiates: Word = 0  # softmax, and not its logarithm
    initial: Word = 0  # the reducer's parameters are one more value to reduce
    has_halvings: Word = 0  # decays: the weights say how many half-lives each place is later
    writes_states: Word = 0  # in the place of results


class Parameters(NamedTuple):
    """The bits of the numbers that a reducer is given."""

    first: Word  # ddof, a norm's order, eps or `initial`
    second: Word  # a decay's alpha, or the imaginary part of `initial`


class States(NamedTuple):
    """Stored states. Each field of theirs has a plane."""

    address: Word
    plane: Word  # how many states a plane holds
