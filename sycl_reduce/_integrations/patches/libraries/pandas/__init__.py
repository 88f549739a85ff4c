"""pandas' windows, ranks, quantiles and correlations. Its grouped means are as fast as ours."""

from ...mechanism import Patch
from . import statistics, windows

PATCH = Patch("pandas", ("2.3", "3.1"), [*windows.SEAMS, *statistics.SEAMS])
