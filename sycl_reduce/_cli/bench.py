"""`sycl-reduce bench`"""

from functools import partial
from itertools import product

import numpy as np
from tabulate import tabulate
from tqdm import tqdm

from .._backends import select
from .._functions.extremes import max as maximum
from .._functions.statistics import var
from .._functions.totals import sum as total
from .measuring import LAYOUTS, median_seconds, on_device, random_values, shaped


def run(device: str | None, mib: int) -> None:
    host = random_values(mib)
    values, home = on_device(host, device)
    library, rows = home.arrays, []
    cells = list(product((total, maximum, var), LAYOUTS))
    for op, layout in tqdm(cells, leave=False, disable=None):
        trailing, axis = LAYOUTS[layout]
        x = shaped(values, trailing)
        calls = {
            "ours": partial(op, x, axis=axis),
            "library": partial(getattr(library, op.__name__), x, axis=axis),
            "numpy": partial(getattr(np, op.__name__), shaped(host, trailing), axis=axis),
        }
        seconds = median_seconds(calls, home.wait, repeats=3)
        rows.append([op.__name__, layout, *(x.nbytes / s / 1e9 for s in seconds.values())])
    print(f"{select.for_host_data(device).limits.name}: {mib} MiB of float32, GB/s, medians of 3")
    headers = ["op", "layout", "sycl_reduce", library.__name__, "numpy"]
    print(tabulate(rows, headers, floatfmt=".1f"))
