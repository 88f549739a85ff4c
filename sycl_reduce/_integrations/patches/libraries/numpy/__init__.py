"""NumPy's functions, its arrays' methods and its masked arrays. What is compiled has no seam."""

from ...mechanism import Patch
from . import functions, histograms, masked

PATCH = Patch("numpy", ("2.0", "2.6"), [*functions.SEAMS, *histograms.SEAMS, *masked.SEAMS])
