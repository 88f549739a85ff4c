"""Tasks of uneven length, which is how every traversal serves segments and batches."""

from ..abi import SPAN_WORDS, Arguments, Layout, Position, Span, Spans
from ..dpex.bridge import packet_func
from ..dpex.control import choose, switches
from ..packets.packet import I64, Packet, load, where
from .geometry import moved


def _rows(layout: Layout, origin: Position, row: Packet, length: Packet) -> tuple[Layout, Position]:
    return layout._replace(run_length=row + length, block=length), moved(origin, layout.run, row)


@packet_func
def enter_span(arguments: Arguments, layout: Layout, origin: Position) -> tuple[Layout, Position]:
    """Narrow a task to the span that `origin.span` numbers, if the launch has spans."""

    def from_offsets() -> tuple[Layout, Position]:
        start, stop = (load(arguments.spans + 8 * (origin.span + end), I64) for end in (0, 1))
        # A segment that is too long is left empty here, and cut into listed spans.
        return _rows(layout, origin, start, where(stop - start > layout.block, 0, stop - start))

    def from_list(*, of_members: bool) -> tuple[Layout, Position]:
        entry = arguments.spans + 8 * SPAN_WORDS * origin.span
        span = Span(*(load(entry + 8 * word, I64) for word in range(SPAN_WORDS)))
        run, start = layout.run, origin._replace(out=origin.out + span.out)
        if of_members:
            stride = where(switches().run_step != 0, run.x, span.stride)
            run = run._replace(x=stride, reduced_index=span.index_stride)
            start = start._replace(x=span.x, reduced_index=span.first_index)
        return _rows(layout._replace(run=run), start, span.row, span.length)

    cases = {
        Spans.OFFSETS: from_offsets,
        Spans.ROWS: lambda: from_list(of_members=False),
        Spans.MEMBERS: lambda: from_list(of_members=True),
        Spans.NONE: lambda: (layout, origin),
    }
    return choose(switches().spans, cases)
