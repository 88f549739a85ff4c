"""The policies that are worth measuring."""

from dataclasses import replace

from ..policy import XETLA_PRESETS, TilePolicy


def _scaled(policy: TilePolicy, factor: float, *names: str) -> TilePolicy:
    return replace(policy, **{name: max(1, int(getattr(policy, name) * factor)) for name in names})


def candidates(current: TilePolicy, *, is_cpu: bool) -> list[TilePolicy]:
    """Return the current policy, its neighbours and, on a GPU, XeTLA's presets.

    Some of them may not fit the device.
    """
    directions = [("k",), ("wg_m", "sg_m")]
    if not is_cpu:
        directions += [("wg_n",), ("wg_m",), ("wg_n", "sg_n")]
    neighbours = [
        _scaled(current, factor, *names) for names in directions for factor in (0.25, 0.5, 2, 4)
    ]
    return list(dict.fromkeys([current, *neighbours, *(() if is_cpu else XETLA_PRESETS)]))
