"""Per-channel statistics of an image set that comes in batches. The images are synthetic."""

import numpy as np

import sycl_reduce as sr

rng, channels = np.random.default_rng(0), sr.Moments(axis=(0, 1, 2))
for _ in range(10):
    channels.update(rng.integers(0, [256, 128, 64], (32, 64, 64, 3), dtype="u1"))
statistics = channels.result()
print("mean", statistics.mean, "std", statistics.std)
np.testing.assert_allclose(statistics.mean, [127.5, 63.5, 31.5], rtol=0.01)
