"""Computing arrays again after some other work, so that their chunks need not stay in memory.

Dask's own `graph_manipulation.bind` loses the dependencies of slices and of rechunked arrays.
"""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import Any

import dask
from dask._task_spec import convert_legacy_graph
from dask.array.core import Array
from dask.base import clone_key
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, List, Task, TaskRef


def _first(value: Any, *_: Any) -> Any:
    return value


def recomputed(arrays: Sequence[Array], after: Any, seed: str) -> list[Array]:
    """No task of theirs starts until the collection `after` is done. Stored data is shared."""
    arrays, gate = dask.optimize(*arrays), f"gate-{seed}"
    original = {key: node for array in arrays for key, node in array.__dask_graph__().items()}
    nodes, copies = convert_legacy_graph(original), dict[Any, Any]()
    waited_for = List(*map(TaskRef, flatten(after.__dask_keys__())))
    tasks = {gate: Task(gate, _first, None, waited_for)}
    for key in TopologicalSorter(
        {k: node.dependencies for k, node in nodes.items()}
    ).static_order():
        node, copy = nodes.get(key), clone_key(key, seed)
        if node and (renamed := {d: copies[d] for d in node.dependencies if d in copies}):
            copies[key], tasks[copy] = copy, node.substitute(renamed, key=copy)
        elif isinstance(node, Task):
            copies[key], tasks[copy] = copy, Task(copy, _first, node, TaskRef(gate))
        elif key in original:
            tasks[key] = original[key]
    shared, found = HighLevelGraph.from_collections(gate, tasks, [after]), []
    for array in arrays:
        name, keys = f"again-{clone_key(array.name, seed)}", flatten(array.__dask_keys__())
        chunks = (Alias((name, *key[1:]), copies.get(key, key)) for key in keys)
        layers = {**shared.layers, name: {chunk.key: chunk for chunk in chunks}}
        graph = HighLevelGraph(layers, {**shared.dependencies, name: {gate}})
        found.append(Array(graph, name, array.chunks, meta=array._meta))
    return found
