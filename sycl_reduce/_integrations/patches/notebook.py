"""The cell magic `%%sycl_reduce_report`. It is the only code of ours that calls the user's."""

import time
from collections.abc import Callable
from typing import Any

from . import report
from .summary import Digest


def magic_for(shell: Any) -> Callable[[str, str], None]:
    def sycl_reduce_report(_line: str, cell: str) -> None:
        """Run the cell, and list the calls that sycl_reduce took and left, with their times."""
        summary = Digest(time.perf_counter())
        report.observers.append(summary.note)
        try:
            result = shell.run_cell(cell)
        finally:
            report.observers.remove(summary.note)
        summary.show()
        if error := result.error_before_exec or result.error_in_exec:
            # IPython has shown it, but it must still stop "Run All".
            error._render_traceback_ = list
            raise error

    return sycl_reduce_report
