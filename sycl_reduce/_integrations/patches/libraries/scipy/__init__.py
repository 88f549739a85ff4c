"""The filters and labelled regions of `scipy.ndimage`, and the statistics of `scipy.stats`."""

from ...mechanism import Patch
from . import filters, regions, stats

PATCH = Patch("scipy", ("1.16", "1.18"), [*filters.SEAMS, *regions.SEAMS, *stats.SEAMS])
