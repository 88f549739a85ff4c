"""Combine the frames of an image stack, and measure their noise."""

import sys

import numpy as np

frames = np.load(sys.argv[1])

sky = np.nanmedian(frames, axis=(1, 2))
combined = np.nanmedian(frames, axis=0)
noise = np.nanstd(frames, axis=0)
low, high = np.nanpercentile(frames, [1, 99.5])
counts, _ = np.histogram(frames, bins=256, range=(low, high))

print(sky.mean(), combined.mean(), noise.mean(), low, high, counts.max(), sep="\n")
