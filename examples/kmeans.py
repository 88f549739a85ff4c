"""Standardising a dpnp array, and then steps of k-means. The data is synthetic."""

import dpnp
import numpy as np

import sycl_reduce as sr


def make_points(count: int, features: int, clusters: int) -> dpnp.ndarray:
    """Point i belongs to cluster i % clusters."""
    rng = np.random.default_rng(0)
    centres = 5 * rng.standard_normal((clusters, features), "f4")
    return dpnp.asarray(
        centres[np.arange(count) % clusters] + rng.standard_normal((count, features), "f4")
    )


def cluster(points: dpnp.ndarray, clusters: int, steps: int = 3) -> tuple:
    standard = sr.nn.batch_norm(points, None, None, training=True, eps=0)
    centres = standard[:clusters]
    for _ in range(steps):
        # The differences are never stored.
        distances = sr.sum((sr.lazy(standard[:, None]) - centres) ** 2, axis=2)
        labels = sr.argmin(distances, axis=1)
        centres = sr.reduce_groups(sr.mean, standard, labels, clusters)
    return labels, centres


if __name__ == "__main__":
    labels, centres = cluster(make_points(6000, 16, 6), 6)
    print("sizes", sr.bincount(labels))
    assert sr.all(labels == dpnp.arange(6000) % 6)
