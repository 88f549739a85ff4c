"""The dtype rules that operations share, which are NumPy's."""

from typing import Any, NamedTuple

import numpy as np

from .._inputs.computed import Operands
from .._inputs.views import available
from .._pack import store
from .._planning.dtypes import checked_dtype, real_type, value_type
from .._planning.requests import Finish, Request

BOOL, I64, U64 = np.dtype("?"), np.dtype("i8"), np.dtype("u8")
F32, F64 = np.dtype("f4"), np.dtype("f8")
EXACT_FLOATS = 1 << 24  # A float32 holds every integer up to this.


class Types(NamedTuple):
    """What an operation knows of its arrays and its device."""

    dtype: np.dtype
    has_fp64: bool
    others: dict[str, np.dtype] = {}  # noqa: RUF012 (the other operands', and that of "out")
    may_be_empty: bool = False  # some slices have fewer values than the reduced axes hold

    def available(self, dtype: Any) -> np.dtype:
        return available(dtype, self.has_fp64)

    @property
    def is_masked(self) -> bool:
        return "mask" in self.others

    @property
    def is_narrow(self) -> bool:
        """Whether the values are integers whose sums of squares a kernel can keep exactly."""
        return self.has_fp64 and self.dtype.kind in "biu" and self.dtype.itemsize <= 2

    def of(self, dtype: np.dtype) -> "Types":
        return self._replace(dtype=dtype)

    @property
    def inexact(self) -> np.dtype:
        """The type of a mean."""
        return self.available(self.dtype if self.dtype.kind in "fc" else F64)

    def working(self, result: np.dtype) -> str:
        """The element type: no narrower than the input or the result, nor than float32."""
        widest = self.available(np.result_type(real_type(self.dtype), real_type(result), F32))
        return (np.result_type(widest, 1j) if result.kind == "c" else widest).str[1:]

    def chosen(self, dtype: Any, default: np.dtype) -> np.dtype:
        """The `dtype` argument, or else a type that loses nothing which `out` could hold."""
        out = self.others.get("out")
        if dtype is not None or out is None or default == BOOL:
            return self.available(default if dtype is None else dtype)
        if default.kind in "iu" and out.kind in "iub":
            return widened(default) if out.itemsize > default.itemsize else default
        return self.available(np.result_type(default, out))

    def request(
        self, family: str, element: str, results: dict[str, np.dtype], **options: Any
    ) -> Request:
        """`options` are fields of the request or of its finish."""
        options["skip_nan"] = bool(options.get("skip_nan")) and element[0] in "fc"
        options["unsigned"] = self.dtype == U64 and element.startswith("i8")
        serial, catalog = options.pop("serial", None), store.catalog()
        names = (f"{kind}_{serial}-{element}" for kind in ("wide", "serial"))
        options["serial"] = tuple(catalog[name] for name in names if name in catalog)
        finish = Finish(**{name: options.pop(name) for name in Finish._fields if name in options})
        spec = catalog[f"{family}-{element}"]
        return Request(spec, tuple(results.items()), finish=finish, **options)

    def discards_imaginary(self, result: np.dtype) -> bool:
        return self.dtype.kind == "c" and result.kind not in "cb"


def types_of(views: Operands, *, has_fp64: bool, may_be_empty: bool = False) -> Types:
    others = {name: value_type(view.dtype) for name, view in views.items() if name != "x"}
    if "out" in views:
        checked_dtype(views["out"].dtype)
    return Types(value_type(views["x"].dtype), has_fp64, others, may_be_empty)


NO_VALUE = "where leaves a slice with no value, and an integer result has no NaN to say so"


def nan_if_empty(request: Request, types: Types) -> Request:
    """For a reducer with no identity, under a mask. Integers have no NaN, so they are checked."""
    if not types.is_masked:
        return request
    if types.dtype.kind in "fc":
        return request._replace(marks_empty=True)
    tally = "count" if "count" in request.spec.results else "found"
    results = tuple((dict(request.results) | {tally: I64}).items())
    request = request._replace(marks_empty=True, results=results)
    return request.finished_by(refuses_zero=(tally, ValueError, NO_VALUE))


def widened(dtype: np.dtype) -> np.dtype:
    """The type of a sum or a product."""
    return {"b": I64, "i": I64, "u": U64}.get(dtype.kind, dtype)
