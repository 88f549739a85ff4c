"""`sycl-reduce devices`"""

from tabulate import tabulate

from .._backends import select
from .._errors import DeviceError

HEADERS = ["", "device", "name", "units", "group", "local KiB", "sub-groups", "fp64", "driver"]


def run() -> None:
    names: list[str] = []
    notes = ["* the default for host data"]
    for backend in filter(select.is_installed, select.REQUIRES):
        try:
            names += select.backend(backend).device_names()
        except DeviceError as error:
            notes.append(str(error))
    rows = []
    try:
        default = select.for_host_data()
    except DeviceError:
        if not names:
            raise
        default = None
    for name in names:
        device = select.for_host_data(name)
        limits = device.limits
        rows.append(
            [
                "*" if device is default else "",
                name,
                limits.name,
                limits.compute_units,
                limits.max_group_size,
                limits.local_bytes // 1024,
                " ".join(map(str, limits.sub_group_sizes)),
                "yes" if limits.has_fp64 else "no",
                limits.driver,
            ]
        )
    print(tabulate(rows, HEADERS))
    print(*notes, sep="\n")
