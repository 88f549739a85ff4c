"""The examples in the manual. Those in docstrings are run by test_help.py."""

import doctest
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if ">>>" in page.read_text()
]
OPTIONS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def case(value, text, name):
    return pytest.param(value, marks=[pytest.mark.compiles] * ("sr.Reducer(" in text), id=name)


def run(tests):
    runner = doctest.DocTestRunner(optionflags=OPTIONS)
    for test in tests:
        runner.run(test)
    assert runner.failures == 0
    return runner.tries


@pytest.mark.parametrize("page", [case(page, page.read_text(), page.name) for page in PAGES])
def test_page(page):
    text = page.read_text().replace("```", "\n")
    assert run([doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)])
