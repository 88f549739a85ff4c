"""The kernels around the product that gives a matrix of covariances."""
