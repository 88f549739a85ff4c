"""The help for the parameters that public functions share, and its addition to their docstrings.

A docstring describes a parameter under `Args:` only if it is not in the table, or means something
else there. The function's decorator adds the other entries when the module is imported.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
# Each parameter's lines in an `Args:` section, by its name.
Entries = Mapping[str, str]

_ENTRY = re.compile(r"^    (\*{0,2}\w+):.*(?:\n        .*)*", re.MULTILINE)
_ARGS = re.compile(r"^Args:\n(?:    .*\n)+\n", re.MULTILINE)


def entries_of(section: str) -> dict[str, str]:
    """Split the text of an `Args:` section into its entries."""
    return {match[1]: match[0] for match in _ENTRY.finditer(section)}


SHARED = entries_of("""
    a: The values. They may be a NumPy, dpnp, CuPy or PyTorch array, a masked array, a list, a
        dataset such as h5py's, or an `Expression`.
    x: The values. They may be a NumPy, dpnp, CuPy or PyTorch array, a masked array, a list, a
        dataset such as h5py's, or an `Expression`.
    y: The second value of each pair. `x` and `y` are broadcast against each other.
    axis: The axis to reduce, or a tuple of axes. None reduces all of them. The values that are
        reduced together are called a slice.
    dtype: The dtype of the result. By default it follows from the input's, by NumPy's rules.
    out: An array of the result's shape. If it is given, the result is written into it and it is
        returned. It may overlap the input.
    keepdims: If true, each reduced axis stays in the result with a length of 1, so that the
        result broadcasts against the input.
    initial: A number that takes part in every slice as one more value. None means no such number.
    where: Booleans that are broadcast to the input. Only the values where they are true count.
    skipna: If true, NaNs are left out, as if they were not there.
    weights: How often each value counts. They have the input's number of axes, where a length
        of 1 is broadcast, or the reduced axes alone. A value of weight 0 is skipped, even a NaN.
    ddof: The divisor is `n - ddof`, where n is the number of values or the sum of their
        weights. Pass 1 for the unbiased estimate from a sample. The result is NaN if
        `ddof >= n`.
    correction: The array API's name for `ddof`. Give only one of the two.
    overwrite_input: It is accepted as in NumPy and has no effect, since the input never changes.
    density: If true, each count is divided by the total and by the size of its bin, which gives
        a probability density.
    op: The function to apply to each part: a reduction such as `sr.mean`, a quantile such as
        `sr.median`, or a `Reducer`.
    groups: An integer label for each place along the axis, or a `Grouping`. Each group then
        runs as if its rows were the only ones. A row with a negative label is in no group.
    **options: Keywords for `op`, such as `ddof`, `weights`, `where`, `device`, or `y` for a
        second input.
    input: An array of bfloat16, float16, float32 or float64. Masked values are refused.
    normalized_shape: The lengths of the last axes of `input`, which are normalised together.
    eps: A number that is added to the variance before its root is taken. It cannot be negative.
    array: The values, as a Dask array or an `Expression` of Dask arrays.
    split_every: How many chunks' partial results one task merges. By default, Dask's setting of
        that name decides.
    device: The device that works on host data: a dpctl filter string such as "cpu", a dpctl
        device or queue, or "cuda". The default is the largest SYCL GPU, or else the CPU. A call
        that needs float64 passes over a GPU that lacks it. An array that is already on a device
        stays there, and so does its result.
    policy: A `TilePolicy` that says how to divide the work. By default the library chooses one.
""")
QUANTILES = SHARED | entries_of("""
    method: How a quantile between two values is chosen. It is any of NumPy's 13 methods, such
        as "linear", "lower", "higher", "nearest", "midpoint" or "inverted_cdf".
    weights: A weight for each value, in the shape of `a` or of its reduced axes. They need the
        method "inverted_cdf". The call waits to check that they are finite, not negative and
        not all zero.
""")
SCANS = SHARED | entries_of("""
    axis: The axis to run along. With None, the scan runs over the flattened array.
    include_initial: If true, the result is one place longer, and starts with that of no values.
    reverse: If true, the scan starts from the far end of the axis.
    fill_value: The result for a row that is in no group, which is NaN by default.
""")


def _parameters(function: Any) -> list[str]:
    """List the names in the signature's order. `inspect.signature` is too slow for an import."""
    code = function.__code__
    named = code.co_argcount + code.co_kwonlyargcount
    names, starred = list(code.co_varnames[:named]), iter(code.co_varnames[named:])
    if code.co_flags & inspect.CO_VARARGS:
        names.insert(code.co_argcount, f"*{next(starred)}")
    if code.co_flags & inspect.CO_VARKEYWORDS:
        names.append(f"**{next(starred)}")
    return names


def described_by(function: Callable[..., Any]) -> dict[str, str]:
    """Give the entries of a function whose docstring has been completed."""
    section = _ARGS.search(function.__doc__ or "")
    return entries_of(section[0]) if section else {}


def documented(function: F, shared: Entries = SHARED) -> F:
    """Complete the function's `Args:` from `shared`, and put it just before `Returns:`."""
    if function.__doc__ is None:  # `python -OO` drops docstrings.
        return function
    function.__doc__ = inspect.cleandoc(function.__doc__)
    entries = {**shared, **described_by(function)}
    section = "\n".join(entries[name] for name in _parameters(function) if name in entries)
    function.__doc__ = _ARGS.sub("", function.__doc__).replace(
        "\nReturns:\n", f"\nArgs:\n{section}\n\nReturns:\n", 1
    )
    return function
