"""The worker processes that Dask starts on this machine get the patches that this process has."""

from typing import Any

import dask

from .. import interface, mechanism
from ..mechanism import LeftError, Offer, Patch, Rerun, Seam
from . import LIBRARIES


def _preload() -> str:
    """Source code, which is one of the forms in which a worker takes what it is to run first."""
    lines = [
        "from sycl_reduce._integrations.patches import interface, mechanism",
        f"mechanism.is_strict = {mechanism.is_strict}",
    ]
    for name in LIBRARIES:
        if use := interface.libraries[name].settings:
            if not isinstance(use.device, str | None):
                raise LeftError("its device cannot be named in another process")
            lines.append(f"interface.patch({name!r}, **{use._asdict()!a})")
    return "\n".join(lines)


def take_nanny(_offer: Offer, preload: Any, preload_argv: Any, **_others: Any) -> Rerun:
    preloads, arguments = (
        dask.config.get(f"distributed.worker.{key}") if given is None else given
        for key, given in (("preload", preload), ("preload-argv", preload_argv))
    )
    preloads = [preloads] if isinstance(preloads, str) else list(preloads)
    if arguments and not isinstance(arguments[0], str):  # Each preload has a list of its own.
        arguments = [*arguments, []]
    return Rerun({"preload": [*preloads, _preload()], "preload_argv": arguments})


PATCH = Patch(
    "distributed", ("2025.12", "2026.11"), [Seam("distributed:Nanny.__init__", take_nanny)]
)
