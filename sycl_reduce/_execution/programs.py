"""A program is a plan with its kernels loaded. This is the one place where any runs."""

import itertools
import random
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np

from .._backends.device import Array, Device
from .._inputs.views import View
from .._kernels.abi import Arguments
from .._planning.plan import Builder, Plan
from .._planning.policy import TilePolicy
from . import tuning_file

# Addresses and numbers, by name.
Words = Mapping[Any, int]

# Words that no scratch memory holds yet, so that a shared verdict needs no clearing.
_tickets = itertools.count(random.SystemRandom().getrandbits(62))


_word = partial(int.from_bytes, byteorder="little", signed=True)


def number_words(number: Any, dtype: np.dtype, name: str = "number") -> dict[str, int]:
    """`number` as `dtype`, each part's bits in the low bytes of a word."""
    if number is None:
        return {}
    value = np.asarray(number).astype(dtype)
    parts = value.tobytes(), b""
    if dtype.kind == "c":
        parts = value.real.tobytes(), value.imag.tobytes()
    return {name: _word(parts[0]), "imaginary_number": _word(parts[1])}


def planned(device: Device, policy: TilePolicy | None, add: Callable[[Builder], Any]) -> Plan:
    """The plan that `add` builds, under the forced policy or else the tuned ones."""

    def under(*choice: Any) -> Plan:
        add(builder := Builder(device.limits, *choice))
        return builder.plan()

    if policy is None and (tuned := tuning_file.winners(device.limits)):
        try:
            return under(None, tuned)
        except ValueError as misfit:
            warnings.warn(f"ignoring a tuned policy: {misfit}", RuntimeWarning, stacklevel=2)
    return under(policy)


class Program:
    def __init__(self, device: Device, plan: Plan, words: Words) -> None:
        """`words` are those that are the same in every run."""
        self.device, self.plan = device, plan
        self.words: dict[Any, int] = {**dict.fromkeys(Arguments._fields, 0), **words}
        self.nbytes = plan.scratch_bytes + sum(
            prod(r.shape) * r.dtype.itemsize for r in plan._results
        )
        self.early: list = []  # these run while the results are allocated
        self.late: list = []
        results = {result.name for result in plan._results}
        for launch in plan.launches:
            given = dict(launch.arguments)
            names = [given.get(name, name) for name in Arguments._fields[1:]]
            self.words |= {name: name for name in names if isinstance(name, int)}
            is_late = self.late or results.intersection(names)
            (self.late if is_late else self.early).append(
                (device.launcher(launch), itemgetter(*names))
            )

    def run(self, views: Mapping[str, View], given: Words | None = None) -> list[Array]:
        """Enqueue it, in order with other work. Results are in the same kind of memory as x."""
        device, plan, words, nbytes = self.device, self.plan, self.words.copy(), self.nbytes
        for name, view in views.items():
            words[name] = view.address
            nbytes += view.kept_bytes
        if given:
            words.update(given)
        like, scratch, results = views["x"].owner if "x" in views else None, None, []
        events = device.pending()
        try:
            if plan.scratch_bytes:
                scratch, address = device.scratch(plan.scratch_bytes)
                words["ticket"] = next(_tickets)
                for name, offset in plan._scratch:
                    words[name] = address + offset
            for launcher, arguments in self.early:
                events = launcher(arguments(words), events)
            for name, shape, dtype, is_aligned in plan._results:
                result, words[name] = device.empty(shape, dtype, like, is_aligned)
                results.append(result)
            for launcher, arguments in self.late:
                events = launcher(arguments(words), events)
            device.retire(events, (self, views, scratch, *results), nbytes)
        except BaseException:
            device.drain()  # The traceback holds the scratch until then.
            raise
        return results
