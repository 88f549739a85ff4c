"""The README's chart, from a suite's cells."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from .peers import OURS

COLOURS = {
    OURS: "#0b5cad",
    "dpnp": "#d55e00",
    "NumPy": "#8a8a8a",
    "PyTorch": "#e6b422",
    "JAX": "#7fbf9b",
    "CuPy": "#b07aa1",
}


def draw(cells: list[dict[str, Any]], title: str, path: Path) -> None:
    ops = list(dict.fromkeys(cell["op"] for cell in cells))
    libraries = [name for name in COLOURS if any(name in cell for cell in cells)]
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    (panels,) = figure.subplots(1, len(ops), sharex=True, sharey=True, squeeze=False)
    for panel, op in zip(panels, ops, strict=True):
        own = [cell for cell in cells if cell["op"] == op]
        rows, height = np.arange(len(own)), 0.8 / len(libraries)
        for place, name in enumerate(libraries):
            speeds = [cell.get(name, np.nan) for cell in own]
            label = "sycl_reduce" if name == OURS else name
            middles = rows - 0.4 + (place + 0.5) * height
            panel.barh(middles, speeds, height, color=COLOURS[name], label=label)
        if "roof" in own[0]:
            roofs = [cell["roof"] for cell in own]
            panel.vlines(roofs, rows - 0.4, rows + 0.4, "black", label="a C read loop")
        panel.set_yticks(rows, [cell["layout"] for cell in own])
        panel.set(title=op, xlabel="GB/s", ylim=(len(own) - 0.5, -0.5))
        panel.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
