"""The entry point. A program under `run` should not wait for the other commands' imports."""

import sys

from . import run


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments[:1] == ["run"]:
        return run.main(arguments[1:])
    from . import commands

    return commands.main(arguments)
