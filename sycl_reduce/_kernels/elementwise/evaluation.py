"""What a hook is filled with: the loads of an expression's arrays, and then its nodes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..abi.loads import Access, Formula, Hook, HookInputs, LoadSwitches, Node
from ..codings import byte_swapped, decoded
from ..numerics import Complex, from_bits, number_of
from ..packets import lanes
from ..packets.abreast import abreast
from ..packets.flow import repeat, when
from ..packets.packet import BOOL, I32, Packet, constant, each, join, load
from ..packets.writer import writer
from . import ufuncs

# A GPU's compiler takes minutes over a tile of long formulas, and then spills its registers.
MAX_UNROLLED = 100
# On the CPU, a longer formula calls its long functions, since copies would take seconds to build.
MAX_INLINED = 100


def _real_parts(dtype: np.dtype) -> list[np.dtype]:
    return [np.dtype(f"{dtype.str[0]}f{dtype.itemsize // 2}")] * 2 if dtype.kind == "c" else [dtype]


def _decoded(raw: Packet, stored: np.dtype) -> Packet:
    if stored == BOOL:
        return raw.view(np.dtype("u1")).astype(I32) != 0
    return ufuncs.widened(decoded(raw if stored.isnative else byte_swapped(raw), stored))


def _read(
    hook: Hook, switches: LoadSwitches, given: HookInputs, slot: int, stored: np.dtype, skip: int
) -> list[Packet]:
    """Load a tile of one real part of an array. A value that all lanes share stays one lane."""
    access, raw, width = switches.leaves[slot].access, np.dtype(f"i{stored.itemsize}"), hook.width
    addresses = [given.starts[slot] + skip + given.runs[slot] * offset for offset in given.offsets]

    def fetch(address: Packet) -> Packet:
        if access == Access.BROADCAST or width == 1:
            return load(address, raw, align=1 if hook.has_lanes else 0)
        if not hook.has_lanes:
            return lanes.panel_packet(address, raw, width, is_aligned=not switches.misaligned)
        place = given.lanes[slot], given.last_lane[0]
        cases = lanes.fetchers(raw, width, address, *place, whole=bool(hook.is_whole))
        if access == Access.MIXED:
            is_dense = lanes.is_dense(raw, width, *place)
            return when(is_dense, cases[Access.CONTIGUOUS], cases[Access.GATHER])
        return cases.get(access, cases[Access.GATHER])()

    if access != Access.TRANSPOSED or not hook.is_whole:
        return [_decoded(fetch(address), stored) for address in addresses]
    addresses = lanes.before_transposing(addresses, given.lanes[slot])
    return lanes.transposed([_decoded(fetch(address), stored) for address in addresses])


def _array(hook: Hook, switches: LoadSwitches, given: HookInputs, node: Node) -> list[Any]:
    (slot,) = node.inputs
    parts = [
        _read(hook, switches, given, slot, part, number * part.itemsize)
        for number, part in enumerate(_real_parts(switches.leaves[slot].dtype))
    ]
    return [ufuncs.cast(number_of(packets), node.dtype) for packets in zip(*parts, strict=True)]


def _scalar(given: HookInputs, node: Node) -> Any:
    parts = zip(node.inputs, _real_parts(node.dtype), strict=True)
    return number_of(
        [_decoded(from_bits(given.scalars[n], np.dtype(f"i{t.itemsize}")), t) for n, t in parts]
    )


def _delivered(hook: Hook, switches: LoadSwitches, value: Any) -> Packet:
    """Convert the formula's value to the reducer's element, as a stored value would be."""
    part = value[hook.part % len(value)] if isinstance(value, Complex) else value
    if hook.element == "b1":
        tests_nan = switches.tests_nan and hook.operand == "x"
        part = part != part if tests_nan else part.astype(BOOL)
    return part.astype(hook.returned)


def _in_a_loop(compute: Callable[[Any], Packet], places: list[list], dtype: np.dtype) -> list[list]:
    """Registers cannot be indexed, so each turn takes the first place and moves the others up."""

    def turn(_: Packet, carried: Any) -> Any:
        (first, *others), (_, *results) = carried
        return [*others, others[-1]], [*results, list(map(compute, first))]

    blanks = [[constant(0, dtype)] * len(place) for place in places]
    return repeat(len(places), turn, (places, blanks))[1]


def _length(formula: Formula) -> int:
    return sum(ufuncs.length_of(node.name, node.dtype) for node in formula)


def is_long(hook: Hook, switches: LoadSwitches) -> bool:
    formula = dict(switches.formulas)[hook.operand]
    return _length(formula) + len(formula) > MAX_INLINED


def evaluate(hook: Hook, switches: LoadSwitches, words: Sequence[Packet]) -> list[Packet]:
    formula: Formula = dict(switches.formulas)[hook.operand]
    given, nodes = hook.inputs(words), dict(enumerate(formula))
    # Every load comes first: a GPU's compiler would not move one above a branch.
    tiles = {n: _array(hook, switches, given, nodes[n]) for n in nodes if nodes[n].name == "array"}
    scalars = {n: _scalar(given, nodes[n]) for n in nodes if nodes[n].name == "scalar"}

    shares_code = is_long(hook, switches)

    def applied(name: str, dtype: np.dtype, inputs: list[Any]) -> Any:
        apply = partial(ufuncs.apply, name, dtype)
        if shares_code and ufuncs.length_of(name, dtype):
            return writer().call((name, dtype), apply, inputs)
        return apply(inputs)

    def compute(place: list[Any]) -> Packet:
        values = scalars | dict(zip(tiles, place, strict=True))
        for number, (name, dtype, inputs) in nodes.items():
            if number not in values:
                values[number] = applied(name, dtype, [values[n] for n in inputs])
        return _delivered(hook, switches, values[len(formula) - 1])

    places = list(map(list, zip(*tiles.values(), strict=True)))
    length = _length(formula)
    if hook.has_lanes:
        is_slow = length and len(places) > 1
        results = abreast(compute, places, hook.width) if is_slow else map(compute, places)
        return [result.broadcast(hook.width) for result in results]
    # A GPU has no vectors of its own, and Intel's compiler crashes on loops that carry them.
    by_lane = [
        [each(lambda p, n=n: p.lane(n), packets) for n in range(hook.width)] for packets in places
    ]
    if length > MAX_UNROLLED and len(places) > 1:
        return list(map(join, _in_a_loop(compute, by_lane, hook.returned)))
    return [join(list(map(compute, place))) for place in by_lane]
