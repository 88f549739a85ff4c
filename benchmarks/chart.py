"""The manual's two charts."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from .peers import OURS
from .summary import Summary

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
        of_op = [cell for cell in cells if cell["op"] == op]
        rows, height = np.arange(len(of_op)), 0.8 / len(libraries)
        for place, name in enumerate(libraries):
            speeds = [cell.get(name, np.nan) for cell in of_op]
            label = "sycl_reduce" if name == OURS else name
            middles = rows - 0.4 + (place + 0.5) * height
            panel.barh(middles, speeds, height, color=COLOURS[name], label=label)
        if "roof" in of_op[0]:
            roofs = [cell["roof"] for cell in of_op]
            panel.vlines(roofs, rows - 0.4, rows + 0.4, "black", label="a C read loop")
        panel.set_yticks(rows, [cell["layout"] for cell in of_op])
        panel.set(title=op, xlabel="GB/s", ylim=(len(of_op) - 0.5, -0.5))
        panel.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    _save(figure, path)


def draw_families(summaries: dict[str, dict[str, Summary]], path: Path) -> None:
    """A dot is a family's geometric mean, and its line goes from the worst case to the best."""
    heights = [len(families) + 1 for families in summaries.values()]
    figure = Figure(figsize=(8, 0.28 * sum(heights) + 1), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    for panel, (kind, families) in zip(panels, summaries.items(), strict=True):
        for row, family in enumerate(families.values()):
            colour = COLOURS[OURS if family.mean >= 1 else "dpnp"]
            panel.hlines(row, family.worst, family.best, colour, alpha=0.5)
            panel.plot(family.mean, row, "o", color=colour)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_yticks(range(len(families)), list(families))
        panel.set(title=f"On the {kind}", xscale="log", ylim=(len(families) - 0.5, -0.5))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("our speed over the fastest peer's: worst, geometric mean and best")
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sycl_reduce"}):
        figure.savefig(path, metadata={"Date": None})
