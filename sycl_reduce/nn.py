"""Normalisation layers, forward, with the arguments of `torch.nn.functional`.

The input is float16, float32 or float64, and the output has its dtype and its order in memory.
Channels are axis 1; for channels-last data, pass a view such as `moveaxis(x, -1, 1)`.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ._api.arguments import as_array, checked_dtype
from ._api.recipes import F32, SINGLE, Types
from ._api.sources import readable
from ._backends import select
from ._backends.device import Array, Device
from ._execution import layers, programs
from ._planning.problem import Recipe

__all__ = ["batch_norm", "group_norm", "layer_norm", "log_softmax", "rms_norm", "softmax"]

COEFFICIENTS = ("shift", "remainder", "factor")


@functools.lru_cache(maxsize=256)
def _setting(
    family: str, real: np.dtype, names: tuple[str, ...], eps: float, exponentiates: bool
) -> tuple:
    if not eps >= 0:
        raise ValueError(f"eps must not be negative, but is {eps}")
    recipe = Recipe(
        f"{family}-{real.str[1:]}", tuple((n, real) for n in names), exponentiates=exponentiates
    )
    return recipe, programs.parameter_of(eps, real)


@functools.lru_cache(maxsize=64)
def _zeros(device: Device, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    zeros = device.stage(np.zeros(shape), dtype)
    device.wait()  # so that any stream may use them
    return zeros


class _Call:
    """A layer's input, where its kernels can read it."""

    def __init__(self, data: Any, device: Any) -> None:
        x, self.home = as_array(data)
        dtype = checked_dtype(x.dtype)
        if dtype.kind != "f":
            raise TypeError(f"the input must be float16, float32 or float64, not {dtype}")
        self.device = select.device_for(self.home, device, needs_fp64=dtype in SINGLE)
        self.types = Types(dtype, self.device.limits.has_fp64)
        self.x = self._placed(x, self.home)
        self.real = np.promote_types(self.x.dtype, F32)

    def _placed(self, array: Array, home: Any) -> Array:
        if readable(self.device, home, self.types, array):
            return array
        return self.device.stage(array, self.types.available(checked_dtype(array.dtype)))

    def operand(self, data: Any, name: str, shape: tuple[int, ...], as_shape: Any = None) -> Array:
        if data is None:
            return None
        array, home = as_array(data)
        if home is not None and home is not self.home:
            raise ValueError(f"{name} and the input are on different queues or devices")
        if array.shape != shape:
            raise ValueError(f"{name} has shape {array.shape}, but the input needs {shape}")
        if checked_dtype(array.dtype).kind == "c":
            raise TypeError(f"{name} must be real, not {array.dtype}")
        is_too_wide = array.dtype.kind == "f" and array.dtype.itemsize > self.real.itemsize
        array = self.device.stage(array, self.real) if is_too_wide else self._placed(array, home)
        return array if as_shape is None else array.reshape(as_shape)

    def last_axes(
        self, normalized_shape: int | Sequence[int]
    ) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """(the shape as a tuple, its axes)"""
        extents = normalized_shape if isinstance(normalized_shape, Sequence) else [normalized_shape]
        shape = tuple(map(operator.index, extents))
        if not shape or self.x.shape[-len(shape) :] != shape:
            raise ValueError(
                f"the input's shape {self.x.shape} does not end in normalized_shape {shape}"
            )
        return shape, tuple(range(self.x.ndim - len(shape), self.x.ndim))

    def channels(self) -> int:
        if self.x.ndim < 2:
            raise ValueError(
                f"the input needs a batch axis and a channel axis, not shape {self.x.shape}"
            )
        return int(self.x.shape[1])

    def run(
        self,
        family: str,
        axes: tuple[int, ...],
        eps: float = 0,
        weight: Array = None,
        bias: Array = None,
        *,
        names: tuple[str, ...] = COEFFICIENTS,
        exponentiates: bool = False,
        given: list[Array] | None = None,
    ) -> tuple[Array, list[Array]]:
        recipe, parameter = _setting(family, self.real, names, float(eps), exponentiates)
        return layers.normalise(self.device, recipe, (self.x, weight, bias), axes, parameter, given)

    def contiguous(self, array: Array) -> Array:
        is_ready = array.dtype == self.real and array.flags.c_contiguous
        return array if is_ready else self.device.stage(array, self.real)

    def back(self, array: Array) -> Array:
        return array if self.home else self.device.to_host(array)

    def outcome(self, output: Array, statistics: list[Array], return_stats: bool) -> Any:
        if return_stats:
            return self.back(output), self.back(statistics[0]), self.back(statistics[2])
        return self.back(output)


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
    call = _Call(input, device)
    shape, axes = call.last_axes(normalized_shape)
    weight, bias = call.operand(weight, "weight", shape), call.operand(bias, "bias", shape)
    return call.outcome(*call.run("standardise", axes, eps, weight, bias), return_stats)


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
    call = _Call(input, device)
    shape, axes = call.last_axes(normalized_shape)
    eps = float(np.finfo(call.real).eps) if eps is None else eps
    output, statistics = call.run(
        "root_mean_square", axes, eps, call.operand(weight, "weight", shape)
    )
    return (call.back(output), call.back(statistics[2])) if return_stats else call.back(output)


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
    call = _Call(input, device)
    channels, shape = call.channels(), call.x.shape
    if operator.index(num_groups) < 1 or channels % num_groups:
        raise ValueError(f"{channels} channels cannot be split into num_groups={num_groups}")
    groups = (num_groups, channels // num_groups)
    per_channel = (*groups, *[1] * len(shape[2:]))
    weight = call.operand(weight, "weight", (channels,), per_channel)
    bias = call.operand(bias, "bias", (channels,), per_channel)
    call.x = call.x.reshape((shape[0], *groups, *shape[2:]))
    output, statistics = call.run("standardise", tuple(range(2, call.x.ndim)), eps, weight, bias)
    return call.outcome(output.reshape(shape), statistics, return_stats)


def _check_running(call: _Call, running: Any, name: str) -> None:
    is_array = isinstance(running, np.ndarray) or select.home_of(running) is not None
    if not is_array or select.home_of(running) is not call.home or running.dtype.kind != "f":
        raise TypeError(f"{name} is updated in place, so it must be a float array beside the input")
    if not select.is_writable(running):
        raise ValueError(f"{name} is read-only")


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
    call = _Call(input, device)
    channels, axes = (call.channels(),), (0, *range(2, call.x.ndim))
    per_channel = (*channels, *[1] * (call.x.ndim - 2))
    weight, bias = (
        call.operand(a, n, channels, per_channel) for a, n in ((weight, "weight"), (bias, "bias"))
    )
    mean, var = (
        call.operand(running_mean, "running_mean", channels),
        call.operand(running_var, "running_var", channels),
    )
    if (mean is None) != (var is None) or (mean is None and not training):
        raise ValueError(
            "running_mean and running_var go together, and only training can do without"
        )
    if not training:
        shift, variance = (call.contiguous(array) for array in (mean, var))
        given = [shift, _zeros(call.device, channels, call.real), (variance + eps) ** -0.5]
        if return_stats:
            given[0] = shift.copy()
        return call.outcome(
            *call.run("standardise", axes, eps, weight, bias, given=given), return_stats
        )
    count = math.prod(call.x.shape[axis] for axis in axes)
    if count == 1:
        raise ValueError(
            f"training needs more than one value for each channel, not shape {call.x.shape}"
        )
    if mean is not None:
        _check_running(call, running_mean, "running_mean")
        _check_running(call, running_var, "running_var")
    output, statistics = call.run(
        "standardise", axes, eps, weight, bias, names=(*COEFFICIENTS, "var")
    )
    if mean is not None and count:
        for running, batch, share in (
            (running_mean, statistics[0], momentum),
            (running_var, statistics[3], momentum * count / (count - 1)),
        ):
            running *= 1 - momentum
            running += share * call.back(batch)
    return call.outcome(output, statistics, return_stats)


def _softmax(data: Any, dim: int | None, dtype: Any, device: Any, *, exponentiates: bool) -> Array:
    call = _Call(data if dtype is None else as_array(data)[0].astype(dtype), device)
    rank = call.x.ndim
    dim = (0 if rank in (0, 1, 3) else 1) if dim is None else dim  # PyTorch's old rule
    axis = normalize_axis_index(dim, max(rank, 1))
    return call.back(call.run("softmax", (axis,) if rank else (), exponentiates=exponentiates)[0])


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
