"""Arguments, and failures as one line."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from typing import Any

from .. import __version__
from .._errors import DeviceError, KernelError
from .formats import FORMATS
from .measuring import TUNED_OPS
from .messages import PROGRAM, Parser, complain
from .run import SUMMARY


def _when_needed(module: str) -> Callable[..., Any]:
    """Its `run`. A command imports only its own module, so that it starts soon."""
    return lambda *arguments, **options: import_module(f".{module}", __package__).run(
        *arguments, **options
    )


def _describe(files: list[Path], axis: list[str] | None, **options: Any) -> int:
    refuse = Parser(prog=f"{PROGRAM} describe").error
    axes = list(takewhile(partial(re.fullmatch, r"[-+]?\d+"), axis or ()))
    # argparse hands the files that follow the axes to their option.
    if axis and axis[1:] and not files:
        axes = axes[: len(axis) - 1]
        files, axis = list(map(Path, axis[len(axes) :])), axes or axis
    if not files:
        refuse("the following arguments are required: FILE")
    if axis and axes != axis:
        refuse(f"argument --axis: expected integers, not {axis}")
    return _when_needed("describe")(files, axis=list(map(int, axes)) or None, **options)


def _mebibytes(text: str) -> int:
    if not text.isdecimal() or not 16 <= int(text) <= 1 << 14:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of MiB from 16 to 16384")
    return int(text)


def _pack(sample_size: int | None, everything: bool) -> None:
    rebuild = import_module("sycl_reduce._pack.rebuild")
    if sample_size is None:
        print(f"compiled {rebuild.rebuild(everything=everything)} kernels")
    else:
        rebuild.check(sample_size)
    print(f"the kernel pack is current: {rebuild.size()} bytes")


def _parser() -> Parser:
    parser = Parser(prog=PROGRAM, description="Reductions for SYCL devices.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: object, summary: str, *, on_device: bool = False
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(run=run)
        if on_device:
            added.add_argument(
                "--device", help="a filter string such as cpu or level_zero:gpu:0, or cuda"
            )
        return added

    commands.add_parser("run", help=SUMMARY)  # It has a parser of its own.

    added = command(
        "describe", _describe, "count, mean, variance and extremes of files", on_device=True
    )
    added.add_argument(
        "files", type=Path, nargs="*", metavar="FILE", help=".npy, .npz, netCDF, HDF5, Zarr or FITS"
    )
    added.add_argument(
        "--format", choices=FORMATS, dest="file_format", help="of the files (default: by suffix)"
    )
    added.add_argument("--var", metavar="NAME", help="the variable, if a file has several")
    added.add_argument(
        "--axis", nargs="+", action="extend", metavar="N", help="axes to reduce (default: all)"
    )
    added.add_argument("--skipna", action="store_true", help="leave NaNs out")
    added.add_argument("--json", action="store_true", dest="as_json", help="print one JSON object")

    command("devices", _when_needed("devices"), "list devices and their limits")
    added = command("cache", _when_needed("cache"), "show the cache of built kernels")
    added.add_argument("--clear", action="store_true", help="remove every kernel from it")
    added = command(
        "check",
        _when_needed("check"),
        "run every kind of kernel against float64 references",
        on_device=True,
    )
    added.add_argument(
        "--mib", type=_mebibytes, default=32, help="size of the test array (default: 32)"
    )
    added.add_argument("--json", action="store_true", dest="as_json", help="print a full report")
    for name, run, summary in (
        (
            "bench",
            _when_needed("bench"),
            "measure reductions beside NumPy and the device's array library",
        ),
        ("tune", _when_needed("tune"), "measure tile policies on a device, and keep the fastest"),
    ):
        added = command(name, run, summary, on_device=True)
        added.add_argument(
            "--mib", type=_mebibytes, default=256, help="size of the test array (default: 256)"
        )
    added.add_argument(
        "--ops", nargs="+", choices=TUNED_OPS, default=TUNED_OPS, help="reductions to tune"
    )
    added.add_argument("--dtype", choices=["float32", "float64"], default="float32")

    command(
        "toolchain",
        lambda: print(import_module("sycl_reduce._pack.toolchain").install()),
        "set up the kernel compiler (a large download)",
    )
    added = command("pack", _pack, "for developers: rebuild the shipped kernels that changed")
    choice = added.add_mutually_exclusive_group()
    choice.add_argument("--all", action="store_true", dest="everything", help="rebuild them all")
    choice.add_argument(
        "--check",
        type=int,
        nargs="?",
        const=12,
        dest="sample_size",
        metavar="N",
        help="only verify them, rebuilding a sample of N",
    )
    return parser


def main(arguments: Sequence[str]) -> int:
    options = vars(_parser().parse_args(arguments))
    try:
        status = options.pop("run")(**options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has had enough; the flush at exit must not complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (
        OSError,
        ValueError,
        TypeError,
        OverflowError,
        MemoryError,
        DeviceError,
        KernelError,
    ) as error:
        complain(error)
        return 1
    return status or 0
