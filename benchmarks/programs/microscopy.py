"""Segment the nuclei in each frame of a time-lapse, and measure them."""

import sys

import pandas as pd
from scipy import ndimage as ndi
from skimage import filters, io, measure, morphology, segmentation

movie = io.imread(sys.argv[1])

tables = []
for number, frame in enumerate(movie):
    denoised = ndi.median_filter(frame, size=5)
    background = ndi.uniform_filter(ndi.minimum_filter(denoised, size=51), size=51)
    corrected = denoised.astype(float) - background

    smooth = filters.gaussian(corrected, sigma=2)
    mask = smooth > filters.threshold_otsu(smooth)
    mask = segmentation.clear_border(morphology.remove_small_objects(mask, max_size=30))
    labels, count = ndi.label(mask)

    table = pd.DataFrame(measure.regionprops_table(labels, properties=["label", "area"]))
    table["mean"] = ndi.mean(corrected, labels, table["label"])
    table["deviation"] = ndi.standard_deviation(corrected, labels, table["label"])
    table["peak"] = ndi.maximum(corrected, labels, table["label"])
    tables.append(table.assign(frame=number))

nuclei = pd.concat(tables)
nuclei.to_csv("nuclei.csv", index=False)
print(len(nuclei), *nuclei[["area", "mean", "deviation", "peak"]].mean(), sep="\n")
