"""The tests in each library's wheel that reach what we patch, and those that the patch breaks."""

from typing import NamedTuple


class Difference(NamedTuple):
    """Regular expressions for the names of some tests and for their failures, and the reason."""

    tests: str
    failure: str
    reason: str


class Suite(NamedTuple):
    modules: list[str]
    sample: list[str]  # the modules that a sample runs
    share: int  # A sample runs one in so many parameter sets.
    differences: list[Difference]
    options: tuple[str, ...] = ()  # for pytest


TWO_WAYS = "it expects two ways to a result to round alike, to the last bit"


def _within(package: str, names: str) -> list[str]:
    return [f"{package}.test_{name}" for name in names.split()]


DPNP_MODULES = [
    f"dpnp.tests.{name}"
    for name in (
        *("test_sum", "test_statistics", "test_nanfunctions", "test_search"),
        *(f"test_mathematical::Test{n}" for n in ("CumLogSumExp", "CumProdCumSum", "LogSumExp")),
        *(f"test_histogram::Test{name}" for name in ("Histogram", "Bincount")),
        "test_linalg::TestNorm",
        "test_product::TestVecdot",
        "test_logic::TestAllAny",
        "test_counting",
    )
]
DPNP = Suite(
    DPNP_MODULES,
    DPNP_MODULES,
    8,
    [
        Difference(
            r"NotImplemented$|Test(MaxMin|StdVar|NanMaxNanMin|NanMean|NanStdVar)::test_error"
            r"|all_any_error",
            r"DID NOT RAISE.*NotImplementedError|NotImplementedError not raised",
            "it expects where= or initial= to be refused, and we implement both",
        ),
        Difference(
            "TestMedian::test_overwrite_input",
            r"assert not dpnp\.all\(ia == ib\)",
            "it expects overwrite_input=True to change the input, and we leave that as it is",
        ),
    ],
)

NUMPY_MODULES = [
    *(f"numpy.lib.tests.test_{n}" for n in ("function_base", "histograms", "nanfunctions")),
    "numpy.lib.tests.test_twodim_base",
    "numpy._core.tests.test_numeric",
    "numpy._core.tests.test_overrides",
    *(f"numpy._core.tests.test_multiarray::Test{n}" for n in ("Stats", "Argmax", "Argmin")),
    "numpy._core.tests.test_multiarray::TestArgmaxArgminCommon",
]
NUMPY = Suite(
    NUMPY_MODULES,
    NUMPY_MODULES,
    8,
    [
        Difference(
            "test_(std|var)_with_mean_keyword|TestPercentile::test_percentile_out",
            r"Max relative difference among violations: [\d.]+e-16",
            "it expects NumPy's own rounding, to the last bit",
        ),
    ],
)

XARRAY_MODULES = _within(
    "xarray.tests",
    """dataarray dataset variable groupby rolling coarsen weighted computation missing
    duck_array_ops dask""",
)
XARRAY = Suite(
    XARRAY_MODULES,
    XARRAY_MODULES,
    24,
    [
        Difference(
            r"Variable::test_reduce(_keepdims(_dask)?)?$|test_corr_dtype_error"
            r"|test_rolling_construct_automatic_rechunk",
            "objects are not (identical|equal)",
            TWO_WAYS,
        ),
    ],
)

DASK = Suite(
    ["dask.array.tests"], _within("dask.array.tests", "reductions percentiles stats masked"), 4, []
)

ASTROPY = Suite(
    ["astropy.units", "astropy.stats"],
    [
        "astropy.stats",
        "astropy.units.tests.test_quantity_non_ufuncs",
        "astropy.units.tests.test_logarithmic",
    ],
    4,
    [
        Difference(
            "TestNanFunctions::test_nanvar_out", r"0.46875 m2> == <Quantity 0.46875 m2", TWO_WAYS
        )
    ],
)

MASKED = Suite(
    ["numpy.ma"],
    _within("numpy.ma.tests", "core extras"),
    8,
    [Difference("test_addsumprod", r"ACTUAL: np.float64\(37699.1118430775", TWO_WAYS)],
)

NDIMAGE_MODULES = _within("scipy.ndimage.tests", "filters measurements morphology")
NDIMAGE = Suite(["scipy.ndimage"], NDIMAGE_MODULES, 8, [], options=("-m", "not slow"))

SCIPY = Suite(
    ["scipy.stats"],
    _within("scipy.stats.tests", "stats mstats_basic binned_statistic rank"),
    8,
    [
        Difference(
            r"TestTtest_ind::test_alternative|test_skewtest_2D_WithMask|test_fit_fix_cov"
            r"|test_moment_center_array_moment|test_axis_nan_policy_fast\[.*-kurtosis-",
            r"Max relative difference among violations: [\d.]+e-1[456]",
            TWO_WAYS,
        ),
        Difference(
            "test_discrete_basic::test_rv_sample$",
            r"dist\.isf\(sf2\)",
            "it inverts a distribution exactly at a step, whose place NumPy's cumsum has rounded",
        ),
        Difference(
            "TestFligner::test_trimmed_nonregression",
            r"ACTUAL: array\(15\.98",
            "it ranks distances from a mean, and the mean's last bit decides which of them tie",
        ),
    ],
    options=("-m", "not slow"),  # as scipy.test() does
)

PANDAS = Suite(
    ["pandas.tests"],
    [
        "pandas.tests.reductions",
        "pandas.tests.test_nanops",
        "pandas.tests.frame.test_reductions",
        *_within("pandas.tests.frame.methods", "quantile rank cov_corr"),
        *_within(
            "pandas.tests.window", "rolling rolling_functions expanding ewm timeseries_window"
        ),
    ],
    8,
    [
        Difference(
            r"test_reduction_axis_none_returns_scalar\[.loat64-\w+-mean",
            r"assert np\.float64\((-?\d\.\d{14})\d*\) == np\.float64\(\1",
            TWO_WAYS,
        )
    ],
    options=(
        "-m",
        "not slow and not network and not db and not clipboard",
    ),  # as pandas.test() does
)

SKLEARN = Suite(
    ["sklearn.preprocessing"],
    _within("sklearn.preprocessing.tests", "data common"),
    4,
    [
        Difference(
            "test_standard_scaler_numerical_stability",
            "DID NOT WARN",
            "it expects a warning about NumPy's rounding of the deviation of equal values",
        )
    ],
)

SUITES = {
    "dpnp": DPNP,
    "numpy": NUMPY,
    "xarray": XARRAY,
    "dask": DASK,
    "astropy": ASTROPY,
    "numpy.ma": MASKED,
    "scipy": SCIPY,
    "ndimage": NDIMAGE,
    "pandas": PANDAS,
    "sklearn": SKLEARN,
}
