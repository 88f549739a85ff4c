"""A program is a plan with its kernels loaded. This is the one place where any runs."""

import itertools
import random
import struct
import warnings
from collections.abc import Mapping
from ctypes import c_int64
from operator import itemgetter
from typing import Any

from .._backends.device import BYTE, WORD, Array, Device, Launcher
from .._errors import refuse_changed_data
from .._inputs.computed import Computed, Operands
from .._kernels.abi.records import flattened
from .._planning.arguments import ERROR, FIRST_INDEX, TICKET
from .._planning.order.rounds import CHANGED
from .._planning.plan import Add, Builder, Launch, Plan
from .._planning.policy import TilePolicy
from . import tuning_file
from .cache import Weight

KernelArguments = Mapping[Any, int]  # addresses and numbers, by name
FIRST_GROUP = "first_group"

# Numbers that no scratch memory holds yet, so that a shared flag needs no clearing.
tickets = itertools.count(random.SystemRandom().getrandbits(62))


def planned(device: Device, policy: TilePolicy | None, add: Add, views: Operands) -> Plan:
    """The plan that `add` builds for these views, under the forced policy or the tuned ones."""
    words = (word for name, v in views.items() if type(v) is Computed for word in v.words(name))
    supplied = {*views, *words}

    def under(*choice: Any) -> Plan:
        add(builder := Builder(device.limits, *choice))
        return builder.plan(supplied)

    if policy is None and (tuned := tuning_file.winners(device.limits)):
        try:
            return under(None, tuned)
        except ValueError as misfit:
            warnings.warn(f"ignoring a tuned policy: {misfit}", RuntimeWarning, stacklevel=2)
    return under(policy)


def _launcher(device: Device, launch: Launch) -> Launcher:
    """Each submission is told its first work-group, which is the first of a launcher's words."""
    groups, at_once = launch.groups, launch.groups_per_submission
    if groups == at_once:
        return device.launcher(launch)
    sizes = {at_once, groups % at_once or at_once}
    by_size = {size: device.launcher(launch._replace(groups=size)) for size in sizes}

    def submit_all(arguments: bytes, after: Any) -> Any:
        for first in range(0, groups, at_once):
            submit = by_size[min(at_once, groups - first)]
            after = submit(WORD.pack(first) + arguments[WORD.size :], after)
        return after

    return submit_all


class Program:
    def __init__(
        self, device: Device, policy: TilePolicy | None, add: Add, views: Operands
    ) -> None:
        plan = self.plan = planned(device, policy, add, views)
        self.device = device
        results = sum(result.nbytes for result in plan._results)
        self.nbytes = plan.scratch_bytes + results
        self.takes_atomics = any(result.takes_atomics for result in plan._results)
        # Only a call that has waited can look at what its kernels reported.
        self.checks_reads = device.holds_host_arrays and CHANGED in plan._buffers
        self.weight = Weight(sum(len(launch.table) for launch in plan.launches))
        self.launchers = [_launcher(device, launch) for launch in plan.launches]
        self.linked: dict[tuple, tuple[dict, list, list]] = {}  # by the names of the given words

    def _link(self, words: KernelArguments) -> tuple[dict, list, list]:
        """The constants, the launches that run while the results are allocated, and the rest."""
        results = {result.name for result in self.plan._results}
        varying = {FIRST_GROUP, *self.plan._inputs, *results, *self.plan._buffers}
        constants: dict[Any, Any] = {
            name: 0 for name in (FIRST_GROUP, FIRST_INDEX) if name not in words
        }
        if ERROR in self.plan._inputs and ERROR not in words:
            # The host has checked what the kernels check, so nobody reads their report.
            constants["its memory"], constants[ERROR] = self.device.empty((WORD.size,), BYTE)
        blocks: tuple[list, list] = [], []
        for launch, launcher in zip(self.plan.launches, self.launchers, strict=True):
            names: list[Any] = [FIRST_GROUP, *flattened(launch.arguments)]
            # What remains is unused, or is a buffer of no bytes.
            fields = [name if name in varying or isinstance(name, int) else 0 for name in names]
            constants |= {field: field for field in fields if isinstance(field, int)}
            # Most words are 0, and padding takes no time to pack.
            pack = struct.Struct("=" + "".join("q" if field else "8x" for field in fields)).pack
            is_late = bool(blocks[1] or results.intersection(names))
            blocks[is_late].append((launcher, pack, itemgetter(*filter(None, fields))))
        return constants, *blocks

    def run(self, views: Operands, given: KernelArguments | None = None) -> list[Array]:
        """Enqueue it, in order with other work. Results are in the same kind of memory as x."""
        device, plan, nbytes = self.device, self.plan, self.nbytes
        words = {TICKET: next(tickets)}
        for name, view in views.items():
            words[name] = view.address
            nbytes += view.kept_bytes
            if type(view) is Computed:
                words.update(view.words(name))
        if given:
            words.update(given)
        if (linked := self.linked.get(names := tuple(words))) is None:
            linked = self.linked[names] = self._link(words)
        constants, early, late = linked
        words.update(constants)
        x = views["x"].owner if "x" in views else None
        scratch: list[Any] = []
        results = []
        events = device.pending()
        try:
            for size, offsets in plan._scratch:
                # A device may give every request for scratch the same memory.
                memory, address = device.empty((size,), BYTE) if scratch else device.scratch(size)
                scratch.append(memory)
                for name, offset in offsets:
                    words[name] = address + offset
            if CHANGED in views:  # The caller will look at it.
                words[CHANGED] = views[CHANGED].address
            for launcher, pack, pick in early:
                events = launcher(pack(*pick(words)), events)
            for name, shape, dtype, is_aligned, takes_atomics, axes in plan._results:
                # Intel's GPUs have no atomics in host memory.
                neighbour = None if takes_atomics else x
                result, words[name] = device.empty(shape, dtype, neighbour, is_aligned)
                results.append(result.transpose(axes) if axes else result)
            for launcher, pack, pick in late:
                events = launcher(pack(*pick(words)), events)
            device.retire(events, (self, views, scratch, *results), nbytes)
        except BaseException:
            device.drain()  # The traceback holds the scratch until then.
            raise
        if self.checks_reads and c_int64.from_address(words[CHANGED]).value == words[TICKET]:
            raise refuse_changed_data()
        return [device.in_memory_like(r, x) for r in results] if self.takes_atomics else results
