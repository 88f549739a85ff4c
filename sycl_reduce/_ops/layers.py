"""Normalisation layers."""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._inputs.arguments import checked_flag
from .._pack import store
from .._planning.cuts import Shape
from .._planning.dtypes import is_bfloat16, value_type
from .._planning.requests import Layer, Request
from .operation import RUNNING, Normalisation
from .types import F32, Types


def _request(types: Types, family: str, eps: Any, returned: Sequence[str], **given: Any) -> Request:
    if types.dtype.kind != "f":
        raise TypeError(
            f"the input must be bfloat16, float16, float32 or float64, not {types.dtype}"
        )
    if eps is not None and not float(eps) >= 0:
        raise ValueError(f"eps must not be negative, but is {eps}")
    real = np.promote_types(types.available(types.dtype), F32)
    given |= {"number": float(np.finfo(real).eps if eps is None else eps)}
    given |= {"gather": tuple} if returned else {}
    return types.request(family, real.str[1:], dict.fromkeys(returned, real), **given)


def _standardise(types: Types, eps: float, return_stats: bool) -> Request:
    return _request(types, "standardise", eps, ("shift", "factor") if return_stats else ())


def _over_rows(request: Request, shape: Shape, normalized_shape: Any) -> Request:
    extents = normalized_shape if isinstance(normalized_shape, Sequence) else [normalized_shape]
    row = tuple(map(operator.index, extents))
    if not row or shape[-len(row) :] != row:
        raise ValueError(f"the input's shape {shape} does not end in normalized_shape {row}")
    axes = tuple(range(len(shape) - len(row), len(shape)))
    return request._replace(layer=Layer(axes, axes))


def _layer_norm(types: Types, shape: Shape, normalized_shape: Any, **options: Any) -> Request:
    return _over_rows(_standardise(types, **options), shape, normalized_shape)


def _rms_norm(
    types: Types, shape: Shape, normalized_shape: Any, eps: Any, return_stats: bool
) -> Request:
    request = _request(types, "root_mean_square", eps, ("factor",) if return_stats else ())
    return _over_rows(request, shape, normalized_shape)


def _channels(shape: Shape) -> int:
    if len(shape) < 2:
        raise ValueError(f"the input needs a batch axis and a channel axis, not shape {shape}")
    return shape[1]


def _group_norm(types: Types, shape: Shape, num_groups: int, **options: Any) -> Request:
    channels, groups = _channels(shape), operator.index(num_groups)
    if groups < 1 or channels % groups:
        raise ValueError(f"{channels} channels cannot be split into num_groups={groups}")
    layer = Layer(tuple(range(1, len(shape))), (1,), groups)
    return _standardise(types, **options)._replace(layer=layer)


def _batch_norm(
    types: Types, shape: Shape, training: bool, momentum: bool, **options: Any
) -> Request:
    running = [types.available(types.others[name]) for name in RUNNING if name in types.others]
    if len(running) == 1 or not (running or training):
        raise ValueError(
            "running_mean and running_var go together, and only training can do without"
        )
    if _channels(shape) == math.prod(shape) > 0 and training:
        raise ValueError(f"training needs more than one value for each channel, not shape {shape}")
    request, layer = _standardise(types, **options), Layer((0, *range(2, len(shape))), (1,))
    if running:
        widest = np.result_type(request.spec.number_type, *(d for d in running if d.kind == "f"))
        spec = store.catalog()[f"standardise-{widest.str[1:]}"]
        layer = layer._replace(running_spec=spec, blends=checked_flag(training, "training"))
    return request._replace(layer=layer)


def _softmax(
    exponentiates: bool, types: Types, shape: Shape, dim: int | None, dtype: Any
) -> Request:
    rank = len(shape)
    dim = (0 if rank in (0, 1, 3) else 1) if dim is None else dim  # PyTorch's old rule
    axis = normalize_axis_index(operator.index(dim), max(rank, 1))
    cast_to = None
    if dtype is not None:
        cast_to = np.dtype(dtype) if is_bfloat16(np.dtype(dtype)) else types.available(dtype)
        types = types.of(value_type(cast_to))
    request = _request(types, "softmax", 0, (), exponentiates=exponentiates)
    return request._replace(layer=Layer((axis,) if rank else (), cast_to=cast_to))


SCALED = {"x": "input", "weights": "weight"}
AFFINE = SCALED | {"bias": "bias"}
LAYER_NORM = Normalisation(_layer_norm, AFFINE)
RMS_NORM = Normalisation(_rms_norm, SCALED)
GROUP_NORM = Normalisation(_group_norm, AFFINE)
BATCH_NORM = Normalisation(_batch_norm, AFFINE | {name: name for name in RUNNING})
SOFTMAX = Normalisation(partial(_softmax, True), {"x": "input"})
LOG_SOFTMAX = Normalisation(partial(_softmax, False), {"x": "input"})
