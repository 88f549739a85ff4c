"""Normalisation layers, forward, with the arguments of `torch.nn.functional`.

The input is float16, float32 or float64, and the output has its dtype and its order in memory.
Channels are axis 1; for channels-last data, pass a view such as `moveaxis(x, -1, 1)`.
"""

from collections.abc import Sequence
from typing import Any

from ._functions.public import like, public
from ._ops import layers as ops
from ._ops.operation import Arguments
from ._planning.policy import TilePolicy

__all__ = ["batch_norm", "group_norm", "layer_norm", "log_softmax", "rms_norm", "softmax"]


@public(ops.LAYER_NORM)
def layer_norm(
    input: Any,
    normalized_shape: int | Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *,
    return_stats: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Standardise over the last axes. With `return_stats`: `(output, mean, inverse deviation)`.

    Example:
        >>> print(sr.nn.layer_norm(np.array([30001, 30003], "f4"), (2,), eps=0))
        [-1.  1.]
    """
    return locals()


@public(ops.RMS_NORM)
def rms_norm(
    input: Any,
    normalized_shape: int | Sequence[int],
    weight: Any = None,
    eps: float | None = None,
    *,
    return_stats: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Divide by the root mean square of the last axes. With `return_stats`: `(output, inverse)`.

    `eps` is by default the machine epsilon of float32, or of float64 for such input.

    Example:
        >>> print(sr.nn.rms_norm([1.0, 7.0], (2,), eps=0))
        [0.2 1.4]
    """
    return locals()


@public(ops.GROUP_NORM)
def group_norm(
    input: Any,
    num_groups: int,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *,
    return_stats: bool = False,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """Standardise each sample's groups of channels. The statistics have shape `(N, num_groups)`.

    Example:
        >>> print(sr.nn.group_norm([[1.0, 3.0, 10.0, 30.0]], 2, eps=0))
        [[-1.  1. -1.  1.]]
    """
    return locals()


@public(ops.BATCH_NORM)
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
    policy: TilePolicy | None = None,
) -> Arguments:
    """Standardise each channel, by the batch's statistics in training and else by the running ones.

    Training moves the running statistics in place, with the unbiased variance, as PyTorch does.

    Example:
        >>> mean, var = np.zeros(1), np.ones(1)
        >>> print(sr.nn.batch_norm([[1.0], [3.0]], mean, var, training=True, eps=0).T, mean, var)
        [[-1.  1.]] [0.2] [1.1]
    """
    return locals()


@public(ops.SOFTMAX)
def softmax(
    input: Any,
    dim: int | None = None,
    *,
    dtype: Any = None,
    device: Any = None,
    policy: TilePolicy | None = None,
) -> Arguments:
    """`exp(x) / sum(exp(x))` along `dim`. `dtype` casts the input first.

    Example:
        >>> print(sr.nn.softmax([1000.0, 1000.0, -np.inf], dim=0))
        [0.5 0.5 0. ]
    """
    return locals()


@like(softmax, ops.LOG_SOFTMAX)
def log_softmax() -> None:
    """`x - logsumexp(x)` along `dim`. `dtype` casts the input first.

    Example:
        >>> print(sr.nn.log_softmax([0.0, -2000.0], dim=0))
        [    0. -2000.]
    """
