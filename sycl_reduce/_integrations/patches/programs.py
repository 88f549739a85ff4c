"""All the patches at once, for `sycl-reduce run` and for IPython."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from .for_dpnp import DPNP
from .for_numpy import NUMPY
from .for_xarray import XARRAY
from .mechanism import Patch, when_imported

_extension = ExitStack()


def patch_as_imported(min_size: int | None = None) -> ExitStack:
    """A library that the program never imports is not imported for it. Closing this undoes all."""
    undo, is_open = ExitStack(), [True]
    undo.callback(is_open.clear)

    def apply(patch: Patch, _module: Any) -> None:
        if is_open:
            undo.enter_context(patch.apply(None if patch is DPNP else min_size))

    for patch in (NUMPY, XARRAY, DPNP):
        when_imported(patch.library, partial(apply, patch))
    return undo


def load_ipython_extension(_shell: Any) -> None:
    """IPython calls this for `%load_ext sycl_reduce`."""
    _extension.enter_context(patch_as_imported())


def unload_ipython_extension(_shell: Any) -> None:
    """IPython calls this for `%unload_ext sycl_reduce`."""
    _extension.close()
