"""Each family of kernels has its own arguments and switches, and each name has one meaning."""

import ast
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import sycl_reduce as sr
from sycl_reduce._kernels.abi.running import RunningSwitches
from sycl_reduce._kernels.abi.tasks import Layout, Position
from sycl_reduce._pack import store
from sycl_reduce._planning.axes.reductions import add_reduction
from sycl_reduce._planning.plan import Builder
from sycl_reduce._planning.problem import UNIT_AXIS, simplify
from sycl_reduce._planning.requests import Request, Stored

from ..devices import INTEL_GPUS

F4 = np.dtype("f4")
SUM = Request(store.catalog()["sum-f4"], (("sum", F4),))


def summing():
    builder = Builder(INTEL_GPUS["arc"])
    add_reduction(builder, simplify(SUM, (99,), {"x": Stored(F4, (4,), 0)}, (0,)))
    return builder


def test_an_unbound_argument_raises_when_it_is_planned():
    builder = summing()
    with pytest.raises(sr.KernelError, match="nothing is bound to the argument 'sum'"):
        builder.plan({"x"})
    builder.add_results(SUM, ())
    with pytest.raises(sr.KernelError, match="nothing is bound to the argument 'x'"):
        builder.plan({"y"})
    assert len(builder.plan({"x"}).launches) == 1


def test_a_kernel_takes_no_record_of_another_family():
    builder, layout = summing(), Layout(Position(), Position(), Position(), tasks_per_group=1)
    arguments = builder.launches[0].arguments
    with pytest.raises(TypeError, match="panel takes no RunningSwitches"):
        builder.launch(SUM.spec, "panel", layout, [RunningSwitches()], arguments, [UNIT_AXIS])
    with pytest.raises(TypeError, match="carries takes no ReductionArguments"):
        builder.launch(SUM.spec, "carries", layout, [], arguments, [UNIT_AXIS])
    with pytest.raises(sr.KernelError, match="not built for the traversal channels"):
        builder.launch(SUM.spec, "channels", layout, [], arguments, [UNIT_AXIS])


def test_no_two_classes_share_a_name():
    sources = Path(sr.__file__).parent.rglob("*.py")
    nodes = (node for path in sources for node in ast.parse(path.read_bytes()).body)
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
