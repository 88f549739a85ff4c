"""The compiler process. Usage: python worker.py OUT_DIR REDUCER.TRAVERSAL ...

It writes each binary, and prints each key as it is done. Standard input holds a JSON list of the
specs of users' reducers.
"""

import json
import sys
from importlib import import_module
from pathlib import Path


def main(folder: Path, names: list[str]) -> None:
    # The library around this package needs NumPy 2, which the toolchain does not have.
    sys.path.append(str(Path(__file__).parents[1]))
    build = import_module("_kernels.build")
    catalog = import_module("_kernels.catalog")
    for fields in json.load(sys.stdin):
        spec = catalog.ReducerSpec(*fields)
        catalog.USER_REDUCERS[spec.name] = spec
    for name in names:
        for suffix, binary in build.binaries(build.KernelKey(*name.split("."))).items():
            (folder / f"{name}.{suffix}").write_bytes(binary)
        print(name, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
