"""Tasks of uneven length, which is how every traversal serves segments and batches."""

from ..abi import SPAN_WORDS, Layout, Position, Span, Spans
from ..dpex.bridge import packet_func
from ..dpex.control import choose, switches
from ..dpex.memory import load
from ..dpex.packet import I64, Packet, constant, where
from .geometry import moved


def _walk(
    layout: Layout, origin: Position, room: Packet, length: Packet
) -> tuple[Layout, Position]:
    layout = layout._replace(run_length=room + length, block=length)
    return layout, origin._replace(along=room, step=constant(0, I64))


@packet_func
def enter_span(layout: Layout, origin: Position) -> tuple[Layout, Position]:
    """Narrow a task to the span that `origin.step` numbers, if the launch has spans."""

    def from_offsets() -> tuple[Layout, Position]:
        start, stop = (load(layout.spans + 8 * (origin.step + end), I64) for end in (0, 1))
        # A segment that is too long is left empty here, and cut into listed spans.
        length = where(stop - start > layout.block, 0, stop - start)
        return _walk(layout, moved(origin, layout.run, start), start, length)

    def from_list() -> tuple[Layout, Position]:
        row = layout.spans + 8 * SPAN_WORDS * origin.step
        span = Span(*(load(row + 8 * word, I64) for word in range(SPAN_WORDS)))
        start = origin._replace(
            x=origin.x + span.x, reduced_index=span.first_index, out=origin.out + span.out
        )
        stride = where(switches().run_step != 0, layout.run.x, span.stride)
        run = layout.run._replace(x=stride, reduced_index=span.index_stride)
        return _walk(layout._replace(run=run), start, span.room, span.length)

    cases = {
        Spans.OFFSETS: from_offsets,
        Spans.LIST: from_list,
        Spans.NONE: lambda: (layout, origin),
    }
    return choose(switches().spans, cases)
