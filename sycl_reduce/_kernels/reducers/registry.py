"""The definition behind each entry of the catalog."""

import numpy as np

from ..catalog import ReducerSpec
from .base import Reducer
from .describe import Describe
from .dots import Dot, WeightedMean
from .exact import ExactSum
from .extremes import Arg, ComplexExtremes, Extremes
from .layers import RootMeanSquare, Softmax, Standardise
from .norms import LogSumExp, PowerNorm, Squares
from .product import IntegerProduct, Product
from .sums import Average, Count, IntegerSum, Sum
from .user import UserReducer
from .welford import Welford

FAMILIES: dict[str, type[Reducer]] = {
    "sum": Sum,
    "integer_sum": IntegerSum,
    "exact_sum": ExactSum,
    "average": Average,
    "dot": Dot,
    "weighted_mean": WeightedMean,
    "count": Count,
    "product": Product,
    "extremes": Extremes,
    "arg": Arg,
    "welford": Welford,
    "describe": Describe,
    "squares": Squares,
    "power_norm": PowerNorm,
    "standardise": Standardise,
    "root_mean_square": RootMeanSquare,
    "softmax": Softmax,
    "logsumexp": LogSumExp,
}
BY_KIND: dict[tuple[str, str], type[Reducer]] = {
    ("product", "i"): IntegerProduct,
    ("extremes", "c"): ComplexExtremes,
}


def reducer_for(spec: ReducerSpec) -> Reducer:
    if spec.source:
        return UserReducer(np.dtype(spec.element), spec.source)
    definition = BY_KIND.get((spec.family, spec.element[0]), FAMILIES[spec.family])
    return definition(*map(np.dtype, spec.element.split("_")))
