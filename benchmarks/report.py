"""Measure the manual's figures on this machine, and write them into its pages."""

import argparse
import re
import subprocess
import sys
import time
from importlib import import_module, metadata
from pathlib import Path

from tabulate import tabulate

from sycl_reduce._backends import select

from .sections import CPU, GPU, Section
from .summary import Summary, summary_of

ROOT = Path(__file__).parents[1]
OVERVIEW = ROOT / "docs/benchmarks.md"
PAGES = {"CPU": ROOT / "docs/figures-cpu.md", "GPU": ROOT / "docs/figures-gpu.md"}
SUMMARY = re.compile(r"(?<=<!-- summary -->\n).*(?=<!-- end of summary -->)", re.DOTALL)
PEERS = "numpy dpnp torch jax scipy pandas polars xarray flox numbagg bottleneck cupy-cuda13x"
PEERS += " opencv-python-headless"


def _header(kind: str, device: str) -> str:
    installed = {each.name.lower(): each.version for each in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in PEERS.split() if name in installed)
    return (
        f"# Figures on the {kind}\n\n"
        f"`python -m benchmarks.report{' --cuda' * (kind == 'GPU')}` writes this page. "
        "[Benchmarks](benchmarks.md) has the summary and the method. "
        "A ratio above 1 is in our favour.\n\n"
        f"The device is `{device}`. The libraries are {versions}.\n"
    )


def _as_markdown(output: str) -> str:
    """A table needs an empty line on each side, and any other line is a paragraph."""
    blocks = re.findall(r"(?:^\|.*\n)+|^.*\S.*\n", output, re.MULTILINE)
    return "\n".join(block.lstrip() for block in blocks)


def _measured(section: Section, kind: str) -> str:
    parts = [f"{section.method}\n"]
    for command in section.commands:
        arguments = f"-m benchmarks.{command}{' --cuda' * (kind == 'GPU')}"
        output = subprocess.check_output([sys.executable, *arguments.split()], cwd=ROOT, text=True)
        parts += [f"`python {arguments}`\n", _as_markdown(output)]
    return "\n".join(parts)


def _sections_of(page: Path) -> dict[str, str]:
    _, *parts = re.split(r"\n## (.*)\n\n", page.read_text("utf-8") if page.exists() else "")
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _measure(kind: str, sections: dict[str, Section], names: list[str]) -> None:
    """The page is written after each section, so an interrupted run loses little."""
    device = " ".join(select.for_host_data("cuda" if kind == "GPU" else "cpu").limits.name.split())
    header, texts, remark = _header(kind, device), _sections_of(PAGES[kind]), ""
    if texts.keys() - {sections[name].title for name in names}:
        # The sections that stay must not seem to come from another device than theirs.
        earlier = PAGES[kind].read_text("utf-8").partition("\n## ")[0]
        if f"`{device}`" not in earlier:
            header, remark = earlier, f"In this section, the device is `{device}`.\n\n"
    for name in names:
        start = time.perf_counter()
        texts[sections[name].title] = remark + _measured(sections[name], kind)
        titles = [section.title for section in sections.values() if section.title in texts]
        PAGES[kind].write_text(header + "".join(f"\n## {t}\n\n{texts[t]}" for t in titles), "utf-8")
        print(f"{name}: {time.perf_counter() - start:.0f} s", flush=True)


def _table(kind: str, summaries: dict[str, Summary]) -> str:
    rows = []
    for title, summary in summaries.items():
        anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        link = f"[{title}]({PAGES[kind].name}#{anchor})"
        ratios = (f"{ratio:.2f}" for ratio in (summary.mean, summary.best, summary.worst))
        rows.append([link, summary.cases, *ratios, summary.worst_case])
    headers = [f"on the {kind}", "cases", "geometric mean", "best", "worst", "the worst case"]
    return tabulate(rows, headers, "github", disable_numparse=True)


def _summarise() -> None:
    summaries = {
        kind: {t: found for t, text in _sections_of(page).items() if (found := summary_of(text))}
        for kind, page in PAGES.items()
    }
    tables = "".join(f"\n{_table(kind, each)}\n" for kind, each in summaries.items()) + "\n"
    OVERVIEW.write_text(SUMMARY.sub(lambda _: tables, OVERVIEW.read_text("utf-8")), "utf-8")
    import_module(".chart", __package__).draw_families(summaries, ROOT / "docs/families.svg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"only some of {', '.join(CPU | GPU)}")
    parser.add_argument("--cuda", action="store_true", help="on an NVIDIA card")
    parser.add_argument("--summary", action="store_true", help="only sum up the present pages")
    options = parser.parse_args()
    kind, sections = ("GPU", GPU) if options.cuda else ("CPU", CPU)
    if unknown := [name for name in options.sections if name not in sections]:
        parser.error(f"the {kind} has no section {unknown[0]}")
    if not options.summary:
        _measure(kind, sections, options.sections or list(sections))
    _summarise()


if __name__ == "__main__":
    main()
