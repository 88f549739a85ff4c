"""The tests in each library's wheel that reach what we patch, and those that the patch breaks."""

from typing import NamedTuple


class Difference(NamedTuple):
    """Regular expressions for the names of some tests and for their failures, and the reason."""

    tests: str
    failure: str
    reason: str


class Suite(NamedTuple):
    modules: list[str]
    differences: list[Difference]
    options: dict[str, int]  # of the patch
    sampled_share: int  # A sample runs one in so many parameter sets.
    whole: tuple[str, ...] = ()  # A sample runs all the parameter sets of these modules.


DPNP_CORE = "test_sum", "test_statistics", "test_nanfunctions", "test_search"
DPNP = Suite(
    [
        f"dpnp.tests.{name}"
        for name in (
            *DPNP_CORE,
            *(
                f"test_mathematical::Test{n}"
                for n in ("CumLogSumExp", "CumProdCumSum", "LogSumExp")
            ),
            *(f"test_histogram::Test{name}" for name in ("Histogram", "Bincount")),
            "test_linalg::TestNorm",
            "test_product::TestVecdot",
            "test_logic::TestAllAny",
            "test_counting",
        )
    ],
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
    {},
    8,
    DPNP_CORE,
)

NUMPY = Suite(
    [
        *(f"numpy.lib.tests.test_{n}" for n in ("function_base", "histograms", "nanfunctions")),
        "numpy.lib.tests.test_twodim_base",
        "numpy._core.tests.test_numeric",
        "numpy._core.tests.test_overrides",
        *(f"numpy._core.tests.test_multiarray::Test{n}" for n in ("Stats", "Argmax", "Argmin")),
        "numpy._core.tests.test_multiarray::TestArgmaxArgminCommon",
        "numpy.ma.tests.test_extras",
    ],
    [
        Difference(
            "test_(std|var)_with_mean_keyword|TestPercentile::test_percentile_out",
            r"Max relative difference among violations: [\d.]+e-16",
            "it expects NumPy's own rounding, to the last bit",
        ),
        Difference(
            "test_overrides::test_function_like",
            r"type\(np\.mean\) is",
            "it asks for the type of np.mean, which no replacement can keep",
        ),
    ],
    {"min_size": 0},
    8,
)

XARRAY = Suite(
    [
        f"xarray.tests.test_{name}"
        for name in [
            "dataarray",
            "dataset",
            "variable",
            "groupby",
            "rolling",
            "coarsen",
            "weighted",
            "computation",
            "missing",
            "duck_array_ops",
            "dask",
        ]
    ],
    [
        Difference(
            "Variable::test_reduce_keepdims|test_groupby_reduce_keep_attrs|resample_gh_9108",
            "objects are not (identical|equal)",
            "it expects two ways to a mean to have the same rounding, to the last bit",
        ),
        Difference(
            "TestVariable::test_reduce_use_bottleneck",
            "DID NOT RAISE",
            "it expects Bottleneck to be called, and we do that call's work",
        ),
    ],
    {"min_size": 0},
    24,
)

SUITES = {"dpnp": DPNP, "numpy": NUMPY, "xarray": XARRAY}
