"""The bits do not depend on how many cores are allowed."""

import pytest

from .test_processes import python

SCRIPT = """
import hashlib, os, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
import numpy as np, sycl_reduce as sr
x = np.random.default_rng(0).standard_normal((3, 1 << 21), "f4") ** 3
wide, labels = x.reshape(-1, 1024), np.arange(x.size) % 7
for result in (
    sr.sum(x),
    sr.var(wide, 0),
    sr.logsumexp(x, 1),
    sr.reduce_groups(sr.var, x.ravel(), labels),
    sr.nn.layer_norm(x[:, : 1 << 20], 1 << 20),
):
    print(hashlib.sha256(result.tobytes()).hexdigest())
"""


@pytest.mark.linux
def test_one_core_and_all():
    one, every = (python("-c", SCRIPT, cores).stdout.split() for cores in ("1", "9999"))
    assert (len(one), one) == (5, every)
