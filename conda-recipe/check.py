"""The installed package runs a real reduction, on a dpnp array and on host data."""

import dpnp
import numpy as np

import sycl_reduce as sr

x = np.random.default_rng(0).normal(1e4, 1, (5000, 300)).astype("f4")
expected = x.var(axis=0, dtype="f8")
np.testing.assert_allclose(dpnp.asnumpy(sr.var(dpnp.asarray(x), axis=0)), expected, rtol=1e-5)
np.testing.assert_allclose(sr.var(x, axis=0), expected, rtol=1e-5)
print("sycl_reduce", sr.__version__, "from", sr.__path__[0])
