"""Normalisation layers, forward, with the arguments of `torch.nn.functional`.

The input is float16, float32 or float64, and the output has its dtype and its order in memory.
Channels are axis 1; for channels-last data, pass a view such as `moveaxis(x, -1, 1)`.
"""

from collections.abc import Sequence
from typing import Any

from ._functions.public import public, same_parameters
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
    """Standardise the values over the last axes, to a mean of 0 and a variance of 1.

    Args:
        weight: Factors for the standardised values, of shape `normalized_shape`. None means 1.
        bias: Numbers that are added last, of shape `normalized_shape`. None means 0.
        return_stats: If true, the statistics are returned too, without the normalised axes.

    Returns:
        The output, in the shape and dtype of `input`. With `return_stats`, it is the tuple
        `(output, mean, inverse_std)`.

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
    """Divide the values by their root mean square over the last axes.

    Args:
        weight: Factors for the normalised values, of shape `normalized_shape`. None means 1.
        eps: A number that is added to the mean square before its root is taken. By default it is
            the machine epsilon of float32, or of float64 for such input.
        return_stats: If true, the inverse root mean square is returned too, without the normalised
            axes.

    Returns:
        The output, in the shape and dtype of `input`. With `return_stats`, it is the tuple
        `(output, inverse_rms)`.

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
    """Standardise each group of channels in each sample, to a mean of 0 and a variance of 1.

    The input has the shape `(N, C, ...)`, for N samples and C channels.

    Args:
        num_groups: The number of groups of neighbouring channels. It must divide C.
        weight: A factor for each channel's standardised values. None means 1.
        bias: A number for each channel, which is added last. None means 0.
        return_stats: If true, the statistics are returned too, in the shape `(N, num_groups)`.

    Returns:
        The output, in the shape and dtype of `input`. With `return_stats`, it is the tuple
        `(output, mean, inverse_std)`.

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
    """Standardise each channel over the whole batch.

    The input has the shape `(N, C, ...)`, for N samples and C channels.

    Args:
        running_mean: The running mean of each channel. In training it may be None.
        running_var: The running variance of each channel. It is None if `running_mean` is.
        weight: A factor for each channel's standardised values. None means 1.
        bias: A number for each channel, which is added last. None means 0.
        training: If true, the batch's own statistics are used, and the running ones are updated in
            place, with the unbiased variance as in PyTorch. If false, the running ones are used.
        momentum: The share of the batch's statistics in the updated running ones.
        return_stats: If true, the statistics of each channel are returned too.

    Returns:
        The output, in the shape and dtype of `input`. With `return_stats`, it is the tuple
        `(output, mean, inverse_std)`.

    Example:
        >>> mean, var = np.zeros(1), np.ones(1)
        >>> print(sr.nn.batch_norm([[1.0], [3.0]], mean, var, training=True, eps=0))
        [[-1.]
         [ 1.]]
        >>> print(mean)
        [0.2]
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
    """Compute `exp(input) / sum(exp(input))` along an axis, without overflow.

    Args:
        dim: The axis to normalise along. As in PyTorch, None means axis 0 for an input with 0, 1 or
            3 axes, and axis 1 otherwise.
        dtype: A float dtype that the input is cast to first. The output then has it too.

    Returns:
        Probabilities in the shape of `input`, which add up to 1 along `dim`.

    Example:
        >>> print(sr.nn.softmax([1000.0, 1000.0, -np.inf], dim=0))
        [0.5 0.5 0. ]
    """
    return locals()


@same_parameters(softmax, ops.LOG_SOFTMAX)
def log_softmax() -> None:
    """Compute `input - logsumexp(input)` along an axis, which is the logarithm of `softmax`.

    Returns:
        The logarithms of the probabilities, in the shape of `input`.

    Example:
        >>> print(sr.nn.log_softmax([0.0, -2000.0], dim=0))
        [    0. -2000.]
    """
