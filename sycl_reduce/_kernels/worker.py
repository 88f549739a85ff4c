"""The compiler process. Usage: python worker.py OUT_DIR

Standard input holds a JSON list of (spec, traversal). It writes each kernel's binaries, and prints
a line as each is done. For an empty list it writes the catalog.
"""

import json
import sys
from importlib import import_module
from pathlib import Path


def main(folder: Path) -> None:
    # The library around this package needs NumPy 2, which the toolchain does not have.
    sys.path.append(str(Path(__file__).parents[1]))
    build, kernels = import_module("_kernels.build"), json.load(sys.stdin)
    if not kernels:
        (folder / "catalog.json").write_text(json.dumps(build.catalog()))
    for entry, traversal in kernels:
        spec = build.ReducerSpec.from_json(entry)
        for suffix, binary in build.binaries(spec, traversal).items():
            (folder / f"{spec.name}.{traversal}.{suffix}").write_bytes(binary)
        print(flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
