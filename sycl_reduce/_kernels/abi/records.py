"""How records of arguments and switches are laid out for a kernel."""

import zlib
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

from .tasks import Arguments, Word

Record = TypeVar("Record", bound=tuple)


class Interface(NamedTuple):
    """The types of a kernel's records."""

    arguments: Any
    switches: tuple[Any, ...]


def switch_number(record: type, name: str) -> int:
    """It depends on no other switch, so a new one leaves other families' binaries as they are."""
    return zlib.crc32(f"{record.__name__}.{name}".encode()) >> 1


class Switches(tuple):
    """A launch's records of switches, which are written into its kernel as that is loaded.

    The driver's compiler drops the branches that they rule out, so one kernel in the pack serves
    many types and options at the speed of a dedicated one.
    """

    def of(self, kind: type[Record]) -> Record:
        """Return the record of that type, or its defaults if there is none."""
        return next((record for record in self if type(record) is kind), None) or kind()

    def by_number(self) -> dict[int, Word]:
        return {
            switch_number(type(record), name): value
            for record in self
            for name, value in record._asdict().items()
        }


@cache
def shape_of(annotation: Any) -> Any:
    """Return None for a word, and otherwise a tuple of that type, with the shape of each field."""
    if get_origin(annotation) is Annotated:
        return (None,) * get_args(annotation)[1]
    if optional := get_args(annotation):
        return shape_of(optional[0])
    if annotation is Word:
        return None
    return annotation(*map(shape_of, annotation.__annotations__.values()))


def _words(shape: Any, value: Any) -> Iterator[Word]:
    if shape is None:
        yield value
        return
    for field, given in zip(shape, [None] * len(shape) if value is None else value, strict=True):
        yield from _words(field, given)


def flattened(arguments: Arguments) -> list[Word]:
    """Return the words of a record, in the order in which its kernel takes them."""
    kind: Any = type(arguments)
    return list(_words(shape_of(kind), arguments))
