"""Find the cells in a time-lapse, and measure how fast each one bleaches. The data is synthetic."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import sycl_reduce as sr

FRAMES, SIDE, SPACING, RADIUS, NOISE = 12, 128, 32, 5, 10
PIXELS = (1, 2)  # the axes of one frame in the stack


class Cells(NamedTuple):
    centres: np.ndarray  # a row and a column for each cell
    areas: np.ndarray  # in pixels
    rates: np.ndarray  # The brightness falls as exp(-rate * frame).


def make_stack() -> tuple[np.ndarray, Cells]:
    """A camera's frames of round cells under uneven light, and the truth about those cells."""
    rng, (rows, columns) = np.random.default_rng(0), np.indices((SIDE, SIDE))
    grid = np.arange(SPACING // 2, SIDE, SPACING)
    centres = np.array([(row, column) for row in grid for column in grid])
    centres += rng.integers(-4, 5, centres.shape)
    discs = np.array([np.hypot(rows - row, columns - column) <= RADIUS for row, column in centres])
    rates = rng.uniform(0.02, 0.08, len(centres))
    brightness = 600 * np.exp(-np.outer(np.arange(FRAMES), rates))
    # The light varies by more than a cell's brightness, so no one threshold would find the cells.
    light = 500 + 3 * rows + 3 * columns
    stack = light + np.tensordot(brightness, discs, 1) + rng.normal(0, NOISE, (FRAMES, SIDE, SIDE))
    return stack.round().astype("u2"), Cells(centres, discs.sum(axis=PIXELS), rates)


def filtered(op: Callable, image: np.ndarray, side: int) -> np.ndarray:
    """`op` of the square around each pixel of an image, or of each frame of a stack."""
    return sr.reduce_windows(op, image, side, axis=(-2, -1), center=True, boundary="nearest")


def background_of(stack: np.ndarray) -> np.ndarray:
    """A minimum over wide squares removes the cells, and a maximum then restores the slope."""
    smooth, side = filtered(sr.mean, stack, 3), 4 * RADIUS + 1
    return filtered(sr.max, filtered(sr.min, smooth, side), side)


def regions_of(is_cell: np.ndarray) -> sr.Grouping:
    """Each pixel takes the largest number among its neighbours, until every cell has only one."""
    numbers = np.where(is_cell, np.arange(is_cell.size).reshape(is_cell.shape), -1)
    while True:
        spread = np.where(is_cell, filtered(sr.max, numbers, 3), -1)
        if (spread == numbers).all():
            return sr.Grouping(np.ma.masked_less(numbers, 0))
        numbers = spread


def measure(stack: np.ndarray) -> Cells:
    signal = sr.lazy(stack) - background_of(stack)
    overview = sr.mean(signal, axis=0)
    cells = regions_of(overview > sr.max(overview) / 3)
    centres = sr.reduce_groups(sr.mean, np.indices(overview.shape), cells, axis=PIXELS)
    brightness = sr.reduce_groups(sr.median, signal, cells, axis=PIXELS)  # by frame and cell
    line = sr.linregress(np.arange(len(stack))[:, None], np.log(sr.lazy(brightness)), axis=0)
    return Cells(centres.T, cells.sizes, -line.slope)


if __name__ == "__main__":
    stack, truth = make_stack()
    found = measure(stack)
    print(" row  column  area   rate")
    for (row, column), area, rate in zip(*found, strict=True):
        print(f"{row:4.0f}  {column:6.0f}  {area:4}  {rate:.3f}")

    squares = (sr.lazy(found.centres[:, None]) - truth.centres) ** 2
    nearest = sr.argmin(sr.sum(squares, axis=2), axis=1)
    assert sorted(nearest) == list(range(len(truth.centres)))
    np.testing.assert_allclose(found.centres, truth.centres[nearest], atol=0.01)
    np.testing.assert_array_equal(found.areas, truth.areas[nearest])
    np.testing.assert_allclose(found.rates, truth.rates[nearest], atol=0.005)
