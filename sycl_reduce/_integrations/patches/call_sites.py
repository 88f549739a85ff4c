"""Finding the line of the user's own code that led to a call, and the name that was typed there."""

import dis
import os
import sys
import threading
from functools import lru_cache
from types import CodeType, FrameType

from .mechanism import PACKAGE

STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
NAME_LOADS = "LOAD_NAME", "LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF"
ATTRIBUTE_LOADS = "LOAD_ATTR", "LOAD_METHOD"
CALLS = "CALL", "CALL_KW", "CALL_FUNCTION_EX", "PRECALL"


@lru_cache(4096)
def _is_users(path: str, module: str) -> bool:
    # Code that a library has generated has no file, and a name in angle brackets.
    is_installed = path.startswith((STANDARD_LIBRARY, "<")) or f"-packages{os.sep}" in path
    return module == "__main__" or not (is_installed or module.partition(".")[0] == PACKAGE)


def _users_frame(frame: FrameType | None) -> FrameType | None:
    while frame and not _is_users(frame.f_code.co_filename, str(frame.f_globals.get("__name__"))):
        frame = frame.f_back
    return frame


@lru_cache(4096)
def _typed_name(code: CodeType, offset: int) -> str:
    """Such as `prices.rolling().median`. It is read from the bytecode, as `-c` has no source.

    The steps of such a chain all start at the same place in the source as the call does.
    """
    *before, call = (each for each in dis.get_instructions(code) if each.offset <= offset)
    if call.opname not in CALLS or not call.positions or call.positions.col_offset is None:
        return ""
    start, name = call.positions[::2], ""
    for step in (each for each in before if each.positions and each.positions[::2] == start):
        if step.opname.startswith(NAME_LOADS) and isinstance(step.argval, str):
            name = step.argval
        elif step.opname in ATTRIBUTE_LOADS:
            name += f".{step.argval}"
        elif step.opname in CALLS[:-1]:
            name += "()"
        elif step.opname in ("BINARY_SUBSCR", "BINARY_SLICE") or step.argrepr == "[]":
            name += "[]"
    return name


def call_site() -> tuple[str, str]:
    """The name and the place, either of which may be empty.

    A library's own threads, such as Dask's, work for the call in which the main thread waits.
    """
    frame = _users_frame(sys._getframe())
    frame = frame or _users_frame(sys._current_frames().get(threading.main_thread().ident or 0))
    if frame is None:
        return "", ""
    place = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
    return _typed_name(frame.f_code, frame.f_lasti), place
