"""NumPy's element-wise functions on packets, for expressions and for users' reducers."""
