"""What the command line says of a failure."""

import argparse
import sys

PROGRAM = "sycl-reduce"


def one_line(message: object) -> str:
    """A file's name may hold line breaks or terminal codes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(message))


def complain(message: object) -> None:
    print(f"{PROGRAM}: {one_line(message) or type(message).__name__}", file=sys.stderr)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> None:  # type: ignore[override]
        self.exit(2, f"{self.prog}: {one_line(message)}\n")
