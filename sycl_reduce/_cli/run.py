"""Running a Python program under the patches, as Python itself would run it."""

import atexit
import builtins
import os
import runpy
import sys
import zipfile
from collections import Counter, defaultdict
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from .._integrations.patches import mechanism
from .._integrations.patches.programs import patch_as_imported
from .messages import PROGRAM, one_line

MAX_REASON_LENGTH = 90


class Report:
    """The calls of each function, and their time, by the reason why they were left."""

    def __init__(self) -> None:
        self.calls: Counter[tuple[str, str]] = Counter()
        self.seconds: dict[tuple[str, str], float] = defaultdict(float)

    def note(self, event: mechanism.Event) -> None:
        reason = (
            "" if event.reason is None else one_line(event.reason)[:MAX_REASON_LENGTH] or "refused"
        )
        self.calls[event.function, reason] += 1
        self.seconds[event.function, reason] += event.seconds

    def show(self) -> None:
        rows = [
            (function, "left" if reason else "taken", count, self.seconds[function, reason], reason)
            for (function, reason), count in sorted(self.calls.items())
        ]
        table = import_module("tabulate").tabulate(
            rows, ["function", "calls were", "calls", "seconds", "reason"], floatfmt=".3f"
        )
        print(table if rows else "No patched function was called.", file=sys.stderr)


def _show_as_python_would(error: BaseException) -> None:
    """The traceback starts in the program."""
    traceback = error.__traceback__
    while traceback and traceback.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        traceback = traceback.tb_next
    sys.excepthook(type(error), error.with_traceback(traceback), traceback)


def _run_script(path: str) -> None:
    """As in Python, `__file__` is absolute, and the module lasts until the process ends."""
    if not Path(path).is_file() or zipfile.is_zipfile(path):
        runpy.run_path(path, run_name="__main__")
        return
    loader = SourceFileLoader("__main__", os.path.abspath(path))
    sys.modules["__main__"] = main = ModuleType("__main__")
    vars(main).update(__file__=loader.path, __loader__=loader, __builtins__=builtins)
    exec(compile(loader.get_data(loader.path), loader.path, "exec", dont_inherit=True), vars(main))


def run(program: list[str], *, report: bool, is_module: bool, min_size: int | None) -> int:
    program = program[1:] if program[:1] == ["--"] else program
    if not program or not (is_module or Path(program[0]).exists()):
        cause = (
            f"cannot open {program[0]!r}"
            if program
            else "a script, or -m and a module, is required"
        )
        print(f"{PROGRAM} run: {cause}", file=sys.stderr)
        return 2
    if report:
        mechanism.observers.append((calls := Report()).note)
        atexit.register(calls.show)
    patch_as_imported(min_size)
    sys.argv = program
    if not sys.flags.safe_path:
        sys.path[0] = str(Path.cwd() if is_module else Path(program[0]).resolve().parent)
    try:
        if is_module:
            runpy.run_module(program[0], run_name="__main__", alter_sys=True)
        else:
            _run_script(program[0])
    except Exception as error:
        _show_as_python_would(error)
        return 1
    return 0
