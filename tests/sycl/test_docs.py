"""The examples in docstrings and in the manual."""

import doctest
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import sycl_reduce as sr

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if ">>>" in page.read_text()
]
PUBLIC = [name for name in sr.__all__ if callable(getattr(sr, name))]
OPTIONS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def case(value, text, name):
    return pytest.param(value, marks=[pytest.mark.compiles] * ("sr.Reducer(" in text), id=name)


def run(tests):
    runner = doctest.DocTestRunner(optionflags=OPTIONS)
    for test in tests:
        runner.run(test)
    assert runner.failures == 0
    return runner.tries


@pytest.mark.parametrize(
    "name", [case(name, getattr(sr, name).__doc__ or "", name) for name in PUBLIC]
)
def test_docstring(name):
    public = getattr(sr, name)
    tries = run(doctest.DocTestFinder().find(public, name, globs={"sr": sr, "np": np}))
    assert tries or isinstance(public, type)


@pytest.mark.parametrize("module", ["nn", "dask"])
def test_submodule(module):
    module = import_module(f"sycl_reduce.{module}")
    for name in module.__all__:
        assert run(
            doctest.DocTestFinder().find(getattr(module, name), name, globs={"sr": sr, "np": np})
        )


def test_the_accessor():
    module = import_module("sycl_reduce.xarray")
    assert run(doctest.DocTestFinder().find(module, globs={"sr": sr, "np": np}))


@pytest.mark.parametrize("page", [case(page, page.read_text(), page.name) for page in PAGES])
def test_page(page):
    text = page.read_text().replace("```", "\n")
    assert run([doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)])
