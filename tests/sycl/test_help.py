"""The help of every public name stands alone, and its example runs."""

import dataclasses
import doctest
import inspect
import re
import subprocess
import sys
import typing

import numpy as np
import pytest

import sycl_reduce as sr
import sycl_reduce.dask
import sycl_reduce.xarray
from sycl_reduce._functions.public import Divided
from sycl_reduce._integrations.xarray.accessor import Accessor
from sycl_reduce._ops.operation import Arguments, Call

NAMES = {
    prefix + name: getattr(module, name)
    for prefix, module in [("", sr), ("nn.", sr.nn), ("dask.", sr.dask)]
    for name in module.__all__
    if callable(getattr(module, name))
} | {"Accessor": Accessor}
CLASSES = {name: public for name, public in NAMES.items() if isinstance(public, type)}
MEMBERS = {
    f"{name}.{member}": getattr(owner, member)
    for name, owner in CLASSES.items()
    for member in vars(owner)
    if not member.startswith("_") or member == "__call__"
}
FUNCTIONS = {name: each for name, each in (NAMES | MEMBERS).items() if inspect.isfunction(each)}
STARS = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}


def section(public, heading):
    found = re.search(rf"^{heading}:\n((?:    .*\n?)+)", inspect.getdoc(public), re.MULTILINE)
    return found[1] if found else ""


def described(public, heading):
    return re.findall(r"^    (\*{0,2}\w+): \S", section(public, heading), re.MULTILINE)


def parameters(function):
    every = inspect.signature(function).parameters.values()
    return [STARS.get(each.kind, "") + each.name for each in every if each.name != "self"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_describes_its_parameters_and_result(name):
    function = FUNCTIONS[name]
    assert inspect.getdoc(function).splitlines()[0].endswith(".")
    assert described(function, "Args") == parameters(function)
    assert section(function, "Returns")


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_describes_its_parameters_or_fields(name):
    public = CLASSES[name]
    if issubclass(public, tuple) or dataclasses.is_dataclass(public):
        fields = [field for field in parameters(public) if not field.startswith("_")]
        assert described(public, "Attributes") == fields
    elif not issubclass(public, Exception | sr.Expression):  # Users do not construct those.
        assert described(public, "Args") == parameters(public)


def test_every_property_has_help():
    assert all(each.__doc__ for each in MEMBERS.values() if isinstance(each, property))


def example_case(name, public):
    compiles = "sr.Reducer(" in (public.__doc__ or "")
    return pytest.param(public, marks=[pytest.mark.compiles] * compiles, id=name)


@pytest.mark.parametrize(
    "public",
    [example_case(*pair) for pair in (CLASSES | FUNCTIONS | {"xarray": sr.xarray}).items()],
)
def test_the_example_runs(public):
    text, names = section(public, "Example"), {"sr": sr, "np": np}
    example = doctest.DocTestParser().get_doctest(text, names, public.__name__, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed, attempted = runner.run(example)
    assert attempted
    assert not failed


def test_signatures_show_the_result_and_not_the_call():
    for name, function in FUNCTIONS.items():
        shown = inspect.signature(function).return_annotation
        assert shown not in (Arguments, Call, Divided, inspect.Signature.empty), name
        assert function.__annotations__["return"] == shown, name


@pytest.mark.parametrize(
    ("name", "others"),
    [
        ("describe", ()),
        ("mode", ()),
        ("minmax", ()),
        ("mean_var", ()),
        ("histogram", ()),
        ("histogramdd", ()),
        ("top_k", (1,)),
        ("linregress", ([1.0, 3.0],)),
        ("histogram2d", ([1.0, 3.0],)),
    ],
)
def test_a_tuple_is_of_the_type_in_the_signature(name, others):
    result = NAMES[name](np.array([1.0, 2.0]), *others)
    shown = inspect.signature(NAMES[name]).return_annotation
    assert type(result) is (typing.get_origin(shown) or shown)
    fields = typing.get_args(shown) or shown._fields
    for value, field in zip(result, fields, strict=True):
        assert isinstance(value, list) == (typing.get_origin(field) is list)


def test_the_package_imports_without_docstrings():
    # With -B, Python does not leave optimised copies of the dependencies on disk.
    program = "import sycl_reduce as sr; print(sr.nansum.__doc__)"
    shown = subprocess.check_output([sys.executable, "-B", "-OO", "-c", program], text=True)
    assert shown.strip() == "None"
