"""Tasks of uneven length, which is how every traversal serves segments and batches."""

from functools import partial
from typing import Any

from ..abi.tasks import Arguments, Layout, Position, Span, SpanArguments, Spans, WindowEnds
from ..dpex.bridge import packet_func
from ..dpex.control import choose
from ..packets.flow import when
from ..packets.packet import I32, I64, Packet, load, maximum, where
from ..switches import task_switches
from .geometry import moved, raise_flag, record_at

Entered = tuple[Layout, Position]


def _rows(layout: Layout, origin: Position, row: Packet, length: Packet) -> Entered:
    whole = layout._replace(run_length=row + length, block=length)

    def in_bands() -> Layout:
        steps = maximum((length + layout.block - 1) // layout.block, 1)
        return whole._replace(block=layout.block, steps=steps, steps_per_task=steps)

    return when(task_switches.banded != 0, in_bands, whole), moved(origin, layout.run, row)


def segment(offsets: Packet, number: Packet, rows: Packet) -> tuple[Packet, Packet, Packet]:
    """Return (start, stop, whether the offsets are valid). An invalid segment is empty."""
    start, stop = (load(offsets + 8 * (number + end), I64) for end in (0, 1))
    is_sound = (start >= 0) & (start <= stop) & (stop <= rows)
    return where(is_sound, start, 0), where(is_sound, stop, 0), is_sound


def listed_window(table: Packet, place: Packet) -> tuple[WindowEnds, Packet]:
    """Also say whether the place is in a group. If not, its listed stop is before its start."""
    start, stop = (load(table + 8 * place + 4 * end, I32).astype(I64) for end in (0, 1))
    return WindowEnds(start, maximum(start, stop)), start <= stop


@packet_func
def is_in_use(layout: Layout) -> Packet:
    return (task_switches.spans != Spans.ROWS) | (layout.block >= 0)


def _from_offsets(spans: SpanArguments, layout: Layout, origin: Position) -> Entered:
    start, stop, is_sound = segment(spans.table, origin.span, layout.run_length)
    raise_flag(spans.bad_offsets, ~is_sound)
    # A segment that is too long is left empty here, and cut into listed spans.
    length = where(stop - start > layout.longest_span, 0, stop - start)
    return _rows(layout, origin, start, length)


def _from_list(
    table: Packet, layout: Layout, origin: Position, *, of_members: bool = False
) -> Entered:
    span = record_at(Span, table, origin.span)
    run, start = layout.run, origin._replace(out=origin.out + span.out)
    if of_members:
        stride = where(task_switches.run_step != 0, run.x, span.stride)
        run = run._replace(x=stride, reduced_index=span.index_stride)
        addresses = {"x": span.x, "y": span.y, "weights": span.weights, "mask": span.mask}
        start = start._replace(**addresses, reduced_index=span.first_index)
    return _rows(layout._replace(run=run), start, span.row, span.length)


@packet_func
def enter_span(arguments: Arguments, layout: Layout, origin: Position) -> Entered:
    """Narrow a task to the span that `origin.span` numbers, if the launch has spans.

    A kernel has code only for the kinds of span that its arguments can describe.
    """
    cases: dict[Spans, Any] = {}
    if spans := getattr(arguments, "spans", None):
        cases = {
            Spans.OFFSETS: partial(_from_offsets, spans, layout, origin),
            Spans.ROWS: partial(_from_list, spans.table, layout, origin),
            Spans.MEMBERS: partial(_from_list, spans.table, layout, origin, of_members=True),
        }
    elif hasattr(arguments, "listed_spans"):
        cases = {Spans.ROWS: partial(_from_list, arguments.listed_spans, layout, origin)}
    return choose(task_switches.spans, cases | {Spans.NONE: lambda: (layout, origin)})
