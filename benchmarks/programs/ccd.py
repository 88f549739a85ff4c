"""Calibrate a night of CCD exposures, and combine them into one image."""

import sys

import ccdproc
import numpy as np
from astropy.stats import mad_std, sigma_clipped_stats

night = ccdproc.ImageFileCollection(sys.argv[1])
clipping = {
    "sigma_clip": True,
    "sigma_clip_low_thresh": 5,
    "sigma_clip_high_thresh": 5,
    "sigma_clip_func": np.ma.median,
    "sigma_clip_dev_func": mad_std,
}

bias = ccdproc.combine(list(night.ccds(imagetyp="BIAS")), method="average", **clipping)

flats = [ccdproc.subtract_bias(ccd, bias) for ccd in night.ccds(imagetyp="FLAT")]
flat = ccdproc.combine(flats, method="median", scale=lambda data: 1 / np.median(data))

exposures = []
for ccd in night.ccds(imagetyp="LIGHT"):
    reduced = ccdproc.flat_correct(ccdproc.subtract_bias(ccd, bias), flat)
    _, sky, _ = sigma_clipped_stats(reduced.data, sigma=3)
    reduced.data -= sky
    exposures.append(reduced)

image = ccdproc.combine(exposures, method="median")
image.write("combined.fits", overwrite=True)
print(bias.data.mean(), flat.data.std(), mad_std(image.data), image.data.max(), sep="\n")
