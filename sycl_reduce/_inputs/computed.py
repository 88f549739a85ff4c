"""An expression as a view: a formula over the views of its arrays."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._backends import select
from .._backends.device import Array, Device
from .._kernels.abi.loads import MAX_SCALARS, SCALARS, Formula, Node
from .._planning.arguments import words_of
from .._planning.requests import Stored
from .terms import APART, Term, check_arrays
from .views import FORM, SINGLE, View, available, copied, new, view_of


class Computed(NamedTuple):
    """An expression with the interface of a `View`.

    Where one array must stand for all of them, the first one does.
    """

    home: Device | None
    dtype: np.dtype
    shape: tuple[int, ...]
    formula: Formula
    forms: tuple[tuple[Hashable, Any], ...]  # each array's source in the call, and its form
    arrays: tuple[View, ...]  # each is broadcast to the whole shape
    scalars: dict[str, int]  # the scalars' bits, by the names of the kernel's arguments

    @staticmethod
    def of(formula: Formula, sources: Sequence, arrays: Sequence[View], scalars: dict) -> Computed:
        forms = tuple(zip(sources, [view[FORM] for view in arrays], strict=True))
        home, dtype, shape = arrays[0].home, formula[-1].dtype, arrays[0].shape
        return new(Computed, (home, dtype, shape, formula, forms, tuple(arrays), scalars))

    @property
    def strides(self) -> tuple[int, ...]:
        return self.arrays[0].strides

    @property
    def address(self) -> int:
        return self.arrays[0].address

    @property
    def owner(self) -> Array:
        return self.arrays[0].owner

    @property
    def kept_bytes(self) -> int:
        return sum([view.kept_bytes for view in self.arrays])

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def dtypes(self) -> list[np.dtype]:
        return [node.dtype for node in self.formula]

    @property
    def stored(self) -> Stored:
        pairs = zip(self.arrays, self.forms, strict=True)
        leaves = tuple(view.stored._replace(source=source) for view, (source, _) in pairs)
        return self.arrays[0].stored._replace(formula=self.formula, leaves=leaves)

    def words(self, name: str) -> dict[Any, int]:
        """Return the kernel arguments that a launch needs when this is the operand `name`."""
        return {(name, n): view.address for n, view in enumerate(self.arrays)} | self.scalars

    def mapped(self, change: Callable[[View], View], mark: Hashable = None) -> Computed:
        """Apply `change` to each array.

        `mark` names a change that the call's other operands do not undergo.
        """
        sources = [(source, mark) if mark else source for source, _ in self.forms]
        return Computed.of(self.formula, sources, list(map(change, self.arrays)), self.scalars)

    def with_axes(self, axes: Sequence[int | None]) -> Computed:
        return self.mapped(lambda view: view.with_axes(axes), tuple(axes))

    def broadcast_to(self, shape: tuple[int, ...], name: str) -> Computed:
        return self.mapped(lambda view: view.broadcast_to(shape, name))

    def window(self, cuts: Sequence[slice]) -> Computed:
        return self.mapped(lambda view: view.window(cuts))

    def within_reach(self, device: Device) -> Computed:
        return self.mapped(lambda view: view.within_reach(device))


Operand = View | Computed
Operands = Mapping[str, Operand]


def on_device_of(x: Operand, view: Operand, name: str, advice: str = "") -> Operand:
    """Another operand. Host data follows x to its device."""
    if view.home is x.home:
        return view
    if x.home is None or view.home is not None:
        raise ValueError(f"{name} and the input are on different queues or devices{advice}")
    assert not isinstance(view, Computed)
    return copied(view, x.home)


@lru_cache(maxsize=1024)
def _largest_first(*layouts: tuple) -> list[int]:
    """Order arrays, given as (dtype, shape, strides), so that the largest comes first.

    The array with the most values steers the plan.
    """

    def size_key(place: int) -> tuple[int, int]:
        dtype, shape, strides = layouts[place]
        return prod(n for n, step in zip(shape, strides, strict=True) if step), dtype.itemsize

    return sorted(range(len(layouts)), key=size_key, reverse=True)


class Expressions:
    """The expressions of one call, which share the kernel's arguments for arrays and scalars."""

    def __init__(self, named_device: Any = None) -> None:
        self.named_device = named_device
        self.views: dict[Hashable, View] = {}  # by the identities of their arrays
        self.places: dict[Term, tuple[int, ...]] = {}
        self.scalars: dict[str, int] = {}

    def _scalar(self, term: Term, dtype: np.dtype) -> tuple[int, ...]:
        if term not in self.places:
            first, words = len(self.scalars), words_of(term.value.astype(dtype))
            if first + len(words) > MAX_SCALARS:
                raise ValueError(
                    f"the expressions of a call may have {MAX_SCALARS} scalars, of which a complex "
                    "one is two: compute a part of them first"
                )
            self.scalars.update(zip(SCALARS[first:], words, strict=False))
            self.places[term] = tuple(range(first, first + len(words)))
        return self.places[term]

    def _formula(self, term: Term, order: list[Hashable], home: Device | None) -> Formula:
        steps = term.steps
        has_fp64 = SINGLE.keys().isdisjoint([step.dtype for step in steps]) or (
            select.device_for(home, self.named_device, needs_fp64=True).limits.has_fp64
        )
        nodes: dict[Node, int] = {}  # so that what is written twice is computed once
        numbers: dict[Term, int] = {}
        for step in steps:
            name, dtype = step.name, step.dtype if has_fp64 else available(step.dtype, has_fp64)
            if step.inputs:
                inputs = tuple(map(numbers.__getitem__, step.inputs))
            elif name == "array":
                inputs = tuple(map(order.index, step.arrays))
            else:
                inputs = self._scalar(step, dtype)
            numbers[step] = nodes.setdefault(new(Node, (name, dtype, inputs)), len(nodes))
        return tuple(nodes)

    def view(
        self, term: Term, shape: tuple[int, ...], default_home: Device | None = None
    ) -> Computed:
        """Make a view of an expression.

        Host arrays are copied to the device of its other arrays, or else to `beside` if that is
        given.
        """
        views, keys, home = self.views, list(term.arrays), None
        for key, array in term.arrays.items():
            if key not in views:
                views[key] = view_of(array)
            if home and views[key].home not in (home, None):
                raise ValueError(APART)
            home = home or views[key].home
        check_arrays(views)
        home = home or default_home
        for key in keys:
            if home and views[key].home is None:
                views[key] = copied(views[key], home)
        order = [keys[place] for place in _largest_first(*[views[key][1:4] for key in keys])]
        arrays = [views[key].broadcast_to(shape, "an array") for key in order]
        formula = self._formula(term, order, home)
        return Computed.of(formula, list(map(list(views).index, order)), arrays, self.scalars)
