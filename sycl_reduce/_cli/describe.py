"""`sycl-reduce describe`"""

import json
import math
import warnings
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate
from tqdm import tqdm

from .._errors import DeviceError, KernelError
from .._execution import calls
from .._functions.public import apply
from .._functions.statistics import describe
from .._inputs.expressions import lazy
from .._ops.statistics import Description
from .formats import open_variable
from .messages import complain, one_line

TABLE_ROWS = 1000


def _for_json(value: Any) -> Any:
    """JSON has no NaN, infinity or complex number, so those are strings."""
    if isinstance(value, list):
        return [_for_json(item) for item in value]
    if isinstance(value, complex):
        return str(value).strip("()")
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def _table(result: Description) -> str:
    shape, size = np.shape(result.count), np.size(result.count)
    rows = [
        [",".join(map(str, index)) or "all", *(_cell(field[index]) for field in result)]
        for index in islice(np.ndindex(shape), TABLE_ROWS)
    ]
    table = tabulate(rows, ["index", *result._fields], disable_numparse=True, stralign="right")
    more = f"\n... and {size - TABLE_ROWS} more rows; --json prints them all"
    return str(table) + (more if size > TABLE_ROWS else "")


def _cell(value: np.generic) -> str:
    return f"{value:.7g}" if isinstance(value, np.inexact) else str(value)


def _described(
    file: Path, var: str | None, file_format: str | None, **options: Any
) -> tuple[Description, str | None]:
    """And the variable's name, if it was chosen from among several."""
    with ExitStack() as stack:
        # A library's warning about a file would be a second line, beside its error.
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        array, chosen = open_variable(file, var, file_format, stack)
        x = lazy(array)
        settings: Any = {"unit": " values", "unit_scale": True, "delay": 1, "leave": False}
        bar = stack.enter_context(
            tqdm(desc=one_line(file.name), total=x.size, disable=None, **settings)
        )
        result = apply(describe, lambda c: calls.run(c._replace(progress=bar.update)), x, **options)
    return result, chosen


def _reason(file: Path, error: Exception) -> str:
    reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
    # netCDF's and astropy's words for a read past the end.
    is_short = any(s in reason for s in ("Operation not permitted", "buffer is too small"))
    if "undefined filter" in reason:
        reason += ": pip install hdf5plugin, and pass --format hdf5"
    return f"cannot describe {file}: {'it is truncated' if is_short else reason}"


def run(files: list[Path], as_json: bool, **options: Any) -> int:
    """A file that fails is one line, and the others are still described."""
    reports, has_failed = {}, False
    for file in files:
        try:
            result, chosen = _described(file, **options)
        except (DeviceError, KernelError):
            raise
        except Exception as error:  # each format's library has its own
            complain(_reason(file, error))
            has_failed = True
            continue
        if as_json:
            reports[str(file)] = {n: _for_json(v.tolist()) for n, v in result._asdict().items()}
            reports[str(file)] |= {"variable": chosen} if chosen else {}
        else:
            table = _table(result) + (f"\nvariable: {one_line(chosen)}" if chosen else "")
            print(f"{one_line(file)}\n{table}\n" if files[1:] else table)
    if as_json and (reports or files[1:]):
        print(json.dumps(reports if files[1:] else reports[str(files[0])]))
    return int(has_failed)
