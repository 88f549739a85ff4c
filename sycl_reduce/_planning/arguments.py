"""The arguments that follow from a request and its operands alone, and the names of words."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._kernels.abi.loads import LEAVES, MAX_SCALARS, OPERANDS, SCALARS, LoadArguments
from .._kernels.abi.results import MAX_RESULTS, Parameters, Results, States
from .._kernels.abi.tasks import Flag, SpanArguments, Spans, Word
from .problem import Problem
from .requests import Request

# Each run of a program may supply these words, beside the addresses of its operands and tables.
TICKET, ERROR, FIRST_INDEX, MOMENTUM = "ticket", "error", "first_index", "momentum"
INITIAL = Parameters("initial", "imaginary initial")
RUN_WORDS = frozenset([TICKET, ERROR, FIRST_INDEX, MOMENTUM, *INITIAL])
ERROR_FLAG = Flag(ERROR, TICKET)  # for offsets and labels that are not valid


class Destination(NamedTuple):
    """The last fields of a reducer's arguments, which say what it writes."""

    parameters: Parameters
    results: Results | None
    states: States | None


def words_of(number: np.ndarray) -> list[int]:
    """Return a word for each real or imaginary part of a number, with its bits in the low bytes."""
    parts = (number.real, number.imag) if number.dtype.kind == "c" else (number,)
    return [int.from_bytes(part.tobytes(), "little", signed=True) for part in parts]


def number_words(number: Any, dtype: np.dtype) -> Parameters:
    """Return the real and the imaginary part of a number of that type."""
    words = [] if number is None else words_of(np.asarray(number).astype(dtype))
    return Parameters(*[*words, 0, 0][:2])


def addresses_named(names: Mapping[str, Word]) -> LoadArguments:
    """Return the arguments for plain arrays, given the name of each operand's address."""
    return LoadArguments(tuple(map(names.get, OPERANDS)), (None,) * MAX_SCALARS, None, None)


def load_arguments(problem: Problem, *, is_indexed: bool = False) -> LoadArguments:
    def word_of(source: Any) -> Word:
        """An array of an expression goes by its operand and its number there."""
        if isinstance(source, tuple):
            return word_of(source[0]), source[1]
        return source if problem.member is None else member_operand(source, problem.member)

    names = {n: word_of(o.source if n in LEAVES else n) for n, o in problem.operands.items()}
    nodes = (node for formula in problem.formulas for node in formula)
    used = {number for node in nodes if node.name == "scalar" for number in node.inputs}
    return addresses_named(names)._replace(
        scalars=tuple(name if number in used else None for number, name in enumerate(SCALARS)),
        first_index=FIRST_INDEX if problem.spec.needs_index else None,
        order="order" if is_indexed else None,
    )


def member_operand(name: str, member: int) -> str:
    return f"{name} {member}"


def span_arguments(table: str, kind: Spans) -> SpanArguments:
    return SpanArguments(table, ERROR_FLAG if kind == Spans.OFFSETS else Flag(None, None))


def result_arguments(request: Request) -> Results:
    names = {request.place_of(name): name for name, _ in request.results}
    return tuple(map(names.get, range(MAX_RESULTS)))


def destination(request: Request, plane: int = 0, buffer: str = "states") -> Destination:
    """A launch writes states into `buffer`, in planes of that size, or else results."""
    parameters = number_words(request.number, request.spec.number_type)
    if request.alpha is not None:
        alpha = number_words(request.alpha, request.spec.number_type)
        parameters = parameters._replace(second=alpha.first)
    if request.min_count:
        parameters = parameters._replace(second=request.min_count)
    if plane:
        return Destination(parameters, None, States(buffer, plane))
    return Destination(
        INITIAL if request.takes_initial else parameters, result_arguments(request), None
    )
