"""Two reducers of one's own. Run `sycl-reduce toolchain` once first."""

import math

import numpy as np

import sycl_reduce as sr

HAS_INF, HAS_NAN = 1, 2


def flag(flags: int, value: float) -> int:
    if math.isnan(value):
        return flags | HAS_NAN
    return flags | HAS_INF if math.isinf(value) else flags


# Eigen's test of a custom reducer: from floats to an integer.
odd_values = sr.Reducer(lambda: np.int32(0), flag, lambda a, b: a | b)

# The count, the mean, and the sums of squared and of cubed deviations.
State = tuple[float, float, float, float]


def pool(a: State, b: State) -> State:
    (n_a, mean_a, squares_a, cubes_a), (n_b, mean_b, squares_b, cubes_b) = a, b
    n = n_a + n_b
    if n == 0:
        return a
    gap = mean_b - mean_a
    step = gap / n
    between = gap * step * n_a * n_b
    cubes = between * step * (n_a - n_b) + 3 * step * (n_a * squares_b - n_b * squares_a)
    return n, mean_a + step * n_b, squares_a + squares_b + between, cubes_a + cubes_b + cubes


def standardised(state: State) -> float:
    n, _, squares, cubes = state
    return math.sqrt(n) * cubes / (squares * math.sqrt(squares))


skewness = sr.Reducer(
    identity=lambda: (0.0, 0.0, 0.0, 0.0),
    update=lambda state, value: pool(state, (1.0, float(value), 0.0, 0.0)),
    merge=pool,
    finalize=standardised,
    dtype=np.float32,
)

if __name__ == "__main__":
    x = np.array([[1, 2, 9], [1, np.inf, 3], [np.nan, np.inf, 0]], "f4")
    print(odd_values(x, axis=1), skewness(x[0]))
