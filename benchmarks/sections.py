"""What the report measures: each section's title, its method, and the commands that print it."""

from typing import NamedTuple


class Section(NamedTuple):
    title: str
    method: str
    commands: list[str]  # Each is a module of this package, with its arguments.


LAYOUTS = "The speeds are in GB/s, and [the method](benchmarks.md#method) explains the layouts."

CPU = {
    "programs": Section(
        "Unchanged programs",
        "We wrote these six programs in the idioms of their libraries' tutorials, before we had "
        "profiled them. Each reads files, does much that is no reduction, and runs as a new "
        "process, under Python and under `sycl-reduce run`. The times include the imports. They "
        "are in `benchmarks/programs`, and `benchmarks/program_inputs.py` writes their data. "
        "flox, numbagg and Bottleneck are installed. The first run has an empty kernel cache, and "
        "the memory is the peak.",
        ["scripts programs"],
    ),
    "scripts": Section(
        "The best and the worst kind of script",
        "These are run in the same way. `climate` and `stack` do little but reduce: one has ten "
        "years of daily float32 values on a 90 x 180 grid, and the other 40 frames of 1200 x 1300. "
        "`small` makes 45,000 calls on 500 values.",
        ["scripts extremes"],
    ),
    "reductions": Section(
        "Plain reductions",
        f"{LAYOUTS} The first table has round shapes, and the second has odd ones. NHWC is "
        "(n, 56, 56, 96) over its first three axes, and the middle axis is that of (n, 333, 777).",
        ["reductions core --chart docs/speed.svg", "reductions odd --repeats 5"],
    ),
    "nan": Section(
        "Reductions that skip NaNs", "One value in 100 is NaN.", ["reductions nan --repeats 5"]
    ),
    "more": Section(
        "Products, norms and log-sum-exp",
        "The speed of `vecdot` counts both of its inputs. No peer has `describe` or an exact sum.",
        ["reductions more alone --repeats 5"],
    ),
    "dtypes": Section(
        "Other dtypes",
        "These are beside the roof alone. Arithmetic limits the variance of integers, not memory.",
        [
            f"reductions --no-peers --repeats 5 --dtype {dtype}"
            for dtype in ("float64", "int32", "uint16", "uint8")
        ],
    ),
    "sizes": Section(
        "Small arrays",
        "One NumPy array of 512 columns is reduced again and again, so it stays in the cache if "
        "it fits. A cell is the geometric mean over all axes, rows and columns. A bare launch "
        "takes longer than NumPy's smallest calls.",
        ["sizes"],
    ),
    "overheads": Section(
        "Overheads",
        "The figures in brackets are multiples of dpctl's bare launch of the same kernel. A dpnp "
        "result needs USM memory, which is slow to allocate. A first run waits for the driver to "
        "build its kernels, and a second run finds them in the kernel cache.",
        ["overheads"],
    ),
    "cliffs": Section(
        "Hard cases",
        "These cases were chosen because they are hard for us. Results are always in C order, so "
        "a sum over Fortran planes is mostly a transpose. `argmax` of bools stops early in NumPy "
        "too, and then a launch takes longer than NumPy's whole call.",
        ["cliffs"],
    ),
    "expressions": Section(
        "Expressions, weights and pairs",
        "Each expression is summed, and our time includes writing it. The speeds are in GB/s. "
        "Rows and columns are 4,096 wide unless they say 1001.",
        ["expressions --repeats 5"],
    ),
    "inputs": Section(
        "Stored types, masks and files",
        "The first table has the speed of a decoded type over that of a native one of its size. "
        "The second has masked arrays, with `numpy.ma`'s time over ours in brackets. The third "
        "has `var(axis=0)` of a 2.1 GB dataset that was just written, in pieces of 200 MB at most.",
        ["inputs"],
    ),
    "segments": Section(
        "Batches and segments",
        "A tensor has up to 20,000 values, and a small array has up to 99. The segments cover "
        "2^24 float32 values, and their peer is `np.add.reduceat`.",
        ["collections batches segments"],
    ),
    "groups": Section(
        "Groups",
        "There are 2^24 values, of which one in 20 is NaN. The peers are numbagg, flox and "
        "Polars. With skewed labels, a hundredth of the groups has over half of the rows. "
        '"Four" means the mean, deviation, minimum and maximum over one `Grouping`.',
        ["collections groups medians bincounts statistics cube"],
    ),
    "quantiles": Section(
        "Quantiles, top-k and histograms",
        "The peers are NumPy, Bottleneck, numbagg and PyTorch, where they have the function. "
        "The awkward cases are percentiles of 2^24 values, with their number.",
        ["quantiles medians nanquantiles awkward top histograms", "series sorts"],
    ),
    "scans": Section("Scans", "A copy of the array is the limit for a scan.", ["running scans"]),
    "windows": Section(
        "Moving windows",
        "There are 2^24 values, of which one in 20 is NaN. The peers are Bottleneck and numbagg. "
        "They subtract the value that leaves a window, which is cheaper than our way but lets an "
        "old outlier spoil later results.",
        ["running windows deviations others"],
    ),
    "filters": Section(
        "Filters beside OpenCV",
        "The images are 2001 x 2003 of noise, and the results have their type. OpenCV may use both "
        "cores. In the second table one value in 20 is a NaN that we skip, and OpenCV, which "
        "cannot, gets the image without them.",
        ["filters opencv gaps"],
    ),
    "ndimage": Section(
        "Filters beside SciPy",
        "OpenCV lacks these, or has them only for bytes. The stacks are 31 x 361 x 363.",
        ["filters medians ndimage"],
    ),
    "series": Section(
        "Ranks, regions and time series",
        "The images are 2001 x 2003, and a series has 2^22 values.",
        ["series images series"],
    ),
    "ordered": Section(
        "Long medians, and moving and grouped ranks",
        "The series has 2^21 values, of which one in 20 is a NaN.",
        ["series medians ranks"],
    ),
    "matrices": Section(
        "Matrices of correlations",
        "The peer is just the four matrix products that NumPy would need for a table with gaps. "
        "Their operands are made beforehand, and nothing is done with their results.",
        ["matrices"],
    ),
    "loops": Section(
        "Beside plain C loops",
        "The loops of `benchmarks/loops.c` use both cores and show what the machine can do. They "
        "are no library, and they keep fewer promises than we do.",
        ["loops"],
    ),
    "layers": Section(
        "Layers",
        "The values are float32. The last column is the same formula in array operations, timed "
        "once. glibc is told to keep freed pages, so that PyTorch can use them again as we do.",
        ["layers"],
    ),
    "jobs": Section(
        "Whole jobs",
        "These are the examples of the repository, run warm beside the usual way, after their "
        "results have been compared. xarray has flox, numbagg and Bottleneck.",
        ["jobs"],
    ),
    "thresholds": Section(
        "Thresholds of the patches",
        "Each call is timed, once warm, at the fewest values at which the patches take it, on "
        "random, sorted and tied data of up to three dtypes. A gain is the original's time over "
        "ours, each the best of three. The arrays have 257 columns, and the images are square. "
        "flox, numbagg and Bottleneck are installed, and numbagg's compilation is not timed. "
        "The rows of `field` from 2^16 values are numbagg's, which we take to spare that second.",
        ["thresholds"],
    ),
    "streaming": Section(
        "Streaming and Dask",
        "Dask has two worker processes, and its array is in their memory. The files were just "
        "written, and the time of `describe` includes starting the program.",
        ["streaming"],
    ),
}

GPU = {
    "reductions": Section(
        "Plain reductions",
        f"{LAYOUTS} The host's part of a call is large enough that a busy host moves a ratio.",
        [
            "reductions core nan --ops sum max argmax var nanmean --mib 1024 --repeats 21",
            "reductions odd --mib 1024 --repeats 5",
        ],
    ),
    "sizes": Section(
        "Small arrays",
        "Below 32 MiB, most of a call's time is the host's: it finds the plan, allocates the "
        "result and launches the kernel.",
        ["sizes"],
    ),
    "expressions": Section(
        "Expressions, weights and pairs",
        "The peer of an expression is `torch.compile`, and that of a moment is its formula in "
        "CuPy. The speeds are in GB/s.",
        ["expressions --mib 256 --layouts long rows columns --repeats 21"],
    ),
    "segments": Section(
        "Batches and segments",
        "The segments cover 2^26 float32 values, and their peer is `torch.segment_reduce`.",
        ["collections batches segments"],
    ),
    "groups": Section(
        "Groups",
        "The peer is PyTorch's `index_add_`, whose atomic additions give other bits in each run. "
        "The first table is from raw labels, and the second is from a `Grouping` made beforehand.",
        ["collections groups reused"],
    ),
    "quantiles": Section(
        "Quantiles, top-k and histograms",
        "There are 2^26 float32 values.",
        ["quantiles medians top histograms"],
    ),
    "scans": Section("Scans", "There are 2^26 float32 values.", ["running scans"]),
    "windows": Section(
        "Moving windows, beside a copy",
        "No peer has these windows, so the ratio is the time of a copy over ours.",
        ["running windows"],
    ),
    "others": Section(
        "Decays and other windows, beside x + 1",
        "The ratio is the time of CuPy's `x + 1` over ours.",
        ["running others"],
    ),
    "filters": Section(
        "Filters",
        "The images are 8004 x 8012 of noise, and the stacks 31 x 1444 x 1452. For a median, their "
        "sides are half as long. The results have the type of the input.",
        ["filters"],
    ),
    "series": Section("Ranks and 2-D histograms", "The images are 8004 x 8006.", ["series images"]),
    "ordered": Section(
        "Long medians, and moving and grouped ranks",
        "The series has 2^25 float32 values, of which one in 20 is a NaN. Neither CuPy nor PyTorch "
        "has these functions, so the peer is one sort of the same values.",
        ["series windows"],
    ),
    "matrices": Section(
        "Matrices of correlations",
        "The peer is just the four matrix products that CuPy would need for a table with gaps.",
        ["matrices"],
    ),
    "layers": Section(
        "Layers",
        "The last column is the same formula in CuPy's array operations, timed once.",
        ["layers"],
    ),
}
