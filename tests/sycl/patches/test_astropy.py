"""astropy's statistics give under the patch what they give with Bottleneck."""

import astropy.units as u
import numpy as np
import pytest
from astropy import stats
from astropy.stats import nanfunctions

from .outcomes import compare

pytestmark = pytest.mark.helpers

FRAMES = np.random.default_rng(0).standard_t(2, (9, 10, 11)) + 100
FRAMES[:, 2, 3] = FRAMES[4, :, 5] = np.nan


@pytest.mark.parametrize("axis", [None, 0, (1, 2)])
@pytest.mark.parametrize("data", [FRAMES, FRAMES << u.adu], ids=["plain", "with a unit"])
def test_the_nan_functions(data, axis):
    for name in ("sum", "mean", "median", "min", "max", "std", "var"):
        function = getattr(nanfunctions, f"nan{name}")
        assert compare(lambda function=function: function(data, axis=axis), "astropy")


def test_statistics_that_stand_on_them():
    assert compare(lambda: stats.sigma_clipped_stats(FRAMES, std_ddof=1), "astropy")
    assert compare(lambda: stats.mad_std(FRAMES, axis=0, ignore_nan=True), "astropy")
