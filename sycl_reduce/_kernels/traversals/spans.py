"""Tasks of uneven length, which is how every traversal serves segments and batches."""

from ..abi import SPAN_WORDS, Arguments, Layout, Position, Span, Spans, WindowEnds
from ..dpex.bridge import packet_func
from ..dpex.control import choose, switches
from ..dpex.memory import store
from ..packets.flow import when
from ..packets.packet import I32, I64, Packet, constant, load, maximum, where
from .geometry import listed_rows, moved


def _rows(layout: Layout, origin: Position, row: Packet, length: Packet) -> tuple[Layout, Position]:
    whole = layout._replace(run_length=row + length, block=length)

    def in_bands() -> Layout:
        steps = maximum((length + layout.block - 1) // layout.block, 1)
        return whole._replace(block=layout.block, steps=steps, steps_per_task=steps)

    return when(switches().banded != 0, in_bands, whole), moved(origin, layout.run, row)


def segment(offsets: Packet, number: Packet, rows: Packet) -> tuple[Packet, Packet, Packet]:
    """Return (start, stop, whether the offsets are valid). An invalid segment is empty."""
    start, stop = (load(offsets + 8 * (number + end), I64) for end in (0, 1))
    is_sound = (start >= 0) & (start <= stop) & (stop <= rows)
    return where(is_sound, start, 0), where(is_sound, stop, 0), is_sound


def listed_window(arguments: Arguments, place: Packet) -> WindowEnds:
    ends = (load(arguments.spans + 8 * place + 4 * end, I32) for end in (0, 1))
    return WindowEnds(*(end.astype(I64) for end in ends))


@packet_func
def is_in_use(layout: Layout) -> Packet:
    return (switches().spans != Spans.ROWS) | (layout.block >= 0)


@packet_func
def enter_span(arguments: Arguments, layout: Layout, origin: Position) -> tuple[Layout, Position]:
    """Narrow a task to the span that `origin.span` numbers, if the launch has spans."""

    def from_offsets() -> tuple[Layout, Position]:
        start, stop, is_sound = segment(arguments.spans, origin.span, layout.run_length)
        when(~is_sound, lambda: store(arguments.flag, arguments.ticket))
        # A segment that is too long is left empty here, and cut into listed spans.
        length = where(stop - start > layout.longest_span, 0, stop - start)
        return _rows(layout, origin, start, length)

    def from_list(*, of_members: bool) -> tuple[Layout, Position]:
        entry = arguments.spans + 8 * SPAN_WORDS * origin.span
        span = Span(*(load(entry + 8 * word, I64) for word in range(SPAN_WORDS)))
        run, start = layout.run, origin._replace(out=origin.out + span.out)
        if of_members:
            stride = where(switches().run_step != 0, run.x, span.stride)
            run = run._replace(x=stride, reduced_index=span.index_stride)
            addresses = {"x": span.x, "y": span.y, "weights": span.weights, "mask": span.mask}
            start = start._replace(**addresses, reduced_index=span.first_index)
        return _rows(layout._replace(run=run), start, span.row, span.length)

    def from_windows() -> tuple[Layout, Position]:
        """The result goes to the row that the window's own place stands for."""
        start, stop = listed_window(arguments, origin.span)
        (row,) = listed_rows(arguments, origin, [origin.span])
        reading = layout._replace(run=layout.run._replace(out=constant(0, I64)))
        at_row = origin._replace(out=origin.out + row * layout.run.out)
        return _rows(reading, at_row, start, stop - start)

    cases = {
        Spans.WINDOWS: from_windows,
        Spans.OFFSETS: from_offsets,
        Spans.ROWS: lambda: from_list(of_members=False),
        Spans.MEMBERS: lambda: from_list(of_members=True),
        Spans.NONE: lambda: (layout, origin),
    }
    return choose(switches().spans, cases)
