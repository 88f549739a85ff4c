"""Running a Python program under the patches.

Python itself runs it, in the place of this process, so its arguments, its stack and its modules are
what they would have been. A `sitecustomize` module on its path begins the patches.
"""

import argparse
import marshal
import os
import sys

from .messages import PROGRAM, Parser

SUMMARY = "run a Python program with NumPy, SciPy, pandas, xarray and others patched"
HANDOVER = "SYCL_REDUCE_RUN"
STARTUP = os.path.normpath(f"{__file__}/../../_integrations/patches/startup")


def _interpreter_options() -> list[str]:
    """Those of this process, such as `-u` and `-W error`, but none that hides `PYTHONPATH`."""
    given, options = iter(sys.orig_argv[1 : -len(sys.argv)]), []
    for option in given:
        letters = option[1:].rstrip("cm")
        if option[-1] in "WX" and letters.isalpha():
            options += [f"-{letters.replace('E', '').replace('I', 'sP')}", next(given)]
        elif option[1:2] in ("W", "X") or not option.startswith("-"):
            options.append(option)
        elif letters := letters.replace("E", "").replace("I", "sP"):
            options.append(f"-{letters}")
    return options


def _environment(settings: dict[str, object]) -> dict[str, str]:
    is_hidden = sys.flags.ignore_environment
    hidden = [name for name in os.environ if is_hidden and name.startswith("PYTHON")]
    found = {name: value for name, value in os.environ.items() if name not in hidden}
    restored = {name: os.environ.get(name) for name in (*hidden, "PYTHONPATH", HANDOVER)}
    return found | {
        "PYTHONPATH": os.pathsep.join(filter(None, [STARTUP, found.get("PYTHONPATH")])),
        HANDOVER: marshal.dumps((settings, restored)).hex(),
    }


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of values")
    return int(text)


def _parser() -> Parser:
    parser = Parser(prog=f"{PROGRAM} run", description=SUMMARY)
    parser.add_argument(
        "--report",
        action="store_true",
        dest="has_report",
        help="at the end, list the calls taken and left",
    )
    parser.add_argument(
        "--min-size",
        type=_count,
        metavar="N",
        help="take calls on host data from N values on (default: measured for each)",
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        dest="is_strict",
        help="raise a fault of the patches, and do not fall back to the original",
    )
    kinds = parser.add_mutually_exclusive_group()
    for kind, meaning in (("-m", "a module"), ("-c", "code")):
        kinds.add_argument(
            kind, action="store_const", const=kind, dest="kind", help=f"the program is {meaning}"
        )
    parser.add_argument(
        "program",
        nargs=argparse.REMAINDER,
        metavar="SCRIPT",
        help="or - for standard input, and its arguments",
    )
    return parser


def main(arguments: list[str]) -> int:
    settings = vars((parser := _parser()).parse_args(arguments))
    program, kind = settings.pop("program"), settings.pop("kind")
    if not (program := program[1:] if program[:1] == ["--"] else program):
        parser.error("a script, -m and a module, -c and code, or - for standard input is required")
    marker = kind or ("--" if program[0].startswith("-") and program[0] != "-" else None)
    command = [sys.executable, *_interpreter_options(), *filter(None, [marker]), *program]
    if sys.platform != "win32":
        os.execve(sys.executable, command, _environment(settings))
    # Windows cannot replace a process. Ctrl-C reaches the program too, which decides what it means.
    import signal
    import subprocess

    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command, env=_environment(settings))
