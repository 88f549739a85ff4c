"""A stack of big-endian frames with bad pixels, less its cosmic rays. The data is synthetic."""

import numpy as np

import sycl_reduce as sr

SKY, NOISE = 1000, 10


def make_stack(frames: int, side: int) -> np.ma.MaskedArray:
    """As a FITS file holds it."""
    rng, shape = np.random.default_rng(0), (frames, side, side)
    counts = (
        SKY + NOISE * rng.standard_normal(shape, "f4") + 5000 * (rng.random(shape, "f4") < 0.01)
    )
    return np.ma.masked_array(counts.astype(">f4"), rng.random(shape, "f4") < 0.02)


def combine(stack: np.ma.MaskedArray, sigma: float = 3, rounds: int = 3) -> tuple:
    """The clipped mean and median of each pixel, and a histogram of all."""
    x = sr.lazy(stack)
    keeps, low, high = True, np.float32(-np.inf), np.float32(np.inf)
    for _ in range(rounds):
        centre, spread = (op(x, axis=0, where=keeps).filled(np.nan) for op in (sr.median, sr.std))
        last = centre - sigma * spread, centre + sigma * spread
        low, high = np.maximum(low, last[0]), np.minimum(high, last[1])
        keeps = (x >= low) & (x <= high)
    keeps = (x >= last[0]) & (x <= last[1])
    counts, _ = sr.histogram(x, 256, (SKY - 64, SKY + 64))
    return sr.mean(x, axis=0, where=keeps), sr.median(x, axis=0, where=keeps), counts


if __name__ == "__main__":
    mean, median, counts = combine(stack := make_stack(31, 64))
    print(f"mean {sr.mean(stack):.1f}; clipped {sr.mean(mean):.1f}, median {sr.mean(median):.1f}")
    assert abs(sr.mean(mean) - SKY) < 0.5
    assert abs(sr.argmax(counts) - 128) < 10
