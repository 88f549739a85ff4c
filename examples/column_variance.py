"""The variance of each column of a dpnp array."""

from pathlib import Path

import dpnp
import numpy as np

import sycl_reduce as sr

wines = dpnp.asarray(np.load(Path(__file__).with_name("wine.npy")), dtype="float32")
print(sr.var(wines, axis=0))
print(sr.plan(sr.var, wines, axis=0))
