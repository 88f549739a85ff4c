"""A result at every place along an axis: scans and moving windows."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from ..._backends import select
from ..._backends.device import Array, Device
from ..._inputs.computed import Operand, Operands
from ..._inputs.views import View, copied, overlaps, view_of
from ..._planning import rolling, watchdog
from ..._planning.cuts import Band, Block, Needs, Shape
from ..._planning.plan import Plan
from ..._planning.problem import Problem
from ..._planning.scans import Frame
from ..._planning.windows import add_windows, bands_of, frame_of_band, needs_of, problem_along
from ..cache import cached
from ..programs import KernelArguments
from ..work import Add, Work, finding_values, forms_of, stored_of, uploaded
from .base import NONE_EMPTY, Carry, Fold, Outcome, Piece


def _scan(
    work: Work, operands: Operands, axis: int, frame: Frame, out: View | None
) -> tuple[Hashable, Add, dict[str, Operand]]:
    """The key, the launches and the views of the one program of a scan or a window."""
    shape, views, request = operands["x"].shape, dict(operands), work.request
    key = forms_of(operands), axis, frame, out and out.strides
    steps = out and tuple(stride // out.dtype.itemsize for stride in out.strides)

    def problem() -> Problem:
        return problem_along(request, shape, stored_of(operands), axis, frame, steps)

    if out:
        views[request.results[0][0]] = out
    if request.statistic:
        ends = cached((work, key, "ends"), lambda: rolling.short_windows(problem(), frame))
        views |= uploaded(work.device, {"listed": ends})
    results = None if out else (*shape[:axis], frame.outputs, *shape[axis + 1 :])
    return key, lambda builder: add_windows(builder, problem(), frame, results), views


def _run(
    work: Work, piece: Piece, axis: int, frame: Frame, arguments: KernelArguments, earlier: Array
) -> tuple[list[Array], Array]:
    """The results, and the total that a later piece goes on from."""
    key, add, views = _scan(work, piece.operands, axis, frame, piece.out)
    if frame.resumes:
        views["earlier"] = view_of(earlier).within_reach(work.device)
    results = work.program(key, add).run(views, arguments)
    total = results.pop() if frame.gives_total else None
    return [piece.out.owner] if piece.out else results, total


@dataclass
class WindowsFold(Fold):
    """A window's piece has the edges of its neighbours. A scan's goes on from a total."""

    frame: Frame
    overhang: int = 0  # the values that a piece has before those of its own results

    @property
    def result_shape(self) -> Shape:
        (axis,) = self.axes
        return *self.shape[:axis], self.frame.outputs, *self.shape[axis + 1 :]

    def needs(self) -> Needs:
        return needs_of(self.request, self.frame, self.axes, self.shape[self.axes[0]])

    def device_for(self, device: Device, operands: Operands, *, may_move: bool) -> Device:
        """Host data passes over a GPU whose watchdog would not wait for so long a window."""
        if not (self.frame.window and device.limits.has_watchdog):
            return device
        formulas = [view.stored.formula for view in operands.values()]
        longest = watchdog.longest_window(device.limits, formulas)
        if self.frame.window > longest and may_move:
            device = select.nearest_to_host()
        if self.frame.window > longest and device.limits.has_watchdog:
            raise ValueError(
                f"a window of {self.frame.window} values could keep {device.limits.name} busy "
                f"until its watchdog resets it; the limit there is {longest}, so use the CPU device"
            )
        return device

    def can_write(self, out: View, operands: Operands) -> bool:
        """A scan reads a value before it replaces it."""
        request, ((_, dtype), *others) = self.request, self.request.results
        size, is_scan = out.dtype.itemsize, not (self.frame.window or self.frame.lead)
        if others or request.statistic or request.delivered_as or out.dtype != dtype:
            return False
        return not any(step % size for step in (out.address % size, *out.strides)) and not any(
            overlaps(array, out)
            and not (is_scan and array[:4] == out[:4] and array.address == out.address)
            for view in operands.values()
            for array in view.arrays
        )

    def bands(self, cuts: list[slice]) -> list[Band]:
        return bands_of(self.frame, cuts)

    def at(self, block: Block) -> "WindowsFold":
        (axis,), length = self.axes, self.shape[self.axes[0]]
        band = Band(block.place[axis], [block.pieces[0][axis]], block.follows)
        frame, first_index = frame_of_band(self.frame, band, length)
        overhang = frame.lead - self.frame.lead if frame.window else 0
        arguments = {**self.arguments, "first_index": first_index}
        return replace(self, frame=frame, overhang=overhang, arguments=arguments)

    def plan(self, piece: Piece) -> Plan:
        work = self.work(piece.device)
        return work.plan(_scan(work, piece.operands, self.axes[0], self.frame, None)[1])

    def _is_short(self, piece: Piece, earlier: Array) -> tuple[np.ndarray, Array]:
        """With a `min_count`, where too few values count. Otherwise, where the input is masked."""
        device, frame, (axis,), shape = (
            piece.device,
            self.frame,
            self.axes,
            piece.operands["x"].shape,
        )
        mask = piece.operands.get("mask") or copied(view_of(True), device).broadcast_to(shape, "x")
        counting = frame._replace(as_floats=0, fills=(0, 0, 0))
        if not frame.min_count:
            counting = Frame(min(frame.outputs, shape[axis]), 1, self.overhang)
        of_mask = Piece(device, {"x": mask, "mask": mask})
        (has_values,), total = _run(finding_values(device), of_mask, axis, counting, {}, earlier)
        is_short = ~device.to_host(has_values)
        if counting.outputs < frame.outputs:
            is_short = np.insert(is_short, counting.outputs if frame.reverse else 0, False, axis)
        return is_short, total

    def whole(self, piece: Piece, carry: Carry) -> Outcome:
        is_short, counted = NONE_EMPTY, None
        if self.finds_empty:
            is_short, counted = self._is_short(piece, carry.get("counted"))
        work, earlier = self.work(piece.device), carry.get("total")
        results, total = _run(work, piece, self.axes[0], self.frame, self.arguments, earlier)
        totals = {"total": total, "counted": counted}
        return Outcome(results, is_short, {n: t for n, t in totals.items() if t is not None})
