"""Each library's way to do each reduction."""

import ctypes
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import sycl_reduce as sr

NUMPY_NAMES = ["sum", "prod", "max", "argmax", "var", "nanmean", "nanvar", "nanmax"]
OURS = "ours"


class Peer(NamedTuple):
    put: Callable[[np.ndarray], Any]
    # Each takes (x, y, axis), and has finished when it returns or when the device has.
    ops: dict[str, Callable[[Any, Any, Any], Any]]


def _unary(function: Callable[..., Any], keyword: str = "axis") -> Callable[..., Any]:
    return lambda x, _, axis: function(x, **{keyword: axis})


def _like_numpy(module: Any, logsumexp: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    def vecdot(x: Any, y: Any, axis: Any) -> Any:
        return module.vecdot(x, y, axis=-1 if axis is None else axis)

    ops = {name: _unary(getattr(module, name)) for name in NUMPY_NAMES}
    norm = getattr(getattr(module, "linalg", module), "vector_norm", None) or module.linalg.norm
    return ops | {"vector_norm": _unary(norm), "logsumexp": _unary(logsumexp), "vecdot": vecdot}


def _ours(put: Callable[[np.ndarray], Any]) -> Peer:
    alone = {"describe": _unary(sr.describe), "exact": _unary(partial(sr.sum, exact=True))}
    return Peer(put, _like_numpy(sr, sr.logsumexp) | alone)


def _torch(device: str) -> Peer:
    import torch

    def along(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda x, _, axis: function(x, dim=0 if axis is None else axis)

    ops = {
        "sum": _unary(torch.sum, "dim"),
        "prod": along(torch.prod),
        "max": along(torch.amax),
        "argmax": _unary(torch.argmax, "dim"),
        "var": _unary(partial(torch.var, correction=0), "dim"),
        "nanmean": _unary(torch.nanmean, "dim"),
        "vector_norm": _unary(torch.linalg.vector_norm, "dim"),
        "logsumexp": along(torch.logsumexp),
        "vecdot": lambda x, y, axis: torch.linalg.vecdot(x, y, dim=axis or 0),
    }
    return Peer(lambda host: torch.from_numpy(host).to(device), ops)


def _jax() -> Peer:
    import jax

    jax.config.update("jax_enable_x64", True)

    def compiled(op: Callable[..., Any]) -> Callable[..., Any]:
        jitted = jax.jit(op, static_argnums=2)
        return lambda *arguments: jitted(*arguments).block_until_ready()

    ops = _like_numpy(jax.numpy, jax.scipy.special.logsumexp)
    return Peer(jax.numpy.asarray, {name: compiled(op) for name, op in ops.items()})


def on_cpu() -> dict[str, Peer]:
    import bottleneck
    import dpnp
    import numbagg
    import scipy.special

    warnings.simplefilter("ignore")
    skipping = ("nanmean", "nanvar", "nanmax")
    put = partial(dpnp.asarray, device="cpu")
    return {
        OURS: _ours(put),
        "dpnp": Peer(put, _like_numpy(dpnp, dpnp.logsumexp)),
        "NumPy": Peer(np.asarray, _like_numpy(np, scipy.special.logsumexp)),
        "PyTorch": _torch("cpu"),
        "JAX": _jax(),
        "numbagg": Peer(np.asarray, {name: _unary(getattr(numbagg, name)) for name in skipping}),
        "bottleneck": Peer(
            np.asarray, {name: _unary(getattr(bottleneck, name)) for name in skipping}
        ),
    }


def on_cuda() -> dict[str, Peer]:
    import cupy
    import cupyx.scipy.special

    cupy_ops = _like_numpy(cupy, cupyx.scipy.special.logsumexp)
    return {
        OURS: _ours(cupy.asarray),
        "PyTorch": _torch("cuda"),
        "CuPy": Peer(cupy.asarray, cupy_ops),
    }


def compiled(source: str, *flags: str) -> ctypes.CDLL:
    """One of the C files beside this one, which needs a C compiler with OpenMP."""
    with tempfile.TemporaryDirectory() as folder:
        shared = [
            "-O3",
            "-march=native",
            "-fopenmp",
            "-shared",
            "-fPIC",
            "-o",
            f"{folder}/built.so",
        ]
        subprocess.run(["cc", *flags, *shared, Path(__file__).with_name(source)], check=True)
        return ctypes.CDLL(f"{folder}/built.so")


def roofs() -> dict[str, Callable[[Any], object]]:
    """Plain reads of a dpnp array by roof.c."""
    read_all = compiled("roof.c").read_all
    read_all.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    return {
        "roof": lambda x: read_all(x.get_array()._pointer, x.nbytes, 0),
        "4 streams": lambda x: read_all(x.get_array()._pointer, x.nbytes, 1),
    }
