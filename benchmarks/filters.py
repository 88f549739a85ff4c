"""Image filters whose results have the type of the input, beside OpenCV, SciPy and CuPy."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import sycl_reduce as sr

from .peers import OURS
from .tables import Bench, Work, main

DTYPES, SIDES = ("u1", "u2", "f4"), (3, 5, 7, 11, 21, 41, 101)
NDIMAGE = {"median": "median", "min": "minimum", "max": "maximum", "mean": "uniform"}


def _image(bench: Bench, dtype: str, shape: tuple[int, ...] = (2001, 2003)) -> Any:
    """Noise over the whole range of an integer type."""
    noise = bench.arrays.random.default_rng(0).random(shape, "f4")
    return (noise * (np.iinfo(dtype).max if dtype[0] == "u" else 1)).astype(dtype)


def _ours(name: str, image: Any, side: int, boundary: str = "reflect", **options: Any) -> Any:
    options |= {"axis": tuple(range(image.ndim)), "center": True, "boundary": boundary}
    options |= {} if name.endswith(("min", "max")) else {"dtype": image.dtype}
    return partial(sr.reduce_windows, getattr(sr, name), image, side, **options)


def _label(name: str, image: Any, side: int) -> str:
    return f"{image.dtype} {name} of {' x '.join([str(side)] * image.ndim)}"


def _in_opencv(name: str, image: np.ndarray, side: int) -> Any:
    cv2 = import_module("cv2")
    if name == "median":
        return partial(cv2.medianBlur, image, side)
    if name == "mean":
        return partial(cv2.blur, image, (side, side), borderType=cv2.BORDER_REFLECT)
    morphed, box = cv2.erode if name == "min" else cv2.dilate, np.ones((side, side), "u1")
    return partial(morphed, image, box, borderType=cv2.BORDER_REFLECT)


def opencv(bench: Bench) -> Work:
    for image in (_image(bench, dtype) for dtype in DTYPES):
        for name in NDIMAGE:
            for side in SIDES[:2] if name == "median" else SIDES:
                ours = _ours(name, image, side, "nearest" if name == "median" else "reflect")
                theirs = _in_opencv(name, image, side)
                # OpenCV rounds a mean of integers, where we truncate it as NumPy does.
                slack = int(name == "mean" and image.dtype.kind == "u")
                np.testing.assert_allclose(ours(), theirs().astype("f8"), 1e-5, slack)
                yield _label(name, image, side), {OURS: ours, "OpenCV": theirs}


def gaps(bench: Bench) -> Work:
    """OpenCV cannot skip a NaN, so it gets the image without them."""
    image = _image(bench, "f4")
    holed = np.where(image > 0.95, np.nan, image)
    for name, sides in (("median", (3, 5)), ("min", (3, 41)), ("mean", (3, 41))):
        for side in sides:
            ours = _ours(f"nan{name}", holed, side, min_count=1)
            calls = {OURS: ours, "OpenCV": _in_opencv(name, image, side)}
            yield _label(f"nan{name}", image, side), calls


def _beside_ndimage(bench: Bench, name: str, image: Any, side: int) -> tuple[str, dict]:
    module = import_module("cupyx.scipy.ndimage" if bench.is_cuda else "scipy.ndimage")
    theirs = partial(getattr(module, f"{NDIMAGE[name]}_filter"), image, side)
    peer = "CuPy" if bench.is_cuda else "SciPy"
    return _label(name, image, side), {OURS: _ours(name, image, side), peer: theirs}


def medians(bench: Bench) -> Work:
    scale = 2 if bench.is_cuda else 1
    for dtype in (*DTYPES, "f8"):
        image = _image(bench, dtype, (2001 * scale, 2003 * scale))
        for side in (3, 5, 7, 11, 15) if bench.is_cuda else (7,):
            yield _beside_ndimage(bench, "median", image, side)
        stack = _image(bench, dtype, (31, 361 * scale, 363 * scale))
        yield _beside_ndimage(bench, "median", stack, 3)


def ndimage(bench: Bench) -> Work:
    scale = 4 if bench.is_cuda else 1
    for dtype in (*DTYPES, "f8") if bench.is_cuda else ("f8",):
        image = _image(bench, dtype, (2001 * scale, 2003 * scale))
        stack = _image(bench, dtype, (31, 361 * scale, 363 * scale))
        for name in ("max", "mean"):
            for side in SIDES:
                yield _beside_ndimage(bench, name, image, side)
            yield _beside_ndimage(bench, name, stack, 3)


if __name__ == "__main__":
    shared = {"medians": medians, "ndimage": ndimage}
    main(__doc__, {"opencv": opencv, "gaps": gaps} | shared, shared)
