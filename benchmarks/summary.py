"""The sentence that sums up a table of ratios. The report reads it back for its own summary."""

import math
import re
from collections.abc import Mapping
from statistics import geometric_mean
from typing import NamedTuple

SENTENCE = re.compile(
    r"Over (\d+) cases?, the geometric mean is ([\d.]+)\. "
    r"The best is ([\d.]+), and the worst is ([\d.]+) \((.*)\)\."
)


class Summary(NamedTuple):
    """Each ratio is our speed over that of the fastest peer."""

    cases: int
    mean: float
    best: float
    worst: float
    worst_case: str


def sentence(ratios: Mapping[str, float]) -> str:
    worst_case = min(ratios, key=ratios.__getitem__)
    cases = f"{len(ratios)} case{'s' if len(ratios) > 1 else ''}"
    return (
        f"\nOver {cases}, the geometric mean is {geometric_mean(ratios.values()):.2f}. "
        f"The best is {max(ratios.values()):.2f}, "
        f"and the worst is {ratios[worst_case]:.2f} ({worst_case}).\n"
    )


def summary_of(text: str) -> Summary | None:
    """It joins all such sentences in the text."""
    tables = [
        Summary(int(cases), float(mean), float(best), float(worst), worst_case)
        for cases, mean, best, worst, worst_case in SENTENCE.findall(text)
    ]
    if not tables:
        return None
    cases = sum(table.cases for table in tables)
    mean = math.exp(sum(table.cases * math.log(table.mean) for table in tables) / cases)
    slowest = min(tables, key=lambda table: table.worst)
    return slowest._replace(cases=cases, mean=mean, best=max(table.best for table in tables))
