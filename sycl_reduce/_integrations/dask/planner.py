"""Dask's array query planner has arrays of its own, which lack much that our graphs need.

So we build with the classic arrays, and convert at both ends.
"""

from typing import Any

import dask.array as da
from dask.array.core import Array
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef


def is_dask(data: Any) -> bool:
    return isinstance(data, Array | da.Array)


def classic(array: Any) -> Array:
    if isinstance(array, Array):
        return array
    array = array.optimize()
    name, *_ = next(flatten(array.__dask_keys__()))
    graph = HighLevelGraph.from_collections(name, dict(array.__dask_graph__()))
    return Array(graph, name, array.chunks, meta=array._meta)


def _itself(chunk: Any) -> Any:
    return chunk


def as_users_have_it(array: Array) -> Any:
    if da.Array is Array:
        return array
    # The planner takes a finished graph only in the way that `persist` hands one back.
    rebuild, _ = da.zeros(()).__dask_postpersist__()
    keys = list(flatten(array.__dask_keys__()))
    last = {("last-" + key[0], *key[1:]): key for key in keys}
    tasks = {key: Task(key, _itself, TaskRef(source)) for key, source in last.items()}
    return rebuild(
        {**array.__dask_graph__(), **tasks}, array._meta, array.chunks, list(last), "reduced"
    )
