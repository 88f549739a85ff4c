"""Python imports this as it starts the program of `sycl-reduce run`, which put it on the path.

It takes back all that brought it here, and has the patches begin when NumPy is imported. Every
library that we patch imports NumPy first. Until then it uses only Python's built-in modules.
"""

import atexit
import marshal
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sycl_reduce._integrations.patches.summary import Digest

START = time.perf_counter()
summaries: "list[Digest]" = []


def _summary() -> "Digest":
    from sycl_reduce._integrations.patches.summary import Digest

    if not summaries:
        summaries.append(Digest(START))
    return summaries[0]


def _begin(min_size: int | None, is_strict: bool, has_report: bool) -> None:
    from sycl_reduce._integrations.patches import interface, mechanism, report

    mechanism.is_strict = is_strict
    if has_report:
        report.observers.append(_summary().note)
    interface.patch(min_size=min_size)


def _register_runtime() -> None:
    from sycl_reduce._backends.opencl_setup import register_cpu_runtime

    register_cpu_runtime()


def _show_report(process: int) -> None:
    if os.getpid() == process:  # A forked child inherits the exit handlers.
        _summary().show()


def _start() -> None:
    settings, variables = marshal.loads(bytes.fromhex(os.environ["SYCL_REDUCE_RUN"]))
    sys.path.remove(folder := os.path.dirname(__file__))
    # It must be the package that the user started, even if that is not on this process's path.
    sys.path.insert(0, os.path.normpath(f"{folder}/../../../.."))
    from sycl_reduce._imports import when_imported
    from sycl_reduce._integrations.patches.libraries import WITH_HELPERS

    del sys.path[0]
    for name, value in variables.items():
        if value is None:
            del os.environ[name]
        else:
            os.environ[name] = value
    if settings["has_report"]:
        atexit.register(_show_report, os.getpid())
    for name in WITH_HELPERS:  # NumPy may come in the middle of any of these.
        when_imported(name, id)
    when_imported("numpy", lambda _: _begin(**settings))
    when_imported("dpctl", lambda _: _register_runtime())


_start()
# The user's own module of this name takes our place. If there is none, `site` ignores the error.
del sys.modules[__name__]
__import__(__name__)
