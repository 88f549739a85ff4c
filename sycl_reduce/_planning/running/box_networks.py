"""Which moving quantiles a selection network takes, and the tile of keys that it reads."""

import numpy as np

from ..._kernels.abi.boxes import MAX_NETWORK_ROWS, Fractions, Network, NetworkSwitches
from ..._kernels.catalog import primitive
from ..order.agents import local_room
from ..order_statistics import HALF_WAY, Quantiles
from ..problem import Limits, power_of_two_below, round_up
from .boxes import MIN_LANES, Geometry, Tiling, even_strip, team_for

MAX_AREA = 128  # A network's length grows faster than its window, and so does the time to build it.
MAX_BYTES_ALONE = 176  # of a window along one axis. The CPU sweeps a longer one faster.
CPU_LINE_BYTES, CPU_BAND, GPU_BAND = 4 << 10, 32, 16
SKEW_BYTES = 64  # It keeps the lines out of one cache set.
LONG_LINE = 2048


def _narrowed(geometry: Geometry) -> Geometry:
    """Keep the keys of 8 and 16 bits as they are, so that a packet takes fewer registers."""
    problem, x = geometry.problem, geometry.problem.operands["x"]
    dtype = x.formula[-1].dtype if x.formula else x.dtype
    if dtype.kind not in "biu" or dtype.itemsize > 2 or not problem.spec.needs_fp64:
        return geometry
    key = dtype.str[1:].replace("b", "u")
    if geometry.area > np.iinfo(key).max:  # A window's values are counted in the keys' type.
        return geometry
    spec = primitive("narrow_ranks", f"{key}_f8")
    return geometry._replace(problem=problem._replace(request=problem.request._replace(spec=spec)))


def _fractions(fractions: set[int]) -> Fractions:
    if fractions <= {0, HALF_WAY}:
        return Fractions.HALF if any(fractions) else Fractions.NONE
    return Fractions.LISTED


def selecting(geometry: Geometry, limits: Limits, *, is_panel: bool) -> Tiling | None:
    """None if each window must be searched on its own."""
    statistic, area = geometry.problem.request.statistic, geometry.area
    if not isinstance(statistic, Quantiles) or len(statistic.shares) != 1 or area > MAX_AREA:
        return None
    if (
        len(geometry.frames) == 1
        and not is_panel
        and area * geometry.problem.itemsize > MAX_BYTES_ALONE
    ):
        return None
    geometry = geometry if is_panel else _narrowed(geometry)
    _, _, lanes, spacing, rows, planes, _ = geometry
    size, has_counts = geometry.problem.spec.state_bytes, geometry.has_gaps or geometry.is_clipped
    height, depth, halo = rows.frame.window, planes.frame.window, geometry.halo
    windows = min(MAX_NETWORK_ROWS, power_of_two_below(min(height, rows.frame.outputs)))
    team = team_for(geometry, limits, is_panel=is_panel)
    line = team if is_panel else (CPU_LINE_BYTES + SKEW_BYTES) // size
    line = max(LONG_LINE if rows.axis.extent == 1 else line, round_up(4 * halo, 4 * MIN_LANES))
    line_bytes = line * size
    fitting = local_room(limits) // (line_bytes * depth * (1 + has_counts)) - (height - 1)
    band = min(fitting, GPU_BAND if is_panel else CPU_BAND, round_up(rows.frame.outputs, windows))
    if (band := band // windows * windows) < 1:
        return None
    keys_bytes = (band + height - 1) * depth * line_bytes
    places = [statistic.place_among(count) for count in range(area + 1)]
    possible = places[min(statistic.min_count, area) if has_counts else area :]
    network = Network(
        tuple(
            plane * line_bytes + place * spacing * size
            for plane in range(depth)
            for place in range(lanes.frame.window)
        ),
        depth * line_bytes,
        height,
        windows,
        keys_bytes * has_counts,
        tuple((rank, rank + bool(fraction)) for rank, fraction in possible),
    )
    fractions = _fractions({fraction for _, fraction in possible})
    switches = NetworkSwitches(
        windows, line, network.counts_at, fractions, int(statistic.interpolates), network
    )
    return Tiling(
        geometry,
        "network_panel" if is_panel else "network_stream",
        team,
        even_strip(geometry, line - halo - MIN_LANES * (not is_panel)),
        band,
        keys_bytes * (1 + has_counts),
        switches,
        has_counts,
        entries=tuple(fraction - (fraction >> 63 << 64) for _, fraction in places),
        merges=area,
    )
