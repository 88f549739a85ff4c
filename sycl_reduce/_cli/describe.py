"""`sycl-reduce describe`"""

import json
import math
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate
from tqdm import tqdm

from .._execution import calls
from .._functions.public import apply
from .._functions.statistics import describe
from .._ops.operation import Call
from .._ops.statistics import Description

TABLE_ROWS = 1000
REASONS = {
    # Windows reports a mapping past the end of a file as a lack of memory.
    **dict.fromkeys(
        ("mmap length is greater", "[WinError 8]"),
        "it is truncated: its header claims more data than it holds",
    ),
    "Python objects": "it holds pickled Python objects, which are never loaded",
    "EOF": "it is empty, or truncated inside its header",
    "magic string": "it is not a .npy file (pickles and .npz archives are not read)",
}


def open_array(file: Path) -> np.ndarray:
    """Mapped, so that a file may be larger than memory."""
    try:
        with np.errstate(over="raise"):
            return np.lib.format.open_memmap(file, mode="r")
    except Exception as error:  # a header is parsed as Python, which fails in many ways
        words = getattr(error, "strerror", None) or f"its header is not valid ({error})"
        message = str(error).replace(str(file), "")
        reason = next((plain for sign, plain in REASONS.items() if sign in message), words)
        raise ValueError(f"cannot read {file}: {reason}") from error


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


def run(
    file: Path, axis: list[int] | None, skipna: bool, as_json: bool, device: str | None
) -> None:
    array = open_array(file)
    with tqdm(
        total=array.nbytes, unit="B", unit_scale=True, delay=1, leave=False, disable=None
    ) as bar:

        def in_pieces(call: Call) -> Description:
            job, views = calls.prepared(call)
            return job.run(call, views, lambda values: bar.update(values * array.itemsize))

        result = apply(describe, in_pieces, array, axis, skipna=skipna, device=device)
    if as_json:
        print(json.dumps({name: _for_json(v.tolist()) for name, v in result._asdict().items()}))
    else:
        print(_table(result))
