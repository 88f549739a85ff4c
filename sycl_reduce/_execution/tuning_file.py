"""The policies that `sycl-reduce tune` measured, by device and driver."""

import functools
import json
import warnings
from dataclasses import astuple
from pathlib import Path

from platformdirs import user_config_path

from .._planning.policy import TilePolicy, sub_groups
from .._planning.problem import Limits

FORMAT, VERSION = "sycl_reduce.tuning", 1

# By reducer and regime.
Winners = dict[tuple[str, str | None], TilePolicy]


def path() -> Path:
    return user_config_path("sycl_reduce") / "tuning.json"


def _key(limits: Limits) -> str:
    return f"{limits.name} | {limits.driver}"


def _parse(content: bytes) -> dict[str, Winners]:
    document = json.loads(content)
    if (document["format"], document["version"]) != (FORMAT, VERSION):
        raise ValueError(f"it is not version {VERSION} of {FORMAT}")
    devices: dict[str, Winners] = {}
    for device, entries in document["devices"].items():
        devices[device] = {
            (e["reducer"], str(e["regime"])): TilePolicy(*e["policy"]) for e in entries
        }
        for policy in devices[device].values():
            sub_groups(policy)
    return devices


def _read() -> dict[str, Winners] | None:
    """None if there is a file that cannot be used."""
    try:
        return _parse(path().read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        warnings.warn(f"ignoring the tuning file {path()}: {error!r}", RuntimeWarning, stacklevel=2)
        return None


@functools.cache
def winners(limits: Limits) -> Winners:
    """Read once in a process, so that its results keep their bits."""
    devices = _read() or {}
    if devices and _key(limits) not in devices:
        message = f"ignoring the tuning file {path()}: it has nothing for {_key(limits)}"
        warnings.warn(f"{message}; run `sycl-reduce tune`", RuntimeWarning, stacklevel=2)
    return devices.get(_key(limits), {})


def save(limits: Limits, found: Winners) -> None:
    """Add to the file. One that cannot be read is kept beside it."""
    # Importing it takes as long as all the rest of sycl_reduce.
    from filelock import FileLock

    with FileLock(f"{path()}.lock"):
        devices = _read()
        if devices is None:
            path().replace(path().with_suffix(".unreadable"))
            devices = {}
        devices.setdefault(_key(limits), {}).update(found)
        entries = {
            device: [
                {"reducer": reducer, "regime": regime, "policy": astuple(policy)}
                for (reducer, regime), policy in policies.items()
            ]
            for device, policies in devices.items()
        }
        draft = path().with_suffix(".draft")
        contents = {"format": FORMAT, "version": VERSION, "devices": entries}
        draft.write_text(json.dumps(contents, indent=1))
        draft.replace(path())
