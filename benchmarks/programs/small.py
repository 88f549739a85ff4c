"""A bootstrap of a few statistics of a small sample."""

import numpy as np

rng = np.random.default_rng(0)
sample = rng.lognormal(size=500)

estimates = []
for _ in range(15_000):
    drawn = rng.choice(sample, sample.size)
    estimates.append((np.mean(drawn), np.std(drawn), np.median(drawn)))

print(*np.std(estimates, axis=0), sep="\n")
