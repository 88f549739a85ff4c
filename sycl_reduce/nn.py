"""Normalisation layers, forward, with the arguments of `torch.nn.functional`.

The input is float16, float32 or float64, and the output has its dtype and its order in memory.
Channels are axis 1; for channels-last data, pass a view such as `moveaxis(x, -1, 1)`.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ._api.arguments import as_array
from ._api.layers import Shape, apply_layer
from ._backends.device import Array
from ._planning.layers import Layer

__all__ = ["batch_norm", "group_norm", "layer_norm", "log_softmax", "rms_norm", "softmax"]


def _extents(normalized_shape: int | Sequence[int]) -> Shape:
    extents = normalized_shape if isinstance(normalized_shape, Sequence) else [normalized_shape]
    return tuple(map(operator.index, extents))


def _over_rows(shape: Shape, family: str, row: Shape) -> Layer:
    if not row or shape[-len(row) :] != row:
        raise ValueError(f"the input's shape {shape} does not end in normalized_shape {row}")
    axes = tuple(range(len(shape) - len(row), len(shape)))
    return Layer(family, shape, axes, axes)


def _channels(shape: Shape) -> int:
    if len(shape) < 2:
        raise ValueError(f"the input needs a batch axis and a channel axis, not shape {shape}")
    return shape[1]


def _over_groups(shape: Shape, groups: int) -> Layer:
    if groups < 1 or _channels(shape) % groups:
        raise ValueError(f"{_channels(shape)} channels cannot be split into num_groups={groups}")
    return Layer("standardise", shape, tuple(range(1, len(shape))), (1,), groups=groups)


def _over_batch(shape: Shape, training: bool) -> Layer:
    if _channels(shape) == math.prod(shape) > 0 and training:
        raise ValueError(f"training needs more than one value for each channel, not shape {shape}")
    return Layer("standardise", shape, (0, *range(2, len(shape))), (1,))


def _along(shape: Shape, dim: int | None, exponentiates: bool) -> Layer:
    rank = len(shape)
    dim = (0 if rank in (0, 1, 3) else 1) if dim is None else dim  # PyTorch's old rule
    axis = normalize_axis_index(dim, max(rank, 1))
    return Layer("softmax", shape, (axis,) if rank else (), exponentiates=exponentiates)


def layer_norm(
    input: Any,
    normalized_shape: int | Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *,
    return_stats: bool = False,
    device: Any = None,
) -> Any:
    """Standardise over the last axes. With `return_stats`: `(output, mean, inverse deviation)`.

    Example:
        >>> print(sr.nn.layer_norm(np.array([30001, 30003], "f4"), (2,), eps=0))
        [-1.  1.]
    """
    form = _over_rows, "standardise", _extents(normalized_shape)
    return apply_layer(form, (input, weight, bias, None, None), device, eps, return_stats)


def rms_norm(
    input: Any,
    normalized_shape: int | Sequence[int],
    weight: Any = None,
    eps: float | None = None,
    *,
    return_stats: bool = False,
    device: Any = None,
) -> Any:
    """Divide by the root mean square of the last axes. With `return_stats`: `(output, inverse)`.

    `eps` is by default the machine epsilon of float32, or of float64 for such input.

    Example:
        >>> print(sr.nn.rms_norm([1.0, 7.0], (2,), eps=0))
        [0.2 1.4]
    """
    form = _over_rows, "root_mean_square", _extents(normalized_shape)
    outcome = apply_layer(form, (input, weight, None, None, None), device, eps, return_stats)
    return outcome[::2] if return_stats else outcome


def group_norm(
    input: Any,
    num_groups: int,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *,
    return_stats: bool = False,
    device: Any = None,
) -> Any:
    """Standardise each sample's groups of channels. The statistics have shape `(N, num_groups)`.

    Example:
        >>> print(sr.nn.group_norm([[1.0, 3.0, 10.0, 30.0]], 2, eps=0))
        [[-1.  1. -1.  1.]]
    """
    form = _over_groups, operator.index(num_groups)
    return apply_layer(form, (input, weight, bias, None, None), device, eps, return_stats)


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    return_stats: bool = False,
    device: Any = None,
) -> Any:
    """Standardise each channel, by the batch's statistics in training and else by the running ones.

    Training moves the running statistics in place, with the unbiased variance, as PyTorch does.

    Example:
        >>> mean, var = np.zeros(1), np.ones(1)
        >>> print(sr.nn.batch_norm([[1.0], [3.0]], mean, var, training=True, eps=0).T, mean, var)
        [[-1.  1.]] [0.2] [1.1]
    """
    if (running_mean is None) != (running_var is None) or (running_mean is None and not training):
        raise ValueError(
            "running_mean and running_var go together, and only training can do without"
        )
    form = _over_batch, bool(training)
    share = float(momentum) if training and running_mean is not None else None
    operands = input, weight, bias, running_mean, running_var
    return apply_layer(form, operands, device, eps, return_stats, share)


def _softmax(data: Any, dim: int | None, dtype: Any, device: Any, *, exponentiates: bool) -> Array:
    x, home = as_array(data)
    if dtype is not None:
        x = x.astype(dtype) if home is None else home.stage(x, np.dtype(dtype))
    form = _along, None if dim is None else operator.index(dim), exponentiates
    return apply_layer(form, (x, None, None, None, None), device)


def softmax(input: Any, dim: int | None = None, *, dtype: Any = None, device: Any = None) -> Array:
    """`exp(x) / sum(exp(x))` along `dim`. `dtype` casts the input first.

    Example:
        >>> print(sr.nn.softmax([1000.0, 1000.0, -np.inf], dim=0))
        [0.5 0.5 0. ]
    """
    return _softmax(input, dim, dtype, device, exponentiates=True)


def log_softmax(
    input: Any, dim: int | None = None, *, dtype: Any = None, device: Any = None
) -> Array:
    """`x - logsumexp(x)` along `dim`. `dtype` casts the input first.

    Example:
        >>> print(sr.nn.log_softmax([0.0, -2000.0], dim=0))
        [    0. -2000.]
    """
    return _softmax(input, dim, dtype, device, exponentiates=False)
